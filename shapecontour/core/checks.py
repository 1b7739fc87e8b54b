"""Refusals and review flags that every method applies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image, in_hounsfield_units, thinned
from shapecontour.geometry.region import Region

FEWEST_SLICES = 3


def require_choice(chosen: str | None, choices: Sequence[str | None], what: str) -> None:
    if chosen not in choices:
        raise InputError(f"{chosen} is not a {what}.", f"Choose one of {', '.join(filter(None, choices))}.")


def require_scan(image: Image, modality: str, calibrated: bool = True) -> None:
    """Refuse a scan that is too thin, blank, or not of `modality`, which is "CT" or "MR".

    A CT must be in Hounsfield units if it has to be `calibrated`.
    """
    name, wanted = image.source.name, {"CT": "a CT", "MR": "an MRI"}[modality]
    if min(image.grid.shape) < FEWEST_SLICES:
        raise InputError(f"{name} has only {min(image.grid.shape)} slice(s).", "Choose the whole series.")
    if image.source.modality not in ("", modality):
        raise InputError(f"{name} has modality {image.source.modality}, but {wanted} is needed.", f"Choose {wanted}.")
    if not np.isfinite([image.values.min(), image.values.max()]).all():
        raise InputError(f"{name} holds values that are not numbers.", "Export the scan again.")
    sample = thinned(image.values)
    if len(np.unique(sample)) < 16:
        raise InputError(f"{name} is blank, or is a label map and not a scan.", f"Choose {wanted}.")
    is_ct = in_hounsfield_units(sample)
    if modality == "CT" and calibrated and not is_ct:
        raise InputError(f"{name} is not in Hounsfield units: it shows no fat or air below -40.", "Choose a CT.")
    if modality == "MR" and not image.source.modality and is_ct and np.median(sample) < 100:
        raise InputError(f"{name} looks like a CT: its values are Hounsfield units.", "Choose a T2-weighted MRI.")


def require_on_image(structure: Structure, image: Image) -> None:
    """Refuse a training outline that is empty or lies off its scan."""
    if structure.region.is_empty:
        raise InputError(f"{structure.name} is empty in the structures of {image.source.name}.", "Contour it first.")
    if image.grid.padded(1).contains(structure.region.surface().vertices).mean() < 0.9:
        raise InputError(
            f"{structure.name} does not lie on {image.source.name}.",
            "Choose the structures that were drawn on this scan.",
        )


def share_outside(region: Region, scan: Grid) -> float:
    """The share of a region's surface that lies past the edge of the scan."""
    surface = region.surface()
    return float(np.average(~scan.contains(surface.vertices), weights=surface.vertex_areas))

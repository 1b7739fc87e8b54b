"""How far a histogram could move with the uncertainty of its structure's contour."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shapecontour.core.structure import Structure
from shapecontour.dose.histogram import Histogram, histogram_of
from shapecontour.dose.metrics import Metric
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.sampling import Samples
from shapecontour.io.output import atomic_write

DRAWN_MM = 1.0
"""The error assumed of a contour that has no estimate of its own, such as one that a person drew."""
FIGURES = ("lowest_gy", "highest_gy", "mean_gy", "uncovered_cc", "edge_gy")


class Spread(NamedTuple):
    """A histogram, and the two that follow if all the tissue lies `error_mm` down or up the dose's gradient."""

    nominal: Histogram
    colder: Histogram
    hotter: Histogram
    error_mm: float

    def range_of(self, metric: Metric, prescription_gy: float | None) -> tuple[float, float] | None:
        values = [value for histogram in self[:3] if (value := metric.of(histogram, prescription_gy)) is not None]
        return (min(values), max(values)) if values else None


def uncertainty_of(structure: Structure, dose: Image) -> float:
    """The contour's expected error in millimetres where it matters: its mean, weighted by the dose's gradient."""
    if structure.uncertainty is None:
        return DRAWN_MM
    surface = structure.region.surface()
    weights = surface.vertex_areas * (_steepness(_around(dose, surface.vertices)).sample(surface.vertices) + 1e-6)
    return float(np.average(structure.uncertainty, weights=weights))


def spread_of(samples: Samples, dose: Image, error_mm: float) -> Spread:
    near = _around(dose, samples.boundary)
    change, highest = error_mm * _steepness(near).values, near.values.max()
    colder, hotter = (near.with_values(np.clip(near.values + sign * change, 0, highest)) for sign in (-1, 1))
    return Spread(histogram_of(samples, near), histogram_of(samples, colder), histogram_of(samples, hotter), error_mm)


def _around(dose: Image, points: np.ndarray) -> Image:
    near = dose.crop(dose.grid.box_around(points, 2 * dose.grid.spacing.max()))
    return near if min(near.grid.shape) > 1 else dose


def _steepness(dose: Image) -> Image:
    """In Gy per millimetre."""
    return dose.with_values(np.linalg.norm(np.gradient(dose.values, *dose.grid.spacing), axis=0))


def write_spreads(spreads: Mapping[str, Spread], path: Path) -> None:
    histograms = [spread[:3] for spread in spreads.values()]
    with atomic_write(path) as draft:
        np.savez_compressed(
            draft,
            names=np.array(list(spreads)),
            error_mm=np.array([spread.error_mm for spread in spreads.values()]),
            volumes_cc=np.array([[each.volumes_cc for each in three] for three in histograms], np.float32),
            figures=np.array([[[getattr(each, name) for name in FIGURES] for each in three] for three in histograms]),
        )


def read_spreads(path: Path) -> dict[str, Spread]:
    try:
        with np.load(path) as stored:
            rows = list(zip(*(stored[key] for key in ("names", "error_mm", "volumes_cc", "figures")), strict=True))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged.", "Restore it, or replace that day.") from error
    spreads = {}
    for name, error_mm, volumes, figures in rows:
        nominal, colder, hotter = (Histogram(volumes[at].astype(float), *figures[at].tolist()) for at in range(3))
        spreads[str(name)] = Spread(nominal, colder, hotter, float(error_mm))
    return spreads

"""The one structure that a job is about."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecontour.errors import InputError
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.structure import Structure
from shapecontour.io.names import UNNAMED_PREFIX, is_unnamed, pick_structures, same_name


def one_structure(
    structures: Sequence[Structure], where: str, name: str = "Prostate", rois: Sequence[tuple[str, str]] = ()
) -> Structure:
    """The one of `rois`, or else the one that goes by `name`. In an unnamed label map it is every non-zero value."""
    filled = [structure for structure in structures if not structure.region.is_empty]
    if not filled:
        raise InputError(f"{name} is empty in {where}. Contour it first.")
    names_a_value = any(UNNAMED_PREFIX in old for _, old in rois)
    if is_unnamed(structures) and isinstance(filled[0].region, Voxels) and not names_a_value:
        return merged(filled, rois[0][0] if len(rois) == 1 else name)
    has_no_names = all(structure.name.startswith(("Segment", UNNAMED_PREFIX)) for structure in structures)
    if len(filled) == 1 and has_no_names and not rois:
        rois = [(name, filled[0].name)]
    wanted = [roi for roi in rois if same_name(roi[0], name)] or list(rois)
    if len(wanted) > 1:
        raise InputError(f"This job takes one structure from {where}. Give one --roi, like --roi {name}=NAME.")
    [structure] = pick_structures(structures, wanted, where, [name]).values()
    if structure.region.is_empty:
        raise InputError(f"{structure.name} is empty in {where}. Contour it, or pick another with --roi.")
    return structure


def merged(values: Sequence[Structure], name: str) -> Structure:
    """The values of one label map as one structure."""
    first = values[0].region
    assert isinstance(first, Voxels)
    lattice, points = first.field.grid, np.concatenate([bounding_points(each.region) for each in values])
    grid = lattice.spanning(points)
    return Structure(name, Voxels(np.logical_or.reduce([each.region.mask(grid) for each in values]), grid))

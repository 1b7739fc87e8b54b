"""The prostate's peripheral and transition zones among a set of structures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapecontour.core.flags import as_flags
from shapecontour.core.organs import PERIPHERAL_ZONE, PROSTATE, TRANSITION_ZONE, ZONES
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, Option
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels
from shapecontour.io.picking import Rois, candidates, is_unnamed, one_structure, with_name

MOST_UNFILLED_SHARE = 0.02
UNION_SPACING_MM = 0.5


def zones_among(structures: Sequence[Structure]) -> list[Structure]:
    """The peripheral and the transition zone, if the set names one of each; otherwise nothing."""
    found = [[each for each in candidates(structures, name) if not each.region.is_empty] for name in ZONES]
    return [each[0] for each in found] if all(len(each) == 1 for each in found) else []


def require_zones(structures: Sequence[Structure], where: str) -> list[Structure]:
    """Of two unnamed values that make up one gland, the one farther back is the peripheral zone."""
    if zones := zones_among(structures):
        return zones
    if is_unnamed(structures) and len(structures) == 2 and len(with_name(structures, PROSTATE.name, where)) == 1:
        back_first = sorted(structures, key=lambda each: -each.centroid[1])
        return [replace(each, name=name) for each, name in zip(back_first, ZONES, strict=True)]
    raise InputError(
        f"{where} does not hold both zones, {PERIPHERAL_ZONE.name} and {TRANSITION_ZONE.name}.",
        "Give them these names, or do without zones.",
        Option("labels", "name a label map's values", dict(zip(ZONES, (1, 2), strict=True)))
        if is_unnamed(structures)
        else None,
    )


def gland_among(structures: Sequence[Structure], where: str, rois: Rois) -> Structure:
    """The prostate, or its zones together if only they were drawn."""
    if not (rois or candidates(structures, PROSTATE.name)) and (zones := zones_among(structures)):
        return gland_of(zones)
    return one_structure(structures, where, rois=rois)


def gland_of(zones: Sequence[Structure]) -> Structure:
    """The zones as one, on their own voxels if they have any."""
    points, first = np.concatenate([bounding_points(zone.region) for zone in zones]), zones[0].region
    grid = first.field.grid.spanning(points) if isinstance(first, Voxels) else Grid.covering(points, UNION_SPACING_MM)
    whole = Voxels(np.logical_or.reduce([zone.region.mask(grid) for zone in zones]), grid)
    flags = as_flags(*(zone.flags for zone in zones))
    return replace(zones[0], name=PROSTATE.name, region=whole, colour=None, uncertainty=None, flags=flags)


def filled_glands(structures: Sequence[Structure]) -> list[Structure]:
    """The prostate, if the set holds zones too that add up to it."""
    zoned_cc = sum(zone.volume_cc for zone in zones_among(structures))
    glands = candidates(structures, PROSTATE.name) if zoned_cc else []
    return [gland for gland in glands if abs(gland.volume_cc - zoned_cc) <= MOST_UNFILLED_SHARE * zoned_cc]


def without_zoned_gland(structures: Sequence[Structure]) -> list[Structure]:
    """A plain label map holds one structure for each voxel, so a gland that its zones fill is left out."""
    filled = filled_glands(structures)
    return [structure for structure in structures if structure not in filled]

"""Carry outlines from the MRI onto the CT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from shapecontour.core.structure import Structure
from shapecontour.fusion.transforms import to_ct
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.partition import Part, continued, divider_for
from shapecontour.geometry.region import Region
from shapecontour.io.images import Scan, read_image
from shapecontour.io.zones import MOST_UNFILLED_SHARE, filled_glands, gland_of, zones_among

CARRY_LATTICE_MM = 5.0


def carry_region(region: Region, transform: sitk.Transform, ct: Image) -> Mesh:
    """A region of the MRI, on the CT. The mesh has the vertices of `region.surface()`, in their order."""
    surface = region.surface()
    if not len(surface.vertices):
        return surface
    spacing = np.maximum(CARRY_LATTICE_MM, np.ptp(surface.vertices, axis=0)[::-1] / 24)
    lattice = Grid.covering(surface.vertices, spacing, margin=0.1)
    nodes = lattice.points()
    shifts = to_ct(nodes, transform, ct) - nodes
    moves = [Image(shifts[..., k], lattice).sample(surface.vertices) for k in range(3)]
    return surface.with_vertices(surface.vertices + np.stack(moves, 1))


def carry_structure(structure: Structure, transform: sitk.Transform, ct: Scan) -> Structure:
    """A structure of the MRI, on the CT. `transform` maps CT points to MRI points."""
    ct = read_image(ct, pixels=False)
    return replace(structure, region=carry_region(structure.region, transform, ct), scan=ct.source)


def carry_all(structures: Sequence[Structure], transform: sitk.Transform, ct: Image) -> tuple[Structure, ...]:
    """Zones that fill the gland on the MRI still do on the CT, which they would not if each went by itself."""
    carried = {each: carry_structure(each, transform, ct) for each in structures}
    if not (zones := zones_among(structures)):
        return tuple(carried.values())
    union = gland_of(zones).region
    assert isinstance(union, Voxels)
    grid = union.field.grid
    peripheral, transition = (zone.region.mask(grid) for zone in zones)
    if np.count_nonzero(peripheral & transition) > MOST_UNFILLED_SHARE * np.count_nonzero(transition):
        return tuple(carried.values())
    gland = next(iter(filled_glands(structures)), None)
    whole = carried[gland].region.surface() if gland else carry_region(union, transform, ct)
    side = Image(0.5 - continued(transition, peripheral | transition, grid.spacing).astype(np.float32), grid)
    divider = carry_region(divider_for(union.surface(), side), transform, ct)
    for zone, is_inside in zip(zones, (False, True), strict=True):
        carried[zone] = replace(carried[zone], region=Part(whole, divider, is_inside), uncertainty=None)
    return tuple(carried.values())

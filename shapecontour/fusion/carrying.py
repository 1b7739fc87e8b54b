"""Carry outlines from the MRI onto the CT."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from shapecontour.core.structure import Structure
from shapecontour.fusion.transforms import to_ct
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region
from shapecontour.io.images import Scan, read_image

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

"""Smooth, evenly meshed surfaces of any region."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region

FINEST_EDGE_MM = 1.0
USUAL_EDGE_MM = 2.6
MOST_CELLS = 8000


def even_surface(region: Region) -> Mesh:
    """The region's boundary without the steps of its slices, in triangles of about one size."""
    edge = _edge_length(region.surface())
    field = smooth_solid(region, edge / 2).field
    mesh = LevelSet(field.crop((slice(None, None, 2),) * 3)).surface()
    for _ in range(6):
        mesh = mesh.with_vertices(mesh.neighbour_mean @ mesh.vertices)
        inner, outer = (field.sample(mesh.vertices + side * edge / 4 * mesh.normals) for side in (-1, 1))
        height = (inner + outer) / np.maximum(outer - inner, 0.05) * edge / 4
        mesh = mesh.with_vertices(mesh.vertices - np.clip(height, -edge / 2, edge / 2)[:, None] * mesh.normals)
    # Flat triangles lie just inside a curved surface; a slight inflation gives the volume back.
    missing = 1000 * (region.volume_cc - mesh.volume_cc) / max(mesh.vertex_areas.sum(), 1e-9)
    return mesh.with_vertices(mesh.vertices + np.clip(missing, -edge / 20, edge / 20) * mesh.normals)


def smooth_solid(region: Region, spacing: float) -> LevelSet:
    """The region filled on voxels of `spacing` and blurred by one of them."""
    grid = Grid.covering(region.surface().vertices, spacing, 4 * spacing)
    blurred = Image(np.float32(0.5) - region.mask(grid), grid).smoothed(spacing)
    # Blurring shrinks what is convex; subtracting the effect of a second blur undoes that.
    return LevelSet(blurred.with_values(2 * blurred.values - blurred.smoothed(spacing).values))


def _edge_length(surface: Mesh) -> float:
    area = surface.vertex_areas.sum()
    thickness = 2000 * surface.volume_cc / area
    return float(max(np.clip(thickness / 2.5, FINEST_EDGE_MM, USUAL_EDGE_MM), np.sqrt(area / MOST_CELLS)))

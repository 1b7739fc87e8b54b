"""Finding and removing places where a surface passes through itself."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.remeshing import neighbour_mean, smooth_solid


def crossing_triangles(mesh: Mesh) -> np.ndarray:
    """The triangles that pierce, or are pierced by, another that they do not touch by a corner."""
    corners = mesh.vertices[mesh.triangles]
    centres = corners.mean(1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(1)
    suspects = np.flatnonzero(_in_two_sided_cells(centres, mesh.triangle_vectors, 2 * radii.max()))
    first, second = suspects[KDTree(centres[suspects]).query_pairs(2 * radii.max(), output_type="ndarray").T]
    near = np.linalg.norm(centres[first] - centres[second], axis=1) < radii[first] + radii[second]
    first, second = first[near], second[near]
    apart = ~(mesh.triangles[first, :, None] == mesh.triangles[second, None, :]).any((1, 2))
    first, second = first[apart], second[apart]
    crossed = _pierces(corners[first], corners[second]) | _pierces(corners[second], corners[first])
    return np.union1d(first[crossed], second[crossed])


def untangled(mesh: Mesh) -> Mesh:
    """The mesh itself if it is sound. Small folds are ironed out; otherwise it is rebuilt from its filled volume."""
    for _ in range(4):
        crossing = crossing_triangles(mesh)
        if len(crossing) == 0:
            return mesh
        averaging, vertices = neighbour_mean(mesh), mesh.vertices.copy()
        folded = averaging @ np.bincount(mesh.triangles[crossing].ravel(), minlength=len(vertices)) > 0
        for _ in range(8):
            vertices[folded] = (averaging @ vertices)[folded]
        mesh = mesh.with_vertices(vertices)
    return smooth_solid(mesh, 1.5).surface() if len(crossing_triangles(mesh)) else mesh


def _in_two_sided_cells(centres: np.ndarray, normals: np.ndarray, reach: float) -> np.ndarray:
    """Which triangles have, within `reach`, neighbours that face well away from the rest.

    Where all face one way the surface is a height field and cannot cross itself, which spares most exact tests.
    """
    suspect = np.zeros(len(centres), bool)
    normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    scaled = (centres - centres.min(0)) / (4 * reach)
    # Two points within a quarter of a cell share a cell in at least one of four diagonally shifted lattices.
    for shift in (0.0, 0.25, 0.5, 0.75):
        index = (scaled + shift).astype(int)
        cell = np.ravel_multi_index(tuple(index.T), index.max(0) + 1)
        facing = np.stack([np.bincount(cell, part) for part in normals.T], 1)
        suspect |= np.bincount(cell, (facing[cell] * normals).sum(1) <= 0)[cell] > 0
    return suspect


def _pierces(piercing: np.ndarray, pierced: np.ndarray) -> np.ndarray:
    """Whether any side of each first triangle passes through the second."""
    a, b, c = np.moveaxis(pierced, 1, 0)[:, :, None]
    normal = np.cross(b - a, c - a)
    heights = ((piercing - a) * normal).sum(2)
    next_heights = np.roll(heights, -1, 1)
    straddles = heights * next_heights < 0
    share = heights / np.where(straddles, heights - next_heights, 1)
    hit = piercing + share[..., None] * (np.roll(piercing, -1, 1) - piercing)
    for start, end in ((a, b), (b, c), (c, a)):
        straddles &= (np.cross(end - start, hit - start) * normal).sum(2) > 0
    return np.asarray(straddles.any(1))

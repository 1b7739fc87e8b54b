"""Finding and removing places where a surface passes through itself."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from shapecontour.geometry.mesh import Mesh, dots, lengths
from shapecontour.geometry.remeshing import smooth_solid


def crossing_triangles(mesh: Mesh) -> np.ndarray:
    """Triangles that pierce, or are pierced by, another that they do not touch by a corner."""
    suspects = np.flatnonzero(_near_a_fold(mesh)[mesh.triangles].any(1))
    if len(suspects) == 0:
        return suspects
    triangles = mesh.triangles[suspects]
    corners = mesh.vertices[triangles]
    centres, low, high = corners.mean(1), corners.min(1), corners.max(1)
    first, second = KDTree(centres).query_pairs(np.percentile((high - low).max(1), 98), np.inf, output_type="ndarray").T
    for axis in range(3):
        overlap = (low[first, axis] <= high[second, axis]) & (low[second, axis] <= high[first, axis])
        first, second = first[overlap], second[overlap]
    apart = ~(triangles[first, :, None] == triangles[second, None, :]).any((1, 2))
    first, second = first[apart], second[apart]
    crossed = _pierces(corners[first], corners[second]) | _pierces(corners[second], corners[first])
    return np.asarray(suspects[np.union1d(first[crossed], second[crossed])])


def untangled(mesh: Mesh) -> Mesh:
    """The mesh itself if it is sound. Small folds are ironed out, and larger ones rebuilt from any volume it has."""
    for _ in range(5):
        crossing = crossing_triangles(mesh)
        if len(crossing) == 0:
            return mesh
        if len(crossing) > 0.02 * len(mesh.triangles):
            break
        folded = np.bincount(mesh.triangles[crossing].ravel(), minlength=len(mesh.vertices)) > 0
        folded = mesh.neighbour_mean @ folded > 0
        ironing, vertices = mesh.neighbour_mean[np.flatnonzero(folded)], mesh.vertices.copy()
        for _ in range(8):
            vertices[folded] = ironing @ vertices
        mesh = mesh.with_vertices(vertices)
    rebuilt = smooth_solid(mesh, 1.8).surface()
    return mesh if rebuilt.is_empty else rebuilt


def _near_a_fold(mesh: Mesh) -> np.ndarray:
    """Vertices at a crease, or close to a part of the surface that faces the other way.

    A closed surface cannot cross itself without one or the other, which spares most of the exact tests.
    """
    reach = np.percentile(lengths(mesh.vertices[mesh.edges[:, 0]] - mesh.vertices[mesh.edges[:, 1]]), 90)
    pairs = KDTree(mesh.vertices, balanced_tree=False).query_pairs(reach, output_type="ndarray")
    near = np.zeros(len(mesh.vertices), bool)
    near[pairs[dots(mesh.normals[pairs[:, 0]], mesh.normals[pairs[:, 1]]) < 0.2]] = True
    least = 0.4 * lengths(mesh.triangle_vectors)
    for corner in mesh.triangles.T:
        near[mesh.triangles[dots(mesh.normals[corner], mesh.triangle_vectors) < least]] = True
    return near


def _pierces(piercing: np.ndarray, pierced: np.ndarray) -> np.ndarray:
    """Whether any side of each first triangle passes through the second."""
    normals = np.cross(pierced[:, 1] - pierced[:, 0], pierced[:, 2] - pierced[:, 0])
    heights = dots(piercing - pierced[:, :1], normals[:, None])
    pair, side = np.nonzero(heights * np.roll(heights, -1, 1) < 0)
    start, end = (pair, side), (pair, (side + 1) % 3)
    share = heights[start] / (heights[start] - heights[end])
    hits = piercing[start] + share[:, None] * (piercing[end] - piercing[start])
    spokes = pierced[pair] - hits[:, None]
    inside = (dots(np.cross(spokes, np.roll(spokes, -1, 1)), normals[pair, None]) > 0).all(1)
    return np.bincount(pair[inside], minlength=len(piercing)) > 0

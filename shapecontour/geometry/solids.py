"""Meshes of simple solids."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from shapecontour.geometry.mesh import Mesh


def ellipsoid(centre: ArrayLike = 0.0, radii: ArrayLike = 1.0, vertex_count: int = 1000) -> Mesh:
    """A sphere's evenly spread points, stretched along x, y and z."""
    height = 1 - (2 * np.arange(vertex_count) + 1) / vertex_count
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(vertex_count)
    ring = np.sqrt(1 - height**2)
    points = np.stack([ring * np.cos(turn), ring * np.sin(turn), height], 1)
    triangles = ConvexHull(points).simplices.astype(int)
    inward = np.linalg.det(points[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return Mesh(points * np.asarray(radii) + np.asarray(centre), triangles)

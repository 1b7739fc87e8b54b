"""Bending a surface through points that a user placed on the true boundary."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from shapecontour.errors import InputError
from shapecontour.geometry.mesh import Mesh

SHORTEST_REACH_MM = 8.0


def require_within_reach(name: str, mesh: Mesh, points: np.ndarray, limit_mm: float) -> None:
    if not (np.isfinite(points).all() and KDTree(mesh.vertices).query(points)[0].max() <= limit_mm):
        raise InputError(
            f"A point lies more than {limit_mm:.0f} mm from {name}.", "Move it to the boundary, or delete it."
        )


def bent_through(mesh: Mesh, points: np.ndarray) -> Mesh:
    """The mesh, moved smoothly near each point until it passes through it.

    Each step is short beside the reach of its Gaussian, so it is one-to-one and cannot fold the surface.
    """
    if len(points) == 0:
        return mesh
    reach = max(SHORTEST_REACH_MM, 1.5 * KDTree(mesh.vertices).query(points)[0].max())
    for _ in range(30):
        nearest = KDTree(mesh.vertices).query(points)[1]
        anchors, normals = mesh.vertices[nearest], mesh.normals[nearest]
        gaps = ((points - anchors) * normals).sum(1, keepdims=True) * normals
        if np.abs(gaps).max() < 0.02:
            break
        pulls = np.linalg.solve(_closeness(anchors, anchors, reach) + 0.05 * np.eye(len(points)), gaps)
        step = _closeness(mesh.vertices, anchors, reach) @ pulls
        mesh = mesh.with_vertices(mesh.vertices + step * min(1.0, 0.25 * reach / max(np.abs(step).max(), 1e-9)))
    return mesh


def _closeness(points: np.ndarray, anchors: np.ndarray, reach: float) -> np.ndarray:
    return np.exp(-cdist(points, anchors, "sqeuclidean") / (2 * reach**2))

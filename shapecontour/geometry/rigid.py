"""Rigid motions. A small one is six numbers: a shift, and a rotation vector about a pivot."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation


def rigid_fit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 4 x 4 rotation and shift that brings `source` closest to `target`."""
    left, _, right = np.linalg.svd((target - target.mean(0)).T @ (source - source.mean(0)))
    matrix = np.eye(4)
    matrix[:3, :3] = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    matrix[:3, 3] = target.mean(0) - matrix[:3, :3] @ source.mean(0)
    return matrix


def rigid_motions(offsets: np.ndarray) -> np.ndarray:
    """How points at `offsets` from the pivot move with each of the six numbers: shaped (..., 3, 6)."""
    turning = np.stack([np.cross(axis, offsets) for axis in np.eye(3)], -1)
    return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], -1)


def rigid_matrix(motion: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(motion[3:]).as_matrix()
    matrix[:3, 3] = pivot + motion[:3] - matrix[:3, :3] @ pivot
    return matrix


def degrees_turned(matrix: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(matrix[:3, :3]).magnitude()))

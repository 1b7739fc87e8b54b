"""Voxel lattices in patient space."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

AXIAL = np.eye(3)[::-1]


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel centres at `origin + index @ axes`, where an index is (slice, row, column).

    The rows of `axes` are the steps in millimetres. They are perpendicular and may point any way.
    """

    shape: tuple[int, ...]
    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def covering(
        cls, points: np.ndarray, spacing: ArrayLike, margin: ArrayLike = 0.0, directions: np.ndarray = AXIAL
    ) -> Grid:
        """The smallest grid centred on `points` that reaches `margin` past them along `directions`."""
        along = points.reshape(-1, 3) @ directions.T
        low, high = along.min(0) - margin, along.max(0) + margin
        steps = np.broadcast_to(np.asarray(spacing, float), 3)
        shape = np.ceil((high - low) / steps - 1e-9).astype(int) + 1
        first = (low + high - (shape - 1) * steps) / 2
        return cls(tuple(shape.tolist()), first @ directions, directions * steps[:, None])

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.axes, axis=1)

    @property
    def directions(self) -> np.ndarray:
        """Unit vectors along the array's axes; the first is the slice normal."""
        return self.axes / self.spacing[:, None]

    @property
    def voxel_volume(self) -> float:
        return float(abs(np.linalg.det(self.axes)))

    @property
    def centre(self) -> np.ndarray:
        return self.to_points((np.array(self.shape) - 1) / 2)

    @property
    def slice_heights(self) -> np.ndarray:
        """Each slice's position along the slice normal."""
        return self.origin @ self.directions[0] + np.arange(self.shape[0]) * self.spacing[0]

    def to_points(self, indices: ArrayLike) -> np.ndarray:
        return np.asarray(indices) @ self.axes + self.origin

    def to_indices(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points) - self.origin) @ np.linalg.inv(self.axes)

    def points(self) -> np.ndarray:
        """Every voxel centre, shaped (*shape, 3)."""
        return self.to_points(np.moveaxis(np.indices(self.shape, float), 0, -1))

    @property
    def upward_axis(self) -> int:
        """The axis that runs most nearly along the patient."""
        return int(np.abs(self.directions[:, 2]).argmax())

    @property
    def index_to_ras(self) -> np.ndarray:
        """Slicer's 4 x 4 matrix, from (column, row, slice) to RAS."""
        return np.vstack([np.column_stack([*self.axes[::-1], self.origin]) * [[-1], [-1], [1]], (0, 0, 0, 1)])

    def corners(self) -> np.ndarray:
        return self.to_points(list(itertools.product(*((0, size - 1) for size in self.shape))))

    def contains(self, points: ArrayLike) -> np.ndarray:
        indices = self.to_indices(points)
        return np.asarray(((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5)).all(-1))

    def box_around(self, points: np.ndarray, margin: float = 0.0) -> tuple[slice, ...]:
        """The part of the array within `margin` of the points' bounding box. It may be empty."""
        indices = self.to_indices(points.reshape(-1, 3))
        low = np.clip(np.floor(indices.min(0) - margin / self.spacing), 0, self.shape)
        high = np.clip(np.ceil(indices.max(0) + margin / self.spacing) + 1, 0, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def crop(self, box: tuple[slice, ...]) -> Grid:
        """The grid of `array[box]`."""
        ranges = [range(size)[cut] for size, cut in zip(self.shape, box, strict=True)]
        steps = np.array([[kept.step] for kept in ranges])
        return Grid(tuple(map(len, ranges)), self.to_points([kept.start for kept in ranges]), self.axes * steps)

    def padded(self, voxels: int) -> Grid:
        return Grid(tuple(size + 2 * voxels for size in self.shape), self.to_points([-voxels] * 3), self.axes)

    def spanning(self, points: np.ndarray) -> Grid:
        """The same lattice, cut or continued so that it just holds the points."""
        indices = self.to_indices(points)
        low, high = np.floor(indices.min(0)), np.ceil(indices.max(0))
        return Grid(tuple((high - low + 1).astype(int).tolist()), self.to_points(low), self.axes)

    def transformed(self, matrix: np.ndarray) -> Grid:
        """Moved by a 4 x 4 affine matrix."""
        return Grid(self.shape, matrix[:3, :3] @ self.origin + matrix[:3, 3], self.axes @ matrix[:3, :3].T)

    def matches(self, other: Grid) -> bool:
        return self.shape == other.shape and np.allclose(self.corners(), other.corners(), atol=1e-2)

"""A rigid motion with a smooth displacement field, which maps points both ways."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image, sitk_geometry
from shapecontour.geometry.mesh import apply_affine, lengths

INVERSE_TOLERANCE_MM = 0.005
MOST_NEWTON_STEPS = 40
LONGEST_NEWTON_STEP_MM = 6.0


@dataclass(frozen=True, eq=False)
class Field:
    """A vector in millimetres at each node, shaped (*grid.shape, 3). Past the grid, the edge's vectors hold."""

    vectors: np.ndarray
    grid: Grid

    @classmethod
    def zero(cls, grid: Grid) -> Field:
        return cls(np.zeros((*grid.shape, 3), np.float32), grid)

    @classmethod
    def of(cls, transform: sitk.Transform, grid: Grid, kind: int = sitk.sitkVectorFloat32) -> Field:
        """How far an ITK transform moves each node."""
        size = [int(count) for count in grid.shape[::-1]]
        return cls(
            sitk.GetArrayFromImage(sitk.TransformToDisplacementField(transform, kind, size, *sitk_geometry(grid))), grid
        )

    def at(self, points: np.ndarray) -> np.ndarray:
        """Interpolated linearly at points shaped (..., 3)."""
        nodes, weights = trilinear_weights(self.grid, points)
        corners = self.vectors.reshape(-1, 3).take(nodes, 0)
        return np.asarray(np.einsum("cn,cnx->nx", weights, corners)).reshape(points.shape)

    def jacobians(self) -> np.ndarray:
        """For each cell, how many times x + vector(x) enlarges it: the least of the values at its eight corners."""
        axes, components = self.grid.axes.astype(np.float32), np.moveaxis(self.vectors, -1, 0).copy()
        edges = [np.diff(components, axis=axis + 1) + axes[axis, :, None, None, None] for axis in range(3)]
        edges[0] /= np.linalg.det(axes)
        least = np.full(np.array(self.grid.shape) - 1, np.inf, np.float32)
        for up, down, across in itertools.product((slice(None, -1), slice(1, None)), repeat=3):
            a, b, c = edges[0][:, :, down, across], edges[1][:, up, :, across], edges[2][:, up, down, :]
            np.minimum(least, sum(a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3)), out=least)
        return least

    def to_sitk(self) -> sitk.Image:
        return Image(self.vectors.astype(np.float64), self.grid).to_sitk()


@dataclass(frozen=True, eq=False)
class DenseTransform:
    """Maps a point `x` to `matrix(x + field(x))`."""

    matrix: np.ndarray
    field: Field

    def forward(self, points: ArrayLike) -> np.ndarray:
        given = np.asarray(points, float)
        return apply_affine(self.matrix, given + self.field.at(given))

    def inverse(self, points: ArrayLike) -> np.ndarray:
        """By Newton's method, whose steps are shortened for any point that they do not bring closer."""
        wanted = apply_affine(np.linalg.inv(self.matrix), np.asarray(points, float)).reshape(-1, 3)
        found = wanted - self.field.at(wanted)
        active, stride, gaps_before = np.arange(len(found)), np.ones(len(found)), np.full(len(found), np.inf)
        for _ in range(MOST_NEWTON_STEPS):
            shifts = self.field.at(found[active])
            misses = wanted[active] - found[active] - shifts
            is_open = lengths(misses) > INVERSE_TOLERANCE_MM
            active, shifts, misses = active[is_open], shifts[is_open], misses[is_open]
            if not len(active):
                break
            stride[active] = np.where(lengths(misses) < gaps_before[active], 1.0, stride[active] / 2)
            gaps_before[active] = np.minimum(lengths(misses), gaps_before[active])
            gradients = (self.field.at(found[active, None] + 0.25 * np.eye(3)) - shifts[:, None]) / 0.25
            steps = np.linalg.solve(np.eye(3) + gradients.transpose(0, 2, 1), misses[..., None])[..., 0]
            steps *= (stride[active] * np.minimum(1, LONGEST_NEWTON_STEP_MM / lengths(steps)))[:, None]
            found[active] += steps
        return found.reshape(np.shape(points))

    def inverted(self, within: Grid | None = None) -> DenseTransform:
        """The inverse, sampled over where the field's grid goes and a little more finely.

        For use only `within` a grid, it is sampled just there and at the field's own spacing, which is much quicker.
        """
        reach, spacing = self.forward(self.field.grid.corners()), self.field.grid.spacing.min()
        if within:
            grid = Grid.covering(reach.clip(within.corners().min(0), within.corners().max(0)), spacing, spacing)
        else:
            grid = Grid.covering(reach, 0.75 * spacing)
        vectors = apply_affine(self.matrix, self.inverse(grid.points())) - grid.points()
        return DenseTransform(np.linalg.inv(self.matrix), Field(vectors.astype(np.float32), grid))

    def to_sitk(self) -> sitk.Transform:
        field = sitk.DisplacementFieldTransform(self.field.to_sitk())
        return sitk.CompositeTransform([affine_transform(self.matrix), field])


def affine_transform(matrix: np.ndarray) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def chained(*transforms: sitk.Transform) -> sitk.Transform:
    """As one flat list, which a file can hold. The last is applied first."""
    whole = sitk.CompositeTransform(list(transforms))
    whole.FlattenTransform()
    return whole


def affine_matrix(transform: sitk.Transform) -> np.ndarray:
    """The 4 x 4 matrix of a linear ITK transform."""
    origin, *ends = np.array([transform.TransformPoint(point) for point in np.eye(4)[[3, 0, 1, 2], :3].tolist()])
    return np.vstack([np.column_stack([*(ends - origin), origin]), (0, 0, 0, 1)])


def trilinear_weights(grid: Grid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the flat indices of the eight nodes around it and their weights, both shaped (8, count)."""
    position = grid.to_indices(points.reshape(-1, 3)).T.astype(np.float32)
    np.clip(position, 0, np.array(grid.shape, np.float32)[:, None] - np.float32(1.0001), out=position)
    corner = position.astype(np.intp)
    up, down, across = (np.stack([1 - share, share]) for share in position - corner.astype(np.float32))
    strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1])
    offsets = strides @ np.indices((2, 2, 2)).reshape(3, 8)
    weights = up[:, None, None] * down[:, None] * across
    return offsets[:, None] + (corner[0] * strides[0] + corner[1] * strides[1] + corner[2]), weights.reshape(8, -1)

"""How well a CT explains an MRI, cell by cell, and which way each cell should move to explain it better.

The MRI is modelled as a mix of the CT's tissue classes, blurred by the MRI's slice profile. The brightness of each class
is fitted anew around every cell, so no contrast is assumed and a coil's shading does no harm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

CELL_MM = 10.0
# Hounsfield units of air, fat, urine, muscle, cancellous bone and cortical bone. A voxel is a mix of the nearest two.
TISSUES = (-700.0, -100.0, 0.0, 50.0, 250.0, 700.0)
CANCELLOUS = 4
P = dict(window=1.0, centre=1.0, ridge=0.02, blur=1.0, floor=0.05, cauchy=4.0, own=0.5, order=1, pre=0.0, power=1.0)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The cost of shifting a cell by `d` is about `d @ stiffness @ d / 2 - pull @ d`."""

    stiffness: np.ndarray
    pull: np.ndarray
    explained: np.ndarray
    """The share of the MRI's variance in each cell that the CT explains."""
    seen: np.ndarray
    """The share of each cell that both scans show."""
    contrast: np.ndarray


class Likeness:
    """Compares the scans on `cells`, a grid on the CT along the MRI's axes, split into `division` voxels each."""

    def __init__(self, mri: Image, ct: Image, cells: Grid, division: tuple[int, int, int]) -> None:
        self.cells, self.division = cells, division
        self.grid = _divided(cells, division)
        self.points = self.grid.points().astype(np.float32)
        # A slice averages over its thickness, and interpolating between slices blurs twice as much again.
        own_blur = mri.grid.spacing**2 / (4 if P["order"] == 1 else 10)
        blur = np.maximum(own_blur, (0.5 * P["blur"] * self.grid.spacing) ** 2)
        self.mri = mri.smoothed(np.sqrt(blur - own_blur))
        fine = _divided(self.grid, (2, 1, 1))
        ct = ct.part(ct.grid.box_around(self.grid.corners(), margin=10))
        on_ct = ct.grid.contains(self.points)
        ct_blur = (np.abs(self.grid.directions @ ct.grid.directions.T) @ ct.grid.spacing) ** 2 / 4
        tissues = _tissue_shares(ct.resampled(fine).values)
        sigma = np.sqrt(np.maximum(blur - ct_blur - [fine.spacing[0] ** 2 / 4, 0, 0], 0)) / fine.spacing
        tissues = ndimage.gaussian_filter(tissues, sigma, axes=(1, 2, 3), mode="nearest", truncate=2.5)
        tissues = (tissues[:, ::2] + tissues[:, 1::2]) / 2
        self.on_ct = self._by_cell(on_ct)
        self.tissues = self._by_cell(tissues)
        self.slopes = self._by_cell(np.stack(np.gradient(tissues, *self.grid.spacing.tolist(), axis=(1, 2, 3)), 1))
        self.trust = np.ones(self.on_ct.shape, np.float32)

    def evidence(self, mri_points: np.ndarray) -> Evidence:
        """Given where each voxel of `self.points` lies on the MRI."""
        grid = self.mri.grid
        indices = (
            np.linalg.inv(grid.axes).T.astype(np.float32)
            @ (mri_points.reshape(-1, 3) - grid.origin.astype(np.float32)).T
        )
        on_mri = ((indices >= 0) & (indices <= np.array(grid.shape, np.float32)[:, None] - 1)).all(0)
        values = ndimage.map_coordinates(self.mri.values, indices, order=P["order"], mode="nearest")
        seen = (self.on_ct & self._by_cell(on_mri.reshape(self.grid.shape))).astype(np.float32)
        count = seen.sum(1) + 1e-6
        columns = np.concatenate([self.tissues, self._by_cell(values.reshape(1, *self.grid.shape))], 1)
        weights = seen * self.trust
        means = columns @ weights[..., None] / (weights.sum(1)[:, None, None] + 1e-6)
        columns -= P["centre"] * means
        moments = (columns * weights[:, None]) @ columns.transpose(0, 2, 1)
        brightness = self._brightness(moments)
        residual = columns[:, -1] - (brightness[:, None] @ columns[:, :-1])[:, 0]
        variance, spread = ((seen * part**2).sum(1) / count for part in (residual, columns[:, -1]))
        level = self._around(count * means[:, -1, 0], 2) / self._around(count, 2)
        floor = (P["floor"] * 0.2 * level) ** 2 + 1e-12
        noise = (
            P["own"] * variance
            + (1 - P["own"]) * self._around(variance * count, 0.7) / self._around(count, 0.7)
            + floor
        )
        self.trust = (1 / (1 + residual**2 / (P["cauchy"] * noise[:, None]))).astype(np.float32)
        slope = (brightness[:, None] @ self.slopes.reshape(*brightness.shape, -1)).reshape(len(seen), 3, -1)
        weights = seen * self.trust
        slope -= P["centre"] * (slope @ weights[..., None] / (weights.sum(1)[:, None, None] + 1e-6))
        explained = np.clip(1 - (variance + floor) / (spread + floor), 0, 1)
        weighted = (
            slope * (weights * (explained ** P["power"] / noise / seen.shape[1])[:, None].astype(np.float32))[:, None]
        )
        turn = self.grid.directions
        stiffness = turn.T @ (weighted @ slope.transpose(0, 2, 1)) @ turn
        pull = -(weighted @ residual[..., None])[..., 0] @ turn
        contrast = np.einsum("cii->c", moments[:, :-1, :-1]) / count
        return Evidence(stiffness, pull, explained, count / seen.shape[1], contrast)

    def _brightness(self, moments: np.ndarray) -> np.ndarray:
        """Each tissue's brightness near each cell, leaning on a wider neighbourhood for tissues that are rare there."""
        near, wide = (self._around(moments, reach).astype(float) for reach in (P["window"], 3.0))
        ridge = np.eye(len(TISSUES)) * np.prod(self.division) * 1e-4
        pooled = near + P["ridge"] * wide
        return np.linalg.solve(pooled[:, :-1, :-1] + ridge, pooled[:, :-1, -1:])[..., 0].astype(np.float32)

    def _around(self, per_cell: np.ndarray, reach: float) -> np.ndarray:
        return per_cell_blur(per_cell, self.cells.shape, reach)

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        """From (..., slice, row, column) to (cell, ..., voxel of the cell)."""
        split = values.reshape(
            -1, *(size for pair in zip(self.cells.shape, self.division, strict=True) for size in pair)
        )
        return split.transpose(1, 3, 5, 0, 2, 4, 6).reshape(np.prod(self.cells.shape), *values.shape[:-3], -1)


def per_cell_blur(per_cell: np.ndarray, shape: tuple[int, ...], reach: float) -> np.ndarray:
    kernels = [np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / reach) ** 2) for size in shape]
    kernels = [(np.where(kernel > 1e-4, kernel, 0) / (2.5 * reach)).astype(per_cell.dtype) for kernel in kernels]
    return along_axes(kernels, per_cell.reshape(*shape, -1)).reshape(per_cell.shape)


def along_axes(matrices: list[np.ndarray], field: np.ndarray) -> np.ndarray:
    """A field shaped (slice, row, column, channel) with one matrix applied along each of its first three axes."""
    first, second, third = matrices
    slices, rows, _, channels = field.shape
    field = (third @ field).reshape(slices, rows, -1)
    return np.asarray(first @ (second @ field).reshape(slices, -1)).reshape(len(first), len(second), -1, channels)


def _divided(grid: Grid, division: tuple[int, int, int]) -> Grid:
    parts = np.array(division)
    shape = tuple((grid.shape * parts).tolist())
    return Grid(shape, grid.to_points((1 / parts - 1) / 2), grid.axes / parts[:, None])


def _tissue_shares(hounsfield: np.ndarray) -> np.ndarray:
    position = np.interp(hounsfield, TISSUES, np.arange(len(TISSUES))).astype(np.float32)
    return np.maximum(1 - np.abs(position - np.arange(len(TISSUES), dtype=np.float32)[:, None, None, None]), 0)

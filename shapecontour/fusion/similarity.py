"""How well a CT explains an MRI, cell by cell, and which way each cell should move to explain it better.

The MRI is modelled as a mix of the CT's tissue classes, blurred by the MRI's slice profile and shaded by its coil. Each
class's brightness and the shading are fitted to the pair at hand, so no contrast is assumed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapecontour.geometry.filters import blurred_widely
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

CELL_MM = 10.0
# Hounsfield units of air, fat, urine, muscle, cancellous bone and cortical bone. A voxel is a mix of the nearest two.
TISSUES = (-700.0, -100.0, 0.0, 50.0, 250.0, 700.0)
BONE = slice(4, 6)
# Standard deviations, in cells, of the neighbourhoods over which each quantity is fitted.
BRIGHTNESS_REACH, SHADING_REACH, NOISE_REACH = 3.0, 1.0, 0.7
LEAST_RELATIVE_NOISE = 0.01
OUTLIER_DEVIATIONS = 2.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays with a row for each cell. Shifting a cell by `d` costs about `d @ stiffness @ d / 2 - pull @ d`."""

    stiffness: np.ndarray
    pull: np.ndarray
    explained: np.ndarray
    """The share of the MRI's variance that the CT explains."""
    seen: np.ndarray
    """The share of the cell that both scans show."""

    def overridden(self, cells: np.ndarray, finer: Evidence) -> Evidence:
        """With `finer`, whose rows are those of `cells`, wherever it sees most of the cell."""
        merged = {name: values.copy() for name, values in vars(self).items()}
        for name, values in merged.items():
            values[cells[finer.seen > 0.5]] = getattr(finer, name)[finer.seen > 0.5]
        return Evidence(**merged)


class SimilarityMetric:
    """Compares the scans on `cells`, a grid on the CT about along the MRI's axes, each split into `division` voxels."""

    def __init__(self, mri: Image, ct: Image, cells: Grid, division: tuple[int, ...]) -> None:
        self.cells, self.division = cells, division
        self.grid = _divided(cells, division)
        self.points = self.grid.points().astype(np.float32)
        # The variance of a voxel's own extent plus that of linear interpolation is a quarter of its spacing squared.
        mri_blur = mri.grid.spacing**2 / 4
        ct_blur = (np.abs(self.grid.directions @ ct.grid.directions.T) @ ct.grid.spacing) ** 2 / 4
        blur = np.maximum(mri_blur, self.grid.spacing**2 / 4)
        self.mri = mri.smoothed(np.sqrt(blur - mri_blur))
        # Tissues are told apart before blurring, since bone blurred into fat would pass for muscle.
        halves = _divided(self.grid, (2, 1, 1))
        tissues = _tissue_shares(ct.crop(ct.grid.box_around(cells.corners(), 2 * CELL_MM)).resampled(halves).values)
        missing_blur = np.sqrt(np.maximum(blur - ct_blur - [halves.spacing[0] ** 2 / 4, 0, 0], 0)) / halves.spacing
        tissues = ndimage.gaussian_filter(tissues, missing_blur, axes=(1, 2, 3), mode="nearest", truncate=2.5)
        tissues = (tissues[:, ::2] + tissues[:, 1::2]) / 2
        self.tissues = self._by_cell(tissues)
        self.slopes = self._by_cell(np.stack(np.gradient(tissues, *self.grid.spacing.tolist(), axis=(1, 2, 3)), 1))
        self.on_ct = self._by_cell(ct.grid.contains(self.points))
        self.voxel_weights = np.ones(self.on_ct.shape, np.float32)
        self.cell_weights = self.shading = np.ones(len(self.on_ct), np.float32)

    def evidence(self, mri_points: np.ndarray) -> Evidence:
        """Given where each of `self.points` lies on the MRI. Each call also refines the shading and the outliers."""
        values, seen = self._sampled(mri_points)
        count, weights = seen.sum(1) + 1e-6, seen * self.voxel_weights
        columns = np.concatenate([self.tissues, values[:, None]], 1)
        # Only differences within a cell are compared, so a whole organ may be brighter than its class.
        means = _means(columns, weights)
        columns -= means
        brightness = self._brightness((columns * weights[:, None]) @ columns.transpose(0, 2, 1))[:, None]
        residual = columns[:, -1] - (brightness @ columns[:, :-1])[:, 0]
        unexplained, total = ((seen * part**2).sum(1) / count for part in (residual, columns[:, -1]))
        floor = (LEAST_RELATIVE_NOISE * self._average(means[:, -1, 0], count, BRIGHTNESS_REACH)) ** 2 + 1e-8
        noise = (unexplained + self._average(unexplained, count, NOISE_REACH)) / 2 + floor
        explained = np.clip(1 - (unexplained + floor) / (total + floor), 0, 1)
        self.voxel_weights = 1 / (1 + residual**2 / (OUTLIER_DEVIATIONS**2 * noise[:, None]))
        self.cell_weights = np.average(noise, weights=count) / noise
        self.cell_weights /= np.average(self.cell_weights, weights=count)

        weights = seen * self.voxel_weights
        slope = (brightness @ self.slopes.reshape(len(seen), len(TISSUES), -1)).reshape(len(seen), 3, -1)
        slope -= _means(slope, weights)
        # An edge that only the MRI shows, as in the gland's zones, must not pull on a faint one in the CT.
        weighted = slope * (weights * (explained**2 / noise / seen.shape[1])[:, None])[:, None]
        turn = self.grid.directions
        stiffness = turn.T @ (weighted @ slope.transpose(0, 2, 1)) @ turn
        return Evidence(stiffness, -(weighted @ residual[..., None])[..., 0] @ turn, explained, count / seen.shape[1])

    def contrast(self, tissues: slice = slice(None)) -> np.ndarray:
        """How much the shares of these tissues vary in each cell of the CT."""
        return np.asarray(self.tissues[:, tissues].var(2).sum(1))

    def _sampled(self, mri_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = self.mri.grid
        to_indices = np.linalg.inv(grid.axes).T
        indices = to_indices.astype(np.float32) @ mri_points.reshape(-1, 3).T
        indices -= (to_indices @ grid.origin).astype(np.float32)[:, None]
        on_mri = ((indices >= 0) & (indices <= np.array(grid.shape, np.float32)[:, None] - 1)).all(0)
        values = ndimage.map_coordinates(self.mri.values, indices, order=1, mode="nearest")
        seen = self.on_ct & self._by_cell(on_mri.reshape(self.grid.shape))
        return self._by_cell(values.reshape(self.grid.shape)), seen.astype(np.float32)

    def _brightness(self, moments: np.ndarray) -> np.ndarray:
        """Each tissue's brightness at each cell: a slowly changing contrast times a quicker shading."""
        moments = moments * self.cell_weights[:, None, None]
        among, with_mri = moments[:, :-1, :-1], moments[:, :-1, -1:]
        ridge = 1e-4 * np.prod(self.division) * np.eye(len(TISSUES))
        shading = self.shading[:, None, None]
        pooled = self._around(among * shading**2, BRIGHTNESS_REACH) + ridge
        contrast = np.linalg.solve(pooled, self._around(with_mri * shading, BRIGHTNESS_REACH)).astype(np.float32)
        agreed, predicted = (contrast * with_mri).sum((1, 2)), (contrast * (among @ contrast)).sum((1, 2))
        regulariser = 0.02 * predicted.mean() + 1e-12
        agreed, predicted = (self._around(part, SHADING_REACH) + regulariser for part in (agreed, predicted))
        self.shading = np.maximum(agreed / predicted, 0.1)
        return np.asarray(contrast[..., 0] * self.shading[:, None])

    def _average(self, per_cell: np.ndarray, weights: np.ndarray, reach: float) -> np.ndarray:
        return np.asarray(self._around(per_cell * weights, reach) / self._around(weights, reach))

    def _around(self, per_cell: np.ndarray, reach: float) -> np.ndarray:
        return blurred_widely(per_cell.reshape(*self.cells.shape, -1), [reach] * 3).reshape(per_cell.shape)

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        """From (..., slice, row, column) to (cell, ..., voxel of the cell)."""
        split = values.reshape(-1, *np.column_stack([self.cells.shape, self.division]).ravel())
        return split.transpose(1, 3, 5, 0, 2, 4, 6).reshape(np.prod(self.cells.shape), *values.shape[:-3], -1)


def _means(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(columns @ (weights / (weights.sum(1, keepdims=True) + 1e-6))[..., None])


def _divided(grid: Grid, division: tuple[int, ...]) -> Grid:
    parts = np.array(division)
    return Grid(tuple((parts * grid.shape).tolist()), grid.to_points((1 / parts - 1) / 2), grid.axes / parts[:, None])


def _tissue_shares(hounsfield: np.ndarray) -> np.ndarray:
    classes = np.arange(len(TISSUES), dtype=np.float32)
    position = np.interp(hounsfield, TISSUES, classes).astype(np.float32)
    return np.asarray(np.maximum(1 - np.abs(position - classes[:, None, None, None]), 0))

"""Blurs for the very narrow and the very wide, where `Image.smoothed` is slow, and the correction of coil shading."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

NOISE_SHARE = 0.15
"""An MRI voxel under this share of the mean holds no tissue."""
BIAS_VOXEL_MM = 6.0


def blurred(image: Image, sigma: float) -> Image:
    """Blurred until each value averages over `sigma` millimetres, the width of its own voxel included.

    Passes of three taps, since at a voxel or two they take a fifth of the time of scipy's filter.
    """
    values = image.values
    for axis, variance in enumerate((sigma / image.grid.spacing) ** 2 - 1 / 12):
        passes = int(np.ceil(variance / 0.65)) if variance > 0.06 else 0
        for _ in range(passes):
            flow = np.moveaxis(np.diff(values, axis=axis), axis, 0)
            flow *= np.float32(variance / passes / 2)
            values = values.copy() if values is image.values else values
            along = np.moveaxis(values, axis, 0)
            along[:-1] += flow
            along[1:] -= flow
    return image.with_values(values)


def gaussian_basis(positions: np.ndarray, count: int, width: float) -> np.ndarray:
    """At each position, the heights of bell curves centred on 0 to `count` - 1. Tails are cut, for speed."""
    heights = np.exp(-((np.subtract.outer(positions, np.arange(count)) / width) ** 2))
    return np.where(heights > 1e-5, heights, 0)


def along_axes(matrices: Sequence[np.ndarray], field: np.ndarray) -> np.ndarray:
    """A field shaped (slice, row, column), or with channels after those, with one matrix applied along each axis."""
    first, second, third = matrices
    within = second @ field @ third.T if field.ndim == 3 else second @ (third @ field).reshape(*field.shape[:2], -1)
    return np.asarray(first @ within.reshape(len(field), -1)).reshape(*map(len, matrices), *field.shape[3:])


def blurred_widely(field: np.ndarray, sigmas: Sequence[float]) -> np.ndarray:
    """A Gaussian of `sigmas` voxels as three matrix products. The field is taken to be zero past its edges."""
    return along_axes([_gaussian_matrix(size, sigma) for size, sigma in zip(field.shape, sigmas, strict=False)], field)


def stretched(coarse: Image, grid: Grid) -> np.ndarray:
    """Interpolated linearly onto a grid of the same directions, as three matrix products. Past the edge, it holds."""
    matrices = [
        np.maximum(1 - np.abs(positions[:, None] - np.arange(known)), 0).astype(np.float32)
        for positions, known in zip(_positions_in(coarse.grid, grid), coarse.grid.shape, strict=True)
    ]
    return along_axes(matrices, coarse.values.astype(np.float32, copy=False))


def enlarged(coarse: Image, grid: Grid) -> np.ndarray:
    """As `stretched`, with the value of the nearest voxel."""
    values = coarse.values
    for axis, positions in reversed(list(enumerate(_positions_in(coarse.grid, grid)))):
        values = values.take(positions.round().astype(int), axis)
    return values


def _positions_in(coarse: Grid, grid: Grid) -> list[np.ndarray]:
    """Along each axis, where the voxels of `grid` lie among those of `coarse`."""
    lines = zip(coarse.to_indices(grid.origin), grid.spacing / coarse.spacing, grid.shape, coarse.shape, strict=True)
    return [np.clip(first + step * np.arange(count), 0, known - 1) for first, step, count, known in lines]


def bias_corrected(mri: Image, sigma: float, seen: np.ndarray | None = None) -> Image:
    """Divided by a copy blurred by `sigma` millimetres, in which noise and unseen voxels hold the tissue's mean."""
    seen = np.ones(mri.grid.shape, bool) if seen is None else seen
    values = mri.values - mri.values[seen].min()
    tissue = seen & (values >= NOISE_SHARE * values[seen].mean())
    filled = mri.with_values(np.where(tissue, values, values[tissue].mean()))
    bias = filled.downsample(BIAS_VOXEL_MM, excess=0.01).smoothed(sigma).resampled(mri.grid).values
    return mri.with_values(values / np.maximum(bias, 1e-20))


@lru_cache(maxsize=64)
def _gaussian_matrix(size: int, sigma: float) -> np.ndarray:
    gaps = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    return (np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4) / (sigma * np.sqrt(2 * np.pi))).astype(np.float32)

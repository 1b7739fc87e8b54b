"""Blurs for the two ends that `Image.smoothed` is slow at, the very narrow and the very wide."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.image import Image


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


def along_axes(matrices: list[np.ndarray], field: np.ndarray) -> np.ndarray:
    """A field shaped (slice, row, column, channel) with one matrix applied along each of its first three axes."""
    first, second, third = matrices
    slices, rows, _, channels = field.shape
    field = (third @ field).reshape(slices, rows, -1)
    return np.asarray(first @ (second @ field).reshape(slices, -1)).reshape(len(first), len(second), -1, channels)

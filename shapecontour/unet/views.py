"""How the networks see a scan: upright, at a set resolution, and free of its brightness and shading."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.geometry.filters import blurred_widely
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.masks import joined_to_edge
from shapecontour.unet.network import CLOSE_UP, INPUT_MULTIPLE, POOLS, Framing

CHANNELS = 3
FINEST_SPACING = np.array([3.4, 1.05, 1.05])
SEARCH_SPACING = np.array([6.0, 3.0, 3.0])
SLICE_MM = 3.4
EMPTY_SLICE_SHARE = 0.3
SHADING_VOXELS = (3.0, 12.0, 12.0)
CONTRAST_VOXELS = (1.0, 4.0, 4.0)


@dataclass(frozen=True)
class Extent:
    """Roughly where a gland lies: its centre, and its size within and across upright slices in millimetres."""

    centre: np.ndarray
    width: float
    height: float

    @classmethod
    def of(cls, mask: np.ndarray, grid: Grid) -> Extent:
        """The ellipsoid with the moments of an upright mask."""
        indices = np.argwhere(mask)
        diameters = np.sqrt(20 * (indices.var(0) + 1 / 12)) * grid.spacing
        return cls(grid.to_points(indices.mean(0)), float(np.sqrt(np.mean(diameters[1:] ** 2))), float(diameters[0]))


def prepared(mri: Image, zoom: float = 1.0) -> Image:
    """Upright, no finer than the networks need, with its darkest tissue at 0 and its mean at 1."""
    scan = mri.upright().downsample(FINEST_SPACING / (1, zoom, zoom), excess=0.01)
    values = np.maximum(scan.values - np.percentile(scan.values[:, ::3, ::3], 0.1).astype(np.float32), 0)
    return scan.with_values(values / np.float32(max(values.mean(), 1e-20)))


def without_padding(scan: Image) -> Image:
    """Without the end slices that hold next to no signal, which resampling or a coil's reach leaves behind."""
    signal = scan.values.sum((1, 2)) / (np.count_nonzero(scan.values, axis=(1, 2)) + 1)
    kept = np.flatnonzero(signal >= EMPTY_SLICE_SHARE * signal.max())
    return scan.crop((slice(kept[0], kept[-1] + 1), slice(None), slice(None))) if len(kept) > 6 else scan


def padding(values: np.ndarray) -> np.ndarray:
    """The zeros that reach a slice's edge. They were never scanned, and must not be taken for dark tissue."""
    return joined_to_edge(values <= 0, diagonally=True)


def centred_grid(centre: np.ndarray, shape: ArrayLike, axes: np.ndarray) -> Grid:
    """A grid of at least `shape` that the networks can pool."""
    sizes = (np.ceil(np.asarray(shape) / INPUT_MULTIPLE) * INPUT_MULTIPLE).astype(int)
    return Grid(tuple(sizes.tolist()), centre - (sizes - 1) / 2 @ axes, axes)


def search_grid(scan: Grid) -> Grid:
    """The whole of an upright scan, coarsely."""
    return centred_grid(
        scan.centre, scan.shape * scan.spacing / SEARCH_SPACING, scan.directions * SEARCH_SPACING[:, None]
    )


def close_up_grid(scan: Grid, gland: Extent, framing: Framing = CLOSE_UP, slices: int | None = None) -> Grid:
    """A box in which any gland has the same width. It keeps to the scan's own slices, where outlines are drawn."""
    thickness = scan.spacing[0]
    step = thickness * max(round(SLICE_MM / thickness), 1) / np.ceil(thickness / (1.5 * SLICE_MM))
    pixel = framing.widths * gland.width / framing.pixels
    shape = (slices or max((gland.height + 24) / step, 20), framing.pixels, framing.pixels)
    grid = centred_grid(gland.centre, shape, scan.directions * np.array([[step], [pixel], [pixel]]))
    first = scan.to_indices(grid.origin)[0]
    return Grid(grid.shape, grid.origin + (round(first) - first) * scan.axes[0], grid.axes)


def output_grid(grid: Grid) -> Grid:
    """Where a network's answers lie."""
    pool = np.array(POOLS[0])
    return Grid(tuple((grid.shape // pool).tolist()), grid.to_points((pool - 1) / 2), grid.axes * pool[:, None])


def shared_box(grid: Grid, scan: Grid) -> tuple[slice, ...]:
    """The part of a grid that lies within a scan of the same directions."""
    low, high = grid.to_indices(scan.to_points([[-0.5] * 3, np.array(scan.shape) - 0.5]))
    return tuple(
        slice(max(int(np.ceil(first)), 0), max(int(np.floor(last)) + 1, 0))
        for first, last in zip(low + 1e-3, high - 1e-3, strict=True)
    )


def features(values: np.ndarray, seen: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    """Brightness against the surroundings, local contrast, and where the scan ends."""
    weight = seen.astype(np.float32)
    wide, near = (np.multiply(sigmas, (1, zoom, zoom)).tolist() for sigmas in (SHADING_VOXELS, CONTRAST_VOXELS))
    values = np.maximum(values, 0) * weight
    values /= max(float(values.sum() / max(weight.sum(), 1)), 1e-20)
    shading = blurred_widely(values, wide) / (blurred_widely(weight, wide) + 1e-6)
    brightness = np.sqrt(values / (shading + 0.05))
    support = blurred_widely(weight, near) + 1e-6
    detail = (brightness - blurred_widely(brightness, near) / support) * weight
    contrast = detail / np.sqrt(blurred_widely(detail**2, near) / support + 0.005)
    return np.stack([3 * (np.minimum(brightness, 2.5) - 0.93) * weight, contrast, 1 - weight], -1)

"""The published method's appearance: one histogram for each organ, compared by cumulative distributions."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

BINS = 100
RANGE_HU = (-160, 240)
EXPONENT = 1.2
BLOCK_MM = 18.0
"""Smaller blocks that match well are all from the organ's core, and lack the partly filled voxels of its rim."""
SMALLEST_BLOCK = 0.15
"""As a share of the fullest one."""
BEST_SHARE = 0.25
# The centres of a triangle's four quarters, as shares of its corners.
QUARTERS = np.array([[4, 1, 1], [1, 4, 1], [1, 1, 4], [2, 2, 2]]) / 6


def binned_intensities(ct: Image) -> Image:
    """Each voxel's bin. Values past the range count in the end bins."""
    low, high = RANGE_HU
    return ct.with_values(((ct.values.clip(low, high - 1) - low) * (BINS / (high - low))).astype(np.uint8))


def histogram_inside(bins: Image, mesh: Mesh) -> np.ndarray:
    near = bins.crop(bins.grid.box_around(mesh.vertices))
    counts = np.bincount(near.values[mesh.mask(near.grid)], minlength=BINS)
    return np.asarray(counts / max(counts.sum(), 1))


def without_gas(counts: np.ndarray) -> np.ndarray:
    """Shares of what lies above the first bin. Gas comes and goes, and would outweigh all the rest."""
    tissue = counts * (np.arange(BINS) > 0)
    return np.asarray(tissue / np.maximum(tissue.sum(-1, keepdims=True), 1e-12))


def cdf_distance(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(np.cumsum(found - wanted, -1)) ** EXPONENT).sum(-1))


def model_histogram(bins: Image, start: Mesh, trained: np.ndarray) -> np.ndarray:
    """The histogram of those blocks inside `start` that best match any of the `trained` histograms."""
    near = bins.crop(bins.grid.box_around(start.vertices))
    inside = start.mask(near.grid)
    trained = without_gas(trained)
    if not inside.any():
        return np.asarray(trained.mean(0))
    blocks = np.argwhere(inside) // np.maximum(np.round(BLOCK_MM / near.grid.spacing), 1).astype(int)
    block = np.ravel_multi_index(tuple(blocks.T), blocks.max(0) + 1)
    counts = np.bincount(block * BINS + near.values[inside], minlength=(block.max() + 1) * BINS).reshape(-1, BINS)
    sizes = counts[:, 1:].sum(1)
    counts = counts[sizes >= SMALLEST_BLOCK * sizes.max()]
    mismatch = cdf_distance(without_gas(counts)[:, None], trained).min(1)
    return without_gas(counts[np.argsort(mismatch, kind="stable")[: max(round(BEST_SHARE * len(counts)), 1)]].sum(0))


def distance_gradient(bins: Image, mesh: Mesh, modes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The derivative of the CDF distance along each of `modes`, shaped (count, vertices, 3), as a surface integral."""
    everything = histogram_inside(bins, mesh)
    found = without_gas(everything)
    gap = np.cumsum(found - wanted)
    by_bin = EXPONENT * np.cumsum((np.sign(gap) * np.abs(gap) ** (EXPONENT - 1))[::-1])[::-1]
    on_surface = bins.sample(QUARTERS @ mesh.vertices[mesh.triangles], order=0).astype(int)
    at_corners = ((by_bin[on_surface] - found @ by_bin) * (on_surface > 0)) @ QUARTERS / len(QUARTERS)
    flux = np.einsum("tc,mtcx,tx->m", at_corners, modes[:, mesh.triangles], mesh.triangle_vectors, optimize=True)
    return np.asarray(flux / (1000 * mesh.volume_cc * max(1 - everything[0], 1e-3)))

"""Making the streaks of a metal hip like those of the model's first scan, which may have had none.

Streaks run along rays from the metal. So wherever the first scan shows plain tissue, today's difference from it is
averaged along each ray, and that is taken out.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from shapecontour.core.metal import is_implant_sized, metal_in, shows_implant
from shapecontour.distmatch.bone import UNSEEN, Reference
from shapecontour.distmatch.overview import OVERVIEW_MM, overview_of
from shapecontour.geometry.image import Image

RAYS = 240
RING_MM = 8.0
REACH = (1.0, 1.0, 3.0)
"""How far a streak keeps its strength, in slices, rays and rings."""
OUTLIERS_HU = (200, 80, 40, 25, 25)
"""Pass by pass, the difference from a streak past which tissue must have moved."""
FAINT_HU = 8.0
PLAIN_SPREAD_HU = 100


def destreaked(ct: Image, overview: Image, reference: Reference) -> Image:
    """`overview` is of the whole scan, since the metal may lie outside `ct`."""
    if not shows_implant(overview):
        return ct
    first = reference.image
    today = overview_of(ct).resampled(first.grid, outside=UNSEEN).values
    spread = ndimage.morphological_gradient(first.values.astype(np.int32), (1, 3, 3))
    plain = (spread < PLAIN_SPREAD_HU) & reference.soft_tissue & (today > -400)
    points, streaks = first.grid.points(), np.zeros_like(today)
    heights = first.grid.slice_heights
    for metal in _implants(overview):
        level = (heights > metal[:, 2].min() - OVERVIEW_MM) & (heights < metal[:, 2].max() + OVERVIEW_MM)
        if level.any():
            excess = (today - first.values - streaks)[level]
            streaks[level] += _along_rays(excess, plain[level], points[level] - metal.mean(0))
    return ct.with_values(ct.values - first.with_values(streaks).resampled(ct.grid).values)


def _implants(overview: Image) -> list[np.ndarray]:
    """The points of each large piece of metal."""
    pieces, _ = ndimage.label(metal_in(overview))
    return [
        overview.grid.to_points(np.transpose(indices))
        for indices in ndimage.value_indices(pieces, ignore_value=0).values()
        if is_implant_sized(len(indices[0]), overview.grid)
    ]


def _along_rays(excess: np.ndarray, plain: np.ndarray, from_metal: np.ndarray) -> np.ndarray:
    x, y, _ = np.moveaxis(from_metal, -1, 0)
    rays = np.round(np.arctan2(y, x) * RAYS / (2 * np.pi)).astype(int) % RAYS
    rings = (np.hypot(x, y) / RING_MM).astype(int)
    shape = (len(excess), RAYS, rings.max() + 1)
    cells = np.ravel_multi_index((np.arange(len(excess))[:, None, None], rays, rings), shape)

    def pooled(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells.ravel(), values.ravel(), int(np.prod(shape))).reshape(shape)
        return np.asarray(ndimage.gaussian_filter(sums, REACH, mode=("nearest", "wrap", "nearest")).take(cells))

    streaks = np.zeros(excess.shape)
    for outlier in OUTLIERS_HU:
        robust_weights = plain / (1 + ((excess - streaks) / outlier) ** 2) ** 2
        streaks = pooled(robust_weights * excess) / (pooled(robust_weights) + 0.02)
    return np.asarray(streaks**3 / (streaks**2 + FAINT_HU**2))

"""The best shift between two scans among all shifts at once, by correlating the directions of their edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

SPACING_MM = 5.0
MOST_VOXELS = 600_000
LEAST_OVERLAP = 0.25
PEAK_WIDTH_MM = 20.0
TREND_VOXELS = 15


@dataclass(frozen=True, eq=False)
class Peak:
    matrix: np.ndarray
    """From points of the fixed scan to points of the moving one."""
    score: float
    lead: float
    """The score over that of the best other peak."""


class ShiftSearch:
    """Edge directions are the same whichever side is bright, so no contrast is assumed of either scan."""

    def __init__(self, fixed: Image, moving: Image) -> None:
        volume = max(np.prod(image.grid.shape) * image.grid.voxel_volume for image in (fixed, moving))
        self.spacing = max(SPACING_MM, (volume / MOST_VOXELS) ** (1 / 3))
        fixed, self.moving = (self._blurred(image) for image in (fixed, moving))
        self.grid = Grid.covering(fixed.grid.corners(), self.spacing, directions=fixed.grid.directions)
        self.edges = _edge_directions(fixed.resampled(self.grid).values)

    def best(self, rotation: np.ndarray) -> Peak:
        """The highest peak when the fixed scan's directions become the moving scan's by `rotation`."""
        matrix = np.eye(4)
        matrix[:3, :3] = rotation
        grid = Grid.covering(self.moving.grid.corners() @ rotation, self.spacing, directions=self.grid.directions)
        edges = _edge_directions(self.moving.resampled(grid, affine_transform(matrix)).values)
        edges *= self.moving.grid.contains(grid.points() @ rotation.T)
        own, other = np.array(self.grid.shape), np.array(grid.shape)
        # Shifts that leave only a sliver of overlap may wrap around, which halves the transforms' size.
        sliver = np.minimum(own, other) // 2
        size = [fft.next_fast_len(int(length), real=True) for length in own + other - sliver]

        def correlated(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            spectrum = sum(fft.rfftn(a, size) * fft.rfftn(b, size).conj() for a, b in zip(first, second, strict=True))
            return np.roll(fft.irfftn(spectrum, size), other - sliver, (0, 1, 2))

        chance = correlated(*((side**2).sum(0, keepdims=True) for side in (self.edges, edges)))
        scores = correlated(self.edges, edges) / np.sqrt(np.maximum(chance, LEAST_OVERLAP * chance.max()) + 1e-9)
        peak, width = np.array(np.unravel_index(scores.argmax(), scores.shape)), round(PEAK_WIDTH_MM / self.spacing)
        score = float(scores.max())
        scores[tuple(slice(max(index - width, 0), index + width + 1) for index in peak)] = 0
        matrix[:3, 3] = rotation @ (grid.origin - self.grid.to_points(peak - other + sliver))
        return Peak(matrix, score, score / max(float(scores.max()), 1e-6))

    def _blurred(self, image: Image) -> Image:
        coarse = image.downsample(0.6 * self.spacing)
        return coarse.smoothed(np.sqrt(np.maximum((self.spacing / 2) ** 2 - coarse.grid.spacing**2 / 6, 0)))


def _edge_directions(values: np.ndarray) -> np.ndarray:
    """Five channels whose dot product between scans is the squared cosine between their gradients, less its mean."""
    gradient = np.array(np.gradient(values))
    strength = (gradient**2).sum(0)
    typical = ndimage.uniform_filter(np.sqrt(strength), 7) ** 2
    a, b, c = gradient / np.sqrt(strength + 0.5 * typical + 0.1 * np.sqrt(strength).mean() ** 2 + 1e-12)
    edges = np.array([a * b, a * c, b * c, (b * b - c * c) / 2, (2 * a * a - b * b - c * c) / np.sqrt(12)], np.float32)
    # Much anatomy runs head to foot, and so would match anywhere. Only departures from the local trend count.
    return np.asarray(edges - ndimage.uniform_filter(edges, TREND_VOXELS, axes=(1, 2, 3)))

"""Intensity distributions in small patches at several depths under and over the surfaces."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapecontour.distmatch.sampling import values_and_gradients
from shapecontour.geometry.image import Image


class Scale(NamedTuple):
    """One step from coarse to fine; lengths are in millimetres."""

    voxel: float
    blur: float
    site_spacing: float
    depth_step: float
    modes: int
    steps: int
    own_gradient: float
    """The share of the day's own gradient in a step. The rest is the model's, which has less noise but less reach."""


SCALES = (
    Scale(6.0, 4.5, 12.5, 7.0, 70, 8, 0.7),
    Scale(3.0, 2.2, 8.0, 4.0, 180, 6, 0.7),
    Scale(1.5, 0.85, 5.2, 2.0, 360, 6, 0.5),
)
DEPTHS = (-1.5, -0.5, 0.5, 1.5)
PATCH_RADIUS = 0.3
"""As a share of the spacing between sites."""


@dataclass(frozen=True, eq=False)
class Patches:
    """The sites of one scale. Each carries a stack of patches, and moves it as a whole."""

    points: np.ndarray
    """Shaped (xyz, point in patch, depth, site)."""
    modes: np.ndarray
    """Each site's share of each deformation mode."""
    owner: np.ndarray
    """Each site's structure."""
    on_surface: np.ndarray
    inside: np.ndarray
    """How much of each patch lies in each structure, shaped (depth, site, structure)."""

    @cached_property
    def sites(self) -> np.ndarray:
        return np.asarray(self.points.mean((1, 2)).T)

    @cached_property
    def normals(self) -> np.ndarray:
        outward = (self.points[:, 0, -1] - self.points[:, 0, 0]).T
        return np.asarray(outward / np.linalg.norm(outward, axis=1, keepdims=True))

    @cached_property
    def _centres_at_rest(self) -> np.ndarray:
        return np.asarray(np.moveaxis(self.points.mean(1), 0, -1))

    def shifts(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(self.modes @ weights[: self.modes.shape[1]])

    def centres(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(self._centres_at_rest + self.shifts(weights))

    def quantiles(self, image: Image, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each patch's sorted values, and how they change as the site moves."""
        values, gradients = values_and_gradients(image, self.points + self.shifts(weights).T[:, None, None])
        count, patches = len(values), values[0].size
        ranks = sum(
            (values > other) | ((values == other) & (np.arange(count) > n)[:, None, None])
            for n, other in enumerate(values)
        )
        order = np.empty(values.size, np.intp)
        order[(np.reshape(ranks, (count, -1)) * patches + np.arange(patches)).ravel()] = np.arange(values.size)
        return values.take(order).reshape(values.shape), gradients.reshape(3, -1).take(order, 1).reshape(
            gradients.shape
        )

    def observe(self, image: Image, weights: np.ndarray, covers: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What a model keeps of a day: each patch's quantiles, then its mean gradient. NaN where the scan ends."""
        values, gradients = self.quantiles(image, weights)
        seen = covers(self.centres(weights))
        return np.where(seen, np.concatenate([values, gradients.mean(1)]), np.nan).astype(np.float16)


def patch_points(sites: np.ndarray, normals: np.ndarray, scale: Scale) -> np.ndarray:
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    along = np.cross(normals, across)
    spokes = PATCH_RADIUS * scale.site_spacing * np.array([across, along, -across, -along])
    centres = sites + scale.depth_step * np.multiply.outer(DEPTHS, normals)
    return np.ascontiguousarray(np.moveaxis(centres + spokes[:, None], -1, 0), np.float32)

"""Affine maps from the template, a ball about the origin, to a gland in a patient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import expm

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.region import Region

TEMPLATE_SPREAD_MM = 10.0


@dataclass(frozen=True, eq=False)
class Pose:
    centre: np.ndarray
    strain: np.ndarray
    """The logarithm of the 3 x 3 matrix: its symmetric part scales and shears, and the rest rotates."""

    @classmethod
    def of(cls, region: Region) -> Pose:
        """The pose, free of rotation, that gives the template the region's centroid and second moments."""
        grid = Grid.covering(region.surface().vertices, (region.volume_cc / 20) ** (1 / 3), 1.0)
        return cls.of_points(grid.to_points(np.argwhere(region.mask(grid))))

    @classmethod
    def of_points(cls, points: np.ndarray) -> Pose:
        variances, axes = np.linalg.eigh(np.cov(points.T, bias=True) + 0.1 * np.eye(3))
        return cls(points.mean(0), axes * np.log(np.sqrt(variances) / TEMPLATE_SPREAD_MM) @ axes.T)

    @property
    def size(self) -> float:
        """The logarithm of the mean scale."""
        return float(np.trace(self.strain) / 3)

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = expm(self.strain), self.centre
        return matrix

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.matrix)

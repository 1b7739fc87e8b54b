"""The questions that any solid answers, however it is stored."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh


class Region(Protocol):
    """A solid in patient space: a mesh, a level set, a voxel mask or a stack of planar contours."""

    @abstractmethod
    def surface(self) -> Mesh:
        """The closed boundary. It has no vertices if the region is empty."""

    def mask(self, grid: Grid) -> np.ndarray:
        """Which voxel centres of `grid` lie inside."""
        return self.surface().mask(grid)

    def outlines(self, normal: np.ndarray, heights: np.ndarray) -> list[list[np.ndarray]]:
        """For each plane `point @ normal == height`, its closed loops of points. Heights ascend."""
        return self.surface().outlines(normal, heights)

    @property
    def is_empty(self) -> bool:
        return self.surface().is_empty

    @property
    def volume_cc(self) -> float:
        return self.surface().volume_cc

    @property
    def centroid(self) -> np.ndarray:
        return self.surface().centroid


class Deferred(Region):
    """A surface that is built only if someone looks at it, such as one step of a fit."""

    def __init__(self, build: Callable[[], Mesh]) -> None:
        self._build = cache(build)

    def surface(self) -> Mesh:
        return self._build()

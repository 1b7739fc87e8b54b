"""A solid drawn as closed loops on parallel planes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapecontour.geometry.contours_field import PlaneField
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region
from shapecontour.geometry.slicing import fill_segments

ON_PLANE_MM = 0.11
PARALLEL = 1e-3


def is_parallel(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.linalg.norm(np.cross(first, second)) < PARALLEL)


def plane_directions(normal: np.ndarray) -> np.ndarray:
    """Right-handed unit vectors in array order: the normal, then two within its planes."""
    across = np.eye(3)[np.abs(normal).argmin()]
    across = across - normal * (across @ normal)
    across /= np.linalg.norm(across)
    return np.array([normal, np.cross(normal, across), across])


def bounding_points(region: Region) -> np.ndarray:
    """Points whose bounding box holds a region that is not empty, found without building a surface for it."""
    if isinstance(region, LevelSet):
        return region.field.grid.padded(1).corners()
    return region.corners() if isinstance(region, Contours) else region.surface().vertices


def loop_sides(loops: list[list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Every side of each plane's loops: the plane's number, and the two ends."""
    flat = [loop for plane in loops for loop in plane]
    sizes = np.array([len(loop) for loop in flat])
    points = np.concatenate(flat)
    following = np.arange(1, len(points) + 1)
    following[sizes.cumsum() - 1] -= sizes
    planes = np.repeat(np.arange(len(loops)), [sum(map(len, plane)) for plane in loops])
    return planes, np.stack([points, points[following]], 1)


@dataclass(frozen=True, eq=False)
class Contours(Region):
    """On each plane, the points inside an odd number of its loops.

    A plane stands for the slab between its two `bounds`. Where two slabs touch, the shape is interpolated
    from plane to plane in a way that keeps their volume; elsewhere it ends flat at the bound.
    """

    normal: np.ndarray
    heights: np.ndarray
    loops: list[list[np.ndarray]]
    bounds: np.ndarray

    @classmethod
    def empty(cls) -> Contours:
        return cls(np.array([0.0, 0.0, 1.0]), np.empty(0), [], np.empty((0, 2)))

    @property
    def is_empty(self) -> bool:
        return not self.loops

    @property
    def volume_cc(self) -> float:
        return float(self._moments[0].sum() / 1000) if self.loops else 0.0

    @property
    def centroid(self) -> np.ndarray:
        volumes, centres = self._moments
        return np.asarray(volumes @ centres / volumes.sum())

    def corners(self) -> np.ndarray:
        """Points whose bounding box, along any axes, holds the solid."""
        return self.field.extent.corners()

    def surface(self) -> Mesh:
        return self.field.surface if self.loops else Mesh(np.empty((0, 3)), np.empty((0, 3), int))

    def mask(self, grid: Grid) -> np.ndarray:
        if self.is_empty:
            return np.zeros(grid.shape, bool)
        if not is_parallel(grid.directions[0], self.normal):
            return self.surface().mask(grid)
        planes, ends = self._sides
        indices = grid.to_indices(ends.reshape(-1, 3)).reshape(ends.shape)
        drawn, between = self._planes_at(grid.directions[0], grid.slice_heights)
        slice_of = np.full(len(self.heights), -1)
        slice_of[drawn[drawn >= 0]] = np.flatnonzero(drawn >= 0)
        used = slice_of[planes] >= 0
        mask = fill_segments(slice_of[planes[used]], indices[used, :, 1:], grid.shape)
        for index in np.flatnonzero(drawn >= 0):
            if slice_of[drawn[index]] != index:
                mask[index] = mask[slice_of[drawn[index]]]
        if between.any():
            box = (slice(between.argmax(), len(between) - between[::-1].argmax()), *grid.box_around(self.corners())[1:])
            mask[box][between[box[0]]] = self.surface().mask(grid.crop(box))[between[box[0]]]
        return mask

    def outlines(self, normal: np.ndarray, heights: np.ndarray) -> list[list[np.ndarray]]:
        if self.is_empty:
            return [[] for _ in heights]
        if not is_parallel(normal, self.normal):
            return super().outlines(normal, heights)
        drawn, between = self._planes_at(normal, heights)
        cut = iter(super().outlines(normal, heights[between]) if between.any() else [])
        return [
            next(cut)
            if interpolated
            else [loop + np.outer(height - loop @ normal, normal) for loop in (self.loops[plane] if plane >= 0 else [])]
            for height, plane, interpolated in zip(heights, drawn, between, strict=True)
        ]

    def _planes_at(self, normal: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each height, the plane whose loops hold there as drawn (or -1), and whether it is interpolated."""
        # Measured at the solid itself, since the normals may differ a little. The nudge settles ties at the bounds.
        start = self.loops[0][0][0]
        heights = (start + np.outer(heights - start @ normal, normal)) @ self.normal + 1e-4
        slab = np.maximum(np.searchsorted(self.bounds[:, 0], heights, "right") - 1, 0)
        inside = (heights >= self.bounds[slab, 0]) & (heights < self.bounds[slab, 1])
        offset = heights - self.heights[slab]
        joined = np.array([False, *self.field.joined, False])[slab + (offset > 0)]
        between = inside & joined & (np.abs(offset) > ON_PLANE_MM)
        return np.where(inside & ~between, slab, -1), between

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        return loop_sides(self.loops)

    @cached_property
    def field(self) -> PlaneField:
        directions = plane_directions(self.normal)
        planes, ends = self._sides
        flat_ends = (ends.reshape(-1, 3) @ directions[1:].T).reshape(-1, 2, 2)
        return PlaneField(directions, self.heights, self.bounds, planes, flat_ends)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The volumes and centres of thin bars that fill the slabs."""
        planes, areas, centres = self.field.strips
        middles = np.column_stack([self.bounds.mean(1)[planes], centres])
        return areas * self.field.thicknesses[planes], middles @ self.field.directions

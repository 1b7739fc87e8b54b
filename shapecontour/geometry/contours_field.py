"""Areas of planar contours, and the surface that interpolates between their planes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.slicing import expand_ranges, fill_segments

SCAN_LINES = 200
SUBPIXELS = 4
RIM = 2
REACH_IN_GAPS = 3.0


def scan_lines(planes: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thin strips that cover the even-odd inside of polygon sides: each one's plane, area and centre."""
    starts = np.flatnonzero(np.diff(planes, prepend=-1))
    low, high = np.minimum.reduceat(ends[:, 0, 0], starts), np.maximum.reduceat(ends[:, 0, 0], starts)
    width = np.maximum(high - low, 1e-9) / SCAN_LINES
    rows = (ends[..., 0] - low[planes, None]) / width[planes, None] - 0.5
    first, second = np.ceil(rows).astype(int).T
    side, row = expand_ranges(np.minimum(first, second), np.maximum(first, second))
    share = (row - rows[side, 0]) / (rows[side, 1] - rows[side, 0])
    column = ends[side, 0, 1] + share * (ends[side, 1, 1] - ends[side, 0, 1])
    order = np.lexsort((column, planes[side] * SCAN_LINES + row))
    entering, leaving = order[::2], order[1::2]
    plane = planes[side[entering]]
    centres = [low[plane] + (row[entering] + 0.5) * width[plane], (column[entering] + column[leaving]) / 2]
    return plane, (column[leaving] - column[entering]) * width[plane], np.column_stack(centres)


@dataclass(frozen=True, eq=False)
class PlaneField:
    """Signed distance within each plane. `ends` are the polygons' sides, measured along `directions[1:]`."""

    directions: np.ndarray
    heights: np.ndarray
    bounds: np.ndarray
    planes: np.ndarray
    ends: np.ndarray

    @cached_property
    def joined(self) -> np.ndarray:
        """Whether each slab touches the next."""
        return self.bounds[1:, 0] - self.bounds[:-1, 1] < 1e-6

    @cached_property
    def extent(self) -> Grid:
        """A grid of two voxels each way, at the corners of the bounding box."""
        low = np.array([self.bounds[0, 0], self.ends[:, 0, 0].min(), self.ends[:, 0, 1].min()])
        high = np.array([self.bounds[-1, 1], self.ends[:, 0, 0].max(), self.ends[:, 0, 1].max()])
        return Grid((2, 2, 2), low @ self.directions, self.directions * (high - low)[:, None])

    @cached_property
    def surface(self) -> Mesh:
        size = self.extent.spacing[1:]
        pixel = max(float(np.clip(size.max() / 64, 0.1, 1.0)), size.max() / 256)
        corner = self.directions[1:] @ self.extent.origin - (RIM - 0.37) * pixel
        shape = tuple((np.ceil(size / pixel).astype(int) + 2 * RIM).tolist())
        sides = np.split((self.ends - corner) / pixel, np.flatnonzero(np.diff(self.planes)) + 1)
        reach = REACH_IN_GAPS * np.diff(self.bounds).max() / pixel
        fields = np.stack([_signed_distance(ends, shape) for ends in sides]).clip(-reach, reach)
        vertices, triangles, count = [], [], 0
        for run in np.split(np.arange(len(fields)), np.flatnonzero(~self.joined) + 1):
            # Repeating the end planes at their bounds gives upright walls and a flat cap.
            layers = fields[[run[0], *run, run[-1]]]
            levels = [self.bounds[run[0], 0], *self.heights[run], self.bounds[run[-1], 1]]
            piece = LevelSet(Image(layers, Grid(layers.shape, np.zeros(3), np.eye(3)))).surface()
            height = np.interp(piece.vertices[:, 0], [-0.5, *range(1, len(run) + 1), len(run) + 1.5], levels)
            vertices.append(np.column_stack([height, corner + piece.vertices[:, 1:] * pixel]) @ self.directions)
            triangles.append(piece.triangles + count)
            count += len(height)
        winding = 1 if np.linalg.det(self.directions) > 0 else -1
        return Mesh(np.concatenate(vertices), np.concatenate(triangles)[:, ::winding])


def _signed_distance(ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """In pixels. Near the edge it comes from each pixel's covered share, so a keyhole's channel leaves no mark."""
    fine_shape = (1, shape[0] * SUBPIXELS, shape[1] * SUBPIXELS)
    fine = fill_segments(np.zeros(len(ends), int), (ends + 0.5) * SUBPIXELS - 0.5, fine_shape)[0].view(np.uint8)
    rows = sum(fine[offset::SUBPIXELS] for offset in range(1, SUBPIXELS)) + fine[::SUBPIXELS]
    covered = sum(rows[:, offset::SUBPIXELS] for offset in range(SUBPIXELS)) / np.float32(SUBPIXELS**2)
    inside = covered > 0.5
    if not inside.any():
        return np.where(covered > 0, 0.51 - covered, max(shape)).astype(np.float32)
    far = np.where(
        inside, 0.5 - scipy.ndimage.distance_transform_edt(inside), scipy.ndimage.distance_transform_edt(~inside) - 0.5
    )
    return np.where((covered > 0) & (covered < 1), 0.501 - covered, far).astype(np.float32)

"""A solid cut in two by another, so that the parts fill it exactly on every grid and every plane."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from shapecontour.geometry.contours import loop_sides, plane_directions
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, Voxels
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region

VOXELS_ACROSS = 80
DIVIDER_MARGIN_MM = 1.0
# Two surfaces made from one lattice would meet corner to corner, where neither side is the inside.
NUDGE_MM = np.array([1.3e-4, 1.7e-4, 1.9e-4])


@dataclass(frozen=True, eq=False)
class Part(Region):
    """What of `whole` lies inside `divider`, or else outside it. Only its `surface` is an approximation."""

    whole: Mesh
    divider: Mesh
    is_inside: bool

    def mask(self, grid: Grid) -> np.ndarray:
        return np.asarray(self.whole.mask(grid) & (self.divider.mask(grid) == self.is_inside))

    def outlines(self, normal: np.ndarray, heights: np.ndarray) -> list[list[np.ndarray]]:
        in_plane = plane_directions(normal)[1:].T
        planes = zip(self.whole.outlines(normal, heights), self.divider.outlines(normal, heights), strict=True)
        return [_clipped(loops, dividing, self.is_inside, in_plane) for loops, dividing in planes]

    def surface(self) -> Mesh:
        return self._smoothed.surface()

    @property
    def is_empty(self) -> bool:
        return self._smoothed.is_empty

    @cached_property
    def volume_cc(self) -> float:
        share = np.count_nonzero(self._voxels.values) / np.count_nonzero(self.whole.mask(self._voxels.grid))
        return float(self.whole.volume_cc * share)

    @property
    def centroid(self) -> np.ndarray:
        return Voxels(self._voxels.values, self._voxels.grid).centroid

    @cached_property
    def _voxels(self) -> Image:
        spacing = (1000 * self.whole.volume_cc) ** (1 / 3) / VOXELS_ACROSS
        grid = Grid.covering(self.whole.vertices, spacing, margin=4 * spacing)
        return Image(self.mask(grid), grid)

    @cached_property
    def _smoothed(self) -> LevelSet:
        covered = self._voxels.downsample(2 * self._voxels.grid.spacing)
        return LevelSet(covered.with_values(0.499 - covered.values))


def divider_for(whole: Mesh, side: Image, margin: float = 0.0) -> Mesh:
    """The solid where `side` is negative, to a little over `margin` mm past `whole`. Past its grid its edge holds."""
    box = side.grid.spanning(whole.vertices).corners()
    steps = (margin + DIVIDER_MARGIN_MM) * side.grid.directions.sum(0)
    surface = LevelSet(side.resampled(side.grid.spanning(np.concatenate([box - steps, box + steps])))).surface()
    return surface.with_vertices(surface.vertices + NUDGE_MM)


def continued(values: np.ndarray, whole: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Values that tell the parts apart, with each voxel outside the mask `whole` like the nearest one inside."""
    nearest = scipy.ndimage.distance_transform_edt(~whole, spacing, return_distances=False, return_indices=True)
    return np.asarray(values[tuple(nearest)])


def _clipped(
    loops: list[np.ndarray], dividing: list[np.ndarray], is_inside: bool, in_plane: np.ndarray
) -> list[np.ndarray]:
    """What of `loops` lies on one side of `dividing` (Greiner and Hormann's clipping). All wind the same way."""
    if not (loops and dividing):
        return [] if is_inside else loops
    dividing = dividing if is_inside else [loop[::-1] for loop in dividing]
    own, other = (loop_sides([each])[1] for each in (loops, dividing))
    flat, other_flat = own @ in_plane, other @ in_plane
    beside, other_beside = _beside(flat, other_flat), _beside(other_flat, flat).transpose(2, 1, 0)
    sides, other_sides = np.nonzero(np.diff(beside > 0, axis=1)[:, 0] & np.diff(other_beside > 0, axis=1)[:, 0])
    shares, other_shares = (
        each[sides, 0, other_sides] / -np.diff(each[sides, :, other_sides])[:, 0] for each in (beside, other_beside)
    )
    # The crossings are numbered first, and then the corners of each set of loops.
    crossings = own[sides, 0] + shares[:, None] * (own[sides, 1] - own[sides, 0])
    points = np.concatenate([crossings, own[:, 0], other[:, 0]])
    following = _kept_steps(loops, sides + shares, len(sides), other_flat, is_inside, in_plane)
    following |= _kept_steps(dividing, other_sides + other_shares, len(sides) + len(own), flat, True, in_plane)
    found = []
    while following:
        path = [next(iter(following))]
        while path[-1] in following:
            path.append(following.pop(path[-1]))
        if len(path) > 3:
            found.append(points[path[:-1]])
    return found


def _beside(sides: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """How far to the left of each line each side's two ends lie, times its length: shaped (side, end, line)."""
    normals = (lines[:, 1] - lines[:, 0])[:, ::-1] * (-1, 1)
    return np.asarray(sides @ normals.T - (lines[:, 0] * normals).sum(1))


def _kept_steps(
    loops: list[np.ndarray], crossed_at: np.ndarray, first: int, other: np.ndarray, inside: bool, in_plane: np.ndarray
) -> dict[int, int]:
    """Each point's successor along those stretches of the loops that lie inside the sides `other`, or outside them.

    `crossed_at` counts along the loops' corners, which are numbered from `first`.
    """
    steps: dict[int, int] = {}
    start = 0
    for loop in loops:
        corners = np.arange(start, start + len(loop))
        crossings = np.flatnonzero((crossed_at >= start) & (crossed_at < start + len(loop)))
        order = np.argsort(np.concatenate([corners, crossed_at[crossings]]), kind="stable")
        path = np.concatenate([first + corners, crossings])[order]
        kept = (np.cumsum(order >= len(loop)) + _surrounds(other, loop[0] @ in_plane)) % 2 == inside
        steps.update(zip(path[kept].tolist(), np.roll(path, -1)[kept].tolist(), strict=True))
        start += len(loop)
    return steps


def _surrounds(sides: np.ndarray, point: np.ndarray) -> bool:
    start, end = sides[np.diff(sides[..., 0] > point[0])[:, 0]].transpose(1, 2, 0) - point[:, None]
    return bool(np.sum((start[0] * end[1] - start[1] * end[0]) * (end[0] - start[0]) > 0) % 2)

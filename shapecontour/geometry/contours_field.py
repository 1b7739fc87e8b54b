"""Areas of planar contours, and the surface that interpolates between their planes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
AREA_TOLERANCE = 0.002
"""The share of a solid's mean area by which straight interpolation may miss, halfway between two layers."""
MOST_STEPS_IN_A_GAP = 10
BISECTIONS = 16
TIP_SHARE = 0.01
"""An end contour with less than this share of its neighbour's area marks where the solid closes."""
TIP_POWERS = (0.5, 2.0)
"""Area grows with this power of the distance from a tip: 1/2 for a lying cylinder, 1 for a ball and 2 for a cone."""


def scan_lines(planes: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thin strips that cover the even-odd inside of polygon sides: each one's plane, area and centre."""
    starts = np.flatnonzero(np.diff(planes, prepend=-1))
    low, high = np.minimum.reduceat(ends[:, 0, 0], starts), np.maximum.reduceat(ends[:, 0, 0], starts)
    width = np.maximum(high - low, 1e-9) / SCAN_LINES
    rows = (ends[..., 0] - low[planes, None]) / width[planes, None] - 0.5
    plane, row, entering, leaving = chords(planes, rows, ends[..., 1])
    centres = [low[plane] + (row + 0.5) * width[plane], (entering + leaving) / 2]
    return plane, (leaving - entering) * width[plane], np.column_stack(centres)


def chords(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where the lines at whole rows lie inside polygons: each chord's plane, row, first column and last column.

    `rows` and `columns` hold the two ends of each of the polygons' sides, and `planes` its plane.
    """
    first, second = np.ceil(rows).astype(int).T
    side, row = expand_ranges(np.minimum(first, second), np.maximum(first, second))
    share = (row - rows[side, 0]) / (rows[side, 1] - rows[side, 0])
    column = columns[side, 0] + share * (columns[side, 1] - columns[side, 0])
    # One key sorts several times faster than three.
    line = planes[side] * (np.ptp(first) + 1) + row
    order = np.argsort(line * (np.ptp(columns) + 1) + column)
    entering, leaving = order[::2], order[1::2]
    return planes[side[entering]], row[entering], column[entering], column[leaving]


class Tip(NamedTuple):
    """An end of a solid that closes on a plane. From there to the next plane, the area follows a power law."""

    plane: int
    neighbour: int
    power: float

    def progress(self, share: float) -> float:
        """How far the area has gone from the lower plane's to the upper one's, at this share of the gap."""
        return float(share**self.power if self.plane < self.neighbour else 1 - (1 - share) ** self.power)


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
    def runs(self) -> list[np.ndarray]:
        """The planes of each piece."""
        return np.split(np.arange(len(self.heights)), np.flatnonzero(~self.joined) + 1)

    @cached_property
    def strips(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scan_lines(self.planes, self.ends)

    @cached_property
    def areas(self) -> np.ndarray:
        return np.bincount(self.strips[0], self.strips[1], len(self.heights))

    @cached_property
    def tips(self) -> dict[int, Tip]:
        """By the lower plane of their gap. Each power is extrapolated from the next three planes."""
        tips = {}
        for end, *inner in (run[::way][:4] for run in self.runs if len(run) > 4 for way in (1, -1)):
            if self.areas[end] < TIP_SHARE * self.areas[inner[0]] and self.areas[inner].all():
                distances = np.abs(self.heights[inner] - self.heights[end])
                powers = np.diff(np.log(self.areas[inner])) / np.diff(np.log(distances))
                places = np.sqrt(distances[1:] * distances[:-1])
                power = np.polyval(np.polyfit(places, powers, 1), distances[0] / 2)
                tips[min(end, inner[0])] = Tip(end, inner[0], float(np.clip(power, *TIP_POWERS)))
        return tips

    @cached_property
    def thicknesses(self) -> np.ndarray:
        """The height over which each plane's area counts towards the volume: its slab's, except beside a tip."""
        thicknesses = np.diff(self.bounds)[:, 0]
        for plane, neighbour, power in self.tips.values():
            gained = abs(self.heights[neighbour] - self.heights[plane]) * (1 / (power + 1) - 0.5)
            thicknesses[[plane, neighbour]] += -gained, gained
        return thicknesses

    @cached_property
    def extent(self) -> Grid:
        """A grid of two voxels each way, at the corners of the bounding box."""
        low = np.array([self.bounds[0, 0], self.ends[:, 0, 0].min(), self.ends[:, 0, 1].min()])
        high = np.array([self.bounds[-1, 1], self.ends[:, 0, 0].max(), self.ends[:, 0, 1].max()])
        return Grid((2, 2, 2), low @ self.directions, self.directions * (high - low)[:, None])

    @cached_property
    def surface(self) -> Mesh:
        """The area changes linearly from plane to plane, or by a tip's law, so the surface holds the same volume."""
        size = self.extent.spacing[1:]
        pixel = max(float(np.clip(size.max() / 64, 0.1, 1.0)), size.max() / 256)
        corner = self.directions[1:] @ self.extent.origin - (RIM - 0.37) * pixel
        shape = tuple((np.ceil(size / pixel).astype(int) + 2 * RIM).tolist())
        sides = np.split((self.ends - corner) / pixel, np.flatnonzero(np.diff(self.planes)) + 1)
        fields = [_signed_distance(ends, shape) for ends in sides]
        tolerance = AREA_TOLERANCE * float(np.mean([_coverage(field).sum() for field in fields]))
        vertices, triangles, count = [], [], 0
        for run in self.runs:
            # Repeating the end planes at their bounds gives upright walls and a flat cap.
            layers, levels = [fields[run[0]]] * 2, [self.bounds[run[0], 0], self.heights[run[0]]]
            for plane in run[1:]:
                around = [fields[at] for at in np.clip(plane + np.arange(-2, 2), run[0], run[-1])]
                added = [*_layers_between(around, tolerance, self.tips.get(plane - 1)), fields[plane]]
                layers += added
                levels += list(np.linspace(self.heights[plane - 1], self.heights[plane], len(added) + 1)[1:])
            stacked = np.stack([*layers, layers[-1]])
            piece = LevelSet(Image(stacked, Grid(stacked.shape, np.zeros(3), np.eye(3)))).surface()
            places = [-0.5, *range(1, len(layers)), len(layers) + 0.5]
            height = np.interp(piece.vertices[:, 0], places, [*levels, self.bounds[run[-1], 1]])
            vertices.append(np.column_stack([height, corner + piece.vertices[:, 1:] * pixel]) @ self.directions)
            triangles.append(piece.triangles + count)
            count += len(height)
        winding = 1 if np.linalg.det(self.directions) > 0 else -1
        return Mesh(np.concatenate(vertices), np.concatenate(triangles)[:, ::winding])


def _coverage(distance: np.ndarray) -> np.ndarray:
    """The share of each pixel that lies inside."""
    return np.asarray(np.clip(0.5 - distance, 0, 1))


def _layers_between(around: list[np.ndarray], tolerance: float, tip: Tip | None) -> list[np.ndarray]:
    """Evenly spaced distance maps between the middle two of four planes; none where a straight blend keeps the area.

    A blend of two distance maps holds less than the blend of their areas. So each stretch of changing outline is moved
    by the offset that restores its own area, while staying within one plane's shape or the other's.
    """
    before, below, above, after = around
    union, shared = np.minimum(below, above), np.maximum(below, above)
    changing = (union < 0.5) & (shared > -0.5)
    first, second, least, most = (field[changing] for field in (below, above, union, shared))
    missed = (_coverage(first) + _coverage(second)).sum() / 2 - _coverage((first + second) / 2).sum()
    steps = min(int(np.ceil(np.sqrt(abs(missed) / max(tolerance, 1e-6)))), MOST_STEPS_IN_A_GAP)
    if tip:
        steps = MOST_STEPS_IN_A_GAP
    elif steps < 2:
        return []
    curvature = (before[changing] - first - second + after[changing]) / 2
    labels, count = scipy.ndimage.label(changing, np.ones((3, 3)))
    stretch = labels[changing] - 1
    layers = []
    for share in np.arange(1, steps, dtype=np.float32) / steps:
        layer = (1 - share) * below + share * above
        blend = layer[changing] - share * (1 - share) / 2 * curvature
        progress = tip.progress(share) if tip else share
        wanted = np.bincount(stretch, (1 - progress) * _coverage(first) + progress * _coverage(second), count)
        offsets, reach = np.zeros(count), float((most - least + np.abs(curvature)).max(initial=0))
        for _ in range(BISECTIONS):
            reach /= 2
            areas = np.bincount(stretch, _coverage(np.clip(blend - offsets[stretch], least, most)), count)
            offsets += reach * np.sign(wanted - areas)
        layer[changing] = np.clip(blend - offsets[stretch], least, most)
        layers.append(layer)
    return layers


def _signed_distance(ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """In pixels. Near the edge it comes from each pixel's covered share, so a keyhole's channel leaves no mark."""
    fine_shape = (1, shape[0] * SUBPIXELS, shape[1] * SUBPIXELS)
    fine = fill_segments(np.zeros(len(ends), int), (ends + 0.5) * SUBPIXELS - 0.5, fine_shape)[0].view(np.uint8)
    rows = sum(fine[offset::SUBPIXELS] for offset in range(1, SUBPIXELS)) + fine[::SUBPIXELS]
    covered = sum(rows[:, offset::SUBPIXELS] for offset in range(SUBPIXELS)) / np.float32(SUBPIXELS**2)
    inside = covered > 0.5
    if not inside.any():
        untouched = covered == 0
        untouched[tuple(np.rint(ends[:, 0]).astype(int).T)] = False
        return (scipy.ndimage.distance_transform_edt(untouched) + 0.51 - covered).astype(np.float32)
    far = np.where(
        inside, 0.5 - scipy.ndimage.distance_transform_edt(inside), scipy.ndimage.distance_transform_edt(~inside) - 0.5
    )
    return np.where((covered > 0) & (covered < 1), 0.501 - covered, far).astype(np.float32)

"""Cutting triangles with planes, and filling the polygons that result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Cuts(NamedTuple):
    """Directed segments: each one's plane, its two end points, and the mesh edges that they lie on."""

    plane: np.ndarray
    ends: np.ndarray
    edges: np.ndarray


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (n, value) with `starts[n] <= value < stops[n]`."""
    counts = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner]


def cut_triangles(vertices: np.ndarray, triangles: np.ndarray, elevation: np.ndarray, heights: np.ndarray) -> Cuts:
    """Cut where the vertices' `elevation` passes each of the ascending `heights`."""
    rank = np.searchsorted(heights, elevation)[triangles]
    cut, plane = expand_ranges(rank.min(1), rank.max(1))
    above = rank[cut] > plane[:, None]
    next_above = above[:, [1, 2, 0]]
    sides = np.stack([(above & ~next_above).argmax(1), (~above & next_above).argmax(1)], 1)
    first, second = triangles[cut[:, None], sides], triangles[cut[:, None], (sides + 1) % 3]
    # Ordering each edge makes both of its triangles compute the very same point.
    low, high = np.minimum(first, second), np.maximum(first, second)
    share = (heights[plane, None] - elevation[low]) / (elevation[high] - elevation[low])
    ends = vertices[low] + share[..., None] * (vertices[high] - vertices[low])
    return Cuts(plane, ends, low.astype(np.int64) * len(vertices) + high)


def chain_loops(cuts: Cuts, plane_count: int) -> list[list[np.ndarray]]:
    """Join the cuts of a closed surface into each plane's loops, without repeated points."""
    keys = cuts.edges * plane_count + cuts.plane[:, None]
    order = np.argsort(keys[:, 0])
    successor = order[np.searchsorted(keys[:, 0], keys[:, 1], sorter=order) % max(len(order), 1)].tolist()
    loops: list[list[np.ndarray]] = [[] for _ in range(plane_count)]
    for start in range(len(successor)):
        members, current = [], start
        while (following := successor[current]) >= 0:
            members.append(current)
            successor[current] = -1
            current = following
        if members:
            ends = cuts.ends[members]
            points = ends[np.abs(ends[:, 1] - ends[:, 0]).max(1) > 1e-3, 0]
            if len(points) >= 3:
                loops[cuts.plane[start]].append(points)
    return loops


def fill_segments(slices: np.ndarray, ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Voxels inside closed polygons by the even-odd rule.

    `ends` holds each polygon side's two (row, column) positions and `slices` its slice.
    """
    mask = np.zeros(shape, bool)
    rows = np.clip(np.ceil(ends[..., 0]), 0, shape[1]).astype(int)
    side, row = expand_ranges(rows.min(1), rows.max(1))
    if len(side) == 0:
        return mask
    start, step = ends[side, 0], ends[side, 1] - ends[side, 0]
    column = np.clip(np.ceil(start[:, 1] + (row - start[:, 0]) * step[:, 1] / step[:, 0]), 0, shape[2]).astype(int)
    crossings = np.stack([slices[side], row, column])
    low, high = crossings.min(1), crossings.max(1) + 1
    toggles = np.zeros(high - low, np.uint8)
    np.add.at(toggles, tuple(crossings - low[:, None]), np.uint8(1))
    inside = np.cumsum(toggles[..., :-1], axis=2, dtype=np.uint8) & 1
    mask[low[0] : high[0], low[1] : high[1], low[2] : high[2] - 1] = inside
    return mask

"""Joining holes to the loops around them, which is how DICOM's CLOSED_PLANAR contours exclude an area."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.contours import plane_directions


def with_keyholes(loops: list[np.ndarray], normal: np.ndarray) -> list[np.ndarray]:
    """The same even-odd area as loops without holes: a channel of no width leads to each one."""
    if len(loops) < 2:
        return loops
    in_plane = plane_directions(normal)[1:].T
    flat = [loop @ in_plane for loop in loops]
    areas = np.array([signed_area(loop) for loop in flat])
    low, high = np.array([loop.min(0) for loop in flat]), np.array([loop.max(0) for loop in flat])
    joined = dict(enumerate(loops))
    for hole, inner in enumerate(flat):
        boxed = (low <= low[hole]).all(1) & (high >= high[hole]).all(1) & (np.abs(areas) > abs(areas[hole]))
        around = [int(outer) for outer in np.flatnonzero(boxed) if surrounds(flat[outer], inner)]
        parent = min(around, key=lambda outer: abs(areas[outer]), default=hole)
        if len(around) % 2 and parent in joined:
            opposed = joined.pop(hole)[:: -1 if areas[hole] * areas[parent] > 0 else 1]
            joined[parent] = _spliced(joined[parent], opposed)
    return list(joined.values())


def signed_area(loop: np.ndarray) -> float:
    return float(loop[:, 0] @ np.roll(loop[:, 1], -1) - loop[:, 1] @ np.roll(loop[:, 0], -1)) / 2


def surrounds(outer: np.ndarray, inner: np.ndarray) -> bool:
    """By the vote of a few of the inner loop's points, since one may touch the outer loop."""
    start = outer - inner[:: max(len(inner) // 5, 1), None]
    end = np.roll(start, -1, 1)
    rising = end[..., 0] > 0
    to_the_right = (start[..., 1] * end[..., 0] > start[..., 0] * end[..., 1]) == rising
    return bool(np.mean((((start[..., 0] > 0) != rising) & to_the_right).sum(1) % 2) > 0.5)


def _spliced(outer: np.ndarray, hole: np.ndarray) -> np.ndarray:
    leave = int(np.linalg.norm(outer - hole.mean(0), axis=1).argmin())
    enter = int(np.linalg.norm(hole - outer[leave], axis=1).argmin())
    return np.concatenate([outer[: leave + 1], hole[enter:], hole[: enter + 1], outer[leave:]])

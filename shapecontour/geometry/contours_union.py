"""Loops that cross or repeat, as loops that do not.

A solid is the points inside an odd number of its loops, which is right for a loop inside another: that is a hole.
Two loops that overlap would lose what they share, and DICOM means that only for CLOSEDPLANAR_XOR.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np

from shapecontour.geometry.contours import plane_directions
from shapecontour.geometry.contours_keyholes import signed_area, surrounds
from shapecontour.geometry.slicing import fill_segments

SAME_LOOP_MM = 0.1
INSIDE_SHARE, TOUCHING_SHARE = 0.98, 0.005
"""Of a loop that meets a larger one: a hole that touches the rim lies this far inside, and a neighbour this little."""
LARGEST_TOUCHING_HOLE = 0.9
NUDGE_MM = 1e-5
SHARE_PIXELS = 200
PAIRS_AT_ONCE = 2**20


def united(loops: list[np.ndarray], normal: np.ndarray) -> list[np.ndarray]:
    """One plane's loops, with those that overlap joined. If none do, the very same list."""
    if len(loops) < 2:
        return loops
    in_plane = plane_directions(normal)[1:].T
    areas = np.array([abs(signed_area(loop @ in_plane)) for loop in loops])
    order = np.argsort(-areas, kind="stable")
    # Each loop is moved a little, its own way, so that no two have a side or a corner in common.
    nudges = np.random.default_rng(0).uniform(-NUDGE_MM, NUDGE_MM, (len(loops), 2))
    flat, areas = [loops[index] @ in_plane + nudges[index] for index in order], areas[order]
    low, high = np.array([loop.min(0) for loop in flat]), np.array([loop.max(0) for loop in flat])
    around: dict[int, list[int]] = {}
    any_cross = False
    for small, loop in enumerate(flat):
        boxed = np.flatnonzero(((low[:small] < high[small]) & (high[:small] > low[small])).all(1))
        near = [int(large) for large in boxed if large in around]
        relations = [_relation(flat[large], loop, areas[large], areas[small]) for large in near]
        if "repeats" not in relations:
            around[small] = [large for large, relation in zip(near, relations, strict=True) if relation == "inside"]
            any_cross |= "crosses" in relations
    if not any_cross:
        return loops if len(around) == len(loops) else [loops[index] for index in sorted(order[list(around)])]
    height = loops[0][0] @ normal
    return [loop @ in_plane.T + height * normal for loop in _boundary(flat, around)]


def _relation(large: np.ndarray, small: np.ndarray, large_area: float, small_area: float) -> str:
    box_gap = np.abs([large.min(0) - small.min(0), large.max(0) - small.max(0)]).max()
    if box_gap < SAME_LOOP_MM and _inside_share(large, small) * small_area > INSIDE_SHARE * large_area:
        return "repeats"
    if not len(_crossings(large, small)[0]):
        return "inside" if surrounds(large, small) else "apart"
    share = _inside_share(large, small)
    if share > INSIDE_SHARE and small_area < LARGEST_TOUCHING_HOLE * large_area:
        return "inside"
    return "crosses" if share > TOUCHING_SHARE else "apart"


def _sides(loop: np.ndarray) -> np.ndarray:
    return np.stack([loop, np.roll(loop, -1, 0)], 1)


def _inside_share(large: np.ndarray, small: np.ndarray) -> float:
    pixel = np.maximum(np.ptp(small, axis=0), NUDGE_MM) / SHARE_PIXELS
    first, second = (
        fill_segments(np.zeros(len(loop), int), _sides((loop - small.min(0)) / pixel - 0.5), (1, *[SHARE_PIXELS] * 2))
        for loop in (large, small)
    )
    return float(first[second].mean()) if second.any() else 0.0


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0])


def _crossings(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where two loops cross, as places along each: a side's number plus the share of that side."""
    own, other = _sides(first), _sides(second)
    near, other_near = (
        np.flatnonzero(((sides.max(1) >= loop.min(0)) & (sides.min(1) <= loop.max(0))).all(1))
        for sides, loop in ((own, second), (other, first))
    )
    other, places = other[other_near], [np.empty((2, 0))]
    for part in np.array_split(near, len(near) * len(other) // PAIRS_AT_ONCE + 1):
        step, other_step = (own[part, 1] - own[part, 0])[:, None], other[:, 1] - other[:, 0]
        offset, turn = other[:, 0] - own[part, None, 0], _cross(step, other_step)
        with np.errstate(divide="ignore", invalid="ignore"):
            along, other_along = _cross(offset, other_step) / turn, _cross(offset, step) / turn
        met = np.nonzero((along >= 0) & (along < 1) & (other_along >= 0) & (other_along < 1))
        places.append(np.array([part[met[0]] + along[met], other_near[met[1]] + other_along[met]]))
    return np.concatenate(places, 1)[0], np.concatenate(places, 1)[1]


def _boundary(flat: list[np.ndarray], around: dict[int, list[int]]) -> list[np.ndarray]:
    """The outline of the union of the outer loops, each without its own holes.

    Every loop is cut where another crosses it. An arc is kept if the union lies on just one side of it.
    """
    depth: dict[int, int] = {}
    for loop, outer in around.items():
        depth[loop] = 1 + max((depth[one] for one in outer), default=-1)
    holes = {loop: [h for h in around if loop in around[h] and depth[h] == depth[loop] + 1] for loop in around}

    def is_filled(within: set[int]) -> bool:
        return any(depth[loop] % 2 == 0 and within.isdisjoint(holes[loop]) for loop in within)

    cuts: dict[int, list[tuple[float, int]]] = defaultdict(list)
    junctions = itertools.count()
    boxes = {loop: (flat[loop].min(0), flat[loop].max(0)) for loop in around}
    neighbours = {
        loop: [one for one, box in boxes.items() if one != loop and (box[0] < high).all() and (box[1] > low).all()]
        for loop, (low, high) in boxes.items()
    }
    for first, second in ((loop, one) for loop in around for one in neighbours[loop] if loop < one):
        for *places, junction in zip(*_crossings(flat[first], flat[second]), junctions, strict=False):
            cuts[first].append((places[0], junction))
            cuts[second].append((places[1], junction))
    arcs = []
    for loop in around:
        for start, stop, arc in _arcs(flat[loop], sorted(cuts[loop]) or [(0.0, next(junctions))]):
            longest = np.linalg.norm(np.diff(arc, axis=0), axis=1).argmax()
            middle = arc[longest : longest + 2].mean(0, keepdims=True)
            within = {one for one in neighbours[loop] if surrounds(flat[one], middle)}
            if is_filled(within) != is_filled(within | {loop}):
                arcs.append((start, stop, arc))
    return [loop for loop in _chained(arcs) if len(loop) > 2 and np.ptp(loop, axis=0).min() > SAME_LOOP_MM / 10]


def _arcs(loop: np.ndarray, cuts: list[tuple[float, int]]) -> list[tuple[int, int, np.ndarray]]:
    """The pieces between the cuts: the junctions at their two ends, and their points."""
    twice, arcs = np.concatenate([loop, loop, loop[:1]]), []
    for (begin, start), (end, stop) in itertools.pairwise([*cuts, (cuts[0][0] + len(loop), cuts[0][1])]):
        places = [begin, *range(int(begin) + 1, int(np.ceil(end))), end]
        arcs.append((start, stop, np.column_stack([np.interp(places, range(len(twice)), axis) for axis in twice.T])))
    return arcs


def _chained(arcs: list[tuple[int, int, np.ndarray]]) -> list[np.ndarray]:
    meeting = defaultdict(list)
    for number, (start, stop, _) in enumerate(arcs):
        meeting[start].append(number)
        meeting[stop].append(number)
    unused, loops = set(range(len(arcs))), []
    while unused:
        junction, points = arcs[min(unused)][0], []
        while onward := [number for number in meeting[junction] if number in unused]:
            unused.remove(onward[0])
            start, stop, arc = arcs[onward[0]]
            points.append(arc[:-1] if start == junction else arc[:0:-1])
            junction = stop if start == junction else start
        loops.append(np.concatenate(points))
    return loops

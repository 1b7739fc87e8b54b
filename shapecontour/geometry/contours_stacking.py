"""From loose loops to a solid: finding their planes, matching those to slices, and bridging skipped ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapecontour.geometry.contours import ON_PLANE_MM, Contours, loop_sides, plane_directions
from shapecontour.geometry.contours_union import united

LONE_PLANE_THICKNESS_MM = 1.0
WIDEST_BRIDGE_MM = 12.5
ALIKE = 0.6


class Slices(NamedTuple):
    normal: np.ndarray
    heights: np.ndarray


class Planes(NamedTuple):
    """Loops grouped on ascending planes."""

    normal: np.ndarray
    heights: np.ndarray
    loops: list[list[np.ndarray]]


def area_vectors(loops: Sequence[np.ndarray]) -> np.ndarray:
    """Each loop's normal times its area. The fan's triangles do not cancel, so a figure of eight counts too."""
    sizes = np.array([len(loop) for loop in loops])
    starts = sizes.cumsum() - sizes
    points = np.concatenate(loops)
    spokes = points - np.repeat(points[starts], sizes, 0)
    triangles = np.cross(spokes, np.roll(spokes, -1, 0)) / 2
    leading = triangles[:, np.abs(triangles).sum(0).argmax()]
    return np.add.reduceat(triangles * np.where(leading < 0, -1, 1)[:, None], starts)


def group_on_planes(loops: Sequence[np.ndarray], slices: Slices | None) -> Planes | None:
    """The loops on planes parallel to the slices if they are, else on their own; None if they are not parallel."""
    sizes = np.array([len(loop) for loop in loops])
    starts, points = sizes.cumsum() - sizes, np.concatenate(loops)

    def across(normal: np.ndarray, flatness: float) -> Planes | None:
        elevation = points @ normal
        low, high = np.minimum.reduceat(elevation, starts), np.maximum.reduceat(elevation, starts)
        if (high - low).max() > flatness:
            return None
        return _grouped(normal, (low + high) / 2, [[loop] for loop in loops], ON_PLANE_MM)

    def own_normal() -> np.ndarray:
        total = area_vectors(loops).sum(0)
        return total / np.linalg.norm(total)

    usual = slices.normal if slices else np.array([0.0, 0.0, 1.0])
    finest = np.diff(slices.heights).min() if slices and len(slices.heights) > 1 else 0.0
    return across(usual, 2 * ON_PLANE_MM) or across(own_normal(), 2 * ON_PLANE_MM) or across(usual, finest / 2)


def _grouped(normal: np.ndarray, heights: np.ndarray, loops: list[list[np.ndarray]], within: float) -> Planes:
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > within) + 1)
    merged = [[loop for index in sorted(group) for loop in loops[index]] for group in groups]
    return Planes(normal, np.array([heights[group[0]] for group in groups]), merged)


def own_spacing(drawings: Sequence[Planes]) -> float | None:
    """The slice gap that a set was drawn at, for when its images are not at hand."""
    usual = [np.median(np.diff(drawing.heights)) for drawing in drawings if len(drawing.heights) > 1]
    return float(np.percentile(usual, 25, method="lower")) if usual else None


def stack(
    drawing: Planes,
    slices: Slices | None,
    spacing: float | None,
    bridge: bool = True,
    *,
    declared_spacing: float | None = None,
    xor: bool = False,
) -> tuple[Contours, list[str]]:
    """The solid, and notes on what was moved or filled in.

    With a `declared_spacing`, the drawing has planes that far apart, and it is absent from each that has no loop.
    Loops that overlap are joined, unless they are meant to cancel: that is `xor`.
    """
    notes: list[str] = []
    if declared_spacing and slices and not np.allclose(np.diff(slices.heights), declared_spacing, atol=ON_PLANE_MM):
        slices = None
    matched = _match(drawing, slices, notes) if slices else None
    if matched:
        drawing, lattice = matched
    else:
        spacing = declared_spacing or spacing or LONE_PLANE_THICKNESS_MM
        lattice = _own_lattice(drawing.heights, spacing, is_even=bool(declared_spacing))
    loops = drawing.loops if xor else [united(plane, drawing.normal) for plane in drawing.loops]
    if joined := sum(plane is not drawn for plane, drawn in zip(loops, drawing.loops, strict=True)):
        notes.append(f"contours that cross or repeat were joined on {joined} slice(s)")
    heights = drawing.heights
    at = np.searchsorted(lattice, heights - 1e-6)
    bounds = np.column_stack([lattice[at - 1] + heights, lattice[at + 1] + heights]) / 2
    skipped = np.diff(at) - 1
    bridged = _bridges(drawing, skipped) & (bridge and not declared_spacing)
    bounds[:-1, 1][bridged] = bounds[1:, 0][bridged] = ((heights[:-1] + heights[1:]) / 2)[bridged]
    if bridged.any():
        notes.append(f"interpolated across {skipped[bridged].sum()} slice(s) without a contour")
    if pieces := np.count_nonzero(skipped[~bridged]):
        notes.append(f"lies in {pieces + 1} pieces with empty slices between them")
    return Contours(drawing.normal, heights, loops, bounds), notes


def _own_lattice(heights: np.ndarray, spacing: float, is_even: bool = False) -> np.ndarray:
    """The planes, the empty ones that their gaps imply, and one more at each end."""
    gaps = np.diff(heights)
    # Three like gaps in a row are thicker slices; one or two wide ones are empty slices.
    alike = np.abs(np.diff(gaps)) < 2 * ON_PLANE_MM
    steady = np.convolve(alike[:-1] & alike[1:], np.ones(3), "full") > 0 if len(gaps) > 2 else np.zeros(len(gaps), bool)
    thick = steady & (gaps <= WIDEST_BRIDGE_MM / 2 + ON_PLANE_MM) & (not is_even)
    counts = np.where(thick, 1, np.maximum(np.round(gaps / spacing), 1)).astype(int)
    inner = np.interp(np.arange(counts.sum() + 1), [0, *counts.cumsum()], heights)
    first, last = np.diff(inner)[[0, -1]] if len(gaps) else (spacing, spacing)
    return np.array([inner[0] - first, *inner, inner[-1] + last])


def _match(drawing: Planes, slices: Slices, notes: list[str]) -> tuple[Planes, np.ndarray] | None:
    """The drawing moved onto the slices that lie within half a gap of it, and all the planes that it could be on."""
    if len(slices.heights) < 2:
        return None
    gaps = np.diff(slices.heights)
    nearest = np.searchsorted(slices.heights[:-1] + gaps / 2, drawing.heights)
    offsets = slices.heights[nearest] - drawing.heights
    reach = np.minimum([gaps[0], *gaps], [*gaps, gaps[-1]])[nearest] / 2 - 1e-3
    close = np.abs(offsets) < reach
    # Planes that spread over one slice's whole width come from a finer series; closer ones are one plane, rounded.
    spread = drawing.heights[close] - drawing.heights[close][np.searchsorted(nearest[close], nearest[close])]
    if drawing.normal is not slices.normal or (spread > 0.9 * reach[close]).any():
        notes.append("was drawn on other planes than the image's slices, and is used where it lies")
        return None
    if (moved := np.abs(offsets[close]).max(initial=0)) > ON_PLANE_MM:
        notes.append(f"contours were moved by up to {moved:.1f} mm onto their slices")
    heights = np.where(close, slices.heights[nearest], drawing.heights)
    before, after = heights < slices.heights[0], heights > slices.heights[-1]
    between = ~(close | before | after)
    for stray, place in ((between, "on no slice of the image"), (before | after, "past the image's ends")):
        if len(at := heights[stray]):
            span = f"at {at[0]:.1f}" if len(at) == 1 else f"from {at[0]:.1f} to {at[-1]:.1f}"
            notes.append(f"{len(at)} contoured plane(s) {span} mm lie {place}, and were not moved")
    if not close.any():
        return None
    lattice = [
        *_own_lattice(np.array([*heights[before], slices.heights[0]]), gaps[0])[:-2],
        *slices.heights,
        *heights[between],
        *_own_lattice(np.array([slices.heights[-1], *heights[after]]), gaps[-1])[2:],
    ]
    return _grouped(drawing.normal, heights, drawing.loops, 0.0), np.unique(lattice)


def _bridges(drawing: Planes, skipped: np.ndarray) -> np.ndarray:
    """Which runs of empty slices were skipped by whoever drew, and are not the space between two pieces."""
    if not skipped.any():
        return np.zeros(len(skipped), bool)
    planes, ends = loop_sides(drawing.loops)
    points, starts = ends[:, 0] @ plane_directions(drawing.normal)[1:].T, np.flatnonzero(np.diff(planes, prepend=-1))
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    shared = (np.minimum(high[:-1], high[1:]) - np.maximum(low[:-1], low[1:])).clip(0).prod(1)
    areas = (high - low).prod(1)
    short = (skipped > 0) & ((skipped == 1) | (np.diff(drawing.heights) <= WIDEST_BRIDGE_MM)) & (shared > 0)
    habitual = np.pad(short, 1)[:-2] | np.pad(short, 1)[2:]
    forgotten = (skipped == 1) & (shared > ALIKE * np.maximum(areas[:-1], areas[1:]))
    return short & (habitual | forgotten)

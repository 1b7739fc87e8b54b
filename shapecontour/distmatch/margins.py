"""Structures that a planner made from others, by margins, unions and differences, and making them again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh, dots
from shapecontour.geometry.region import Region

PLUS, MINUS, WITHIN = "plus", "minus", "within"
SIDES = ("right", "left", "anterior", "posterior", "inferior", "superior")
NO_MARGIN = (0.0,) * 6
DISTANCE_SPACING_MM = 2.5
FLAT_WITHIN_MM = 4.0
"""Nearer to a surface than this, distance is measured to the tangent plane of the nearest vertex."""
THINNEST_RATIO = 0.15
STEP_BLUR_PIXELS = 0.7
FINEST_PIXEL_MM, MOST_VOXELS = 0.6, 2_000_000


class Term(NamedTuple):
    """One step in making a structure: add, take away or stay within another, which a margin has grown or shrunk."""

    operation: str
    base: str
    margins: tuple[float, ...] = NO_MARGIN
    """Millimetres toward each of SIDES."""


def in_words(terms: Sequence[Term]) -> str:
    """Like "Rectum minus (PTV with 3.0 mm)"."""
    words = []
    for operation, base, margins in terms:
        each_side = ", ".join(f"{mm:.1f} {side}" for mm, side in zip(margins, SIDES, strict=True))
        margin = f"{np.mean(margins):.1f} mm" if np.ptp(margins) < 1 else f"margins in mm of {each_side}"
        grown = f"{base} with {margin}" if any(margins) else base
        words += [operation, f"({grown})" if any(margins) and len(terms) > 1 else grown]
    return " ".join(words[1:])


def beyond_margin(surface: Mesh, margins: Sequence[float], points: np.ndarray) -> np.ndarray:
    """About how many millimetres each point lies outside the surface once that has its margins; negative inside.

    Unequal margins sweep an ellipsoid along the surface, which is a ball in a space that is shifted and stretched.
    """
    low, high = np.reshape(margins, (3, 2)).T
    radius = float(np.mean(margins))
    stretch = radius / np.maximum((low + high) / 2, THINNEST_RATIO * radius) if radius > 0 else np.ones(3)
    vertices, normals = (surface.vertices + (high - low) / 2) * stretch, surface.normals / stretch
    distances, nearest = KDTree(vertices, balanced_tree=False).query(points * stretch)
    heights = dots(points * stretch - vertices[nearest], normals[nearest]) / np.linalg.norm(normals[nearest], axis=-1)
    return np.asarray(np.where(distances < FLAT_WITHIN_MM, heights, np.copysign(distances, heights)) - radius)


def derived(terms: Sequence[Term], bases: Mapping[str, Region], scan: Grid, to_scan: np.ndarray) -> Region | None:
    """The structure on the scan's slices, or None if it has nothing to start from.

    Margins run along the planning scan's directions, which the rigid matrix `to_scan` turns to this one's.
    """
    terms = [term for term in terms if term.operation == WITHIN or not bases[term.base].is_empty]
    added = [term for term in terms if term.operation == PLUS]
    if not added:
        return None
    reach = max(max(term.margins) for term in added) + DISTANCE_SPACING_MM
    corners = Grid.covering(
        np.concatenate([bounding_points(bases[term.base]) for term in added]), 10.0, reach
    ).corners()
    grid = _within_limit(scan.spanning(corners))
    field = np.full(grid.shape, np.inf, np.float32)
    for operation, base, margins in terms:
        outside = _outside(bases[base], margins, grid, to_scan)
        field = np.minimum(field, outside) if operation == PLUS else np.maximum(field, outside * _SIGNS[operation])
    return LevelSet(Image(field, grid))


_SIGNS = {MINUS: np.float32(-1), WITHIN: np.float32(1)}


def _within_limit(grid: Grid) -> Grid:
    """With its slices kept, and its pixels thinned if they are needlessly fine."""
    by_count = np.sqrt(np.prod(grid.shape) / MOST_VOXELS)
    step = int(max(np.ceil(by_count), FINEST_PIXEL_MM // grid.spacing[1:].min() + 1))
    return grid.padded(step).crop((slice(None), slice(None, None, step), slice(None, None, step)))


def _outside(base: Region, margins: Sequence[float], grid: Grid, to_scan: np.ndarray) -> np.ndarray:
    if not any(margins):
        # A slight blur within each slice takes the pixels' steps out of the contours.
        steps = Image(np.where(base.mask(grid), -1, 1) * np.float32(grid.spacing[1]), grid)
        return steps.smoothed(grid.spacing * (0, STEP_BLUR_PIXELS, STEP_BLUR_PIXELS)).values
    coarse, back = (
        Grid.covering(grid.corners(), DISTANCE_SPACING_MM, directions=grid.directions),
        np.linalg.inv(to_scan),
    )
    distances = beyond_margin(base.surface().transformed(back), margins, coarse.transformed(back).points())
    return Image(distances.astype(np.float32), coarse).resampled(grid).values

"""Sizes far above real use. Input past one is refused before it is loaded."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid

MOST_VOXELS = 2**30
MOST_FOLDER_FILES = 200_000
MOST_RTSTRUCT_BYTES = 2**29
MOST_STRUCTURES = 1000
MOST_CONTOURS = 200_000
MOST_TEXT_BYTES = 2**24
FARTHEST_MM = 10_000.0
VOXEL_SIDE_MM = (0.05, 100.0)
LONGEST_MM, WIDEST_MM = 3000.0, 1200.0
LEAST_SQUARENESS = 0.5
"""A voxel's volume over that of a box with its sides; a gantry tilted by 30 degrees gives 0.87."""


def require_at_most(count: int, limit: int, things: str, where: Path | str, way_out: str) -> None:
    if count > limit:
        raise InputError(f"{where} has {count:,} {things}; the limit is {limit:,}.", way_out)


def require_voxel_count(shape: Iterable[int], where: Path | str) -> None:
    require_at_most(math.prod(map(int, shape)), MOST_VOXELS, "voxels", where, "Crop it to the pelvis.")


def require_plausible_grid(grid: Grid, where: Path | str) -> None:
    """Refuse a geometry that no scan of a patient has, as when a header is in metres or has lost its numbers."""
    sides, (finest, coarsest) = grid.spacing, VOXEL_SIDE_MM
    _, width, length = np.sort(sides * grid.shape)
    sizes = f"voxels of {' x '.join(f'{side:.3g}' for side in sides[::-1])} mm"
    if not ((sides >= finest) & (sides <= coarsest)).all():
        cause = f"has {sizes}; the limit is {finest:g} to {coarsest:g} mm"
    elif length > LONGEST_MM or width > WIDEST_MM:
        cause = (
            f"has {sizes}, and so spans {length:.0f} x {width:.0f} mm; the limit is {LONGEST_MM:.0f} x {WIDEST_MM:.0f}"
        )
    elif grid.voxel_volume < LEAST_SQUARENESS * sides.prod():
        cause = "has axes that are far from perpendicular"
    elif not np.abs(grid.origin).max() < FARTHEST_MM:
        cause = "has a position that is not a number or is over 10 m"
    else:
        return
    raise InputError(f"{where} {cause}.", "Check its voxel size and position, which must be in millimetres.")


def require_structure_count(count: int, where: Path | str) -> None:
    require_at_most(count, MOST_STRUCTURES, "structures", where, "Export only the structures that you need.")

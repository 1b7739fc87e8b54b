"""Sizes far above real use. Input past one is refused before it is loaded."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

from shapecontour.errors import InputError

MOST_VOXELS = 2**30
MOST_FOLDER_FILES = 200_000
MOST_RTSTRUCT_BYTES = 2**29
MOST_STRUCTURES = 1000
MOST_CONTOURS = 200_000
MOST_TEXT_BYTES = 2**24
FARTHEST_MM = 10_000.0


def require_at_most(count: int, limit: int, things: str, where: Path | str, way_out: str) -> None:
    if count > limit:
        raise InputError(f"{where} has {count:,} {things}; the limit is {limit:,}.", way_out)


def require_voxel_count(shape: Iterable[int], where: Path | str) -> None:
    require_at_most(math.prod(map(int, shape)), MOST_VOXELS, "voxels", where, "Crop it to the pelvis.")


def require_structure_count(count: int, where: Path | str) -> None:
    require_at_most(count, MOST_STRUCTURES, "structures", where, "Export only the structures that you need.")

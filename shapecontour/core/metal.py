"""Implants on a CT."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

METAL_HU = 2200
SMALLEST_IMPLANT_CC = 3.0
"""Gold markers and seeds stay well below this."""


def metal_in(ct: Image) -> np.ndarray:
    return ct.values > METAL_HU


def is_implant_sized(voxels: int | np.integer, grid: Grid) -> bool:
    return bool(voxels * grid.voxel_volume > 1000 * SMALLEST_IMPLANT_CC)


def shows_implant(ct: Image) -> bool:
    return is_implant_sized(np.count_nonzero(metal_in(ct)), ct.grid)

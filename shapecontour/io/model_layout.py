"""Checks that a model's file holds what training writes. Each raises ValueError, which reading turns into a refusal."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.io.limits import require_plausible_grid

LARGEST_VALUE = 1e9


class Layout(NamedTuple):
    shape: str
    """Sizes or names for them, like "vertex 3". A name has one size in the whole model; `{}` is the array's number."""
    low: float = -LARGEST_VALUE
    high: float = LARGEST_VALUE
    kinds: str = "f"
    """The letters of the NumPy types that it may have."""
    has_gaps: bool = False
    """Whether NaN may stand for what was not seen."""


def require(is_sound: object, what: str) -> None:
    if not is_sound:
        raise ValueError(what)


def require_layouts(arrays: Mapping[str, np.ndarray], layouts: Mapping[str, Layout], **sizes: int) -> dict[str, int]:
    """`layouts` are keyed by patterns of names, whose group is an array's number. Returns the size of each name."""
    for name, array in arrays.items():
        matches = ((re.fullmatch(pattern, name), layout) for pattern, layout in layouts.items())
        found, layout = next((pair for pair in matches if pair[0]), (None, Layout("", kinds="biuf", has_gaps=True)))
        require(array.dtype.kind in layout.kinds and array.dtype.isnative, f"{name} has another type")
        known = array[~np.isnan(array)] if layout.has_gaps else array
        # NumPy is many times slower on half precision.
        known = known.astype(np.float32) if known.dtype == np.float16 else known
        require(not known.size or layout.low <= float(known.min()) <= float(known.max()) <= layout.high, name)
        if found:
            axes = layout.shape.format(*found.groups()).split()
            require(array.ndim == len(axes), f"{name} has other axes")
            for axis, size in zip(axes, array.shape, strict=True):
                require(size == (int(axis) if axis.isdigit() else sizes.setdefault(axis, size)), f"{name} has {axis}")
    return sizes


def require_types(record: Any, **types: type | tuple[type, ...]) -> None:
    """Of the keys that a record of the JSON has. One that is missing fails when it is used."""
    require(isinstance(record, dict), "a record is none")
    for key in types.keys() & record.keys():
        require(isinstance(record[key], types[key]), f"{key} has another type")
        str(record[key]).encode()  # JSON can hold half a character, which nothing can print.


def require_grid(grid: Grid, finest_mm: float, coarsest_mm: float) -> None:
    try:
        require_plausible_grid(grid, "it")
    except InputError as error:
        raise ValueError(error.cause) from error
    require(finest_mm <= grid.spacing.min() <= grid.spacing.max() <= coarsest_mm and min(grid.shape) > 2, "its grid")
    require(np.allclose(grid.directions @ grid.directions.T, np.eye(3), atol=1e-3), "its grid is sheared")

"""Plain label maps: one whole number for each voxel."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels, bounding_box
from shapecontour.geometry.region import Region
from shapecontour.geometry.structure import Structure
from shapecontour.io.limits import MOST_STRUCTURES
from shapecontour.io.names import ORGANS, UNNAMED_PREFIX, closest_named

HIGHEST_VALUE = 2**16 - 1
MOST_HIDDEN_SHARE = 0.1
Box = tuple[slice, ...]


def split_values(values: np.ndarray, grid: Grid, path: Path) -> dict[int, Voxels]:
    """The region of each value above zero."""
    box = bounding_box(values != 0)
    values, grid = values[box], grid.part(box)
    whole = values.ndim == 3 and values.min() >= 0 and values.max() <= HIGHEST_VALUE
    if not whole or (values.dtype.kind == "f" and np.abs(values - np.rint(values)).max() > 1e-3):
        raise InputError(
            f"{path} is not a label map: its values are not whole numbers from 0 to {HIGHEST_VALUE}. "
            "Choose the structures, not the scan."
        )
    values = np.rint(values).astype(np.uint16) if values.dtype.kind == "f" else values
    boxes = {value: part for value, part in enumerate(ndimage.find_objects(values), 1) if part}
    if len(boxes) > MOST_STRUCTURES // 4:
        raise InputError(
            f"{path} is not a label map: it has {len(boxes)} different values, and the limit is "
            f"{MOST_STRUCTURES // 4}. Choose the structures, not the scan."
        )
    return {value: Voxels(values[part] == value, grid.part(part)) for value, part in boxes.items()}


def nothing_on(grid: Grid) -> Voxels:
    return Voxels(np.zeros((1, 1, 1), bool), grid)


def name_values(regions: Mapping[int, Voxels], grid: Grid, labels: Mapping[str, int] | None) -> list[Structure]:
    """A structure for each of `labels`, which may be empty, and then a neutral name for each other value."""
    names = dict(labels or {})
    names |= {f"{UNNAMED_PREFIX}{value}": value for value in regions if value not in names.values()}
    return [Structure(name, regions.get(value) or nothing_on(grid)) for name, value in names.items()]


def label_values(structures: Sequence[Structure], labels: Mapping[str, int] | None = None) -> list[int]:
    """Each structure's value in a plain label map.

    Without `labels`: prostate 1, rectum 2, bladder 3, `Label_N` N, and the rest from 4 in their order.
    """
    wanted = dict(labels or {organ: value for value, organ in enumerate(ORGANS, 1)})
    if not labels:
        numbers = {structure.name: structure.name.removeprefix(UNNAMED_PREFIX) for structure in structures}
        wanted |= {name: int(number) for name, number in numbers.items() if number != name and number.isdecimal()}
    chosen: dict[Structure, int] = {}
    for name, value in wanted.items():
        found = [structure for structure in closest_named(structures, name) if structure not in chosen]
        if found and value not in chosen.values() and 0 < value <= HIGHEST_VALUE:
            chosen[found[0]] = value
    if labels and (left := [structure.name for structure in structures if structure not in chosen]):
        raise InputError(
            f"--labels gives no value from 1 to {HIGHEST_VALUE} to {', '.join(left)}. "
            "Add each to --labels, or pick the structures with --roi."
        )
    free = (value for value in itertools.count(len(ORGANS) + 1) if value not in wanted.values())
    return [chosen.get(structure) or next(free) for structure in structures]


def filled_boxes(structures: Sequence[Structure], grid: Grid, path: Path) -> Iterator[tuple[Box, np.ndarray]]:
    """Each structure's voxels, cropped."""
    for structure in structures:
        box, mask = _filled_box(structure.region, grid)
        if not mask.any() and not structure.region.is_empty and not grid.contains(structure.region.centroid):
            raise InputError(
                f"{structure.name} lies outside the image, so {path} would lose it. "
                "Choose the scan that it was drawn on, or leave it out with --roi."
            )
        yield box, mask


def _filled_box(region: Region, grid: Grid) -> tuple[Box, np.ndarray]:
    mask = region.mask(grid)
    box = bounding_box(mask)
    return box, mask[box].copy()


def paint(structures: Sequence[Structure], grid: Grid, values: Sequence[int], path: Path) -> np.ndarray:
    """One map of them all. Where neighbours share a few voxels, the smaller keeps them; nesting is refused."""
    painted = np.zeros(grid.shape, np.min_scalar_type(max(values, default=1)))
    parts = list(zip(structures, values, filled_boxes(structures, grid, path), strict=True))
    names = {value: structure.name for structure, value, _ in parts}
    for structure, value, (box, mask) in sorted(parts, key=lambda part: np.count_nonzero(part[2][1])):
        taken = painted[box][mask]
        for other, count in enumerate(np.bincount(taken[taken > 0])):
            if count and count > MOST_HIDDEN_SHARE * min(len(taken), _size(parts, other)):
                raise InputError(
                    f"{names[other]} and {structure.name} overlap, and a plain label map such as {path} holds one "
                    "structure for each voxel. Write a .seg.nrrd or .dcm, or pick structures with --roi."
                )
        painted[box][mask & (painted[box] == 0)] = value
    return painted


def _size(parts: Sequence[tuple[Structure, int, tuple[Box, np.ndarray]]], wanted: int) -> int:
    return next(int(np.count_nonzero(mask)) for _, value, (_, mask) in parts if value == wanted)

"""Plain label maps: one whole number for each voxel."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy

from shapecontour.core.flags import Flag
from shapecontour.core.organs import ORGANS, ZONES
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels, bounding_box
from shapecontour.io import provenance
from shapecontour.io.nifti import NOTES_FIELD
from shapecontour.io.picking import LEAVE_OUT, UNNAMED_PREFIX, closest_named
from shapecontour.io.zones import zones_among

HIGHEST_VALUE = 2**16 - 1
MOST_SHARED = 0.25
MOST_VALUES = 200
MOST_OFF_WHOLE = 0.05
"""Labels that were once stored with a scale factor, as nibabel stores them, are no longer quite whole."""
VALUE_FIELD = "ShapeContour_Label"
SUMMARY_FIELD = NOTES_FIELD
"""Programs keep NIfTI's description when they drop all our other fields."""
FLAGGED = "(ShapeContour flag)"
REASON_LOST = Flag("reason-lost", "These contours were flagged, and another program has since dropped the reason.")
Box = tuple[slice, ...]


def split_values(values: np.ndarray, grid: Grid, path: Path | str) -> dict[int, Voxels]:
    """The region of each value above zero."""
    box = bounding_box(values != 0)
    values, grid = values[box], grid.crop(box)
    whole = values.ndim == 3 and values.min() > -MOST_OFF_WHOLE and values.max() <= HIGHEST_VALUE
    if not whole or (values.dtype.kind == "f" and np.abs(values - np.rint(values)).max() > MOST_OFF_WHOLE):
        raise InputError(
            f"{path} is not a label map: its values are not whole numbers from 0 to {HIGHEST_VALUE}.",
            "Choose the structures, not the scan.",
        )
    values = np.rint(values).astype(np.uint16) if values.dtype.kind == "f" else values
    boxes = {value: part for value, part in enumerate(scipy.ndimage.find_objects(values), 1) if part}
    if len(boxes) > MOST_VALUES:
        raise InputError(
            f"{path} is not a label map: it has {len(boxes)} different values, and the limit is {MOST_VALUES}.",
            "Choose the structures, not the scan.",
        )
    return {value: Voxels(values[part] == value, grid.crop(part)) for value, part in boxes.items()}


def nothing_on(grid: Grid) -> Voxels:
    return Voxels(np.zeros((1, 1, 1), bool), grid)


def read_values(
    image: Image, fields: Mapping[str, str], labels: Mapping[str, int] | None, path: Path | str
) -> list[Structure]:
    """A structure for each of `labels`, which may be empty, and then a neutral name for each other value."""
    regions, names = split_values(image.values, image.grid, path), dict(labels or {})
    names |= {f"{UNNAMED_PREFIX}{value}": value for value in regions if value not in names.values()}
    summary = "" if any(key.startswith(VALUE_FIELD) for key in fields) else fields.get(SUMMARY_FIELD, "")
    whole = cache(lambda: provenance.Digest.of_voxels(Voxels(image.values > 0.5, image.grid)))
    structures = []
    for name, value in names.items():
        voxels = regions.get(value) or nothing_on(image.grid)
        tags = provenance.split_tags(fields.get(f"{VALUE_FIELD}{value}", ""))
        tagged = provenance.with_tags(Structure(name, voxels), tags, voxels)
        structures.append(provenance.with_mark(tagged, summary, whole))
    return structures


def value_flags(fields: Mapping[str, str]) -> tuple[Flag, ...]:
    """All the flags of a plain label map."""
    return provenance.flags_in_fields(fields) or ((REASON_LOST,) if FLAGGED in fields.get(SUMMARY_FIELD, "") else ())


def value_fields(
    structures: Sequence[Structure], values: Sequence[int], painted: Image, flags: Sequence[Flag]
) -> dict[str, str]:
    """The header fields that hold the marks of each value. They hold no names."""
    fields, used = provenance.flag_fields(flags), painted.crop(bounding_box(painted.values))

    def voxels_of(value: int) -> Voxels:
        return Voxels(used.values == value, used.grid)

    for structure, value in zip(structures, values, strict=True):
        if tags := provenance.tags_of(structure, partial(voxels_of, value)):
            fields[f"{VALUE_FIELD}{value}"] = provenance.joined_tags(tags)
    least_reviewed = min(structures, key=lambda structure: (not structure.fitted, structure.corrected))
    mark = provenance.mark_of(least_reviewed, lambda: provenance.Digest.of_voxels(Voxels(used.values > 0, used.grid)))
    if summary := " ".join(filter(None, (mark, FLAGGED if flags else ""))):
        fields[SUMMARY_FIELD] = summary
    return fields


def label_values(structures: Sequence[Structure], labels: Mapping[str, int] | None = None) -> list[int]:
    """Each structure's value in a plain label map.

    `labels` decides, and without it prostate is 1, rectum 2 and bladder 3. `Label_N` keeps N if that is free.
    The rest count up from 4 in their order. The gland's zones, by themselves, are 1 (peripheral) and 2.
    """
    usual = ZONES if len(zones_among(structures)) == len(structures) else ORGANS
    wanted = dict(labels or {organ: value for value, organ in enumerate(usual, 1)})
    if not all(0 < value <= HIGHEST_VALUE for value in wanted.values()):
        raise InputError(f"A label map holds values from 1 to {HIGHEST_VALUE}.", "Give labels in that range.")
    for structure in structures:
        if number := re.fullmatch(UNNAMED_PREFIX + r"([1-9]\d{0,3})", structure.name):
            wanted.setdefault(structure.name, int(number[1]))
    chosen: dict[Structure, int] = {}
    for name, value in wanted.items():
        found = [structure for structure in closest_named(structures, name) if structure not in chosen]
        if found and value not in chosen.values():
            chosen[found[0]] = value
    free = (value for value in itertools.count(len(ORGANS) + 1) if value not in wanted.values())
    return [chosen.get(structure) or next(free) for structure in structures]


def filled_box(structure: Structure, grid: Grid, path: Path | str) -> tuple[Box, np.ndarray]:
    """A structure's voxels, cropped, and where they lie in the grid."""
    if structure.region.is_empty:
        return (slice(0, 0),) * 3, np.zeros((0, 0, 0), bool)
    box = grid.box_around(bounding_points(structure.region))
    part = grid.crop(box)
    mask = structure.region.mask(part) if min(part.shape) else np.zeros(part.shape, bool)
    if not mask.any() and not grid.contains(structure.region.centroid):
        raise InputError(
            f"{structure.name} lies outside the image, so {path} would lose it.",
            "Choose the scan that it was drawn on.",
            LEAVE_OUT,
        )
    return box, mask


def paint(
    structures: Sequence[Structure], grid: Grid, values: Sequence[int], path: Path | str
) -> tuple[np.ndarray, list[str]]:
    """One map of them all, and notes. The smaller of two neighbours keeps the voxels they share; nesting is refused."""
    painted = np.zeros(grid.shape, np.min_scalar_type(max(values)))
    names = {value: structure.name for structure, value in zip(structures, values, strict=True)}
    sizes, notes = {}, []
    for structure, value in sorted(zip(structures, values, strict=True), key=lambda pair: pair[0].region.volume_cc):
        box, mask = filled_box(structure, grid, path)
        taken = painted[box][mask]
        sizes[value] = len(taken)
        for other, count in zip(*np.unique(taken[taken > 0], return_counts=True), strict=True):
            if count > MOST_SHARED * sizes[other]:
                raise InputError(
                    f"{names[other]} and {structure.name} overlap, and a plain label map such as {path} holds one "
                    "structure for each voxel.",
                    "Write a .seg.nrrd or .dcm.",
                    LEAVE_OUT,
                )
            shared = count * grid.voxel_volume / 1000
            notes.append(
                f"{structure.name}: {shared:.2g} cc that it shares with {names[other]} went to {names[other]}."
            )
        painted[box][mask & (painted[box] == 0)] = value
    return painted, notes

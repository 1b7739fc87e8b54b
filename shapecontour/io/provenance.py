"""The marks that tell, in any file, that a structure is a result, whether it has been edited, and how it is flagged."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.geometry.levelset import Voxels

UNEDITED, CORRECTED = "ShapeContour result", "ShapeContour corrected"
RESULT_TAG, FLAGS_TAG, ALGORITHM_TAG = "ShapeContour.Result", "ShapeContour.Flags", "ShapeContour.Algorithm"
CORRECTED_TAG = "ShapeContour.Corrected"
TAGS = (RESULT_TAG, FLAGS_TAG, ALGORITHM_TAG, CORRECTED_TAG)
FLAGS_FIELD = "ShapeContour_Flags"
SAME_SIZE, SAME_CENTRE_MM = 0.9, 0.01
_STORED_DIGEST = re.compile(UNEDITED + r" (\d+\.\d)" + r" (-?\d+\.\d+)" * 3)


class Digest(NamedTuple):
    """What any edit of a structure changes, and what saving it again leaves as it is.

    A hash would not do: programs round coordinates, reorder contours and crop label maps without changing the shape.
    """

    size: float
    """The number of its voxels, or the area of its contours in square millimetres."""
    centre: np.ndarray

    @classmethod
    def of_voxels(cls, voxels: Voxels) -> Digest:
        inside = voxels.field.values < 0
        if not (count := int(np.count_nonzero(inside))):
            return cls(0, np.zeros(3))
        profiles = (np.count_nonzero(inside, others) for others in ((1, 2), (0, 2), (0, 1)))
        return cls(count, voxels.field.grid.to_points([line @ np.arange(len(line)) / count for line in profiles]))

    @classmethod
    def of_loops(cls, loops: Sequence[np.ndarray]) -> Digest:
        area, moment = 0.0, np.zeros(3)
        for loop in loops:
            spokes = loop - loop[0]
            fan = np.cross(spokes[:-1], spokes[1:]) / 2
            if own_area := float(np.linalg.norm(fan.sum(0))):
                area += own_area
                moment += fan @ fan.sum(0) / own_area @ (loop[0] + (spokes[:-1] + spokes[1:]) / 3)
        return cls(area, moment / area if area else moment)

    def matches(self, size: float, centre: Sequence[float]) -> bool:
        return abs(self.size - size) < SAME_SIZE and np.abs(self.centre - centre).max() < SAME_CENTRE_MM


def mark_of(structure: Structure, as_written: Callable[[], Digest]) -> str:
    """At most 64 characters, and none for a structure that is not a result."""
    if not structure.fitted:
        return ""
    if structure.corrected:
        return CORRECTED
    size, centre = as_written()
    return f"{UNEDITED} {size:.1f} " + " ".join(f"{coordinate:.3f}" for coordinate in centre.round(3) + 0.0)


def with_mark(structure: Structure, mark: str, as_read: Callable[[], Digest]) -> Structure:
    if not mark.startswith((UNEDITED, CORRECTED)):
        return structure
    is_edited = mark.startswith(CORRECTED)
    if stored := _STORED_DIGEST.match(mark):
        size, *centre = map(float, stored.groups())
        is_edited = not as_read().matches(size, centre)
    return replace(structure, fitted=True, corrected=structure.corrected or is_edited)


def tags_of(structure: Structure, as_written: Callable[[], Voxels]) -> dict[str, str]:
    """The marks of a structure that is stored as voxels, in the form of Slicer's segment tags."""
    tags = {
        RESULT_TAG: mark_of(structure, lambda: Digest.of_voxels(as_written())),
        CORRECTED_TAG: "1" if structure.corrected else "",
        ALGORITHM_TAG: quote(structure.algorithm),
        FLAGS_TAG: ",".join(quote(flag.stored, " []") for flag in structure.flags),
    }
    return {name: value for name, value in tags.items() if value}


def with_tags(structure: Structure, tags: Mapping[str, str], as_read: Voxels) -> Structure:
    tagged = replace(
        structure,
        corrected=CORRECTED_TAG in tags,
        algorithm=unquote(tags.get(ALGORITHM_TAG, "")),
        flags=flags_in_tags(tags),
    )
    return with_mark(tagged, tags.get(RESULT_TAG, ""), lambda: Digest.of_voxels(as_read))


def flags_in_tags(tags: Mapping[str, str]) -> tuple[Flag, ...]:
    return as_flags(unquote(flag) for flag in tags.get(FLAGS_TAG, "").split(",") if flag)


def joined_tags(tags: Mapping[str, str]) -> str:
    return "".join(f"{name}:{value}|" for name, value in tags.items())


def split_tags(text: str) -> dict[str, str]:
    return dict(tag.partition(":")[::2] for tag in text.split("|"))


def flag_fields(flags: Sequence[Flag]) -> dict[str, str]:
    """The header field that lists a whole file's flags for people to read."""
    return {FLAGS_FIELD: " | ".join(flag.stored.replace("|", "/") for flag in flags)} if flags else {}


def flags_in_fields(fields: Mapping[str, str]) -> tuple[Flag, ...]:
    return as_flags(filter(None, fields.get(FLAGS_FIELD, "").split(" | ")))


def with_flags(structures: Sequence[Structure], flags: Sequence[Flag]) -> list[Structure]:
    """Each with those of `flags` that concern it. A flag that concerns none, and that none carries, goes to all."""
    homeless = [f for f in flags if not any(f.concerns(each.name) or f in each.flags for each in structures)]
    return [
        replace(each, flags=as_flags(each.flags, (f for f in flags if f.concerns(each.name) or f in homeless)))
        for each in structures
    ]


def is_unmarked_batch_result(path: Path) -> bool:
    """The first release wrote no marks, but its batches kept the hash of each result in a folder beside it."""
    try:
        record = json.loads((path.parent / ".shapecontour" / f"{path.name}.json").read_bytes())
        return bool(record["written"] == hashlib.sha256(path.read_bytes()).hexdigest())
    except (OSError, ValueError, LookupError, TypeError):
        return False

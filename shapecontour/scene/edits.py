"""The flags of a result as it is now, after whatever was painted, erased, moved or deleted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapecontour.core.anatomy import position_flags, size_flags
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import KNOWN, ORGANS, PROSTATE, organ_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels
from shapecontour.scene.inputs import changes, out_of_date
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, recall
from shapecontour.scene.segmentations import (
    automatic_structures,
    edited_among,
    flags_of,
    is_fitted,
    segment_id,
    structures_of,
    volume_of,
)
from shapecontour.scene.volumes import grid_of

RECHECKED = ("unusual-volume", "cut-by-scan")
"""The flags that an edit can settle. The others rest on the image, and stay."""
CUT_SHARE = 0.03


@dataclass(frozen=True)
class Expected:
    """A structure that a job gave."""

    name: str
    volume_cc: float
    """On the planning day if there is one, and otherwise as fitted."""


async def flags_now(segmentation: Node, structures: Mapping[str, Structure] | None = None) -> list[Flag]:
    """Any segmentation's flags. `structures` are its own, on its own scan, if those have been read already."""
    stale, volume = out_of_date(changes(segmentation)), volume_of(segmentation)
    if not (volume and is_fitted(segmentation)):
        return [*stale, *flags_of(segmentation)]
    structures = structures or await structures_of(segmentation, volume)
    automatic, edited = await automatic_structures(segmentation), edited_among(structures, segmentation)
    names = {segment_id(position): name for position, name in enumerate(recall(segmentation, "Names", [PROSTATE.name]))}
    planned, stored, grid = (
        recall(segmentation, "Planning", {}).get("volumes", {}),
        flags_of(segmentation),
        grid_of(volume),
    )

    def check() -> list[Flag]:
        expected = {
            key: Expected(names.get(key, key), planned.get(key) or each.volume_cc) for key, each in automatic.items()
        }
        return _brought_up_to_date(stored, structures, edited, expected, grid)

    return [*stale, *await compute(check)]


def _brought_up_to_date(
    stored: Sequence[Flag],
    structures: Mapping[str, Structure],
    edited: Sequence[str],
    expected: Mapping[str, Expected],
    scan: Grid,
) -> list[Flag]:
    """`structures`, `edited` and `expected` go by segment ID. Each flag names its structure as that is named now."""
    keys, flags = {each.name: key for key, each in expected.items()}, []
    filled = {key: each for key, each in structures.items() if not each.region.is_empty}
    for flag in stored:
        if (key := keys.get(flag.structure)) is None:
            flags.append(flag)
        elif key in filled and key not in edited:
            flags.append(Flag(flag.code, flag, filled[key].name))
        elif key in filled and flag.code not in RECHECKED:
            flags.append(Flag(flag.code, f"Before it was edited: {flag}", filled[key].name))
    for key, each in expected.items():
        if key not in filled:
            name = structures[key].name if key in structures else each.name
            flags.append(Flag("missing-structure", f"{name} has been erased or deleted.", name))
    changed = [key for key in edited if key in filled]
    for key in changed:
        flags += _edit_flags(filled[key], expected.get(key), scan)
    return list(as_flags(flags, position_flags(list(filled.values())) if changed else ()))


def _edit_flags(structure: Structure, expected: Expected | None, scan: Grid) -> Iterator[Flag]:
    name, organ, volume = structure.name, organ_of(structure), structure.volume_cc
    if expected and not organ.allows_volume(volume, [expected.volume_cc]):
        sentence = f"{name} is {volume:.0f} cc as edited, far from the {expected.volume_cc:.0f} cc expected."
        yield Flag("unusual-volume", sentence, name)
    elif organ.name in KNOWN:
        yield from size_flags(structure)
    # Painting stops at the scan's edge, so a structure that is cut there ends on the last voxels.
    surface = structure.region.surface()
    at_edge = np.average(~scan.padded(-1).contains(surface.vertices), weights=surface.vertex_areas)
    if organ.name in KNOWN and at_edge > CUT_SHARE:
        yield Flag("cut-by-scan", f"{name} is cut by the edge of the scan.", name)
    if organ.name in ORGANS and isinstance(structure.region, Voxels):
        pieces = ndimage.label(structure.region.field.values < 0, np.ones((3, 3, 3)))[1]
        if pieces > 1:
            yield Flag("in-pieces", f"{name} is in {pieces} pieces: look for a skipped slice or a stray mark.", name)

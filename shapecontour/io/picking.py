"""Picking the structures that a job is about, by name."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from shapecontour.core.organs import ORGANS, PROSTATE, plain, same_name
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, Option
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.levelset import Voxels

UNNAMED_PREFIX = "Label_"
LEAST_ZONE_CONTACT = 0.22
"""The zones of 70 real glands share from 27% of their surface; the prostate shares under 10% with a neighbour."""
LEAVE_OUT = Option("rois", "pick the structures to write", [(PROSTATE.name, PROSTATE.name)])

Labels: TypeAlias = Mapping[str, int] | None
"""The values of a plain label map, by name."""
Rois: TypeAlias = Sequence[tuple[str, str]]
"""Structures to take, each as (new name, name in the file)."""


def is_unnamed(structures: Sequence[Structure]) -> bool:
    """Whether these are the values of a plain label map that nobody has named."""
    return bool(structures) and all(re.fullmatch(UNNAMED_PREFIX + r"\d+", each.name) for each in structures)


def candidates(structures: Sequence[Structure], name: str) -> list[Structure]:
    """The structures that go by `name` or a synonym. Empty ones count only if there are no others."""
    return _filled([structure for structure in structures if same_name(structure.organ or structure.name, name)])


def pick_structures(
    structures: Sequence[Structure], rois: Rois, where: str, organs: Sequence[str] = ORGANS
) -> dict[str, Structure]:
    """The `rois`, each a (new name, name in the file); without any, those of `organs` that are there."""
    picked: dict[str, Structure] = {}
    for new_name, in_file in rois:
        if new_name in picked:
            raise InputError(f"The name {new_name} is given twice.", "Give each structure a name of its own.")
        # A set that was written from a renamed structure has the new name.
        found = closest_named(structures, in_file) or [each for each in structures if each.name == new_name]
        if not found:
            raise not_found(f"{where} has no structure named {in_file}.", structures, new_name)
        structure = _only(found, new_name, where)
        picked[new_name] = structure if new_name == in_file.strip() else replace(structure, name=new_name)
    if rois:
        return picked
    for organ in organs:
        if (found := candidates(structures, organ)) and not found[0].region.is_empty:
            picked[organ] = _only(found, organ, where)
    if not picked:
        raise not_found(f"{where} has no contoured {' or '.join(organs)}.", structures, organs[0])
    return picked


def closest_named(structures: Sequence[Structure], name: str) -> list[Structure]:
    """The structures of exactly this name; else of this name in any case or spacing; else of a synonym."""
    exact = [structure for structure in structures if structure.name.strip() == name.strip()]
    similar = [structure for structure in structures if plain(structure.name) == plain(name)]
    return _filled(exact or similar) or candidates(structures, name)


def _filled(structures: list[Structure]) -> list[Structure]:
    return [structure for structure in structures if not structure.region.is_empty] or structures


def _only(found: Sequence[Structure], name: str, where: str) -> Structure:
    if len(found) == 1:
        return found[0]
    names = [structure.name for structure in found]
    pick = Option("rois", "pick one", [(name, names[0])]) if len(set(names)) > 1 else None
    raise InputError(f"{where} has several candidates for {name}: {', '.join(names)}.", "Rename all but one.", pick)


def not_found(cause: str, structures: Sequence[Structure], name: str) -> InputError:
    """The refusal of a set that lacks `name`, with what it holds instead."""
    if not structures:
        return InputError(f"{cause} It holds no structures.", "Choose another file.")
    if is_unnamed(structures):
        values = [int(each.name.removeprefix(UNNAMED_PREFIX)) for each in structures]
        example = dict(zip(ORGANS if name in ORGANS else [name], values, strict=False))
        cause += f" It is a plain label map with the values {', '.join(map(str, values))}."
        return InputError(cause, "", Option("labels", "name them", example))
    listing = ", ".join(f"{each.name} (empty)" if each.region.is_empty else each.name for each in structures)
    return InputError(f"{cause} It holds {listing}.", "", Option("rois", "pick one", [(name, "NAME")]))


def one_structure(structures: Sequence[Structure], where: str, name: str = PROSTATE.name, rois: Rois = ()) -> Structure:
    """The one of `rois`, or else the one that goes by `name`."""
    if all(structure.region.is_empty for structure in structures):
        raise InputError(f"{name} is empty in {where}.", "Contour it first.")
    wanted = [roi for roi in rois if same_name(roi[0], name)] or list(rois)
    if len(wanted) > 1:
        raise InputError(f"This job takes one structure from {where}.", "", Option("rois", "pick it", [(name, "NAME")]))
    named = with_name(structures, wanted[0][1] if wanted else name, where)
    [structure] = pick_structures(named, wanted, where, [name]).values()
    if structure.region.is_empty:
        raise InputError(
            f"{structure.name} is empty in {where}.", "Contour it.", Option("rois", "pick another", [(name, "NAME")])
        )
    return structure


def with_name(structures: Sequence[Structure], name: str, where: str) -> list[Structure]:
    """The rule for a job that is about one structure: if nobody has named what a file holds, that is the structure.

    All the values of a label map then count if they are the zones of one organ. Any other set comes back as it is.
    """
    filled = [structure for structure in structures if not structure.region.is_empty]
    if not filled or closest_named(structures, name) or name.startswith(UNNAMED_PREFIX):
        return list(structures)
    if len(filled) == 1 and all(each.name.startswith(("Segment", UNNAMED_PREFIX)) for each in structures):
        return [replace(filled[0], name=name)]
    if is_unnamed(structures) and isinstance(filled[0].region, Voxels):
        if not (whole := _as_zones(filled)):
            raise not_found(f"{where} holds separate organs, and does not say which is {name}.", structures, name)
        return [replace(filled[0], name=name, region=whole)]
    return list(structures)


def _as_zones(values: Sequence[Structure]) -> Voxels | None:
    """The values as one region, if each but the largest shares much of its surface with the others."""
    first = values[0].region
    assert isinstance(first, Voxels)
    grid = first.field.grid.spanning(np.concatenate([bounding_points(each.region) for each in values]))
    masks = sorted((each.region.mask(grid) for each in values), key=np.count_nonzero)
    whole = np.logical_or.reduce(masks)

    def area(mask: np.ndarray, beyond: np.ndarray) -> float:
        faces = [sum(np.count_nonzero(np.roll(mask, step, axis) & beyond) for step in (-1, 1)) for axis in range(3)]
        return float(np.sum(faces / grid.spacing))

    are_zones = all(area(mask, whole & ~mask) >= LEAST_ZONE_CONTACT * area(mask, ~mask) for mask in masks[:-1])
    return Voxels(whole, grid) if are_zones else None

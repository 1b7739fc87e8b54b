"""Picking the structures that a job is about, by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapecontour.core.organs import ORGANS, plain, same_name
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.levelset import Voxels

UNNAMED_PREFIX = "Label_"


def is_unnamed(structures: Sequence[Structure]) -> bool:
    """Whether these are the values of a plain label map that nobody has named."""
    return bool(structures) and all(structure.name.startswith(UNNAMED_PREFIX) for structure in structures)


def candidates(structures: Sequence[Structure], name: str) -> list[Structure]:
    """The structures that go by `name` or a synonym. Empty ones count only if there are no others."""
    return _filled([structure for structure in structures if same_name(structure.name, name)])


def pick_structures(
    structures: Sequence[Structure], rois: Sequence[tuple[str, str]], where: str, organs: Sequence[str] = ORGANS
) -> dict[str, Structure]:
    """The `rois`, each a (new name, name in the file); without any, those of `organs` that are there."""
    picked: dict[str, Structure] = {}
    for new_name, in_file in rois:
        if new_name in picked:
            raise InputError(f"--roi gives the name {new_name} twice. Give each structure a name of its own.")
        found = closest_named(structures, in_file)
        if not found:
            raise InputError(f"{where} has no structure named {in_file}. {what_it_holds(structures, new_name)}")
        structure = _only(found, new_name, where)
        picked[new_name] = structure if new_name == in_file.strip() else replace(structure, name=new_name)
    if rois:
        return picked
    for organ in organs:
        if (found := candidates(structures, organ)) and not found[0].region.is_empty:
            picked[organ] = _only(found, organ, where)
    if not picked:
        raise InputError(f"{where} has no contoured {' or '.join(organs)}. {what_it_holds(structures, organs[0])}")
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
    way_out = f'Pick one, like --roi "{name}={names[0]}".' if len(set(names)) > 1 else "Rename all but one of them."
    raise InputError(f"{where} has several candidates for {name}: {', '.join(names)}. {way_out}")


def what_it_holds(structures: Sequence[Structure], name: str) -> str:
    if not structures:
        return "It holds no structures; choose another file."
    names = [structure.name for structure in structures]
    if is_unnamed(structures):
        values = [listed.removeprefix(UNNAMED_PREFIX) for listed in names]
        example = ",".join(map("=".join, zip(ORGANS if name in ORGANS else [name], values, strict=False)))
        return f"It is a plain label map with the values {', '.join(values)}. Name them, like --labels {example}."
    listing = ", ".join(f"{each.name} (empty)" if each.region.is_empty else each.name for each in structures)
    return f"It holds {listing}. Pick one with --roi {name}=NAME."


def one_structure(
    structures: Sequence[Structure], where: str, name: str = "Prostate", rois: Sequence[tuple[str, str]] = ()
) -> Structure:
    """The one of `rois`, or else the one that goes by `name`. In an unnamed label map it is every non-zero value."""
    filled = [structure for structure in structures if not structure.region.is_empty]
    if not filled:
        raise InputError(f"{name} is empty in {where}. Contour it first.")
    names_a_value = any(UNNAMED_PREFIX in old for _, old in rois)
    if is_unnamed(structures) and isinstance(filled[0].region, Voxels) and not names_a_value:
        return merged(filled, rois[0][0] if len(rois) == 1 else name)
    has_no_names = all(structure.name.startswith(("Segment", UNNAMED_PREFIX)) for structure in structures)
    if len(filled) == 1 and has_no_names and not rois:
        rois = [(name, filled[0].name)]
    wanted = [roi for roi in rois if same_name(roi[0], name)] or list(rois)
    if len(wanted) > 1:
        raise InputError(f"This job takes one structure from {where}. Give one --roi, like --roi {name}=NAME.")
    [structure] = pick_structures(structures, wanted, where, [name]).values()
    if structure.region.is_empty:
        raise InputError(f"{structure.name} is empty in {where}. Contour it, or pick another with --roi.")
    return structure


def merged(values: Sequence[Structure], name: str) -> Structure:
    """The values of one label map as one structure."""
    first = values[0].region
    assert isinstance(first, Voxels)
    lattice, points = first.field.grid, np.concatenate([bounding_points(each.region) for each in values])
    grid = lattice.spanning(points)
    return Structure(name, Voxels(np.logical_or.reduce([each.region.mask(grid) for each in values]), grid))

"""Which rule brings each structure of a plan onto a day's scan."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shapecontour.core.anatomy import values_inside
from shapecontour.core.checks import require_choice
from shapecontour.core.names import numbered
from shapecontour.core.organs import KNOWN, mentions_organ, organ_of
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.picking import closest_named
from shapecontour.io.targets import find_target, fitted_among, is_helper

FIT, MARGIN, RIGID, FOLLOW, BODY, SKIP = RULES = ("fit", "margin", "rigid", "follow", "body", "skip")

HARDWARE_TYPES = ("SUPPORT", "FIXATION", "BOLUS", "DOSE_REGION", "ISODOSE", "TREATED_VOLUME", "IRRAD_VOLUME")
HARDWARE_NAMES = r"couch|table|tisch|lettino|\brails?\b|board|cushion|bolus|^dose\b|isodose"
BODY_NAMES = r"^(body|external|extern[eo]?|skin|patient|outer contour|outline|aussenkontur|koerper|corpo|cuerpo)$"
BONE_NAMES = r"femur|femor|\bfem\b|\bhips?\b|h[uü]e?ft|bone|sacrum|pubis|\bilium|ischium|acetabul"
MARKER_NAMES = r"marker|fiducial|seed|gold|clip"
PLANNING_VOLUME_NAMES = r"ptv|prv|itv|ctv"
BONE_HU, BONY_SHARE, SMALLEST_BONE_CC = 150, 0.4, 5.0


class Sorted(NamedTuple):
    fitted: list[Structure]
    others: list[tuple[Structure, str]]
    """Each with its rule."""
    asked: dict[str, str]


def sort_whole_set(structures: Sequence[Structure], rules: Mapping[str, str], ct: Image, where: str) -> Sorted:
    asked = asked_rules(structures, rules)
    free = [each for each in structures if asked.get(each.name, FIT) == FIT]
    fitted = fitted_among(free, where, [name for name, rule in asked.items() if rule == FIT])
    others = [each for each in structures if not any(each.region is one.region for one in fitted)]
    return Sorted(fitted, _with_rules(others, fitted, asked, ct), asked)


def sort_picked(picked: Sequence[Structure], rules: Mapping[str, str], ct: Image, by_name: bool) -> Sorted:
    """Structures that a user has picked are fitted, unless a rule says otherwise or, `by_name`, their kind does."""
    asked = asked_rules(picked, rules)
    filled = [each for each in picked if not each.region.is_empty and asked.get(each.name, FIT) == FIT]
    try:
        target = find_target(filled, "")
    except InputError:
        target = None

    def is_fitted(structure: Structure) -> bool:
        if structure.name in asked or not by_name or organ_of(structure).name in KNOWN:
            return asked.get(structure.name, FIT) == FIT
        is_made = target and (is_planning_volume(structure) or is_helper(structure))
        return not (is_made or structure.points is not None) and rule_for(structure, ct) == FOLLOW

    picked = [target if target and each.name == target.name else each for each in picked]
    fitted = list(filter(is_fitted, picked)) or filled
    return Sorted(fitted, _with_rules([each for each in picked if each not in fitted], fitted, asked, ct), asked)


def _with_rules(
    others: Sequence[Structure], fitted: Sequence[Structure], asked: Mapping[str, str], ct: Image
) -> list[tuple[Structure, str]]:
    """A margin refers to its base by name, so a name that is repeated gets a number."""
    taken, ruled = {structure.name for structure in fitted}, []
    for structure in others:
        taken.add(name := next(name for name in numbered(structure.name) if name not in taken))
        ruled.append((replace(structure, name=name), asked.get(structure.name) or rule_for(structure, ct)))
    return ruled


def asked_rules(structures: Sequence[Structure], rules: Mapping[str, str]) -> dict[str, str]:
    """The user's rules, under the names that the set itself has."""
    asked: dict[str, str] = {}
    for name, rule in rules.items():
        require_choice(rule, RULES, "rule")
        if not (found := closest_named(structures, name)):
            held = ", ".join(structure.name for structure in structures)
            raise InputError(f"A rule is given for {name}, but there is no such structure.", f"Choose among {held}.")
        asked |= {structure.name: rule for structure in found}
    return asked


def rule_for(structure: Structure, ct: Image) -> str:
    """From a structure's type, name and density. FOLLOW may yet become MARGIN, if its shape shows how it was made."""
    kind, name = structure.kind.upper(), _words(structure.name)
    if structure.region.is_empty:
        if structure.points is None:
            return SKIP
        return FOLLOW if re.search(MARKER_NAMES, name) or (kind == "MARKER" and not _is_set_up(name)) else RIGID
    if kind in HARDWARE_TYPES or re.search(HARDWARE_NAMES, name):
        return SKIP
    if kind == "EXTERNAL" or re.search(BODY_NAMES, name):
        return BODY
    if kind == "ISOCENTER":
        return RIGID
    if is_planning_volume(structure) or mentions_organ(name) or structure.volume_cc < SMALLEST_BONE_CC:
        return FOLLOW
    inside = values_inside(structure, ct)
    is_dense = inside.size and np.mean(inside > BONE_HU) > BONY_SHARE
    return RIGID if is_dense or re.search(BONE_NAMES, name) else FOLLOW


def is_planning_volume(structure: Structure) -> bool:
    """Whether its type or name says that it is a target or a margin, and not anatomy."""
    return structure.kind.upper() in ("PTV", "CTV") or bool(re.search(PLANNING_VOLUME_NAMES, structure.name.casefold()))


def is_target(structure: Structure) -> bool:
    return bool(organ_of(structure).is_target or (is_planning_volume(structure) and not is_helper(structure)))


def _words(name: str) -> str:
    return name.casefold().replace("_", " ").strip()


def _is_set_up(name: str) -> bool:
    """Planning systems give the type MARKER to set-up points too."""
    return bool(re.search(r"iso|origin|ref|set ?up|laser|tattoo|loc|\bdpv?\b|\bbbs?\b", name))

"""The structures of a clinical set that the daily model fits: the target, the rectum and the bladder."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from shapecontour.core.organs import KNOWN, ORGANS, PROSTATE, organ_named
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, Option
from shapecontour.io.picking import candidates, is_unnamed, not_found, pick_structures

NODAL_NAMES = r"\b(ctv ?n|n|ln|lk|lag)\b|nod|lymph|linf|pelv"
TARGET_NAMES = r"[cgpi]tv|prost|target|tumou?r"
HELPER_NAMES = r"ring|shell|wall|opt|eval|overlap|avoid|\bminus\b|[-+&]|^[_~]|^[zx][ _]"


def fitted_among(structures: Sequence[Structure], where: str, asked: Collection[str] = ()) -> list[Structure]:
    """The target first. `asked` names structures that the user wants fitted, which settles any doubt."""
    filled = [structure for structure in structures if not structure.region.is_empty]
    wanted = [structure for structure in filled if structure.name in asked]
    if not (target := find_target(filled, where, wanted)):
        raise _no_target(structures, where)
    fitted = [target]
    for organ in (name for name in KNOWN if name != PROSTATE.name):
        if found := candidates(wanted, organ) or candidates(filled, organ):
            fitted += pick_structures(found, (), where, [organ]).values()
    return [*fitted, *(each for each in wanted if each.name not in {one.name for one in fitted})]


def find_target(structures: Sequence[Structure], where: str, wanted: Sequence[Structure] = ()) -> Structure | None:
    """The prostate or, in a set that has none, the one CTV that can stand for it."""
    if found := candidates(wanted, PROSTATE.name) or candidates(structures, PROSTATE.name):
        return pick_structures(found, (), where, [PROSTATE.name])[PROSTATE.name]
    clinical = [structure for structure in structures if _is_prostate_ctv(structure)]
    others = [structure for structure in wanted if organ_named(structure.name).name not in KNOWN]
    chosen = [each for each in others if re.search(TARGET_NAMES, each.name.casefold())][:1] or clinical or others[:1]
    if len(chosen) > 1:
        names = ", ".join(each.name for each in chosen)
        raise InputError(f"{where} has several candidates for the target: {names}.", "", _fit(chosen[0]))
    return replace(chosen[0], organ=PROSTATE.name) if chosen else None


def is_helper(structure: Structure) -> bool:
    """Whether it is named as planners name the rings and differences that steer an optimiser."""
    name = re.sub(r"(?<=tv)-(?=\d|[pn]\b|high|low|prost)", "_", structure.name.casefold())
    return structure.kind.upper() == "CONTROL" or bool(re.search(HELPER_NAMES, name))


def _is_prostate_ctv(structure: Structure) -> bool:
    name = re.sub(r"[\W_\d]+", " ", structure.name.casefold())
    is_named = (structure.kind.upper() == "CTV" or "ctv" in name) and not re.search(NODAL_NAMES, name)
    is_scratch = structure.name.startswith(("_", "~")) or "ptv" in name
    return is_named and not is_scratch and PROSTATE.usual_cc[0] < structure.volume_cc < PROSTATE.usual_cc[1]


def _fit(structure: Structure) -> Option:
    return Option("rules", "say which is to be fitted", {structure.name: "fit"})


def _no_target(structures: Sequence[Structure], where: str) -> InputError:
    filled = [structure for structure in structures if not structure.region.is_empty]
    likely = [each for each in filled if re.search(TARGET_NAMES, f"{each.name} {each.kind}".casefold())]
    if is_unnamed(structures) or not likely:
        return not_found(f"{where} has no contoured {ORGANS[0]} or CTV.", structures, ORGANS[0])
    names = ", ".join(each.name for each in likely)
    return InputError(f"{where} has no contoured prostate or CTV. The candidates are {names}.", "", _fit(likely[0]))

"""The structures of a plan that are not fitted, as a model keeps them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from shapecontour.core.progress import Progress, Steps
from shapecontour.core.structure import Structure
from shapecontour.distmatch.margin_search import Base, explain
from shapecontour.distmatch.margins import MINUS, PLUS, WITHIN, Term, in_words
from shapecontour.distmatch.own_bones import BLURS_MM, BoneProbes
from shapecontour.distmatch.rules import BODY, FOLLOW, MARGIN, RIGID, RULES, SKIP, is_planning_volume
from shapecontour.errors import InputError, Option
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region
from shapecontour.geometry.remeshing import even_surface
from shapecontour.io.targets import is_helper

MADE_DICE, ANATOMY_DICE = 0.9, 0.985
"""How well margins and unions must rebuild a structure that is named as made by them, and any other."""
ASKED_DICE = 0.75
REMESHING_LOSS = 0.02
MOST_CARRIED = 200


@dataclass(frozen=True, eq=False)
class Carried:
    structure: Structure
    """Its name, type and colour, with its planned surface or points if its rule moves those."""
    rule: str
    terms: tuple[Term, ...] = ()
    """How a margin structure is made from those before it."""
    probes: BoneProbes | None = None

    @property
    def how(self) -> str:
        if self.terms:
            return in_words(self.terms)
        if self.rule == RIGID:
            return "aligned by itself" if self.probes else "with the pelvic bones"
        if self.rule == FOLLOW and is_planning_volume(self.structure):
            return "no margin around another structure explains it"
        return ""


def plan_of(
    fitted: Sequence[Structure], others: Sequence[tuple[Structure, str]], asked: Mapping[str, str], ct: Image
) -> Steps[tuple[Carried, ...]]:
    """Each of `others` with its rule, in an order in which a structure follows those that it is made from.

    A structure whose rule is FOLLOW, and was not `asked` for, becomes a margin structure if the others rebuild it.
    """
    if len(others) > MOST_CARRIED:
        cause = f"The set has {len(others)} structures besides the fitted ones; the limit is {MOST_CARRIED}."
        raise InputError(cause, "Export only the structures that you need.")
    bases = {each.name: Base(each.region, cache(partial(_surface, each.region))) for each in fitted}
    plan = []
    for number, (structure, rule) in enumerate(sorted(others, key=lambda pair: _turn(*pair))):
        yield Progress(f"Working out {structure.name}", number / len(others))
        carried = _carried(structure, rule, structure.name in asked, bases, ct)
        plan.append(carried)
        if rule != SKIP and not structure.region.is_empty:
            is_grown = is_planning_volume(structure) and not is_helper(structure)
            bases[structure.name] = Base(
                structure.region, cache(partial(_surface, structure.region)) if is_grown else None
            )
    return tuple(plan)


def _turn(structure: Structure, rule: str) -> tuple[int, float]:
    """Anatomy comes first, then target volumes from small to large, then what steers the optimiser."""
    if rule not in (FOLLOW, MARGIN):
        return 0, 0.0
    if is_helper(structure):
        return 3, structure.volume_cc
    return 2 if is_planning_volume(structure) or rule == MARGIN else 1, structure.volume_cc


def _carried(structure: Structure, rule: str, is_asked: bool, bases: Mapping[str, Base], ct: Image) -> Carried:
    style = Structure(structure.name, Contours.empty(), structure.colour, structure.kind, fitted=True)
    if structure.region.is_empty:
        return Carried(replace(style, points=structure.points), rule if rule in (RIGID, FOLLOW) else SKIP)
    if rule in (BODY, SKIP):
        return Carried(style, rule)
    if rule == MARGIN or (rule == FOLLOW and not is_asked):
        is_made = rule == MARGIN or is_planning_volume(structure) or is_helper(structure)
        terms, dice = explain(structure.region, bases if is_made else _without_margins(bases), ct.grid)
        if dice >= (ASKED_DICE if rule == MARGIN else MADE_DICE if is_made else ANATOMY_DICE):
            return Carried(style, MARGIN, tuple(terms))
        if rule == MARGIN:
            cause = f"No margin, union or difference of the other structures gives {structure.name}."
            raise InputError(cause, "", Option("rules", "let it move with the tissue", {structure.name: FOLLOW}))
    mesh = _surface(structure.region)
    mesh = mesh.with_vertices(mesh.vertices.astype(np.float32).astype(float))
    is_bone = rule == RIGID and structure.kind.upper() != "ISOCENTER"
    return Carried(replace(style, region=mesh), rule, probes=BoneProbes.of(mesh, ct) if is_bone else None)


def _without_margins(bases: Mapping[str, Base]) -> dict[str, Base]:
    return {name: Base(base.region, None) for name, base in bases.items()}


def _surface(region: Region) -> Mesh:
    """Even and smooth, unless the region is too thin for that."""
    mesh = even_surface(region)
    return mesh if abs(mesh.volume_cc - region.volume_cc) < REMESHING_LOSS * region.volume_cc else region.surface()


def described(plan: Sequence[Carried]) -> list[dict[str, Any]]:
    """As the model's JSON lists them."""
    return [
        {
            "name": each.structure.name,
            "colour": each.structure.colour,
            "type": each.structure.kind,
            "rule": each.rule,
            "terms": [term._asdict() for term in each.terms],
        }
        for each in plan
    ]


def packed(plan: Sequence[Carried]) -> Iterator[tuple[str, np.ndarray]]:
    for number, each in enumerate(plan):
        if isinstance(mesh := each.structure.region, Mesh):
            yield f"carried{number}/vertices", mesh.vertices.astype(np.float32)
            yield f"carried{number}/triangles", mesh.triangles.astype(np.int32)
        if each.structure.points is not None:
            yield f"carried{number}/points", each.structure.points
        if each.probes:
            yield f"carried{number}/probes", np.concatenate([each.probes.points.T, each.probes.values])


def unpacked(
    listed: Sequence[Mapping[str, Any]], arrays: Mapping[str, np.ndarray], fitted: Sequence[str]
) -> tuple[Carried, ...]:
    """Raises ValueError or LookupError if the parts do not fit together."""
    plan, known = [], set(fitted)
    for number, each in enumerate(listed):
        own = {part: arrays.get(f"carried{number}/{part}") for part in ("vertices", "triangles", "points", "probes")}
        region: Region = Contours.empty()
        if own["vertices"] is not None and own["triangles"] is not None:
            region = Mesh(own["vertices"].astype(float).reshape(-1, 3), own["triangles"].astype(int).reshape(-1, 3))
        points = None if own["points"] is None else own["points"].reshape(-1, 3)
        rows = None if own["probes"] is None else own["probes"].reshape(4 + len(BLURS_MM), -1)
        terms = tuple(
            Term(term["operation"], term["base"], tuple(map(float, term["margins"]))) for term in each["terms"]
        )
        is_sound = all(
            term.operation in (PLUS, MINUS, WITHIN)
            and term.base in known
            and np.abs(term.margins).reshape(6).max() < 100
            for term in terms
        )
        if not (is_sound and each["rule"] in RULES and np.isfinite(region.volume_cc)):
            raise ValueError("a structure of the plan is not as it was written")
        colour = each["colour"] and tuple(each["colour"])
        structure = Structure(str(each["name"]), region, colour, str(each["type"]), fitted=True, points=points)
        plan.append(Carried(structure, each["rule"], terms, None if rows is None else BoneProbes(rows[:3].T, rows[3:])))
        known |= set() if each["rule"] == SKIP else {structure.name}
    return tuple(plan)

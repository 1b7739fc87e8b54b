"""The structures of a daily result that are not fitted, but brought along by a rule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from shapecontour import distmatch
from shapecontour.core.structure import Structure
from shapecontour.distmatch.rules import BODY, FIT, FOLLOW, MARGIN, RIGID, SKIP, is_planning_volume, sort_whole_set
from shapecontour.io.cases import Reading
from shapecontour.io.picking import Labels
from shapecontour.io.targets import is_helper
from shapecontour.scene.cases import case_of
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, recall
from shapecontour.scene.parameters import Row
from shapecontour.scene.review import Finding
from shapecontour.scene.segmentations import edited_among, segment_id

FOLLOWING, FIXED = (MARGIN, FOLLOW), (RIGID, BODY)
"""The rules whose structures change with the fitted ones, and those whose do not."""


def rules_record(result: distmatch.DailyResult) -> list[str]:
    return [*(FIT for _ in result.organs), *(each.rule for each in result.fit.model.plan if each.rule != SKIP)]


def with_rules(result: Node, *rules: str) -> list[str]:
    """The IDs of the segments that came by these rules."""
    return [segment_id(position) for position, rule in enumerate(recall(result, "Rules", [])) if rule in rules]


def derived_in(result: Node) -> list[str]:
    return with_rules(result, *FOLLOWING, *FIXED)


def show_sparingly(node: Node, result: distmatch.DailyResult) -> None:
    """In 3D the body would hide the organs, and in the slices an optimiser's aids would cover their outlines."""
    display, derived = node.GetDisplayNode(), derived_in(node)
    for position, structure in enumerate(result.structures):
        if (key := segment_id(position)) in derived:
            display.SetSegmentVisibility3D(key, False)
            display.SetSegmentVisibility(key, not is_helper(structure))


def fitted_in(result: Node, structures: Mapping[str, Structure]) -> dict[str, Structure]:
    """Those of its `structures` that the model fits, under the model's names whatever they are called now."""
    names = {segment_id(position): name for position, name in enumerate(recall(result, "Names", []))}
    others = derived_in(result)
    return {key: replace(each, name=names.get(key, each.name)) for key, each in structures.items() if key not in others}


def edits_of(result: Node, structures: Mapping[str, Structure]) -> dict[str, str]:
    """The state of each fitted structure that was edited by hand, if the result has any that should follow."""
    fitted = {key: each for key, each in fitted_in(result, structures).items() if key in with_rules(result, FIT)}
    edited = edited_among(fitted, result) if with_rules(result, *FOLLOWING) else []
    return {key: Finding(fitted[key], fitted[key].volume_cc).state for key in edited}


async def proposed_rules(planning: Row, labels: Labels, asked: Mapping[str, str]) -> dict[str, str]:
    """The rule that training would try for each structure of a planning case. A margin is only found in training."""
    case = await case_of(planning)

    def propose() -> dict[str, str]:
        reading = Reading(labels=labels, allow_different_patient=True)
        image, found, file = reading.whole(case["ct"], case["ct_structures"])
        plan = sort_whole_set(
            found, {name: rule for name, rule in asked.items() if rule == FIT}, image, file.source.name
        )
        rules = {each.name: FIT for each in plan.fitted}
        for each, rule in plan.others:
            rules[each.name] = MARGIN if rule == FOLLOW and (is_planning_volume(each) or is_helper(each)) else rule
        return rules

    return await compute(propose)

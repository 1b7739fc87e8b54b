"""DistMatchSeg's jobs on nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapecontour import distmatch
from shapecontour.core.patient import MIXED_PATIENTS
from shapecontour.distmatch.rules import FIT
from shapecontour.errors import InputError, Option, known_as
from shapecontour.geometry.mesh import apply_affine
from shapecontour.io.picking import Labels
from shapecontour.io.structure_file import StructureFile
from shapecontour.scene import inputs
from shapecontour.scene.cases import case_of, structures_on
from shapecontour.scene.derived import (
    FIXED,
    FOLLOWING,
    derived_in,
    edits_of,
    fitted_in,
    rules_record,
    show_sparingly,
    with_rules,
)
from shapecontour.scene.jobs import Work, compute, one_call
from shapecontour.scene.logic import Logic, Target, held_back, scan_under
from shapecontour.scene.markups import Points, points_on
from shapecontour.scene.models import ModelStore, summary_of
from shapecontour.scene.nodes import Node, Scene, linked_node, recall, remember
from shapecontour.scene.parameters import Cell, DailyParameters
from shapecontour.scene.planning import Aligner, Planning, planning_on, planning_record
from shapecontour.scene.review import Review
from shapecontour.scene.segmentations import (
    Drawing,
    automatic_structures,
    flags_of,
    is_registered,
    new_segmentation,
    redraw,
    segment_id,
    segment_names,
    structures_of,
    volume_of,
)
from shapecontour.scene.volumes import scan_of

NOT_FOLLOWED = "The margins and the other carried structures have not followed an edit of the fitted ones."


class DailyLogic(Logic):
    METHOD = "distmatch"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.parameters = DailyParameters(scene, "DistMatchSeg")
        self.models = ModelStore(self.METHOD, distmatch.save_model, distmatch.load_model, _summary)
        self._aligner = Aligner()

    @one_call
    async def train(
        self,
        cases: Sequence[tuple[Cell, Cell]],
        structures: Sequence[str] = (),
        *,
        labels: Labels = None,
        rules: Mapping[str, str] | None = None,
        population: bool = False,
        allow_flagged: bool = False,
        allow_different_patient: bool = False,
    ) -> Node:
        """A model from (CT, structures) pairs of nodes or paths, the planning day first.

        It takes the named `structures`, or else the whole planning set, and `rules` change how any is brought onto each
        day. Contours that are flagged, out of date or unlike their organs are refused without `allow_flagged`.
        """
        if incomplete := [number for number, case in enumerate(cases, 1) if not all(case)]:
            raise InputError(f"Case {incomplete[0]} lacks its CT or its contours.", "Complete it, or remove it.")
        days = [await case_of({"ct": ct, "ct_structures": drawn}) for ct, drawn in cases]
        steps = distmatch.train.steps(
            [(day["ct"], day["ct_structures"]) for day in days],
            labels=labels,
            rois=[(name.strip(), name) for name in structures],
            rules=rules,
            population=population,
            allow_flagged=allow_flagged,
            allow_different_patient=allow_different_patient,
        )
        with known_as("rois", "structures"):
            model = await Work(steps)
        return await self.models.add(self.scene, model, f"{model.patient_id or 'Daily CT'} model")

    @one_call
    async def segment(
        self, ct: Node, model: Node, method: str = "regional", *, modes: int = 10, allow_different_patient: bool = False
    ) -> Node:
        """A new segmentation of the model's structures on `ct`."""
        run = {"method": method, "modes": modes, "allow_different_patient": allow_different_patient}
        image, made_from = await scan_of(ct), inputs.snapshot(Scan=ct)
        known = await self.models.model_of(model)
        fitted = await Work(distmatch.segment.steps(image, known, **run))  # type: ignore[arg-type]
        drawing = await compute(lambda: Drawing.of(fitted.structures, image.grid))
        planning = await compute(lambda: planning_record(fitted))
        # In a scene of format 1, a model's flags are its node's.
        with new_segmentation(ct, f"{ct.GetName()} contours", drawing, [*flags_of(model), *fitted.flags]) as result:
            remember(result, "Planning", planning)
            remember(result, "Names", [structure.name for structure in fitted.structures])
            remember(result, "Rules", rules_record(fitted))
            show_sparingly(result, fitted)
            remember(result, "Days", [day.fingerprint for day in known.days])
            inputs.record(result, made_from)
            self._record(result, model, run, fitted)
        return result

    @one_call
    async def accept(
        self,
        result: Node,
        model: Node | None = None,
        *,
        despite_flags: bool = False,
        allow_different_patient: bool = False,
    ) -> None:
        """Add the result, as it is now, to the model that gave it or to `model`. One that is out of date never is."""
        ct, model, review = (
            scan_under(result),
            model or linked_node(result, "Model"),
            await self._settled_review(result),
        )
        inputs.require_current(review.flags, "Contour the scan again.")
        if review.flags and not despite_flags:
            raise InputError(
                f"{result.GetName()} is flagged: {' '.join(review.flags)}",
                "If it is wrong, the model learns the mistake, so check it.",
                Option("despite_flags", "accept it if it is right"),
            )
        known, image = await self.models.model_of(model), await scan_of(ct)
        held = list(fitted_in(result, {key: each.structure for key, each in review.findings.items()}).values())
        was_allowed = model is linked_node(result, "Model") and recall(result, "Run", {}).get("allow_different_patient")
        steps = distmatch.train.steps(
            [distmatch.Case(image, held)],
            known,
            allow_flagged=despite_flags,
            allow_different_patient=bool(allow_different_patient or was_allowed),
        )
        with known_as("allow_flagged", "despite_flags"):
            await self.models.update(model, await Work(steps))

    @one_call
    async def remove_day(self, model: Node, number: int) -> None:
        """Days count from 1."""
        await self.models.update(model, (await self.models.model_of(model)).without_day(number))

    @one_call
    async def planning(self, result: Node, deformed: bool = False) -> Planning:
        """The planning day on the result's scan: aligned on bone, or with its scan `deformed` onto the contours."""
        inputs.require_current(self.out_of_date(result), "Contour the scan again.")
        planning = await planning_on(result, await self.models.model_of(_model_of(result)))
        if not deformed:
            return planning
        as_shown = await self.as_shown.job(result)
        return replace(planning, to_planning=await compute(lambda: as_shown.deformation.transform.to_sitk()))

    @one_call
    async def as_shown(self, result: Node) -> distmatch.DailyResult:
        """What `distmatch.segment` gives, with every correction and edit. Its `deformation` follows those."""
        fitted = await self._fit_of(result)
        organs = fitted_in(result, await structures_of(result, scan_under(result)))
        return await compute(lambda: distmatch.with_contours(fitted, list(organs.values())))

    def targets(self, result: Node) -> list[Target]:
        present, derived = segment_names(result), derived_in(result)
        return [
            Target(name, present[key], result, key)
            for position, name in enumerate(recall(result, "Names", []))
            if (key := segment_id(position)) in present and key not in derived
        ]

    def _changes(self, node: Node) -> list[str]:
        """A day that is added makes no result wrong, but one is taken out because it was."""
        model = linked_node(node, "Model")
        if model and set(recall(node, "Days", [])) - {day["fingerprint"] for day in summary_of(model)["days"]}:
            return [f"{node.GetName()} was fitted with a day that has since been taken out of the model."]
        return []

    async def _reference(self, reference: Node, result: Node) -> tuple[StructureFile, list[str]]:
        """Another day's contours are aligned on bone, unless a user has put them under a transform of their own."""
        other = volume_of(reference)
        if other in (None, scan_under(result)) or is_registered(reference) or not recall(result, "Planning"):
            return await super()._reference(reference, result)
        drawn, model = await structures_on(reference, other), await self.models.model_of(_model_of(result))
        aligned = await self._aligner.onto(result, drawn, other, model)
        return aligned, [f"{reference.GetName()} is of another day, aligned on bone: it shows change, not error."]

    async def _fit_again(self, result: Node, model: Node | None) -> distmatch.DailyResult:
        """With the days that the model had then, since it may have learned from this very result."""
        image, known = await scan_of(scan_under(result)), await self.models.model_of(_model_of(result))
        days = tuple(day for day in known.days if day.fingerprint in recall(result, "Days"))
        again = await Work(distmatch.segment.steps(image, replace(known, days=days), **recall(result, "Run")))
        # A later release may fit otherwise, and a point must still change only what is near it.
        automatic, to_model = await automatic_structures(result), np.linalg.inv(again.fit.to_scan)
        organs = [automatic.get(segment_id(position), organ) for position, organ in enumerate(again.organs)]
        meshes = [organ.region.surface().transformed(to_model) for organ in organs]
        errors = [organ.uncertainty for organ in organs if organ.uncertainty is not None]
        return replace(again, fit=replace(again.fit, meshes=meshes, errors=errors))

    async def _corrected(self, result: Node, fitted: distmatch.DailyResult, points: Mapping[str, Points]) -> list[str]:
        on_scan = {name: points_on(given, scan_under(result)) for name, given in points.items()}
        corrected = await Work(distmatch.correct.steps(fitted, on_scan), (result,))
        fixed = with_rules(result, *FIXED)
        moving = {key: each for n, each in enumerate(corrected.structures) if (key := segment_id(n)) not in fixed}
        flags = [*(flag for flag in flags_of(result) if flag == MIXED_PATIENTS), *corrected.flags]
        by_hand = await redraw(result, moving, flags)
        remember(result, "Followed", {})
        if by_hand and with_rules(result, *FOLLOWING):
            await self._followed(result)
        return held_back(by_hand)

    async def _followed(self, result: Node) -> list[str]:
        edits = edits_of(result, await structures_of(result, scan_under(result)))
        as_shown, following = await self.as_shown.job(result), with_rules(result, *FOLLOWING)
        made = {key: each for n, each in enumerate(as_shown.structures) if (key := segment_id(n)) in following}
        names = [structure.name for structure in made.values()]
        flags = [flag for flag in flags_of(result) if flag.structure not in names]
        by_hand = await redraw(result, made, [*flags, *(flag for flag in as_shown.flags if flag.structure in names)])
        remember(result, "Followed", edits)
        return held_back(by_hand)

    async def _annotated(self, result: Node, review: Review) -> Review:
        planning, findings = recall(result, "Planning", {"centroids": {}}), dict(review.findings)
        # Once the scan has moved, the alignment no longer holds.
        for key, planned in () if inputs.changes(result) else planning["centroids"].items():
            if key in findings and findings[key].volume_cc:
                today = apply_affine(np.array(planning["to_model"]), findings[key].structure.region.centroid)
                volume = planning.get("volumes", {}).get(key)
                findings[key] = replace(findings[key], shift=today - planned, planned_cc=volume)
        structures = {key: finding.structure for key, finding in findings.items()}
        lags = edits_of(result, structures) != recall(result, "Followed", {})
        stale = inputs.out_of_date([NOT_FOLLOWED] if lags else [])
        return replace(review, findings=findings, flags=[*stale, *review.flags], lags=lags)


def _model_of(result: Node) -> Node:
    if not (model := linked_node(result, "Model")):
        raise InputError(
            f"The model that gave {result.GetName()} has been deleted.", "Load it, and contour the scan again."
        )
    return model


def _summary(model: distmatch.Model) -> dict[str, Any]:
    fitted = [[each.name, FIT, each.organ and f"as {each.organ}"] for each in model.structures]
    rules = [*fitted, *([each.structure.name, each.rule, each.how] for each in model.plan)] if model.plan else []
    return {**model.summary(), "explained": model.learned.explained.tolist(), "rules": rules, "flags": model.flags}

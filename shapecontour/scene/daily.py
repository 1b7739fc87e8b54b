"""DistMatchSeg's jobs on nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapecontour import distmatch
from shapecontour.errors import InputError, Option, known_as
from shapecontour.geometry.mesh import apply_affine
from shapecontour.io.picking import Labels
from shapecontour.scene.cases import case_of
from shapecontour.scene.jobs import Work, compute, one_call
from shapecontour.scene.logic import Logic, Target, scan_under
from shapecontour.scene.markups import Points, points_on
from shapecontour.scene.models import ModelStore
from shapecontour.scene.nodes import Node, Scene, linked_node, recall, remember
from shapecontour.scene.parameters import Cell, DailyParameters
from shapecontour.scene.review import Review
from shapecontour.scene.segmentations import (
    Drawing,
    flags_of,
    new_segmentation,
    segment_id,
    segment_names,
    structures_of,
)
from shapecontour.scene.volumes import scan_of


class DailyLogic(Logic):
    METHOD = "distmatch"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.parameters = DailyParameters(scene, "DistMatchSeg")
        self.models = ModelStore(self.METHOD, distmatch.save_model, distmatch.load_model, _summary)

    @one_call
    async def train(
        self,
        cases: Sequence[tuple[Cell, Cell]],
        structures: Sequence[str] = (),
        *,
        labels: Labels = None,
        population: bool = False,
        allow_different_patient: bool = False,
    ) -> Node:
        """A model from (CT, structures) pairs of nodes or paths, the planning day first.

        It takes the named `structures`, or else the prostate, rectum and bladder.
        """
        if incomplete := [number for number, case in enumerate(cases, 1) if not all(case)]:
            raise InputError(f"Case {incomplete[0]} lacks its CT or its contours.", "Complete it, or remove it.")
        days = [await case_of({"ct": ct, "ct_structures": drawn}) for ct, drawn in cases]
        steps = distmatch.train.steps(
            [(day["ct"], day["ct_structures"]) for day in days],
            labels=labels,
            rois=[(name.strip(), name) for name in structures],
            population=population,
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
        image = await scan_of(ct)
        fitted = await Work(distmatch.segment.steps(image, await self.models.model_of(model), **run))  # type: ignore[arg-type]
        drawing = await compute(lambda: Drawing.of(fitted.structures, image.grid))
        to_model = np.linalg.inv(fitted.fit.to_scan)
        planned = {
            segment_id(position): (apply_affine(to_model, each.region.centroid) - fitted.shifts[each.name]).tolist()
            for position, each in enumerate(fitted.structures)
            if each.name in fitted.shifts
        }
        with new_segmentation(ct, f"{ct.GetName()} contours", drawing, fitted.flags) as result:
            remember(result, "Planning", {"to_model": to_model.tolist(), "centroids": planned})
            remember(result, "Names", [structure.name for structure in fitted.organs])
            self._record(result, model, run, fitted)
        return result

    @one_call
    async def accept(self, result: Node, model: Node | None = None, *, despite_flags: bool = False) -> None:
        """Add the result, as it is now, to the model that gave it or to `model`."""
        ct, model = scan_under(result), model or linked_node(result, "Model")
        if flags_of(result) and not despite_flags:
            raise InputError(
                f"{result.GetName()} is flagged: {' '.join(flags_of(result))}",
                "Check it.",
                Option("despite_flags", "accept it if it is right"),
            )
        known, image, held = await self.models.model_of(model), await scan_of(ct), await structures_of(result, ct)
        names = {segment_id(position): name for position, name in enumerate(recall(result, "Names", []))}
        day = distmatch.Case(image, [replace(each, name=names.get(key, each.name)) for key, each in held.items()])
        any_patient = recall(result, "Run", {}).get("allow_different_patient", False)
        await self.models.update(
            model,
            await Work(
                distmatch.train.steps([day], known, allow_flagged=despite_flags, allow_different_patient=any_patient)
            ),
        )

    @one_call
    async def remove_day(self, model: Node, number: int) -> None:
        """Days count from 1."""
        await self.models.update(model, (await self.models.model_of(model)).without_day(number))

    def targets(self, result: Node) -> list[Target]:
        present = segment_names(result)
        return [
            Target(name, present[key], result, key)
            for position, name in enumerate(recall(result, "Names", []))
            if (key := segment_id(position)) in present
        ]

    async def _fit_again(self, result: Node, model: Node | None) -> distmatch.DailyResult:
        image = await scan_of(scan_under(result))
        return await Work(distmatch.segment.steps(image, await self.models.model_of(model), **recall(result, "Run")))

    async def _corrected(
        self, result: Node, fitted: distmatch.DailyResult, points: Mapping[str, Points]
    ) -> list[tuple[Node, Drawing, Sequence[str]]]:
        ct = scan_under(result)
        on_scan = {name: points_on(given, ct) for name, given in points.items()}
        grid, corrected = (await scan_of(ct)).grid, await Work(distmatch.correct.steps(fitted, on_scan), (result,))
        return [(result, await compute(lambda: Drawing.of(corrected.structures, grid)), corrected.flags)]

    async def _annotated(self, result: Node, review: Review) -> Review:
        planning, findings = recall(result, "Planning", {"centroids": {}}), dict(review.findings)
        for key, planned in planning["centroids"].items():
            if key in findings and findings[key].volume_cc:
                today = apply_affine(np.array(planning["to_model"]), findings[key].structure.region.centroid)
                findings[key] = replace(findings[key], shift=today - planned)
        return replace(review, findings=findings)


def _summary(model: distmatch.Model) -> dict[str, Any]:
    return {**model.summary(), "explained": model.learned.explained.tolist()}

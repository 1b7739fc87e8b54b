"""LinkedSSM's contouring and training jobs on nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapecontour import linked
from shapecontour.core.flags import Flag
from shapecontour.core.organs import PROSTATE
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.picking import Labels
from shapecontour.io.zones import filled_glands, zones_among
from shapecontour.linked import CT, MRI
from shapecontour.scene import inputs
from shapecontour.scene.cases import case_of, pairs_in
from shapecontour.scene.fusing import FusionLogic, fusion_inputs, optional_scan
from shapecontour.scene.jobs import Work, compute, one_call
from shapecontour.scene.linked_runs import LinkedNodes, scans_of, shown_together
from shapecontour.scene.logic import Target, held_back, scan_under
from shapecontour.scene.markups import Points, points_on
from shapecontour.scene.models import ModelStore, digest_of
from shapecontour.scene.nodes import Node, Scene, link, linked_node, recall, remember
from shapecontour.scene.parameters import Cell, LinkedParameters, Row
from shapecontour.scene.review import Review
from shapecontour.scene.segmentations import (
    Drawing,
    automatic_structures,
    flags_of,
    new_segmentation,
    redraw,
    segment_id,
    segment_names,
    set_flags,
    unedited,
)
from shapecontour.scene.transforms import add_fusion, transform_of

EDITED_ON_MRI = Flag(
    "not-carried", "The MRI's contour was edited by hand, and this one has not followed. Carry it to the CT again."
)
ZONES_APART = Flag(
    "zones-apart", "The gland or a zone was edited by hand, and the zones no longer add up to the gland."
)


class LinkedLogic(FusionLogic):
    METHOD = "lssm"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.parameters = LinkedParameters(scene, "LinkedSSM")
        self.models = ModelStore(self.METHOD, linked.save_model, linked.load_model, _summary)
        self._shipped: linked.LinkedModel | None = None

    @one_call
    async def segment(
        self,
        mri: Node | None = None,
        ct: Node | None = None,
        model: Node | None = None,
        method: str = "learned",
        *,
        zones: bool = False,
        planning_mri: Node | None = None,
        landmarks: tuple[Cell, Cell] | None = None,
        transform: Node | None = None,
        mri_centre: Points | None = None,
        ct_centre: Points | None = None,
        route: str | None = None,
        allow_different_patient: bool = False,
    ) -> LinkedNodes:
        """New segmentations of the prostate on each scan given. Without `model`, the shipped one is used."""
        run = {"method": method, "zones": zones, "route": route, "allow_different_patient": allow_different_patient}
        centres = {"mri_centre": _centre(mri_centre, mri), "ct_centre": _centre(ct_centre, ct)}
        through = {
            "planning_mri": await optional_scan(planning_mri),
            "landmarks": await pairs_in(landmarks, planning_mri or mri, ct),
        }
        scans = {MRI: await optional_scan(mri), CT: await optional_scan(ct)}
        fused_from, placed = fusion_inputs(mri, ct, planning_mri, landmarks), inputs.Placed(transform, ct)
        made_from = {MRI: inputs.snapshot(Scan=mri), CT: inputs.snapshot(Scan=ct, MRI=mri, Fusion=ct and placed)}
        fitted = await self._fit(mri, ct, model, transform, run | centres | through)
        drawings = await compute(lambda: _drawings(fitted, scans))
        if mri and ct and fitted.transform is not None and not transform:
            own = [flag for flag in fitted.flags if flag not in fitted.mri_flags]
            transform = await add_fusion(fitted.transform, mri, ct, own, fused_from)
            made_from[CT] |= inputs.snapshot(Fusion=inputs.Placed(transform, ct))
        flags, nodes = _flags(fitted, transform), dict[str, Node]()
        for name, volume in ((MRI, mri), (CT, ct)):
            if not volume:
                continue
            with new_segmentation(volume, f"{volume.GetName()} prostate", drawings[name], flags[name]) as node:
                remember(node, "Scan", name)
                remember(node, "Names", [structure.name for structure in fitted])
                remember(node, "Seconds", fitted.seconds)
                inputs.record(node, made_from[name])
                if name == CT:
                    remember(node, "Fused", transform is not None)
                    for role, other in ((MRI, nodes.get(MRI)), ("MRIScan", mri), ("Fusion", transform)):
                        link(node, role, other)
                if name == CT or not ct:
                    self._record(node, model, run | centres, fitted)
            nodes[name] = node
        return LinkedNodes(nodes.get(MRI), nodes.get(CT), transform)

    @one_call
    async def train(
        self,
        cases: Sequence[Row],
        kind: str,
        *,
        zones: bool = False,
        appearance: str = "auto",
        structure: str = "",
        labels: Labels = None,
        allow_flagged: bool = False,
        allow_different_patient: bool = False,
    ) -> Node:
        """A model from cases that give a node or a path for the columns of a cohort table that `kind` needs."""
        steps = linked.train.steps(
            [await case_of(row) for row in cases],
            kind,
            zones=zones,
            appearance=appearance,
            labels=labels,
            rois=[(PROSTATE.name, structure)] if structure else [],
            allow_flagged=allow_flagged,
            allow_different_patient=allow_different_patient,
        )
        model = await Work(steps)
        node = await self.models.add(self.scene, model, f"Prostate model ({kind})")
        set_flags(node, model.flags)
        return node

    async def model_of(self, model: Node | None) -> linked.LinkedModel:
        if model:
            return await self.models.model_of(model)
        self._shipped = self._shipped or await compute(linked.load_model, "Opening the model")
        return self._shipped

    def targets(self, result: Node) -> list[Target]:
        contours, key = LinkedNodes.of(result), segment_id(0)
        return [
            Target(name, f"{segment_names(node)[key]} on the {name}", node, key)
            for name, node in ((MRI, contours.mri), (CT, contours.ct))
            if node and key in segment_names(node) and recall(result, "Run")
        ]

    async def _fit(
        self, mri: Node | None, ct: Node | None, model: Node | None, transform: Node | None, options: Mapping[str, Any]
    ) -> linked.Segmentation:
        scans = {MRI: await optional_scan(mri), CT: await optional_scan(ct)}
        if transform and not (mri and ct):
            raise InputError("A transform needs both an MRI and a CT.", "Choose both, or no transform.")
        mapping = await transform_of(transform, mri, ct) if transform else None
        steps = linked.segment.steps(scans[MRI], scans[CT], await self.model_of(model), transform=mapping, **options)
        is_placed_last = mri and ct and not transform and options["ct_centre"] is None
        return await Work(shown_together(steps) if is_placed_last else steps)

    def _changes(self, node: Node) -> list[str]:
        """The panel shows the chosen fusion, so the result beside it must be that fusion's."""
        own, chosen = linked_node(node, "Fusion"), self.parameters.transform
        if node is self.parameters.result and recall(node, "Fused") and chosen and chosen is not own:
            return [f"{node.GetName()} was not made with the fusion that is chosen now, {chosen.GetName()}."]
        return []

    async def _fit_again(self, result: Node, model: Node | None) -> linked.Segmentation:
        contours = LinkedNodes.of(result)
        if recall(result, "Fused") and not contours.transform:
            raise InputError(f"The fusion of {result.GetName()} has been deleted.", "Contour the scans again.")
        if recall(result, "Digest") != digest_of(model):
            raise InputError(f"The model that gave {result.GetName()} has been deleted.", "Contour the scans again.")
        again = await self._fit(*scans_of(result), model, contours.transform, recall(result, "Run"))
        first = contours.mri if again.mri else contours.ct
        if not (first and (gland := (await automatic_structures(first)).get(segment_id(0)))):
            return again
        # A later release may fit otherwise, and a point must still change only what is near it.
        assert gland.uncertainty is not None
        fit = replace(again.outcome.fit, surface=gland.region.surface(), uncertainty=gland.uncertainty)
        return replace(again, outcome=replace(again.outcome, fit=fit))

    async def _corrected(self, result: Node, fitted: linked.Segmentation, points: Mapping[str, Points]) -> list[str]:
        contours = LinkedNodes.of(result)
        nodes = {name: node for name, node in ((MRI, contours.mri), (CT, contours.ct)) if node}
        if unknown := set(points) - set(nodes):
            raise InputError(f"The result has no contour on {min(unknown)}.", f"Give points for {' or '.join(nodes)}.")
        given = {name: points_on(points[name], scan_under(nodes[name])) for name in points}
        steps = linked.correct.steps(fitted, given.get(MRI, ()), given.get(CT, ()))
        corrected = await Work(steps, tuple(nodes.values()))
        flags, found, by_hand = _flags(corrected, contours.transform), {MRI: corrected.on_mri, CT: corrected.on_ct}, []
        for name, node in nodes.items():
            if scan_under(node) and (own := found[name]):
                by_hand += await redraw(node, {segment_id(at): each for at, each in enumerate(own)}, flags[name])
        return held_back(by_hand)

    async def _annotated(self, result: Node, review: Review) -> Review:
        on_mri = linked_node(result, MRI)
        flags, structures = list(review.flags), [finding.structure for finding in review.findings.values()]
        if on_mri and len(await unedited(on_mri)) < len(recall(on_mri, "Names", [PROSTATE.name])):
            flags.append(EDITED_ON_MRI)
        is_zoned = recall(result, "Run", {}).get("zones") and zones_among(structures)
        if is_zoned and not await compute(lambda: filled_glands(structures)):
            flags.append(ZONES_APART)
        return replace(review, flags=flags)


def _centre(given: Points | None, volume: Node | None) -> list[float] | None:
    points = np.empty((0, 3)) if given is None else points_on(given, volume)
    return points[-1].tolist() if len(points) else None


def _drawings(fitted: linked.Segmentation, scans: Mapping[str, Image | None]) -> dict[str, Drawing]:
    found = {MRI: fitted.on_mri, CT: fitted.on_ct}
    return {
        name: Drawing.of(own.structures, scan.grid) for name, scan in scans.items() if scan and (own := found[name])
    }


def _flags(fitted: linked.Segmentation, transform: Node | None) -> dict[str, Sequence[Flag]]:
    of_fusion = flags_of(transform) if transform else []
    return {MRI: fitted.mri_flags, CT: list(dict.fromkeys([*fitted.flags, *of_fusion]))}


def _summary(model: linked.LinkedModel) -> dict[str, Any]:
    return {**model.summary(), "explained": model.explained.tolist()}

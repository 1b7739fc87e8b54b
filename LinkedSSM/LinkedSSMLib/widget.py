"""The MRI and CT panel: its steps, and how it picks its inputs."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from LinkedSSMLib import layout
from LinkedSSMLib.exchanging import Exchanging
from LinkedSSMLib.fusing import Fusing
from LinkedSSMLib.landmarks import Landmarking
from LinkedSSMLib.logic import LinkedSSMLogic
from LinkedSSMLib.nudging import Nudging
from LinkedSSMLib.scrolling import Scrolling
from LinkedSSMLib.steps import LinkedFitting, LinkedModelPart, LinkedTraining
from shapecontour import study
from shapecontour.linked import CT, MRI
from shapecontour.scene import samples
from shapecontour.scene.linked_runs import LinkedNodes, scans_of
from shapecontour.scene.loading import Loaded, is_axial, says_t2
from shapecontour.scene.nodes import Node, nodes_of
from shapecontour.scene.segmentations import drawn_on
from shapecontour.scene.transforms import TRANSFORM, belongs_to, is_checked
from shapecontour.scene.volumes import grid_of, modality_of, of_different_patients, scans_in
from shapecontour.widgets.correction import CorrectionPart
from shapecontour.widgets.export import ExportPart
from shapecontour.widgets.loading import LoadPart
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.study import StudyPart
from shapecontour.widgets.views import SIDE_BY_SIDE, USUAL_SLICES, Pane

ABOUT_STUDY = _(
    "Contours each patient with models that have not seen them, and scores that against your contours. The table has "
    "the columns patient, mri and mri_structures, and for the CT also ct and ct_structures. If With zones is ticked, "
    "mri_structures must hold both zones, and they are scored too."
)
PLANNING_MRI_WIDER = 1.4


class LinkedSSMWidget(Panel):
    def build(self) -> None:
        layout.add_layout()
        self.logic, ui = LinkedSSMLogic(), self.ui
        self.loading = LoadPart(self, ui.load, ["MR", "CT"], names_labels=False)
        self.landmarking = Landmarking(self)
        self.fusing = Fusing(self, self.landmarking)
        self.exchanging = Exchanging(self)
        self.nudging, self.scrolling = Nudging(self), Scrolling(self)
        self.model = LinkedModelPart(self, ui.model)
        self.training = LinkedTraining(self, self.model.ui.training)
        self.review = ReviewPart(self, ui.review)
        self.correction = CorrectionPart(self, ui.correct, self.review)
        self.fitting = LinkedFitting(self, self.fusing, self.correction.keep_points)
        self.export = ExportPart(self, ui.export, self.review)
        self.study = StudyPart(self, ui.study, ABOUT_STUDY, self._study_plan, self.training)

    def pick_inputs(self) -> None:
        """The scans, the fusion and the result follow each other, whichever of them a user chooses."""
        parameters, scans, new = self.logic.parameters, scans_in(slicer.mrmlScene), self.new_scans()
        is_first = self.fitting.is_new("result")
        is_other_result = self.fitting.changed("result", result := parameters.result)
        if is_other_result and result and any(scans_of(result)):
            parameters.mri, parameters.ct = scans_of(result)
        for scan in new:
            self._take(scan)
        chosen = parameters.mri, parameters.ct
        are_other_scans = self.fitting.changed("scans", chosen)
        if are_other_scans and not (result and scans_of(result) == chosen):
            result = next((each for each in self.logic.results()[::-1] if scans_of(each) == chosen), None)
            parameters.result = result
            self.fitting.changed("result", result)
        is_kept = is_first and not new and parameters.transform
        if (are_other_scans or (is_other_result and result)) and not is_kept:
            parameters.transform = LinkedNodes.of(result).transform if result else _latest_fusion(*chosen)
        outlines = self.newcomers([node for scan in scans for node in drawn_on(scan)])
        self.review.pick_reference("reference", parameters.ct or parameters.mri, outlines)
        self.review.pick_reference("mri_reference", parameters.mri, outlines)
        self.review.pick_reference("to_carry", parameters.mri, outlines)

    def panes(self) -> dict[str, Pane]:
        mri, ct = self.logic.parameters.mri, self.logic.parameters.ct
        if not (mri and ct):
            return {CT: Pane(ct)} if ct else {MRI: Pane(mri)}
        on_left = self.landmarking.scans[0] if self.landmarking.is_open else mri
        return {
            MRI: Pane(on_left, layout.MRI_VIEWS, layout.MRI_3D, is_alone=False),
            CT: Pane(ct, (*layout.CT_VIEWS, layout.FUSION_VIEW, *USUAL_SLICES), layout.CT_3D, is_alone=False),
        }

    def layout_number(self) -> int | None:
        return SIDE_BY_SIDE if len(self.panes()) > 1 else None

    def prepares_views(self) -> bool:
        return bool(self.layout_number()) and layout.add_next_view()

    def scans(self) -> list[Node]:
        parameters = self.logic.parameters
        return [scan for scan in (parameters.mri, parameters.planning_mri, parameters.ct) if scan]

    def reviewed(self) -> list[tuple[Node, Node | None]]:
        parameters = self.logic.parameters
        if not parameters.result:
            return []
        contours = LinkedNodes.of(parameters.result)
        on_mri = [(contours.mri, parameters.mri_reference)] if contours.mri and contours.ct else []
        return [*on_mri, (parameters.result, parameters.reference)]

    async def load_demo(self, folder: Path) -> Loaded:
        return await samples.load_pair(self.logic, folder)

    def _take(self, scan: Node) -> None:
        """Another patient's scan starts afresh. Of a patient's two MRIs, a much wider one is the planning MRI."""
        parameters, modality = self.logic.parameters, modality_of(scan)
        for role in ("mri", "ct", "planning_mri"):
            if (chosen := getattr(parameters, role)) and of_different_patients(chosen, scan):
                setattr(parameters, role, None)
        if modality not in ("CT", "MR"):
            return
        if modality == "CT":
            parameters.ct = scan
            return
        if parameters.mri and _merit(scan) != _merit(parameters.mri):
            parameters.mri = max(parameters.mri, scan, key=_merit)
            return
        narrow, wide = sorted([parameters.mri or scan, scan], key=_width)
        if _width(wide) > PLANNING_MRI_WIDER * _width(narrow):
            parameters.mri, parameters.planning_mri = narrow, wide
        else:
            parameters.mri, parameters.planning_mri = scan, None

    def _study_plan(self) -> study.LinkedValidation:
        parameters = self.logic.parameters
        return study.LinkedValidation(
            route=parameters.route or None,
            zones=parameters.zones,
            labels=parameters.labels,
            rois=[("Prostate", name) for name in parameters.structures[:1]],
        )


def _latest_fusion(mri: Node | None, ct: Node | None) -> Node | None:
    made = [node for node in nodes_of(slicer.mrmlScene, TRANSFORM) if is_checked(node)]
    return next((node for node in made[::-1] if mri and ct and belongs_to(node, mri, ct)), None)


def _merit(mri: Node) -> tuple[bool, bool]:
    """Of a study's many series, the axial T2 is the one to contour."""
    grid = grid_of(mri)
    return says_t2(mri.GetName()), is_axial(grid.directions[grid.spacing.argmax()])


def _width(scan: Node) -> float:
    grid = grid_of(scan)
    return float(np.max(grid.spacing * grid.shape))

"""The daily-CT panel: its steps, and how it picks its inputs."""

from __future__ import annotations

from pathlib import Path

import slicer

from DistMatchSegLib.logic import DistMatchSegLogic
from DistMatchSegLib.steps import DailyFitting, DailyModel, DailyTraining, Learning
from shapecontour import study
from shapecontour.scene import samples
from shapecontour.scene.loading import Loaded
from shapecontour.scene.logic import drawn_on
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.segmentations import volume_of
from shapecontour.scene.volumes import modality_of, scans_in, source_of
from shapecontour.widgets.correction import CorrectionPart
from shapecontour.widgets.export import ExportPart
from shapecontour.widgets.loading import LoadPart
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.study import StudyPart
from shapecontour.widgets.views import Pane

ABOUT_STUDY = (
    "Contours each day with a model of the patient's other days, and scores it against your contours. The table has "
    "the columns patient, ct and ct_structures, with each patient's planning CT first."
)


class DistMatchSegWidget(Panel):
    def build(self) -> None:
        self.logic, ui = DistMatchSegLogic(), self.ui
        self.loading = LoadPart(self, ui.load, ["CT"], names_labels=True)
        self.model = DailyModel(self, ui.model)
        self.training = DailyTraining(self, self.model.ui.training)
        self.fitting = DailyFitting(self)
        self.review = ReviewPart(self, ui.review)
        self.correction = CorrectionPart(self, ui.correct, self.review)
        self.export = ExportPart(self, ui.export)
        self.learning = Learning(self, self.model)
        self.study = StudyPart(self, ui.study, ABOUT_STUDY, self._study_plan)

    def pick_inputs(self) -> None:
        """Until there is a model, a contoured CT is a case. Any other is today's. A new patient starts afresh."""
        parameters, scans = self.logic.parameters, scans_in(slicer.mrmlScene)
        new = sorted((scan for scan in self.newcomers(scans) if modality_of(scan) == "CT"), key=_date)
        if parameters.model and any(_is_another_patients(scan, parameters.model) for scan in new):
            parameters.model, parameters.ct, parameters.cases = None, None, []
        cases = parameters.cases
        outlines = self.newcomers([node for scan in scans for node in drawn_on(scan)])
        for drawn in sorted(outlines, key=lambda node: _date(volume_of(node))):
            ct = volume_of(drawn)
            if modality_of(ct) == "CT" and not parameters.model and all(case.get("ct") is not ct for case in cases):
                parameters.cases = cases = [*cases, {"ct": ct, "ct_structures": drawn}]
                parameters.ct = None if parameters.ct is ct else parameters.ct
        if todays := [scan for scan in new if all(case.get("ct") is not scan for case in cases)]:
            parameters.ct = todays[-1]
        if self.fitting.changed("result", result := parameters.result) and result and volume_of(result):
            parameters.ct = volume_of(result)
        if self.fitting.changed("ct", ct := parameters.ct) and not (result and volume_of(result) is ct):
            parameters.result = next(
                (each for each in self.logic.results()[::-1] if ct and volume_of(each) is ct), None
            )
        self.review.pick_reference("reference", ct, outlines)

    def panes(self) -> dict[str, Pane]:
        parameters = self.logic.parameters
        planned = [case["ct"] for case in parameters.cases if case.get("ct") in scans_in(slicer.mrmlScene)]
        return {"CT": Pane(parameters.ct or next(iter(planned[::-1]), None))}

    def reviewed(self) -> list[tuple[Node, Node | None]]:
        parameters = self.logic.parameters
        return [(parameters.result, parameters.reference)] if parameters.result else []

    async def load_demo(self, folder: Path) -> Loaded:
        loaded = await samples.load_course(self.logic, folder)
        self.newcomers([*loaded.volumes, *loaded.segmentations])
        return loaded

    def _study_plan(self) -> study.DailyValidation:
        parameters = self.logic.parameters
        return study.DailyValidation(
            population=parameters.population,
            labels=parameters.labels,
            rois=[(name, name) for name in parameters.structures],
            allow_different_patient=parameters.allow_different_patient,
        )


def _is_another_patients(scan: Node, model: Node) -> bool:
    return len({source_of(scan).patient_id, summary_of(model)["patient_id"]} - {""}) > 1


def _date(scan: Node) -> str:
    return source_of(scan).date

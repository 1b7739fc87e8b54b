"""The daily-CT panel: its steps, and how it picks its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from DistMatchSegLib.course import CoursePart
from DistMatchSegLib.logic import DistMatchSegLogic
from DistMatchSegLib.planning import PlanningPart
from DistMatchSegLib.rules import RulesPart
from DistMatchSegLib.steps import DailyFitting, DailyModel, DailyTraining, Learning
from shapecontour import study
from shapecontour.distmatch.rules import FIT
from shapecontour.scene import samples
from shapecontour.scene.loading import Loaded
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import is_file
from shapecontour.scene.segmentations import drawn_on, volume_of
from shapecontour.scene.volumes import modality_of, of_different_patients, scans_in, source_of
from shapecontour.widgets.correction import CorrectionPart
from shapecontour.widgets.export import ExportPart
from shapecontour.widgets.loading import LoadPart
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.study import StudyPart
from shapecontour.widgets.views import Pane

ABOUT_STUDY = _(
    "Contours each day with a model of the patient's other days, and scores it against your contours. The table has "
    "the columns patient, ct and ct_structures, with each patient's planning CT first."
)


class DistMatchSegWidget(Panel):
    def build(self) -> None:
        self.logic, ui = DistMatchSegLogic(), self.ui
        self.loading = LoadPart(self, ui.load, ["CT"], names_labels=True)
        self.model = DailyModel(self, ui.model)
        self.training = DailyTraining(self, self.model.ui.training)
        self.rules = RulesPart(self, self.model, self.training)
        self.review = ReviewPart(self, ui.review)
        self.planning = PlanningPart(self, self.review)
        self.correction = CorrectionPart(self, ui.correct, self.review)
        self.fitting = DailyFitting(self, self.correction.keep_points)
        self.export = ExportPart(self, ui.export, self.review)
        self.course = CoursePart(self)
        self.learning = Learning(self, self.model, self.course)
        self.study = StudyPart(self, ui.study, ABOUT_STUDY, self._study_plan, self.training)

    def pick_inputs(self) -> None:
        """Until there is a model, a contoured CT is a case. Any other is today's. A new patient starts afresh."""
        parameters, new = self.logic.parameters, self.new_scans()
        outlines = self.newcomers([node for scan in scans_in(slicer.mrmlScene) for node in drawn_on(scan)])
        for scan in new:
            self._drop_other_patients(scan)
            # A cone-beam scan from a file need not look like Hounsfield units.
            if modality_of(scan) == "CT" or (parameters.model and not source_of(scan).modality):
                parameters.ct = scan
        for drawn in sorted(outlines, key=lambda node: source_of(volume_of(node)).date):
            self._take_as_case(drawn, new)
        if self.fitting.changed("result", result := parameters.result) and result and volume_of(result) and not new:
            parameters.ct = volume_of(result)
        ct = parameters.ct
        if self.fitting.changed("ct", ct) and not (result and volume_of(result) is ct):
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
            rois=[(name, name) for name in (parameters.structures if parameters.population else self._fitted_names())],
        )

    def _fitted_names(self) -> list[str]:
        """If a user has said what to fit, a study fits those and the others that the table shows as fitted."""
        return self.rules.fitted if FIT in self.logic.parameters.rules.values() else []

    def _take_as_case(self, drawn: Node, new: Sequence[Node]) -> None:
        parameters, ct = self.logic.parameters, volume_of(drawn)
        is_other_patients = bool(new) and of_different_patients(ct, new[-1]) and not parameters.population
        if modality_of(ct) != "CT" or parameters.model or is_other_patients:
            return
        if all(case.get("ct") is not ct for case in parameters.cases):
            parameters.cases = [*parameters.cases, {"ct": ct, "ct_structures": drawn}]
        if parameters.ct is ct:
            bare = [scan for scan in new if modality_of(scan) == "CT" and not drawn_on(scan)]
            parameters.ct = next((scan for scan in bare[::-1] if not of_different_patients(scan, ct)), None)

    def _drop_other_patients(self, scan: Node) -> None:
        """Nothing of one patient's stays chosen beside another's scan, except the cases of a population."""
        parameters = self.logic.parameters
        if (
            parameters.model
            and len({source_of(scan).patient_id, summary_of(parameters.model)["patient_id"]} - {""}) > 1
        ):
            parameters.model, parameters.cases, parameters.structures, parameters.rules = None, [], [], {}
        if parameters.ct and of_different_patients(parameters.ct, scan):
            parameters.ct = parameters.result = parameters.reference = None
        planned = [case["ct"] for case in parameters.cases if case.get("ct") and not is_file(case["ct"])]
        if not parameters.population and any(of_different_patients(ct, scan) for ct in planned):
            parameters.cases, parameters.structures, parameters.rules = [], [], {}

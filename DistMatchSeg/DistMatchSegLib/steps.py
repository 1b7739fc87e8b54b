"""The steps that only the daily-CT panel has, or has in its own way."""

from __future__ import annotations

from collections.abc import Sequence

from shapecontour.distmatch import METHODS
from shapecontour.scene.jobs import Job
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import Row
from shapecontour.scene.segmentations import flags_of
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, counted, fill_table, scroll_to, selected_row, shortened
from shapecontour.widgets.model import ModelPart, Modes
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part
from shapecontour.widgets.training import TrainingPart

NO_MODEL = "Train or load a model in step 2."


class DailyModel(ModelPart):
    NO_MODEL = "No model yet"

    def describe(self, model: Node | None) -> str:
        if not model:
            return ""
        summary = summary_of(model)
        names = ", ".join(structure["name"] for structure in summary["structures"])
        patient = f"patient {summary['patient_id']}" if summary["patient_id"] else "one patient"
        whose = "of several patients" if summary["population"] else f"of {patient}"
        return f"{names}, from {counted(len(summary['days']), 'scan')} {whose}."

    async def modes_of(self, model: Node | None) -> Modes:
        if not model:
            return [], lambda weights: {}
        return summary_of(model)["explained"], (await self.logic.models.model_of(model)).shape


class DailyTraining(TrainingPart):
    def __init__(self, panel: Panel, into: Widget) -> None:
        super().__init__(panel, into)
        self.ui.options.layout().addWidget(panel.ui.population)
        self.bind(panel.ui.population, "population")

    def refresh(self) -> None:
        if self.changed("has model", has_model := bool(self.parameters.model)):
            self.ui.group.collapsed = has_model
        super().refresh()

    def columns(self) -> Sequence[str]:
        return "ct", "ct_structures"

    def why_not(self, cases: Sequence[Row]) -> str:
        return "" if cases else "Load the planning CT with its contours, or add a case."

    async def train(self, cases: Sequence[Row], structures: Sequence[str]) -> Node:
        model = await self.logic.train.job(
            [(case["ct"], case["ct_structures"]) for case in cases],
            structures,
            labels=self.parameters.labels,
            population=self.parameters.population,
            allow_different_patient=self.parameters.allow_different_patient,
        )
        notes = [f"Day {day['day']}: {note}" for day in summary_of(model)["days"] for note in day["notes"]]
        self.say(shortened(notes), "check")
        return model


class DailyFitting(Part):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, panel.ui, panel.ui.fitOutcome)
        self.bind(self.ui.ct, "ct")
        self.bind(self.ui.method, "method", METHODS)
        self.bind(self.ui.modeCount, "modes")
        self.bind(self.ui.pace, "pace")
        self.bind(self.ui.allowDifferentPatient, "allow_different_patient")
        self.on_click(self.ui.fit, lambda: panel.start(self, "Contouring", self._contour(), is_fit=True))

    def refresh(self) -> None:
        super().refresh()
        self.say_seconds()
        no_ct = "" if self.parameters.ct else "Load today's CT in step 1, or choose it above."
        self.enable(self.ui.fit, no_ct if self.parameters.model else NO_MODEL, is_main=True)
        self.ui.ct.enabled = not self.panel.runner.busy
        self.ui.modeCount.enabled = self.parameters.method == "global"

    async def _contour(self) -> None:
        parameters = self.parameters
        parameters.result = await self.logic.segment.job(
            parameters.ct,
            parameters.model,
            parameters.method,
            modes=parameters.modes,
            allow_different_patient=parameters.allow_different_patient,
        )
        scroll_to(self.ui.fitStep, to_top=True)


class Learning(Part):
    def __init__(self, panel: Panel, model_part: ModelPart) -> None:
        super().__init__(panel, panel.ui, panel.ui.learnOutcome)
        self.on_click(self.ui.accept, self._accept)
        self.on_click(self.ui.removeDay, self._remove_day)
        self.on_click(self.ui.saveModel, lambda: model_part.ask_to_save(self))
        self.ui.days.connect("itemSelectionChanged()", panel.refresh_soon)

    def refresh(self) -> None:
        model = self.parameters.model
        days = summary_of(model)["days"] if model else []
        fill_table(self.ui.days, ["Days in the model"], [[day["label"]] for day in days], most_rows=5)
        if self.changed("model", (model, self.parameters.result)):
            self.say("")
        no_result = "" if self.parameters.result else "Contour today's CT first."
        self.enable(self.ui.accept, no_result if model else NO_MODEL, is_main=True)
        unselected = "Select a day." if selected_row(self.ui.days) is None else ""
        self.enable(self.ui.removeDay, unselected if len(days) > 1 else "A model needs at least one day.")
        self.enable(self.ui.saveModel, "" if model else NO_MODEL)

    def _accept(self) -> None:
        result = self.parameters.result
        listed = "".join(f"\n\u2022 {flag}" for flag in flags_of(result))
        question = f"This result is flagged:\n{listed}\n\nIf it is wrong, the model learns the mistake. Add it?"
        if not listed or dialogs.confirm(question, "Add it"):
            job = self.logic.accept.job(result, self.parameters.model, despite_flags=True)
            self.panel.start(self, "Adding the day", self._changing(job, "Added."))

    def _remove_day(self) -> None:
        model, row = self.parameters.model, selected_row(self.ui.days) or 0
        label = summary_of(model)["days"][row]["label"]
        if dialogs.confirm(
            f"Take {label} out of the model? Adding it again needs its scan and contours.", "Take it out"
        ):
            job = self.logic.remove_day.job(model, row + 1)
            self.panel.start(self, "Taking the day out", self._changing(job, "Taken out."))

    async def _changing(self, job: Job[None], done: str) -> None:
        await job
        self.say(f"{done} Save the model, or the scene, to have this tomorrow.", "good")

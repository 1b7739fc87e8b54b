"""The steps that only the daily-CT panel has, or has in its own way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from slicer.i18n import tr as _

from DistMatchSegLib.course import CoursePart
from shapecontour.distmatch import METHODS
from shapecontour.distmatch.rules import SKIP
from shapecontour.scene.models import file_of, summary_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import Row
from shapecontour.scene.segmentations import stamp_of
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, counted, fill_table, scroll_to, selected_row, shortened
from shapecontour.widgets.model import ModelPart, Modes
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.training import TrainingPart

NO_MODEL = _("Train or load a model in step 2.")
LONGEST_TITLE = 30


class DailyModel(ModelPart):
    NO_MODEL = _("No model yet")

    def describe(self, model: Node | None) -> str:
        if not model:
            return ""
        summary = summary_of(model)
        names = ", ".join(structure["name"] for structure in summary["structures"])
        if others := sum(each["rule"] != SKIP for each in summary.get("carried", [])):
            names = _("{names} and {count} more of the plan").format(names=names, count=others)
        patient = _("patient {id}").format(id=summary["patient_id"]) if summary["patient_id"] else _("one patient")
        return _("{names}, from {scans} of {whom}.").format(
            names=names,
            scans=counted(len(summary["days"]), _("{count} scan"), _("{count} scans")),
            whom=_("several patients") if summary["population"] else patient,
        )

    async def modes_of(self, model: Node | None) -> Modes:
        if not model:
            return [], lambda weights: {}
        return summary_of(model)["explained"], (await self.logic.models.model_of(model)).shape


class DailyTraining(TrainingPart):
    def __init__(self, panel: Host, into: Widget) -> None:
        super().__init__(panel, into)
        self.ui.options.layout().addWidget(panel.ui.population)
        self.bind(panel.ui.population, "population")

    def refresh(self) -> None:
        if self.changed("cases", self.parameters.cases) and not self.panel.runner.busy:
            self.say("")
        if self.changed("has model", has_model := bool(self.parameters.model)):
            self.ui.group.collapsed = has_model
        super().refresh()
        self._fold_step()

    def _fold_step(self) -> None:
        """Set-up is done once there is a model, though what training had to say stays in sight until it is used."""
        model, step = self.parameters.model, self.panel.ui.modelStep
        has_news = bool(self.message.text or (model and not file_of(model)[0])) and not self.parameters.result
        if self.changed("is done", is_done := bool(model) and not has_news):
            step.collapsed = is_done
        title = _("2. The patient's model: {name}") if model else _("2. Train or load the patient's model")
        step.text = title.format(name=model.GetName()[:LONGEST_TITLE].replace("&", "&&") if model else "")

    @property
    def is_picking(self) -> bool:
        """One patient's model takes the whole planning set, by its rules."""
        return bool(self.parameters.population)

    def remedies(self) -> Mapping[str, str]:
        if self.is_picking:
            return super().remedies()
        fit = _("give it the rule fit, in the table under Train a new model")
        return {
            **super().remedies(),
            **dict.fromkeys(("rois", "structures"), fit),
            "rules": _("choose its rule in the table under Train a new model"),
            "population": _('tick "The cases are different patients", under Advanced in Train a new model'),
        }

    def columns(self) -> Sequence[str]:
        return "ct", "ct_structures"

    def why_not(self, cases: Sequence[Row]) -> str:
        return "" if cases else _("Load the planning CT with its contours, or add a case.")

    async def train(self, cases: Sequence[Row], structures: Sequence[str], **allowed: bool) -> Node:
        model = await self.logic.train.job(
            [(case["ct"], case["ct_structures"]) for case in cases],
            structures,
            labels=self.parameters.labels,
            rules=None if self.is_picking else self.parameters.rules,
            population=self.parameters.population,
            **allowed,
        )
        days = summary_of(model)["days"]
        notes = [_("Day {day}: {note}").format(day=day["day"], note=note) for day in days for note in day["notes"]]
        self.say(shortened(notes), "check")
        return model


class DailyFitting(Part):
    def __init__(self, panel: Host, keep_points: Callable[[Node | None, Node], object]) -> None:
        super().__init__(panel, panel.ui, panel.ui.fitOutcome)
        self._keep_points = keep_points
        self.bind(self.ui.ct, "ct")
        self.bind(self.ui.method, "method", METHODS)
        self.bind(self.ui.modeCount, "modes")
        self.bind(self.ui.pace, "pace")
        self.on_click(self.ui.fit, lambda: self.start(_("Contouring"), self._contour, is_fit=True))

    def refresh(self) -> None:
        super().refresh()
        self.say_seconds()
        no_ct = "" if self.parameters.ct else _("Load today's CT in step 1, or choose it above.")
        self.enable(self.ui.fit, no_ct if self.parameters.model else NO_MODEL, is_main=True)
        self.ui.ct.enabled = not self.panel.runner.busy
        self.ui.modeCount.enabled = self.parameters.method == "global"

    async def _contour(self, **allowed: bool) -> None:
        parameters = self.parameters
        result = await self.logic.segment.job(
            parameters.ct, parameters.model, parameters.method, modes=parameters.modes, **allowed
        )
        self._keep_points(parameters.result, result)
        parameters.result = result
        scroll_to(self.ui.banner, to_top=True)


class Learning(Part):
    def __init__(self, panel: Host, model_part: ModelPart, course: CoursePart) -> None:
        super().__init__(panel, panel.ui, panel.ui.learnOutcome)
        # A day of the open course is accepted there, so that the course and its model exist once.
        self.on_click(
            self.ui.accept, lambda: course.accept() if course.day else self.start(_("Adding the day"), self._accept)
        )
        self.on_click(self.ui.removeDay, self._remove_day)
        self.on_click(self.ui.saveModel, lambda: model_part.ask_to_save(self))
        self.ui.days.connect("itemSelectionChanged()", panel.refresh_soon)

    def refresh(self) -> None:
        super().refresh()
        model, result = self.parameters.model, self.parameters.result
        days = summary_of(model)["days"] if model else []
        fill_table(self.ui.days, [_("Days in the model")], [[day["label"]] for day in days], most_rows=5)
        is_stale = bool(result and self.logic.out_of_date(result))
        if self.changed("accepted", (model, result, result and stamp_of(result), is_stale)):
            self.say("")
        reason = _("Contour today's CT again first.") if is_stale else "" if result else _("Contour today's CT first.")
        self.enable(self.ui.accept, reason if model else NO_MODEL)
        unselected = _("Select a day.") if selected_row(self.ui.days) is None else ""
        self.enable(self.ui.removeDay, unselected if len(days) > 1 else _("A model needs at least one day."))
        self.enable(self.ui.saveModel, "" if model else NO_MODEL)

    async def _accept(self, **allowed: bool) -> None:
        await self.logic.accept.job(self.parameters.result, self.parameters.model, **allowed)
        self.say(_("Added. Save the model, or the scene, to have this tomorrow."), "good")

    def _remove_day(self) -> None:
        model, row = self.parameters.model, selected_row(self.ui.days) or 0
        question = _("Take {day} out of the model? Adding it again needs its scan and contours.")

        async def job() -> None:
            await self.logic.remove_day.job(model, row + 1)
            self.say(_("Taken out. Save the model, or the scene, to have this tomorrow."), "good")

        if dialogs.confirm(question.format(day=summary_of(model)["days"][row]["label"]), _("Take it out")):
            self.start(_("Taking the day out"), job)

"""The model, training and contouring steps of the MRI and CT panel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from LinkedSSMLib.fusing import Fusing
from shapecontour import linked
from shapecontour.core.organs import PROSTATE
from shapecontour.io.cohort import FILE_COLUMNS
from shapecontour.linked.jobs import FEWEST_CASES
from shapecontour.scene.jobs import Job
from shapecontour.scene.markups import add_point_list, placed
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node, link, linked_node, remove
from shapecontour.scene.parameters import Row
from shapecontour.scene.sketch import show_only_in
from shapecontour.widgets import views
from shapecontour.widgets.controls import Widget, scroll_to
from shapecontour.widgets.model import ModelPart, Modes
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part
from shapecontour.widgets.training import TrainingPart

KINDS = ("mri", "fused", "expert", "ct")
CENTRE_COLOUR = (0.3, 1.0, 0.3)


class LinkedModelPart(ModelPart):
    NO_MODEL = "The shipped MRI model"

    def describe(self, model: Node | None) -> str:
        if not model:
            return ""
        summary = summary_of(model)
        borrowed = " Its MRI appearance is the shipped model's." * summary["borrowed_appearance"]
        return f"A model of the kind {summary['kind']}, from {summary['shapes']} patients.{borrowed}"

    async def modes_of(self, model: Node | None) -> Modes:
        opened = await self.logic.model_of(model)
        return opened.explained, opened.shapes_for


class LinkedTraining(TrainingPart):
    ORGANS = (PROSTATE.name,)

    def __init__(self, panel: Panel, into: Widget) -> None:
        super().__init__(panel, into)
        self.ui.choices.layout().addWidget(panel.ui.kindChoice)
        self.ui.options.layout().addWidget(panel.ui.appearanceChoice)
        self.bind(panel.ui.kind, "kind", KINDS)
        self.bind(panel.ui.appearance, "appearance", linked.APPEARANCES)

    def columns(self) -> Sequence[str]:
        fused = [column for column in FILE_COLUMNS if column != "ct_structures"]
        return {"fused": fused, "mri": ["mri", "mri_structures"]}.get(self.parameters.kind, self.required())

    def required(self) -> Sequence[str]:
        return linked.REQUIRED_COLUMNS[self.parameters.kind]

    def why_not(self, cases: Sequence[Row]) -> str:
        if len(self.parameters.structures) > 1:
            return "Tick only the prostate under Structures."
        return "" if len(cases) >= FEWEST_CASES else f"Add at least {FEWEST_CASES} patients."

    def train(self, cases: Sequence[Row], structures: Sequence[str]) -> Job[Node]:
        parameters = self.parameters
        return self.logic.train.job(
            cases,
            parameters.kind,
            appearance=parameters.appearance,
            structure="".join(structures),
            labels=parameters.labels,
            allow_different_patient=parameters.allow_different_patient,
        )


class LinkedFitting(Part):
    def __init__(self, panel: Panel, fusing: Fusing) -> None:
        super().__init__(panel, panel.ui, panel.ui.fitOutcome)
        self._fusing = fusing
        self._selectors = {"mri": self.ui.mri, "ct": self.ui.ct, "planning_mri": self.ui.planningMri}
        self._centre_buttons = {"mri": self.ui.mriCentre, "ct": self.ui.ctCentre}
        for name, selector in self._selectors.items():
            self.bind(selector, name)
        self.bind(self.ui.method, "method", linked.METHODS)
        self.bind(self.ui.route, "route", ("", *linked.ROUTES))
        self.bind(self.ui.pace, "pace")
        self.bind(self.ui.allowDifferentPatient, "allow_different_patient")
        self.on_click(self.ui.fit, lambda: panel.start(self, "Contouring", self._contour(), is_fit=True))
        self.on_click(self.ui.clearCentres, self._clear_centres)
        for name, button in self._centre_buttons.items():
            self.on_click(button, partial(self._place_centre, name))

    def refresh(self) -> None:
        super().refresh()
        parameters = self.parameters
        self.say_seconds()
        for selector in self._selectors.values():
            selector.enabled = not self.panel.runner.busy
        for name, button in self._centre_buttons.items():
            button.checked = views.is_placing([self._centre(name)])
            self.enable(button, "" if getattr(parameters, name) else f"Choose the {name.upper()} in step 1.")
        self.enable(self.ui.clearCentres, "" if any(map(self._centre, self._centre_buttons)) else "No centre is set.")
        reason = "" if parameters.mri else "Load or choose an MRI in step 1."
        if self._is_ct_model:
            has_centre = (centre := self._centre("ct")) and placed(centre)
            reason = "" if has_centre else "This model needs a CT, and the gland's centre on it: see Advanced."
        self.enable(self.ui.fit, reason, is_main=True)

    def leave(self) -> None:
        views.stop_placing(list(map(self._centre, self._centre_buttons)))

    @property
    def _is_ct_model(self) -> bool:
        return bool(self.parameters.model and summary_of(self.parameters.model)["kind"] == "ct")

    def _centre(self, name: str) -> Node | None:
        """A centre belongs to its scan, so it never outlives the choice of that scan."""
        scan = getattr(self.parameters, name)
        return linked_node(scan, "Centre") if scan else None

    def _clear_centres(self) -> None:
        self.leave()
        for name in self._centre_buttons:
            remove(self._centre(name))

    def _place_centre(self, name: str) -> None:
        scan = getattr(self.parameters, name)
        self.leave()
        remove(self._centre(name))
        if self._centre_buttons[name].checked:
            link(scan, "Centre", centre := add_point_list(scan, f"Centre on the {name.upper()}", CENTRE_COLOUR))
            pane = self.panel.stage.pane_of(scan)
            show_only_in(centre, pane.view_ids if pane else [])
            views.start_placing(centre, persistent=False)

    async def _contour(self) -> None:
        parameters = self.parameters
        mri = None if self._is_ct_model else parameters.mri
        both = mri and parameters.ct
        if both and not parameters.transform and self._fusing.landmarking.lists:
            await self._fusing.fuse(with_landmarks=True)
        self.ui.landmarks.collapsed = True
        contours = await self.logic.segment.job(
            mri,
            parameters.ct,
            parameters.model,
            parameters.method,
            planning_mri=parameters.planning_mri if both and not parameters.transform else None,
            transform=parameters.transform if both else None,
            mri_centre=self._centre("mri") if mri else None,
            ct_centre=self._centre("ct"),
            route=(parameters.route or None) if both else None,
            allow_different_patient=parameters.allow_different_patient,
        )
        parameters.result, parameters.transform = contours.result, contours.transform
        scroll_to(self.ui.fitStep, to_top=True)

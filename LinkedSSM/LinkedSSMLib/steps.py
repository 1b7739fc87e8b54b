"""The model, training and contouring steps of the MRI and CT panel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from slicer.i18n import tr as _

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
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.training import TrainingPart

KINDS = ("mri", "fused", "expert", "ct")
LONGEST_TITLE = 30
CENTRE_COLOUR = (0.3, 1.0, 0.3)


class LinkedModelPart(ModelPart):
    NO_MODEL = _("The shipped MRI model")

    def describe(self, model: Node | None) -> str:
        if not model:
            return ""
        summary = summary_of(model)
        described = _("A model of the kind {kind}, from {count} patients.")
        borrowed = _("Its MRI appearance is the shipped model's.") if summary["borrowed_appearance"] else ""
        return f"{described.format(kind=summary['kind'], count=summary['shapes'])} {borrowed}".strip()

    def refresh(self) -> None:
        model, step = self.parameters.model, self.panel.ui.modelStep
        if self.changed("used", self.parameters.result) and self.parameters.result:
            step.collapsed = True
        name = model.GetName()[:LONGEST_TITLE].replace("&", "&&") if model else self.NO_MODEL
        step.text = _("3. Model: {name}").format(name=name)
        super().refresh()

    async def modes_of(self, model: Node | None) -> Modes:
        opened = await self.logic.model_of(model)
        return opened.explained, opened.shapes_for


class LinkedTraining(TrainingPart):
    ORGANS = (PROSTATE.name,)

    def __init__(self, panel: Host, into: Widget) -> None:
        super().__init__(panel, into)
        self.ui.choices.layout().addWidget(panel.ui.kindChoice)
        self.ui.options.layout().addWidget(panel.ui.appearanceChoice)
        self.bind(panel.ui.kind, "kind", KINDS)
        self.bind(panel.ui.appearance, "appearance", linked.APPEARANCES)
        self.bind(panel.ui.trainZones, "train_zones")

    def columns(self) -> Sequence[str]:
        fused = [column for column in FILE_COLUMNS if column != "ct_structures"]
        return {"fused": fused, "mri": ["mri", "mri_structures"]}.get(self.parameters.kind, self.required())

    def required(self) -> Sequence[str]:
        return linked.REQUIRED_COLUMNS[self.parameters.kind]

    def why_not(self, cases: Sequence[Row]) -> str:
        if len(self.parameters.structures) > 1:
            return _("Tick only the prostate under Structures.")
        return "" if len(cases) >= FEWEST_CASES else _("Add at least {count} patients.").format(count=FEWEST_CASES)

    def train(self, cases: Sequence[Row], structures: Sequence[str], **allowed: bool) -> Job[Node]:
        parameters = self.parameters
        return self.logic.train.job(
            cases,
            parameters.kind,
            zones=parameters.train_zones and parameters.kind != "ct",
            appearance=parameters.appearance,
            structure="".join(structures),
            labels=parameters.labels,
            **allowed,
        )


class LinkedFitting(Part):
    def __init__(self, panel: Host, fusing: Fusing, keep_points: Callable[[Node | None, Node], object]) -> None:
        super().__init__(panel, panel.ui, panel.ui.fitOutcome)
        self._fusing, self._keep_points = fusing, keep_points
        self._selectors = {"mri": self.ui.mri, "ct": self.ui.ct, "planning_mri": self.ui.planningMri}
        self._centre_buttons = {"mri": self.ui.mriCentre, "ct": self.ui.ctCentre}
        for name, selector in self._selectors.items():
            self.bind(selector, name)
        self.bind(self.ui.method, "method", linked.METHODS)
        self.bind(self.ui.route, "route", ("", *linked.ROUTES))
        self.bind(self.ui.zones, "zones")
        self.bind(self.ui.pace, "pace")
        self.on_click(self.ui.fit, lambda: self.start(_("Contouring"), self._contour, is_fit=True))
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
            unchosen = _("Choose the {scan} in step 1.").format(scan=name.upper())
            self.enable(button, "" if getattr(parameters, name) else unchosen)
        self.enable(
            self.ui.clearCentres, "" if any(map(self._centre, self._centre_buttons)) else _("No centre is set.")
        )
        reason = "" if parameters.mri else _("Load or choose an MRI in step 1.")
        if parameters.mri and parameters.ct and parameters.transform and self.logic.out_of_date(parameters.transform):
            reason = _("The fusion is out of date. Fuse the scans again in step 2.")
        if self._is_ct_model:
            has_centre = (centre := self._centre("ct")) and placed(centre)
            reason = "" if has_centre else _("This model needs a CT, and the gland's centre on it: see Advanced.")
        self.enable(self.ui.fit, reason, is_main=True)

    def remedies(self) -> Mapping[str, str]:
        return {
            "mri_centre": _('click "On the MRI" under Advanced, and then that place'),
            "ct_centre": _('click "On the CT" under Advanced, and then that place'),
        }

    def leave(self) -> None:
        super().leave()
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

    async def _contour(self, **allowed: bool) -> None:
        parameters = self.parameters
        mri = None if self._is_ct_model else parameters.mri
        both = mri and parameters.ct
        if both and not parameters.transform and (self._fusing.landmarking.lists or parameters.rigid):
            await self._fusing.fuse(bool(self._fusing.landmarking.lists), **allowed)
        self.ui.landmarks.collapsed = True
        contours = await self.logic.segment.job(
            mri,
            parameters.ct,
            parameters.model,
            parameters.method,
            zones=parameters.zones,
            planning_mri=parameters.planning_mri if both and not parameters.transform else None,
            transform=parameters.transform if both else None,
            mri_centre=self._centre("mri") if mri else None,
            ct_centre=self._centre("ct"),
            route=(parameters.route or None) if both else None,
            **allowed,
        )
        self._keep_points(parameters.result, contours.result)
        parameters.result, parameters.transform = contours.result, contours.transform
        scroll_to(self.ui.banner, to_top=True)

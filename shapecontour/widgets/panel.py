"""What both modules' widgets are: a list of parts over one logic, with one job running at a time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from shapecontour.core.progress import Progress
from shapecontour.errors import InputError
from shapecontour.scene.inputs import inputs_of
from shapecontour.scene.jobs import Job
from shapecontour.scene.loading import Loaded
from shapecontour.scene.markups import POINT_LIST
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node, recall, remember
from shapecontour.scene.segmentations import drop_unused_surfaces, volume_of
from shapecontour.scene.upgrading import upgrade
from shapecontour.scene.volumes import copies_of, grid_of, scans_in, source_of
from shapecontour.widgets.activity import Activity
from shapecontour.widgets.banner import Banner
from shapecontour.widgets.controls import RoomForText, load_ui, scroll_to
from shapecontour.widgets.part import Part
from shapecontour.widgets.runner import Runner
from shapecontour.widgets.stage import Stage, Subject
from shapecontour.widgets.views import Pane

REFRESH_MILLISECONDS = 10
"""Long enough for the window to answer between a change and the refresh that it brings."""
DEEPEST_INPUT = 2
"""A result is made from a fusion, and that from scans."""


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    logic: Any
    moduleName: str

    def __init__(self, parent: Any = None) -> None:
        self.parts: list[Part] = []
        self.is_shown = False
        self._active: Part | None = None
        self._doing = ""
        self._watched: dict[Node, list[int]] = {}
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.ui = load_ui(Path(self.resourcePath(f"UI/{self.moduleName}.ui")), self.parent)
        self._room = RoomForText()
        self.ui.loadStep.parentWidget().installEventFilter(self._room)
        self.runner = Runner(self._failed, self._ended, self._watch)
        self.activity, self.stage, self.banner = Activity(self.runner), Stage(self.refresh_soon), Banner(self.ui.banner)
        self.activity.ui.cancel.connect("clicked()", self.cancel)
        self._refresher = qt.QTimer()
        self._refresher.setSingleShot(True)
        self._refresher.timeout.connect(self.refresh)
        self.build()
        scene, interaction = slicer.mrmlScene, slicer.app.applicationLogic().GetInteractionNode()
        self.addObserver(scene, scene.StartCloseEvent, self._closing)
        self.addObserver(interaction, interaction.InteractionModeChangedEvent, self.refresh_soon)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.refresh_soon)
        self.refresh_soon()

    def build(self) -> None:
        """Make the parts, top to bottom."""
        raise NotImplementedError

    def pick_inputs(self) -> None:
        """Choose the obvious among the nodes that are new."""
        raise NotImplementedError

    def panes(self) -> dict[str, Pane]:
        """The scans on screen, by modality."""
        raise NotImplementedError

    def layout_number(self) -> int | None:
        """None if the user's own layout will do."""
        return None

    def prepares_views(self) -> bool:
        """Take a step toward that layout, and say whether there was one to take."""
        return False

    def scans(self) -> list[Node]:
        """Those that the banner names."""
        return [pane.volume for pane in self.panes().values() if pane.volume]

    def reviewed(self) -> list[tuple[Node, Node | None]]:
        """Each segmentation of the chosen result, with its reference."""
        raise NotImplementedError

    async def load_demo(self, folder: Path) -> Loaded:
        raise NotImplementedError

    def enter(self) -> None:
        self.is_shown = True
        self.refresh_soon()

    def exit(self) -> None:
        self.is_shown = False
        for part in self.parts:
            part.leave()
        self.stage.leave()

    def cleanup(self) -> None:
        self._closing()
        self._refresher.stop()
        self.removeObservers()

    @property
    def busy_reason(self) -> str:
        return _("{doing} has to finish first.").format(doing=self._doing) if self.runner.busy else ""

    @property
    def is_idle(self) -> bool:
        """Whether every job has ended and the panel shows its outcome."""
        runners = [self.runner, *(part.background for part in self.parts)]
        return not (self._refresher.active or self.stage.is_settling or any(runner.busy for runner in runners))

    def run(self, part: Part, doing: str, job: Job[Any], is_fit: bool, can_cancel: bool) -> None:
        """Run a job, with its progress and its errors shown in `part`."""
        self._active, self._doing = part, doing
        part.say("")
        pace = self.logic.parameters.pace if is_fit and self.is_shown else 0.0
        self.activity.begin(part.outcome, doing, bool(pace), can_cancel)
        self.stage.is_fitting = is_fit
        self.runner.start(job, pace)
        self.refresh_soon()
        if can_cancel:
            scroll_to(part.outcome)

    def cancel(self) -> None:
        if self.runner.busy and self._active:
            self._active.say(_("{doing} was cancelled.").format(doing=self._doing))
        self.runner.cancel()

    def refresh_soon(self, *event: object) -> None:
        self._refresher.start(REFRESH_MILLISECONDS)

    def refresh(self) -> None:
        scene = slicer.mrmlScene
        if scene.IsBatchProcessing() or not self.is_shown:
            return
        upgrade(scene)
        if not self.runner.busy:
            self.pick_inputs()
            drop_unused_surfaces(scene)
        if self.prepares_views():
            self.refresh_soon()
            return
        parameters, reviewed = self.logic.parameters, self.reviewed()
        results = [result for result, _reference in reviewed]
        references = [reference for _result, reference in reviewed if parameters.show_reference]
        self.stage.refresh(Subject(self.panes(), self.layout_number(), results, references, parameters.model))
        self.banner.show(
            list(map(source_of, self.scans())),
            summary_of(parameters.model).get("patient_id", "") if parameters.model else "",
            self.stage.stranger and source_of(self.stage.stranger),
            any(map(self.logic.out_of_date, results)),
        )
        for part in self.parts:
            part.refresh()
        self._watch_inputs([*results, *parameters.choices])

    def new_scans(self) -> list[Node]:
        """Those that this module has not met, by date. A second copy of a contoured series stands for the first."""
        contoured = list(map(volume_of, self.logic.results()))
        new = [
            next(
                (each for each in copies_of(source_of(scan), grid_of(scan), scan.GetScene()) if each in contoured), scan
            )
            for scan in self.newcomers(scans_in(slicer.mrmlScene))
        ]
        return sorted(new, key=lambda scan: source_of(scan).date)

    def newcomers(self, nodes: Sequence[Node]) -> list[Node]:
        """Those that this module has not met. The mark is saved with them, so an opened scene keeps its choices."""
        new = [node for node in nodes if not recall(node, f"MetBy{self.moduleName}")]
        for node in new:
            remember(node, f"MetBy{self.moduleName}", True)
        return new

    def _watch_inputs(self, chosen: Sequence[object]) -> None:
        """Refresh when anything changes that a result was made from, or the views are given another scan."""
        nodes = [node for node in chosen if isinstance(node, slicer.vtkMRMLNode)]
        for _depth in range(DEEPEST_INPUT):
            nodes += [source for node in nodes for source in inputs_of(node).values() if not source.IsA(POINT_LIST)]
        parameters = self.logic.parameters.node
        nodes += [parameters, *(composite for pane in self.panes().values() for composite in pane.composites())]
        events = (
            vtk.vtkCommand.ModifiedEvent,
            *(parameters.ReferenceAddedEvent, parameters.ReferenceModifiedEvent, parameters.ReferenceRemovedEvent),
            slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
            slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
        )
        self._unwatch([node for node in self._watched if node not in nodes])
        for node in set(nodes) - set(self._watched):
            self._watched[node] = [node.AddObserver(event, self.refresh_soon) for event in events]

    def _unwatch(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            for tag in self._watched.pop(node):
                node.RemoveObserver(tag)

    def _watch(self, progress: Progress) -> None:
        self.activity.show(progress)
        if progress.surfaces:
            self.stage.draw_fit(progress.surfaces)

    def _failed(self, error: InputError) -> None:
        if self._active:
            self._active.fail(error)
            scroll_to(self._active.outcome)

    def _ended(self) -> None:
        self.activity.end()
        self.stage.end_fit()
        self.refresh_soon()

    def _closing(self, *event: object) -> None:
        self.runner.cancel()
        self.activity.widget.hide()
        for part in self.parts:
            part.reset()
        self.stage.reset()
        self._unwatch(list(self._watched))
        self.logic.forget()

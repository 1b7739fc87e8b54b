"""What both modules' widgets are: a list of parts over one logic, with one job running at a time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from shapecontour.core.progress import Progress
from shapecontour.scene.jobs import Job
from shapecontour.scene.loading import Loaded
from shapecontour.scene.nodes import Node, recall, remember
from shapecontour.scene.segmentations import drop_unused_surfaces
from shapecontour.widgets.activity import Activity
from shapecontour.widgets.controls import RoomForText, load_ui, scroll_to
from shapecontour.widgets.part import Part
from shapecontour.widgets.runner import Runner
from shapecontour.widgets.stage import Stage
from shapecontour.widgets.views import Pane


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    logic: Any

    def __init__(self, parent: Any = None) -> None:
        self.parts: list[Part] = []
        self.is_shown = False
        self._active: Part | None = None
        self._doing = ""
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.ui = load_ui(Path(self.resourcePath(f"UI/{self.moduleName}.ui")), self.parent)
        self._room = RoomForText()
        self.ui.loadStep.parentWidget().installEventFilter(self._room)
        self.runner = Runner(self._failed, self._ended, self._watch)
        self.activity, self.stage = Activity(self.runner), Stage(self)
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

    def layout_number(self) -> int:
        return int(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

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
        return f"{self._doing} has to finish first." if self.runner.busy else ""

    @property
    def is_idle(self) -> bool:
        """Whether every job has ended and the panel shows its outcome."""
        runners = [self.runner, *(part.background for part in self.parts)]
        return not (self._refresher.active or self.stage.is_settling or any(runner.busy for runner in runners))

    def start(self, part: Part, doing: str, job: Job[Any], is_fit: bool = False, can_cancel: bool = True) -> None:
        """Run a job, with its progress and its errors shown in `part`."""
        if self.runner.busy:
            job.close()
            part.complain(self.busy_reason)
            return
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
            self._active.say(f"{self._doing} was cancelled.")
        self.runner.cancel()

    def refresh_soon(self, *event: object) -> None:
        self._refresher.start(0)

    def refresh(self) -> None:
        scene = slicer.mrmlScene
        if scene.IsBatchProcessing() or not self.is_shown:
            return
        node = self.logic.parameters.node
        for event in (
            vtk.vtkCommand.ModifiedEvent,
            node.ReferenceAddedEvent,
            node.ReferenceModifiedEvent,
            node.ReferenceRemovedEvent,
        ):
            if not self.hasObserver(node, event, self.refresh_soon):
                self.addObserver(node, event, self.refresh_soon)
        if not self.runner.busy:
            self.pick_inputs()
            drop_unused_surfaces(scene)
        self.stage.refresh()
        for part in self.parts:
            part.refresh()

    def newcomers(self, nodes: Sequence[Node]) -> list[Node]:
        """Those that this module has not met. The mark is saved with them, so an opened scene keeps its choices."""
        new = [node for node in nodes if not recall(node, f"MetBy{self.moduleName}")]
        for node in new:
            remember(node, f"MetBy{self.moduleName}", True)
        return new

    def _watch(self, progress: Progress) -> None:
        self.activity.show(progress)
        if progress.surfaces:
            self.stage.draw_fit(progress.surfaces)

    def _failed(self, message: str) -> None:
        if self._active:
            self._active.complain(message)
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
        self.stage.leave()
        self.logic.forget()

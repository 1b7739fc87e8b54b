"""The step that corrects a result with points on the true boundary."""

from __future__ import annotations

import numpy as np
import slicer

from shapecontour.scene.logic import Target
from shapecontour.scene.markups import POINT_LIST, add_point_list, points_on, set_points
from shapecontour.scene.nodes import Node, link, linked_node, nodes_of, recall, remember
from shapecontour.scene.segmentations import volume_of
from shapecontour.scene.sketch import show_only_in
from shapecontour.widgets import views
from shapecontour.widgets.controls import Widget, show_text
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part
from shapecontour.widgets.review import ReviewPart

POINT_COLOUR = (0.3, 1.0, 0.3)
EDITED = "This contour was edited by hand, and points would undo that. Go on in the Segment Editor."
Placed = dict[str, list[list[float]]]
"""Each target's points, in its scan's own coordinates."""


class CorrectionPart(Part):
    """A result remembers the points that it passes through, and is fitted again whenever the lists differ."""

    def __init__(self, panel: Panel, into: Widget, review: ReviewPart) -> None:
        super().__init__(*self.loaded(panel, "Correct.ui", into))
        self._review = review
        self.on_click(self.ui.place, self._toggle_placing)
        self.on_click(self.ui.undo, self._undo)
        self.on_click(self.ui.clear, lambda: self._put({}))
        self.on_click(self.ui.editor, self._open_editor)
        self.ui.target.connect("activated(int)", lambda index: self._toggle_placing())
        self.ui.target.connect("currentIndexChanged(int)", panel.refresh_soon)
        self._targets: list[Target] = []
        self._history: list[Placed] = []
        self._is_undoing = False

    def refresh(self) -> None:
        result = self.parameters.result
        if self.changed("result", result):
            self.leave()
            self._history, self._is_undoing = [], False
            self.say("")
        self._targets = [each for each in self.logic.targets(result) if volume_of(each.segmentation)] if result else []
        if self.changed("labels", labels := [target.label for target in self._targets]):
            self.ui.target.clear()
            self.ui.target.addItems(labels)
        self._show_lists()
        markups = slicer.vtkMRMLMarkupsNode
        events = [markups.PointPositionDefinedEvent, markups.PointRemovedEvent, markups.PointEndInteractionEvent]
        self.observe(self._lists(), events)
        reason = (
            "Contour a scan first." if not result else "" if self._targets else "Points cannot correct this result."
        )
        if self._targets and self._review.is_edited(self._targets[self.ui.target.currentIndex]):
            reason = EDITED
            self.leave()
        self.ui.place.checked = views.is_placing(self._lists())
        self.enable(self.ui.place, reason, is_main=True, while_busy=self.ui.place.checked)
        if self.ui.place.checked:
            show_text(self.hint, "Click where the boundary should be. Right-click to stop.")
        self.enable(self.ui.undo, "" if self._history else "There is nothing to undo.")
        self.enable(self.ui.clear, "" if self._placed() else "There are no points.")
        self.enable(self.ui.editor, "" if result else "Contour a scan first.")
        if self._targets and not self.panel.runner.busy and not _same(self._placed(), recall(result, "Points", {})):
            self.panel.start(self, "Correcting", self._correct(result), can_cancel=False)

    def leave(self) -> None:
        views.stop_placing(self._lists())

    def list_for(self, target: Target) -> Node:
        if not (markups := _list_of(target)):
            markups = add_point_list(volume_of(target.segmentation), f"{target.label} points", POINT_COLOUR)
            link(target.segmentation, f"Points.{target.segment_id}", markups)
            remember(markups, "Corrects", True)
        return markups

    async def _correct(self, result: Node) -> None:
        before, wanted, is_undoing = recall(result, "Points", {}), self._placed(), self._is_undoing
        self._is_undoing = False
        lists = {target.key: markups for target in self._targets if (markups := _list_of(target))}
        try:
            notes = await self.logic.correct.job(result, lists)
        except Exception:
            self.leave()
            self._put(before)
            raise
        remember(result, "Points", wanted)
        self._history += [] if is_undoing else [before]
        self.say("\n".join(notes), "check")

    def _lists(self) -> list[Node]:
        return [markups for target in self._targets if (markups := _list_of(target))]

    def _placed(self) -> Placed:
        return {
            target.key: points
            for target in self._targets
            if (markups := _list_of(target)) and (points := points_on(markups, volume_of(target.segmentation)).tolist())
        }

    def _put(self, placed: Placed) -> None:
        for target in self._targets:
            if target.key in placed or _list_of(target):
                points = np.reshape(placed.get(target.key, []), (-1, 3))
                set_points(self.list_for(target), points, volume_of(target.segmentation))

    def _undo(self) -> None:
        self._is_undoing = True
        self._put(self._history.pop())

    def _show_lists(self) -> None:
        own = {_list_of(target): self.panel.stage.pane_of(volume_of(target.segmentation)) for target in self._targets}
        if self.changed("lists", own):
            for markups in nodes_of(slicer.mrmlScene, POINT_LIST):
                if recall(markups, "Corrects"):
                    markups.SetDisplayVisibility(bool(pane := own.get(markups)))
                    show_only_in(markups, pane.view_ids if pane else [])

    def _toggle_placing(self) -> None:
        if self.ui.place.checked:
            views.start_placing(self.list_for(self._targets[self.ui.target.currentIndex]))
        else:
            self.leave()

    def _open_editor(self) -> None:
        target = self._targets[self.ui.target.currentIndex] if self._targets else None
        segmentation = target.segmentation if target else self.parameters.result
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume_of(segmentation))
        if target:
            editor.setCurrentSegmentID(target.segment_id)


def _list_of(target: Target) -> Node | None:
    return linked_node(target.segmentation, f"Points.{target.segment_id}")


def _same(first: Placed, second: Placed) -> bool:
    return first.keys() == second.keys() and all(
        len(points) == len(second[key]) and np.allclose(points, second[key], atol=0.01) for key, points in first.items()
    )

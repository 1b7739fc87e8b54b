"""The step that corrects a result with points on the true boundary."""

from __future__ import annotations

from functools import partial

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapecontour.scene.inputs import has_changed
from shapecontour.scene.logic import Target
from shapecontour.scene.markups import POINT_LIST, add_point_list, placed, points_on, set_points
from shapecontour.scene.nodes import Node, link, linked_node, nodes_of, recall, remember
from shapecontour.scene.segmentations import volume_of
from shapecontour.scene.sketch import show_only_in
from shapecontour.widgets import views
from shapecontour.widgets.controls import Widget, show_text
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.pointer import Pointer
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.structure_list import Entry

POINT_COLOUR = (0.3, 1.0, 0.3)
EDITED = _("This contour was edited by hand, and points would undo that. Go on in the Segment Editor.")
Placed = dict[str, list[list[float]]]
"""Each target's points, in its scan's own coordinates."""


class CorrectionPart(Part):
    """A result remembers the points that it passes through, and is fitted again whenever the lists differ."""

    def __init__(self, panel: Host, into: Widget, review: ReviewPart) -> None:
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
        self.pointer = Pointer(self._stop_placing, panel.refresh_soon)
        review.on_choice = self._choose

    def refresh(self) -> None:
        super().refresh()
        result = self.parameters.result
        if self.changed("result", result):
            self._stop_placing()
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
        reason = self._why_not(result)
        if reason:
            self._stop_placing()
        self.ui.place.checked = is_placing = views.is_placing(self._lists())
        self.pointer.follow(_list_of(self._targets[self.ui.target.currentIndex]) if is_placing else None)
        self.enable(self.ui.place, reason, is_main=True, while_busy=is_placing)
        if is_placing or not result:
            show_text(
                self.hint, _("Click or draw where the boundary should be. Right-click to stop.") if result else ""
            )
        is_stale = bool(result and self.logic.out_of_date(result))
        self.enable(self.ui.undo, reason if is_stale else "" if self._history else _("There is nothing to undo."))
        self.enable(self.ui.clear, reason if is_stale else "" if self._placed() else _("There are no points."))
        self.enable(self.ui.editor, "" if result else _("Contour a scan first."))
        is_free = self._targets and not (self.panel.runner.busy or self.pointer.is_drawing or is_stale)
        review = self._review.reviews.get(result)
        if is_free and not _same(self._placed(), recall(result, "Points", {})):
            self.start(_("Correcting"), partial(self._correct, result), can_cancel=False)
        # Once for each edit, since it may be refused.
        elif is_free and review and review.lags and self.changed("followed", review.state_of(None)):
            self.start(_("Making the margins again"), partial(self._follow_edits, result), can_cancel=False)

    def leave(self) -> None:
        super().leave()
        self._stop_placing()
        self.pointer.follow(None)

    def keep_points(self, earlier: Node | None, result: Node) -> None:
        """Points mark the true boundary, so they hold for any new result on a scan that has not changed."""
        before = {target.key: target for target in self.logic.targets(earlier)} if earlier else {}
        for target in self.logic.targets(result):
            old, scan = before.get(target.key), volume_of(target.segmentation)
            if not (old and (markups := _list_of(old)) and placed(markups)):
                continue
            if volume_of(old.segmentation) is scan and not has_changed(old.segmentation, "Scan"):
                set_points(self.list_for(target), points_on(markups, scan), scan)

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
            self._stop_placing()
            self._put(before)
            raise
        remember(result, "Points", wanted)
        self._history += [] if is_undoing else [before]
        self.say("\n".join(notes), "check")

    async def _follow_edits(self, result: Node) -> None:
        self.say("\n".join(await self.logic.follow_edits.job(result)), "check")
        self.changed("followed", None)

    def _why_not(self, result: Node | None) -> str:
        if not self._targets:
            return _("Points cannot correct this result.") if result else _("Contour a scan first.")
        if self.logic.out_of_date(result):
            return _("Contour again first. Points on a scan that has not changed are kept.")
        return EDITED if self._review.is_edited(self._targets[self.ui.target.currentIndex]) else ""

    def _stop_placing(self) -> None:
        views.stop_placing(self._lists())

    def _choose(self, entry: Entry) -> None:
        for index, target in enumerate(self._targets):
            if (target.segmentation, target.segment_id) == (entry.result, entry.key):
                self.ui.target.currentIndex = index
                self._toggle_placing()

    def _lists(self) -> list[Node]:
        return [markups for target in self._targets if (markups := _list_of(target))]

    def _placed(self) -> Placed:
        return {
            target.key: points
            for target in self._targets
            if (markups := _list_of(target)) and (points := points_on(markups, volume_of(target.segmentation)).tolist())
        }

    def _put(self, wanted: Placed) -> None:
        for target in self._targets:
            if target.key in wanted or _list_of(target):
                points = np.reshape(wanted.get(target.key, []), (-1, 3))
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
            self._stop_placing()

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

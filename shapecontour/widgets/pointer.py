"""The mouse in the slice views while points are being placed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import slicer
import vtk

from shapecontour.scene.nodes import Node

STROKE_STEP_MM = 4.0
AHEAD_OF_SLICER = 10.0


class Pointer:
    """Slicer takes a right-click to stop only in a view that shows the active list, and knows nothing of strokes."""

    def __init__(self, stop: Callable[[], object], stroke_ended: Callable[[], object] | None = None) -> None:
        self._stop, self._stroke_ended = stop, stroke_ended
        self._markups: Node | None = None
        self._tags: dict[tuple[Node, int], int] = {}
        self._last: np.ndarray | None = None
        self.is_drawing = False
        """Whether the user is in the middle of a stroke."""

    def follow(self, markups: Node | None) -> None:
        """`markups` is the list that points are being placed in, if any."""
        self._markups, manager, events = markups, slicer.app.layoutManager(), vtk.vtkCommand
        if not (markups and manager):
            for (interactor, _), tag in self._tags.items():
                interactor.RemoveObserver(tag)
            self._tags, self._last, self.is_drawing = {}, None, False
            return
        handled = [events.RightButtonPressEvent, events.RightButtonReleaseEvent]
        if self._stroke_ended:
            handled += [events.LeftButtonPressEvent, events.MouseMoveEvent, events.LeftButtonReleaseEvent]
        for widget in map(manager.sliceWidget, manager.sliceViewNames()):
            interactor = widget.sliceView().interactor()
            for event in handled:
                if (interactor, event) not in self._tags:
                    call = partial(self._handle, widget.mrmlSliceNode(), event)
                    self._tags[interactor, event] = interactor.AddObserver(event, call, AHEAD_OF_SLICER)

    def _handle(self, view: Node, event: int, interactor: Node, name: str) -> None:
        events = vtk.vtkCommand
        if event in (events.RightButtonPressEvent, events.RightButtonReleaseEvent):
            interactor.GetCommand(self._tags[interactor, event]).AbortFlagOn()
            if event == events.RightButtonReleaseEvent:
                self._stop()
        elif event == events.LeftButtonReleaseEvent:
            was_drawing, self._last, self.is_drawing = self.is_drawing, None, False
            if was_drawing and self._stroke_ended:
                self._stroke_ended()
        elif self._markups and self._markups.GetDisplayNode().IsDisplayableInView(view.GetID()):
            point = np.array(view.GetXYToRAS().MultiplyPoint([*interactor.GetEventPosition(), 0, 1])[:3])
            if event == events.LeftButtonPressEvent:
                self._last = point
            elif self._last is not None and np.linalg.norm(point - self._last) >= STROKE_STEP_MM:
                # Slicer itself places the last point, when the button comes up.
                self.is_drawing, passed, self._last = True, self._last, point
                self._markups.AddControlPointWorld(vtk.vtkVector3d(*passed))

"""The planning day over today's scan."""

from __future__ import annotations

import slicer
from slicer.i18n import tr as _

from shapecontour.core.organs import same_name
from shapecontour.scene.nodes import Node, remove
from shapecontour.scene.overlay import add_planning_overlay
from shapecontour.scene.segmentations import stamp_of, volume_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.views import Pane


class PlanningPart(Part):
    def __init__(self, panel: Host, review: ReviewPart) -> None:
        super().__init__(panel, panel.ui, review.ui.comparing)
        review.ui.comparing.layout().insertWidget(0, self.ui.planning)
        self._review = review
        self.bind(self.ui.showPlanning, "show_planning")
        self.bind(self.ui.planningDeformed, "planning_deformed")
        self.bind(self.ui.planningBlend, "planning_blend")
        self.sketch = Sketch(slicer.mrmlScene, is_thin=True)
        self.overlay: Node | None = None
        self._transform: Node | None = None

    def refresh(self) -> None:
        super().refresh()
        result, stage = self.parameters.result, self.panel.stage
        pane = stage.pane_of(volume_of(result)) if result else None
        can_show = bool(pane and not (self.logic.out_of_date(result) or stage.is_fitting or stage.stranger))
        is_wanted = can_show and self.parameters.show_planning
        self.ui.showPlanning.enabled, self.ui.planningBlend.enabled = can_show, is_wanted
        self.ui.planningDeformed.enabled = is_wanted
        # The deformation follows the contours.
        contours = stamp_of(result) if is_wanted and self.parameters.planning_deformed else None
        if self.changed("wanted", (result, pane, contours) if is_wanted else None):
            self._clear()
            if pane and is_wanted:
                self.background.start(self._draw(result, pane))
        if self.changed("layers", (self.overlay, self.parameters.planning_blend)) and pane and self.overlay:
            pane.show_over(self.overlay, self.parameters.planning_blend)
        hidden = [entry.title for entry in self._review.structures.entries if not entry.is_visible]
        for name, node in self.sketch.nodes.items():
            node.SetDisplayVisibility(not any(same_name(name, each) for each in hidden))

    def leave(self) -> None:
        super().leave()
        self.changed("wanted", None)
        self._clear()

    def _clear(self) -> None:
        self.background.cancel()
        self.sketch.clear()
        remove(self.overlay)
        remove(self._transform)
        self.overlay = self._transform = None
        self.say("")

    async def _draw(self, result: Node, pane: Pane) -> None:
        planning = await self.logic.planning.job(result, self.parameters.planning_deformed)
        self.overlay, self._transform = await add_planning_overlay(planning.scan, planning.to_planning, pane.volume)
        for name, mesh in planning.surfaces.items():
            self.sketch.draw(name, mesh, self.panel.stage.colour_for(name), pane.volume, pane.view_ids)
        if planning.is_coarse:
            self.say(_("This is the model's coarse copy. Load the planning CT to see it in full."))
        self.panel.refresh_soon()

"""What is on screen: each scan in its own views, with its own contours and no other scan's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import qt
import slicer

from shapecontour.core.organs import OTHER_COLOURS, PROSTATE, colour_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.region import Region
from shapecontour.scene.logic import is_fitted
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node, is_present, nodes_of
from shapecontour.scene.segmentations import SEGMENTATION, volume_of
from shapecontour.scene.sketch import Sketch, show_only_in
from shapecontour.scene.space import follow_scan
from shapecontour.widgets.views import Pane, switch_layout

if TYPE_CHECKING:
    from shapecontour.widgets.panel import Panel


class Stage:
    """It acts only when what it should show has changed, so a user's own changes to the views stay."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self.live = Sketch(slicer.mrmlScene)
        self.is_fitting = False
        self.has_followed_fit = False
        """Whether the views already look at the newest result, and the user may have moved them since."""
        self.covered_by: set[str] = set()
        """The sketches that stand in for the result in 3D just now."""
        self._layout: object = None
        self._shown: object = None
        self._flattened: list[Node] = []
        self._settling = qt.QTimer()
        self._settling.setSingleShot(True)
        self._settling.setInterval(50)
        self._settling.timeout.connect(panel.refresh_soon)

    @property
    def is_settling(self) -> bool:
        return bool(self._settling.active)

    def refresh(self) -> None:
        panel, panes = self._panel, self._panel.panes()
        if not any(pane.volume for pane in panes.values()) and not self.covered_by:
            return
        if self._layout != (layout := (panel.layout_number(), panes)):
            if switch_layout(panel.layout_number()):
                # New views reset themselves when they first appear, so they are filled a moment later.
                self._settling.start()
            if self.is_settling:
                return
            for pane in panes.values():
                pane.show_scan()
        drawn = [node for node in nodes_of(slicer.mrmlScene, SEGMENTATION) if node.GetDisplayNode()]
        for node in drawn:
            follow_scan(node)
        results = [result for result, _ in panel.reviewed()]
        references = [each for _, each in panel.reviewed() if panel.logic.parameters.show_reference]
        shown = (layout, drawn, results, references, self.is_fitting, set(self.covered_by))
        if self._shown != shown:
            self._unflatten()
            for node in drawn:
                self._show(node, results, references)
        self._layout, self._shown = layout, shown

    def pane_of(self, volume: Node | None) -> Pane | None:
        return next((pane for pane in self._panel.panes().values() if volume and pane.volume is volume), None)

    def draw_fit(self, surfaces: Mapping[str, Region]) -> None:
        """`surfaces` are named by structure, or by the modality that they lie on."""
        self.has_followed_fit = True
        for pane, meshes in self.sorted_out(surfaces).items():
            if not any(name in self.live.nodes for name in meshes):
                pane.frame([region.surface() for region in meshes.values()])
            for name, region in meshes.items():
                self.live.draw(name, region.surface(), self.colour_for(name), pane.volume, pane.view_ids)

    def sorted_out(self, surfaces: Mapping[str, Region]) -> dict[Pane, dict[str, Region]]:
        panes, by_pane = self._panel.panes(), dict[Pane, dict[str, Region]]()
        for name, region in surfaces.items():
            by_pane.setdefault(panes.get(name) or next(iter(panes.values())), {})[name] = region
        return by_pane

    def colour_for(self, name: str) -> tuple[int, int, int]:
        model = self._panel.logic.parameters.model
        for position, each in enumerate(summary_of(model).get("structures", []) if model else []):
            if each["name"] == name:
                return colour_of(Structure(name, Contours.empty(), each["colour"]), position)
        return PROSTATE.colour or OTHER_COLOURS[0]

    def end_fit(self) -> None:
        self.is_fitting = False
        self.live.clear()

    def leave(self) -> None:
        self._unflatten()
        self._layout = self._shown = None

    def _show(self, node: Node, results: list[Node], references: list[Node | None]) -> None:
        if volume_of(node) is None and node not in references:
            return
        pane, display = self.pane_of(volume_of(node)), node.GetDisplayNode()
        is_wanted = node in results or node in references if results else not is_fitted(node)
        display.SetVisibility(bool((pane or node in references) and is_wanted and not self.is_fitting))
        if pane:
            show_only_in(node, pane.view_ids)
        if node in results:
            display.SetVisibility3D(True)
        if self.covered_by and display.GetVisibility3D():
            display.SetVisibility3D(False)
            self._flattened.append(display)

    def _unflatten(self) -> None:
        for display in filter(is_present, self._flattened):
            display.SetVisibility3D(True)
        self._flattened = []

"""What is on screen: each scan in its own views, with its own contours and no other scan's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import qt
import slicer

from shapecontour.core.organs import PROSTATE, colour_of
from shapecontour.core.structure import Structure
from shapecontour.distmatch.rules import SKIP
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.region import Region
from shapecontour.scene.colours import show_apart, told_apart
from shapecontour.scene.models import summary_of
from shapecontour.scene.nodes import Node, is_present, nodes_of
from shapecontour.scene.segmentations import SEGMENTATION, is_fitted, source_under, volume_of
from shapecontour.scene.sketch import Sketch, show_only_in
from shapecontour.scene.space import follow_scan
from shapecontour.scene.volumes import of_different_patients
from shapecontour.widgets.views import Layouts, Pane


@dataclass(frozen=True)
class Subject:
    """What a panel wants shown."""

    panes: Mapping[str, Pane] = field(default_factory=dict)
    """By modality."""
    layout: int | None = None
    """None leaves the layout to the user."""
    results: Sequence[Node] = ()
    references: Sequence[Node] = ()
    model: Node | None = None


class Stage:
    """It acts only when what it should show has changed, so a user's own changes to the views stay."""

    def __init__(self, refresh_soon: Callable[[], object]) -> None:
        self.live = Sketch(slicer.mrmlScene)
        self.is_fitting = False
        self.has_followed_fit = False
        """Whether the views already look at the newest result, and the user may have moved them since."""
        self.covered_by: set[str] = set()
        """The sketches that stand in for the result in 3D just now."""
        self.stranger: Node | None = None
        """Another patient's scan that a user has put in the views. No contour is drawn over it."""
        self._refresh_soon, self._subject, self._layouts = refresh_soon, Subject(), Layouts()
        self._scans: object = None
        self._shown: object = None
        self._flattened: list[Node] = []
        self._settling = qt.QTimer()
        self._settling.setSingleShot(True)
        self._settling.setInterval(50)
        self._settling.timeout.connect(refresh_soon)

    @property
    def is_settling(self) -> bool:
        return bool(self._settling.active)

    @property
    def panes(self) -> Mapping[str, Pane]:
        return self._subject.panes

    def refresh(self, subject: Subject) -> None:
        self._subject, panes, self.stranger = subject, subject.panes, None
        if not any(pane.volume for pane in panes.values()) and not self.covered_by:
            return
        if self._scans != (scans := (subject.layout, panes)):
            if self._layouts.switch_to(subject.layout):
                # New views reset themselves when they first appear, so they are filled a moment later.
                self._settling.start()
            if self.is_settling:
                return
            for pane in panes.values():
                pane.show_scan()
        on_screen = [(pane.volume, other) for pane in panes.values() if pane.volume for other in pane.backgrounds()]
        self.stranger = next((other for own, other in on_screen if of_different_patients(own, other)), None)
        drawn = [node for node in nodes_of(slicer.mrmlScene, SEGMENTATION) if node.GetDisplayNode()]
        for node in drawn:
            follow_scan(node)
            if node in subject.results:
                show_apart(node)
        shown = (scans, drawn, subject.results, subject.references, self.is_fitting, {*self.covered_by}, self.stranger)
        if self._shown != shown:
            self._unflatten()
            for node in drawn:
                self._show(node)
        self._scans, self._shown = scans, shown

    def cover(self, sketch: str) -> None:
        if sketch not in self.covered_by:
            self.covered_by.add(sketch)
            self._refresh_soon()

    def uncover(self, sketch: str) -> None:
        if sketch in self.covered_by:
            self.covered_by.remove(sketch)
            self._refresh_soon()

    def pane_of(self, volume: Node | None) -> Pane | None:
        return next((pane for pane in self.panes.values() if volume and pane.volume is volume), None)

    def draw_fit(self, surfaces: Mapping[str, Region]) -> None:
        """`surfaces` are named by structure, or by the modality that they lie on."""
        self.has_followed_fit = True
        for pane, meshes in self.sorted_out(surfaces).items():
            if not any(name in self.live.nodes for name in meshes):
                pane.frame([region.surface() for region in meshes.values()])
            for name, region in meshes.items():
                self.live.draw(name, region.surface(), self.colour_for(name), pane.volume, pane.view_ids)

    def sorted_out(self, surfaces: Mapping[str, Region]) -> dict[Pane, dict[str, Region]]:
        by_pane = dict[Pane, dict[str, Region]]()
        for name, region in surfaces.items():
            by_pane.setdefault(self.panes.get(name) or next(iter(self.panes.values())), {})[name] = region
        return by_pane

    def colour_for(self, name: str) -> Sequence[int]:
        summary = summary_of(self._subject.model) if self._subject.model else {}
        known = [each for key in ("structures", "carried") for each in summary.get(key, []) if each.get("rule") != SKIP]
        styles = [Structure(each["name"], Contours.empty(), each["colour"]) for each in known]
        colours = told_apart([colour_of(style, position) for position, style in enumerate(styles)])
        by_name = {style.name: colour for style, colour in zip(styles, colours, strict=True)}
        return by_name.get(name) or colour_of(Structure(PROSTATE.name, Contours.empty()))

    def end_fit(self) -> None:
        self.is_fitting = False
        self.live.clear()

    def leave(self) -> None:
        self._unflatten()
        self._layouts.leave()
        self._scans = self._shown = None

    def reset(self) -> None:
        """The scene is closing."""
        self.leave()
        self._layouts.forget()
        self._subject = Subject()

    def _show(self, node: Node) -> None:
        results, references, scan = self._subject.results, self._subject.references, volume_of(node)
        is_unattached = scan is None and not source_under(node)
        if is_unattached and node not in references:
            return
        pane, display = self.pane_of(scan), node.GetDisplayNode()
        is_wanted = node in results or node in references if results else not is_fitted(node)
        display.SetVisibility(bool((pane or is_unattached) and is_wanted and not (self.is_fitting or self.stranger)))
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

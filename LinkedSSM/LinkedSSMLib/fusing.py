"""The fusion step: making the transform, looking at it, and carrying contours by it."""

from __future__ import annotations

import slicer

from LinkedSSMLib import layout
from LinkedSSMLib.landmarks import NO_SCANS, Landmarking
from shapecontour.fusion.pairs import FEWEST_PAIRS
from shapecontour.scene.nodes import Node, is_present, nodes_of, remove
from shapecontour.scene.overlay import add_overlay, gland_site
from shapecontour.scene.segmentations import flags_of
from shapecontour.scene.space import follow_scan
from shapecontour.scene.transforms import TRANSFORM, belongs_to, is_checked
from shapecontour.widgets.controls import scroll_to, show_flags
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part
from shapecontour.widgets.views import Pane

FUSION_VIEW_MM = 180.0
ALL_CLEAR = "No flags. Check in the Fusion view that bones and muscles meet."


class Fusing(Part):
    def __init__(self, panel: Panel, landmarking: Landmarking) -> None:
        super().__init__(panel, panel.ui, panel.ui.fuseOutcome)
        self.landmarking = landmarking
        self.overlay: Node | None = None
        self.bind(self.ui.transform, "transform")
        self.bind(self.ui.spline, "spline", ("3d", "2d"))
        self.bind(self.ui.refine, "refine")
        self.bind(self.ui.overlay, "overlay", ("blend", "checkerboard"))
        self.bind(self.ui.blend, "blend")
        self.bind(self.ui.toCarry, "to_carry")
        self.on_click(self.ui.fuse, lambda: panel.start(self, "Fusing", self.fuse(with_landmarks=False)))
        self.on_click(self.ui.fusePairs, lambda: panel.start(self, "Fusing", self.fuse(with_landmarks=True)))
        self.on_click(self.ui.carry, lambda: panel.start(self, "Carrying", self._carry()))

    def refresh(self) -> None:
        parameters = self.parameters
        mri, ct = parameters.mri, parameters.ct
        is_first = "scans" not in self._seen
        if self.changed("scans", (mri, ct)) and not is_first:
            made = [node for node in nodes_of(slicer.mrmlScene, TRANSFORM) if is_checked(node)]
            parameters.transform = next((node for node in made[::-1] if belongs_to(node, mri, ct)), None)
        super().refresh()
        transform, reason = parameters.transform, "" if mri and ct else NO_SCANS
        count = len(pairs.numbers) if (pairs := self.landmarking.pairs) else 0
        self.enable(self.ui.fuse, reason, is_main=True)
        self.enable(
            self.ui.fusePairs, reason or ("" if count >= FEWEST_PAIRS else f"Place {FEWEST_PAIRS} or more pairs.")
        )
        unfused = "" if transform else "Fuse the scans first."
        self.enable(
            self.ui.carry, reason or unfused or ("" if parameters.to_carry else "Choose the contours to carry.")
        )
        self.ui.blend.enabled = parameters.overlay == "blend"
        self.ui.refine.enabled = parameters.spline == "3d"
        self.ui.transform.enabled = not self.panel.runner.busy
        all_clear = ALL_CLEAR if transform and is_checked(transform) else ""
        show_flags(self.ui.fusionFlags, flags_of(transform) if transform else [], all_clear)
        if transform:
            follow_scan(transform)
        self._show_overlay()

    def leave(self) -> None:
        self.changed("layers", None)

    async def fuse(self, with_landmarks: bool) -> None:
        parameters = self.parameters
        self.landmarking.leave()
        options = {"landmarks": self.landmarking.lists, "spline": parameters.spline, "refine": parameters.refine}
        parameters.transform = transform = await self.logic.fuse.job(
            parameters.mri,
            parameters.ct,
            planning_mri=parameters.planning_mri,
            allow_different_patient=parameters.allow_different_patient,
            **(options if with_landmarks else {}),
        )
        for pane, point in zip(self.panel.panes().values(), gland_site(parameters.mri, transform), strict=True):
            if pane.volume is not parameters.planning_mri:
                pane.look_at(point, FUSION_VIEW_MM)

    async def _carry(self) -> None:
        parameters = self.parameters
        carried = self.logic.carry.job(
            parameters.to_carry,
            parameters.transform,
            parameters.mri,
            parameters.ct,
            allow_different_patient=parameters.allow_different_patient,
        )
        parameters.result = await carried
        scroll_to(self.ui.reviewStep, to_top=True)

    def _show_overlay(self) -> None:
        parameters, spline = self.parameters, self.landmarking.spline
        moving = parameters.mri if parameters.transform else self.landmarking.scans[0]
        by = parameters.transform or (spline if is_present(spline) else None)
        is_checkerboard = parameters.overlay == "checkerboard"
        if self.changed("overlay", (moving, parameters.ct, by, is_checkerboard)):
            self.background.cancel()
            remove(self.overlay)
            self.overlay = None
            if moving and parameters.ct and by:
                self.background.start(self._add_overlay(moving, by, is_checkerboard))
        opacity = 1.0 if is_checkerboard else parameters.blend
        if self.changed("layers", (self.overlay, opacity, self.panel.panes())):
            for logic in Pane(parameters.ct, (layout.CT_VIEW, layout.FUSION_VIEW)).slice_logics():
                composite = logic.GetSliceCompositeNode()
                composite.SetLinkedControl(True)
                composite.SetHotLinkedControl(True)
                if composite.GetLayoutName() == layout.FUSION_VIEW:
                    composite.SetForegroundVolumeID(self.overlay.GetID() if self.overlay else None)
                    composite.SetForegroundOpacity(opacity)

    async def _add_overlay(self, moving: Node, by: Node, is_checkerboard: bool) -> None:
        self.overlay = await add_overlay(moving, by, is_checkerboard)
        self.panel.refresh_soon()

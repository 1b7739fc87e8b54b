"""The fusion step: making the transform, looking at it, and carrying contours by it."""

from __future__ import annotations

from functools import partial

from slicer.i18n import tr as _

from LinkedSSMLib import layout
from LinkedSSMLib.landmarks import NO_SCANS, Landmarking
from shapecontour.fusion.pairs import FEWEST_PAIRS
from shapecontour.scene.nodes import Node, is_present, remove
from shapecontour.scene.overlay import add_overlay, gland_site
from shapecontour.scene.segmentations import flags_of
from shapecontour.scene.space import follow_scan
from shapecontour.scene.transforms import is_checked, is_moved
from shapecontour.widgets.controls import scroll_to, show_flags
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.views import Pane

FUSION_VIEW_MM = 180.0
ALL_CLEAR = _("No flags. Check in the Fusion view that bones and muscles meet.")
UNCHECKED = _("This fusion was made or moved by hand. Contour checks it against the images.")


class Fusing(Part):
    def __init__(self, panel: Host, landmarking: Landmarking) -> None:
        super().__init__(panel, panel.ui, panel.ui.fuseOutcome)
        self.landmarking = landmarking
        self.overlay: Node | None = None
        self.bind(self.ui.transform, "transform")
        self.bind(self.ui.spline, "spline", ("3d", "2d"))
        self.bind(self.ui.rigid, "rigid")
        self.bind(self.ui.refine, "refine")
        self.bind(self.ui.overlay, "overlay", ("blend", "checkerboard"))
        self.bind(self.ui.blend, "blend")
        self.bind(self.ui.toCarry, "to_carry")
        self.on_click(self.ui.fuse, lambda: self.start(_("Fusing"), partial(self.fuse, False)))
        self.on_click(self.ui.fusePairs, lambda: self.start(_("Fusing"), partial(self.fuse, True)))
        self.on_click(self.ui.carry, lambda: self.start(_("Carrying"), self._carry))

    def refresh(self) -> None:
        parameters = self.parameters
        mri, ct = parameters.mri, parameters.ct
        super().refresh()
        transform, reason = parameters.transform, "" if mri and ct else NO_SCANS
        count = len(pairs.numbers) if (pairs := self.landmarking.pairs) else 0
        self.enable(self.ui.fuse, reason, is_main=True)
        too_few = _("Place {count} or more pairs.").format(count=FEWEST_PAIRS) if count < FEWEST_PAIRS else ""
        self.enable(self.ui.fusePairs, reason or too_few)
        stale = self.logic.out_of_date(transform) if transform else []
        unfused = "" if transform and not stale else _("Fuse the scans first.")
        self.enable(
            self.ui.carry, reason or unfused or ("" if parameters.to_carry else _("Choose the contours to carry."))
        )
        self.ui.blend.enabled = parameters.overlay == "blend"
        self.ui.refine.enabled = parameters.spline == "3d"
        self.ui.transform.enabled = not self.panel.runner.busy
        if transform:
            follow_scan(transform)
        flags = [*stale, *flags_of(transform)] if transform else []
        if transform and is_checked(transform) and not is_moved(transform):
            show_flags(self.ui.fusionFlags, flags, ALL_CLEAR)
        else:
            show_flags(self.ui.fusionFlags, flags, UNCHECKED if transform else "", "plain")
        # With a sound result, this step is set-up that is done.
        result = parameters.result
        if self.changed("is done", (result, bool(flags))) and (flags or self.ui.nudging.collapsed):
            self.ui.fuseStep.collapsed = bool(result and not flags)
        self._show_overlay(None if stale else transform)

    def leave(self) -> None:
        super().leave()
        self.changed("layers", None)

    async def fuse(self, with_landmarks: bool, **allowed: bool) -> None:
        parameters = self.parameters
        self.landmarking.stop_placing()
        options = {"landmarks": self.landmarking.lists, "spline": parameters.spline, "refine": parameters.refine}
        parameters.transform = transform = await self.logic.fuse.job(
            parameters.mri,
            parameters.ct,
            planning_mri=parameters.planning_mri,
            rigid=parameters.rigid,
            **allowed,
            **(options if with_landmarks else {}),
        )
        sites = gland_site(parameters.mri, parameters.ct, transform)
        for pane, point in zip(self.panel.panes().values(), sites, strict=True):
            if pane.volume is not parameters.planning_mri:
                pane.look_at(point, FUSION_VIEW_MM)

    async def _carry(self, **allowed: bool) -> None:
        parameters = self.parameters
        carried = self.logic.carry.job(
            parameters.to_carry,
            parameters.transform,
            parameters.mri,
            parameters.ct,
            **allowed,
        )
        parameters.result = await carried
        scroll_to(self.ui.reviewStep)

    def _show_overlay(self, fusion: Node | None) -> None:
        parameters, spline = self.parameters, self.landmarking.spline
        moving = parameters.mri if parameters.transform else self.landmarking.scans[0]
        by = fusion if parameters.transform else spline if is_present(spline) else None
        is_checkerboard = parameters.overlay == "checkerboard"
        if self.changed("overlay", (moving, parameters.ct, by, is_checkerboard)):
            self.background.cancel()
            remove(self.overlay)
            self.overlay = None
            if moving and parameters.ct and by:
                self.background.start(self._add_overlay(moving, by, is_checkerboard))
        opacity = 1.0 if is_checkerboard else parameters.blend
        if self.changed("layers", (self.overlay, opacity, self.panel.panes())):
            for composite in Pane(parameters.ct, (layout.CT_VIEWS[0], layout.FUSION_VIEW)).composites():
                composite.SetLinkedControl(True)
                composite.SetHotLinkedControl(True)
            Pane(parameters.ct, (layout.FUSION_VIEW,)).show_over(self.overlay, opacity)

    async def _add_overlay(self, moving: Node, by: Node, is_checkerboard: bool) -> None:
        self.overlay = await add_overlay(moving, by, is_checkerboard)
        self.panel.refresh_soon()

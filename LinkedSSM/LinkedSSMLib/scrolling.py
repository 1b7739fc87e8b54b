"""Scrolling one scan brings the other to the same anatomy, by the fusion."""

from __future__ import annotations

import numpy as np
import slicer
import vtk

from LinkedSSMLib import layout
from shapecontour.scene import space
from shapecontour.scene.nodes import Node, is_present
from shapecontour.scene.overlay import gland_site
from shapecontour.widgets.part import Host, Part

SAME_SLICE_MM = 0.01


class Scrolling(Part):
    def __init__(self, panel: Host) -> None:
        super().__init__(panel, panel.ui, panel.ui.fuseOutcome)
        self.bind(self.ui.scrollTogether, "scroll_together")
        self._partners: dict[Node, tuple[Node, bool]] = {}
        """For each view, the other scan's, and whether that is the CT's."""
        self._offsets: dict[Node, float] = {}
        self._is_following = False

    def refresh(self) -> None:
        super().refresh()
        parameters, self._partners = self.parameters, {}
        fusion = parameters.transform
        is_fused = bool(parameters.mri and parameters.ct and fusion and not self.logic.out_of_date(fusion))
        # Landmarks are for a fusion that is wrong, so each scan must then scroll by itself.
        self.ui.scrollTogether.enabled = is_possible = is_fused and self.ui.landmarks.collapsed
        for names in zip(layout.MRI_VIEWS, layout.CT_VIEWS, strict=True):
            on_mri, on_ct = (slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in names)
            if is_possible and parameters.scroll_together and on_mri and on_ct:
                self._partners |= {on_mri: (on_ct, True), on_ct: (on_mri, False)}
        self._offsets = {view: view.GetSliceOffset() for view in self._partners}
        self.observe(list(self._partners), [vtk.vtkCommand.ModifiedEvent], self._moved)

    def leave(self) -> None:
        super().leave()
        self.observe([], [])

    def _moved(self, view: Node, event: str) -> None:
        mri, ct, fusion = self.parameters.mri, self.parameters.ct, self.parameters.transform
        if self._is_following or not all(map(is_present, (mri, ct, fusion))):
            return
        if abs(view.GetSliceOffset() - self._offsets[view]) < SAME_SLICE_MM:
            return
        (partner, is_ct), (on_mri, on_ct) = self._partners[view], gland_site(mri, ct, fusion)
        # The scans may be tilted to each other, so the slices are made to meet at the gland.
        site = np.array(space.in_world(on_mri, mri) if is_ct else space.in_world(on_ct, ct))
        normal, origin = space.to_array(view.GetSliceToRAS())[:3, 2:].T
        point = space.flipped(site - (site - origin) @ normal * normal)
        if is_ct:
            point = space.Move(fusion, None).points(space.Move(None, space.frame_of(mri)).points(point))
        else:
            point = space.Move(space.frame_of(mri), None).points(space.Move(None, fusion).points(point))
        self._is_following = True
        try:
            # As a user's own scrolling, so that the Fusion view, which is linked to the CT's, comes along.
            logic = slicer.app.applicationLogic().GetSliceLogic(partner)
            logic.StartSliceOffsetInteraction()
            partner.JumpSliceByOffsetting(*space.flipped(point))
            logic.SnapSliceOffsetToIJK()
            logic.EndSliceOffsetInteraction()
        finally:
            self._is_following = False
        self._offsets |= {each: each.GetSliceOffset() for each in (view, partner)}

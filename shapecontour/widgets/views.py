"""Slicer's views: which scan each shows, where it looks, and placing points in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import slicer

from shapecontour.geometry.mesh import Mesh
from shapecontour.scene.nodes import Node
from shapecontour.scene.space import in_world

USUAL_SLICES = ("Red", "Green", "Yellow")
USUAL_3D = "1"
NARROWEST_VIEW_MM = 120.0
SIDE_BY_SIDE = 7301
OURS = (SIDE_BY_SIDE,)


@dataclass(frozen=True)
class Pane:
    """A scan, or None, and the views that show it, by their layout names."""

    volume: Node
    slices: tuple[str, ...] = USUAL_SLICES
    three_d: str = USUAL_3D
    is_alone: bool = True
    """Whether no other scan is on screen, so that its contours may show in every view."""

    @property
    def view_ids(self) -> list[str]:
        if self.is_alone:
            return []
        usual = [f"vtkMRMLViewNode{USUAL_3D}"] if USUAL_SLICES[0] in self.slices else []
        return [*(f"vtkMRMLSliceNode{name}" for name in self.slices), f"vtkMRMLViewNode{self.three_d}", *usual]

    def slice_logics(self) -> list[Node]:
        manager = slicer.app.layoutManager()
        return [widget.sliceLogic() for name in self.slices if manager and (widget := manager.sliceWidget(name))]

    def composites(self) -> list[Node]:
        return [logic.GetSliceCompositeNode() for logic in self.slice_logics()]

    def backgrounds(self) -> list[Node]:
        """The scans that its views show, which a user may have changed."""
        return [scan for logic in self.slice_logics() if (scan := logic.GetBackgroundLayer().GetVolumeNode())]

    def show_over(self, overlay: Node | None, opacity: float) -> None:
        for composite in self.composites():
            composite.SetForegroundVolumeID(overlay.GetID() if overlay else None)
            composite.SetForegroundOpacity(opacity)

    def show_scan(self) -> None:
        if space := slicer.mrmlScene.GetSingletonNode(self.three_d, "vtkMRMLViewNode"):
            space.SetBoxVisible(False)
            space.SetAxisLabelsVisible(False)
            space.SetOrientationMarkerType(space.OrientationMarkerTypeCube)
            space.SetOrientationMarkerSize(space.OrientationMarkerSizeSmall)
        for logic in self.slice_logics() if self.volume else ():
            composite, view = logic.GetSliceCompositeNode(), logic.GetSliceNode()
            if composite.GetBackgroundVolumeID() != self.volume.GetID():
                composite.SetBackgroundVolumeID(self.volume.GetID())
                composite.SetForegroundVolumeID(None)
                view.SetOrientationToDefault()
                logic.FitSliceToBackground()
            view.RotateToVolumePlane(self.volume)
            logic.SnapSliceOffsetToIJK()

    def look_at(self, point: np.ndarray, size: float = 0.0) -> None:
        """Centre the slices on a point of the scan and, given a `size`, zoom until that many millimetres fit."""
        for logic in self.slice_logics():
            if not (view := logic.GetSliceNode()).IsMappedInLayout():
                continue
            was_modifying = view.StartModify()
            view.JumpSliceByCentering(*in_world(point, self.volume))
            if size:
                width, height, depth = view.GetFieldOfView()
                scale = max(size, NARROWEST_VIEW_MM) / min(width, height)
                view.SetFieldOfView(width * scale, height * scale, depth)
            logic.SnapSliceOffsetToIJK()
            view.EndModify(was_modifying)

    def frame(self, meshes: Sequence[Mesh]) -> None:
        """Cut through the first of these surfaces of the scan, with all of them in sight."""
        points = np.concatenate([mesh.vertices for mesh in meshes])
        self.look_at(meshes[0].centroid, 2.2 * np.abs(points - meshes[0].centroid).max())
        self.aim_camera(meshes)

    def aim_camera(self, meshes: Sequence[Mesh]) -> None:
        """Fill the 3D view with these surfaces, seen from the patient's left and a little in front."""
        points = np.concatenate([mesh.vertices for mesh in meshes])
        if view := slicer.mrmlScene.GetSingletonNode(self.three_d, "vtkMRMLViewNode"):
            centre = np.array(in_world((points.min(0) + points.max(0)) / 2, self.volume))
            camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(view)
            camera.SetFocalPoint(*centre)
            camera.SetPosition(*centre + np.array([-0.9, 0.4, 0.15]) * 1.7 * np.linalg.norm(np.ptp(points, axis=0)))
            camera.SetViewUp(0, 0, 1)
            camera.GetCamera().SetClippingRange(10, 5000)


class Layouts:
    """A panel asks for a layout of its own only when it needs one, and a user's choice of another then stays."""

    _users: ClassVar[dict[int, int]] = {}
    """For each layout of ours, the one that it replaced."""

    def __init__(self) -> None:
        self._wanted: int | None = None
        self._left_in: int | None = None

    def switch_to(self, wanted: int | None) -> bool:
        """Whether the layout has changed. None gives the user's back, if one of ours is showing."""
        if not (manager := slicer.app.layoutManager()):
            return False
        now = manager.layout
        is_users_choice = wanted == self._wanted and self._left_in in (None, now)
        self._wanted, self._left_in = wanted, None
        if wanted is None:
            wanted = self._users.get(now, slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView) if now in OURS else now
        elif is_users_choice:
            wanted = now
        elif now not in OURS:
            self._users[wanted] = now
        if wanted != now:
            manager.setLayout(wanted)
        return bool(wanted != now)

    def leave(self) -> None:
        if self._left_in is None and (manager := slicer.app.layoutManager()):
            self._left_in = manager.layout

    def forget(self) -> None:
        self._wanted = self._left_in = None


def start_placing(markups: Node, persistent: bool = True) -> None:
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(markups.GetClassName())
    logic.GetSelectionNode().SetActivePlaceNodeID(markups.GetID())
    interaction = logic.GetInteractionNode()
    interaction.SetPlaceModePersistence(persistent)
    interaction.SetCurrentInteractionMode(interaction.Place)


def is_placing(lists: Sequence[Node | None]) -> bool:
    logic = slicer.app.applicationLogic()
    interaction, active = logic.GetInteractionNode(), logic.GetSelectionNode().GetActivePlaceNodeID()
    in_place_mode = interaction.GetCurrentInteractionMode() == interaction.Place
    return in_place_mode and any(markups and markups.GetID() == active for markups in lists)


def stop_placing(lists: Sequence[Node | None]) -> None:
    if is_placing(lists):
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()

"""The MRI and the CT side by side in three planes, with their fusion and a 3D view of each on the right."""

from __future__ import annotations

from typing import NamedTuple

import slicer
from slicer.i18n import tr as _

from shapecontour.widgets.views import SIDE_BY_SIDE

MRI_VIEWS = ("LinkedMRI", "LinkedMRISagittal", "LinkedMRICoronal")
CT_VIEWS = ("LinkedCT", "LinkedCTSagittal", "LinkedCTCoronal")
FUSION_VIEW, MRI_3D, CT_3D = "LinkedFusion", "LinkedMRI3D", "LinkedCT3D"
PLANES = ("Axial", "Sagittal", "Coronal")
ROW_HEIGHTS = (420, 290, 290)
MRI_STYLE, CT_STYLE = (_("MRI"), "#5fb8d0", 71), (_("CT"), "#e0b84a", 72)


class View(NamedTuple):
    name: str
    plane: str
    """Empty for a 3D view."""
    label: str
    colour: str
    group: int

    @property
    def class_name(self) -> str:
        return "vtkMRMLSliceNode" if self.plane else "vtkMRMLViewNode"

    @property
    def description(self) -> str:
        properties = {
            "orientation": self.plane,
            "viewlabel": self.label,
            "viewcolor": self.colour,
            "viewgroup": self.group,
        }
        listed = "".join(
            f'<property name="{key}" action="default">{value}</property>' for key, value in properties.items() if value
        )
        return f'<item><view class="{self.class_name}" singletontag="{self.name}">{listed}</view></item>'


COLUMNS = (
    [View(name, plane, *MRI_STYLE) for name, plane in zip(MRI_VIEWS, PLANES, strict=True)],
    [View(name, plane, *CT_STYLE) for name, plane in zip(CT_VIEWS, PLANES, strict=True)],
    [
        View(FUSION_VIEW, PLANES[0], _("Fusion"), "#a0c080", CT_STYLE[2]),
        View(MRI_3D, "", *MRI_STYLE),
        View(CT_3D, "", *CT_STYLE),
    ],
)


def add_layout() -> None:
    """Slicer must know the layout before it opens a scene that was saved in it."""
    if not (manager := slicer.app.layoutManager()):
        return
    cells = ["".join(view.description for view in row) for row in zip(*COLUMNS, strict=True)]
    rows = "".join(
        f'<item splitSize="{height}"><layout type="horizontal">{row}</layout></item>'
        for height, row in zip(ROW_HEIGHTS, cells, strict=True)
    )
    node = manager.layoutLogic().GetLayoutNode()
    if not node.IsLayoutDescription(SIDE_BY_SIDE):
        node.AddLayoutDescription(SIDE_BY_SIDE, f'<layout type="vertical" split="true">{rows}</layout>')


def add_next_view() -> bool:
    """Whether one was still missing. Making all nine at once, as the layout would, holds the window for a second."""
    scene = slicer.mrmlScene
    missing = [view for column in COLUMNS for view in column if not scene.GetSingletonNode(view.name, view.class_name)]
    for view in missing[:1]:
        node = scene.CreateNodeByClass(view.class_name)
        node.UnRegister(None)
        node.SetName(view.name)
        node.SetLayoutName(view.name)
        node.SetLayoutLabel(view.label)
        node.SetLayoutColor(*(part / 255 for part in bytes.fromhex(view.colour[1:])))
        node.SetViewGroup(view.group)
        if view.plane:
            node.SetDefaultOrientation(view.plane)
            node.SetOrientation(view.plane)
        scene.AddNode(node)
    return bool(missing)

"""The MRI and the CT side by side in three planes, with their fusion and a 3D view of each on the right."""

import slicer
from slicer.i18n import tr as _

from shapecontour.widgets.views import SIDE_BY_SIDE

MRI_VIEWS = ("LinkedMRI", "LinkedMRISagittal", "LinkedMRICoronal")
CT_VIEWS = ("LinkedCT", "LinkedCTSagittal", "LinkedCTCoronal")
FUSION_VIEW, MRI_3D, CT_3D = "LinkedFusion", "LinkedMRI3D", "LinkedCT3D"
PLANES = ("Axial", "Sagittal", "Coronal")
ROW_HEIGHTS = (420, 290, 290)
MRI_GROUP, CT_GROUP = 71, 72


def add_layout() -> None:
    """Slicer must know the layout before it opens a scene that was saved in it."""
    if not (manager := slicer.app.layoutManager()):
        return
    mri, ct = _("MRI"), _("CT")
    columns = (
        [_slice(name, plane, mri, "#5fb8d0", MRI_GROUP) for name, plane in zip(MRI_VIEWS, PLANES, strict=True)],
        [_slice(name, plane, ct, "#e0b84a", CT_GROUP) for name, plane in zip(CT_VIEWS, PLANES, strict=True)],
        [
            _slice(FUSION_VIEW, PLANES[0], _("Fusion"), "#a0c080", CT_GROUP),
            _three_d(MRI_3D, mri, MRI_GROUP),
            _three_d(CT_3D, ct, CT_GROUP),
        ],
    )
    rows = "".join(
        f'<item splitSize="{height}"><layout type="horizontal">{"".join(row)}</layout></item>'
        for height, *row in zip(ROW_HEIGHTS, *columns, strict=True)
    )
    node = manager.layoutLogic().GetLayoutNode()
    if not node.IsLayoutDescription(SIDE_BY_SIDE):
        node.AddLayoutDescription(SIDE_BY_SIDE, f'<layout type="vertical" split="true">{rows}</layout>')


def _slice(name: str, plane: str, label: str, colour: str, group: int) -> str:
    return _view("vtkMRMLSliceNode", name, orientation=plane, viewlabel=label, viewcolor=colour, viewgroup=group)


def _three_d(name: str, label: str, group: int) -> str:
    return _view("vtkMRMLViewNode", name, viewlabel=label, viewgroup=group)


def _view(class_name: str, name: str, **properties: object) -> str:
    listed = "".join(f'<property name="{key}" action="default">{value}</property>' for key, value in properties.items())
    return f'<item><view class="{class_name}" singletontag="{name}">{listed}</view></item>'

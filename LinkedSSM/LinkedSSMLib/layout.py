"""The MRI and the CT side by side, with their fusion and a 3D view of each below."""

import slicer

SIDE_BY_SIDE = 7301
MRI_VIEW, CT_VIEW, FUSION_VIEW, MRI_3D, CT_3D = "LinkedMRI", "LinkedCT", "LinkedFusion", "LinkedMRI3D", "LinkedCT3D"


def add_layout() -> None:
    """Slicer must know the layout before it opens a scene that was saved in it."""
    if not (manager := slicer.app.layoutManager()):
        return
    top = _slice(MRI_VIEW, "MRI", "#5fb8d0", 71) + _slice(CT_VIEW, "CT", "#e0b84a", 72)
    bottom = _three_d(MRI_3D, "MRI", 71) + _slice(FUSION_VIEW, "Fusion", "#a0c080", 72) + _three_d(CT_3D, "CT", 72)
    rows = "".join(
        f'<item splitSize="{size}"><layout type="horizontal">{row}</layout></item>'
        for row, size in ((top, 560), (bottom, 440))
    )
    node = manager.layoutLogic().GetLayoutNode()
    if not node.IsLayoutDescription(SIDE_BY_SIDE):
        node.AddLayoutDescription(SIDE_BY_SIDE, f'<layout type="vertical" split="true">{rows}</layout>')


def _slice(name: str, label: str, colour: str, group: int) -> str:
    return _view("vtkMRMLSliceNode", name, orientation="Axial", viewlabel=label, viewcolor=colour, viewgroup=group)


def _three_d(name: str, label: str, group: int) -> str:
    return _view("vtkMRMLViewNode", name, viewlabel=label, viewgroup=group)


def _view(class_name: str, name: str, **properties: object) -> str:
    listed = "".join(f'<property name="{key}" action="default">{value}</property>' for key, value in properties.items())
    return f'<item><view class="{class_name}" singletontag="{name}">{listed}</view></item>'

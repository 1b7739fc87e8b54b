"""Scenes of format 1, whose results and fusions did not record their inputs."""

from __future__ import annotations

from shapecontour.scene import inputs, space
from shapecontour.scene.models import digest_of, summary_of
from shapecontour.scene.nodes import Node, Scene, link, linked_node, nodes_of, recall, remember
from shapecontour.scene.point_structures import lattice_of
from shapecontour.scene.segmentations import (
    AUTOMATIC,
    SEGMENTATION,
    SURFACES,
    is_fitted,
    segment_id,
    segment_names,
    volume_of,
)
from shapecontour.scene.transforms import TRANSFORM, is_checked
from shapecontour.scene.volumes import grid_of, in_same_place, source_of


def upgrade(scene: Scene) -> None:
    """A result's surfaces as they were saved count as its automatic ones."""
    for node in nodes_of(scene, TRANSFORM):
        if is_checked(node) and recall(node, "Inputs") is None and (ct := linked_node(node, "CT")):
            inputs.record(node, inputs.snapshot(MRI=linked_node(node, "MRI"), CT=ct))
            remember(node, "AsChecked", inputs.fingerprint(node, ct))
    for node in nodes_of(scene, SEGMENTATION):
        if is_fitted(node) and recall(node, "Inputs") is None and (scan := volume_of(node)):
            link(node, AUTOMATIC, linked_node(node, SURFACES))
            inputs.record(node, _inputs_then(node, scan))
            if recall(node, "Planning") and (model := linked_node(node, "Model")):
                remember(node, "Days", _days_then(node, model))
            elif recall(node, "Names") is None and recall(node, "Scan") is None:
                names = segment_names(node)
                remember(node, "Names", [names.get(segment_id(position), "") for position in range(len(names))])


def _inputs_then(result: Node, scan: Node) -> inputs.Snapshot:
    """As they are now, except for a scan that has left the result's voxels, or a fusion that a user has moved."""
    fusion, lattice = linked_node(result, "Fusion"), lattice_of(result)
    made_from = inputs.snapshot(Scan=scan, MRI=linked_node(result, "MRIScan"), Fusion=inputs.Placed(fusion, scan))
    is_in_place = not lattice or in_same_place(lattice.corners(), grid_of(scan).corners())
    if not (is_in_place or space.has_acquisition_transform(scan)):
        made_from["Scan"] = scan, None, inputs.UNKNOWN
    if fusion and is_checked(fusion) and not space.Move(fusion.GetParentTransformNode(), space.frame_of(scan)).stays:
        made_from["Fusion"] = fusion, scan, inputs.UNKNOWN
    return made_from


def _days_then(result: Node, model: Node) -> list[str]:
    """If the model has changed since, the days ahead of the result's own."""
    days, source = summary_of(model)["days"], source_of(volume_of(result))
    labels, own = [day["label"] for day in days], source.iso_date or source.name
    has_learned = recall(result, "Digest") != digest_of(model) and own in labels[1:]
    return [day["fingerprint"] for day in (days[: labels.index(own, 1)] if has_learned else days)]

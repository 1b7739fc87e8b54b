"""Scenes of format 1, whose results and fusions did not record their inputs."""

from __future__ import annotations

from shapecontour.scene import inputs
from shapecontour.scene.models import digest_of, summary_of
from shapecontour.scene.nodes import Node, Scene, link, linked_node, nodes_of, recall, remember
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
from shapecontour.scene.volumes import source_of


def upgrade(scene: Scene) -> None:
    """The inputs are taken as they are now, and a result's surfaces as its automatic ones.

    A scan that was hardened without its contours is still noticed, by its place.
    """
    for node in nodes_of(scene, TRANSFORM):
        if is_checked(node) and recall(node, "Inputs") is None and (ct := linked_node(node, "CT")):
            inputs.record(node, inputs.snapshot(MRI=linked_node(node, "MRI"), CT=ct))
            remember(node, "AsChecked", inputs.fingerprint(node, ct))
    for node in nodes_of(scene, SEGMENTATION):
        if is_fitted(node) and recall(node, "Inputs") is None and (scan := volume_of(node)):
            link(node, AUTOMATIC, linked_node(node, SURFACES))
            fusion = inputs.Placed(linked_node(node, "Fusion"), scan)
            inputs.record(node, inputs.snapshot(Scan=scan, MRI=linked_node(node, "MRIScan"), Fusion=fusion))
            if recall(node, "Planning") and (model := linked_node(node, "Model")):
                remember(node, "Days", _days_then(node, model))
            elif recall(node, "Names") is None and recall(node, "Scan") is None:
                names = segment_names(node)
                remember(node, "Names", [names.get(segment_id(position), "") for position in range(len(names))])


def _days_then(result: Node, model: Node) -> list[str]:
    """If the model has changed since, the days ahead of the result's own."""
    days, source = summary_of(model)["days"], source_of(volume_of(result))
    labels, own = [day["label"] for day in days], source.iso_date or source.name
    has_learned = recall(result, "Digest") != digest_of(model) and own in labels[1:]
    return [day["fingerprint"] for day in (days[: labels.index(own, 1)] if has_learned else days)]

"""One LinkedSSM run: the nodes that it leaves, and its steps as a panel shows them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shapecontour import linked
from shapecontour.core.progress import Progress, Steps, relayed
from shapecontour.linked import MRI
from shapecontour.linked.shapes import Shape
from shapecontour.scene.nodes import Node, linked_node, recall
from shapecontour.scene.segmentations import volume_of


@dataclass(frozen=True)
class LinkedNodes:
    """The nodes of one run."""

    mri: Node | None
    ct: Node | None
    transform: Node | None

    @property
    def result(self) -> Node:
        """The segmentation that stands for the run: the CT's if there is one."""
        return self.ct or self.mri

    @classmethod
    def of(cls, result: Node) -> LinkedNodes:
        if recall(result, "Scan") == MRI:
            return cls(result, None, None)
        return cls(linked_node(result, MRI), result, linked_node(result, "Fusion"))


def scans_of(result: Node) -> tuple[Node | None, Node | None]:
    """The MRI and the CT that a result was made from."""
    if recall(result, "Scan") == MRI:
        return volume_of(result), None
    return linked_node(result, "MRIScan"), volume_of(result)


def shown_together(steps: Steps[linked.Segmentation]) -> Steps[linked.Segmentation]:
    """The fusion follows the MRI's fit, so that fit's shapes are held back until they can be shown on the CT too."""
    held: list[Progress] = []

    def hold(progress: Progress) -> Progress:
        if isinstance(progress.surfaces.get(MRI), Shape):
            held.append(progress)
        return Progress("Fusing the scans" if held else progress.stage, 0.6 * progress.fraction)

    result = yield from relayed(steps, hold)
    placement = result.outcome.placement
    assert placement
    for done, progress in enumerate(held):
        yield replace(placement.on_both(progress), fraction=0.6 + 0.4 * done / len(held))
    return result

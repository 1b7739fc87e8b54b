"""Two point lists kept as numbered pairs."""

from __future__ import annotations

from shapecontour.fusion.pairs import pair_up
from shapecontour.fusion.splines import CLICK_ERROR_MM
from shapecontour.io.landmarks import Landmarks
from shapecontour.scene.cases import landmarks_in
from shapecontour.scene.markups import add_point_list, labels_of, placed, points_on, set_points
from shapecontour.scene.nodes import Node, link, linked_node, nodes_of, recall, remember
from shapecontour.scene.parameters import Cell

COLOURS = ((0.2, 0.9, 1.0), (1.0, 0.8, 0.2))
SIDES = ("MRI landmarks", "CT landmarks")


class LandmarkPairs:
    """A point's label is its pair's number. The lists belong to one MRI and one CT."""

    def __init__(self, mri_points: Node, ct_points: Node) -> None:
        self.lists = mri_points, ct_points

    @classmethod
    def find(cls, mri: Node, ct: Node) -> LandmarkPairs | None:
        for ct_points in nodes_of(ct.GetScene(), "vtkMRMLMarkupsFiducialNode"):
            mri_points = linked_node(ct_points, "Partner")
            if mri_points and (linked_node(mri_points, "Scan"), linked_node(ct_points, "Scan")) == (mri, ct):
                return cls(mri_points, ct_points)
        return None

    @classmethod
    def add(cls, mri: Node, ct: Node) -> LandmarkPairs:
        lists = [add_point_list(*side, labelled=True) for side in zip((mri, ct), SIDES, COLOURS, strict=True)]
        for points, scan in zip(lists, (mri, ct), strict=True):
            link(points, "Scan", scan)
        link(lists[1], "Partner", lists[0])
        return cls(*lists)

    @property
    def scans(self) -> list[Node]:
        return [linked_node(points, "Scan") for points in self.lists]

    @property
    def numbers(self) -> list[str]:
        """Of the pairs that have both their points."""
        return [label for label in labels_of(self.lists[1]) if label in labels_of(self.lists[0])]

    @property
    def next_click(self) -> tuple[int, str]:
        """The side that the next point goes on, 0 for the MRI, and its number."""
        if waiting := [label for label in labels_of(self.lists[0]) if label not in labels_of(self.lists[1])]:
            return 1, waiting[0]
        return 0, str(max((int(label) for label in self.numbers if label.isdecimal()), default=0) + 1)

    def complete(self) -> list[Landmarks]:
        """The whole pairs on the MRI and on the CT, in the order of `numbers`."""
        numbers = self.numbers
        return [
            Landmarks(points_on(points, scan)[list(map(labels_of(points).index, numbers))], tuple(numbers))
            for points, scan in zip(self.lists, self.scans, strict=True)
        ]

    @staticmethod
    def state_of(points: Node) -> list[tuple[float, ...]]:
        return [tuple(points.GetNthControlPointPosition(index)) for index in placed(points)]

    def index_of(self, side: int, number: str) -> int | None:
        points = self.lists[side]
        return next((index for index in placed(points) if points.GetNthControlPointLabel(index) == number), None)

    def delete(self, number: str) -> None:
        for side, points in enumerate(self.lists):
            if (index := self.index_of(side, number)) is not None:
                points.RemoveNthControlPoint(index)

    def tidy(self) -> None:
        """A pair that has lost one point loses the other."""
        for number in set(recall(self.lists[1], "Pairs", [])) - set(self.numbers):
            self.delete(number)
        if recall(self.lists[1], "Pairs") != self.numbers:
            remember(self.lists[1], "Pairs", self.numbers)

    async def take(self, mri_points: Cell, ct_points: Cell) -> None:
        """Replace the pairs by copies of two point lists or files."""
        given = [await landmarks_in(*side) for side in zip((mri_points, ct_points), self.scans, strict=True)]
        pairs = pair_up(given[0], given[1], CLICK_ERROR_MM)
        numbers = [str(number + 1) for number in range(len(pairs))]
        remember(self.lists[1], "Pairs", numbers)
        for points, positions, scan in zip(self.lists, (pairs.mri, pairs.ct), self.scans, strict=True):
            set_points(points, positions, scan, numbers)
            for index, label in enumerate(pairs.labels):
                points.SetNthControlPointDescription(index, label)

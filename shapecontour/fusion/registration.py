"""Register an MRI to a CT by their images: find the place, then the pose, then the deformation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from shapecontour.errors import InputError
from shapecontour.fusion.deformation import Deformation
from shapecontour.fusion.likeness import CELL_MM, Evidence, Likeness
from shapecontour.fusion.pairs import Pairs
from shapecontour.fusion.search import Placement, ShiftSearch, shrunk
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.shape.progress import Progress, Steps

WIDEST_MM = 240.0
COARSE, FINE = (2, 2, 2), (3, 5, 5)
CLEAR_LEAD = 1.4
# Pitch differs most between couches. A half turn is a scan whose header mistakes prone for supine or feet for head.
TURNS_DEGREES = (
    (0, 0, 0),
    (15, 0, 0),
    (-15, 0, 0),
    (0, 0, 15),
    (0, 0, -15),
    (0, 15, 0),
    (0, -15, 0),
    (30, 0, 0),
    (-30, 0, 0),
    (0, 0, 180),
    (0, 180, 0),
    (180, 0, 0),
)
R = dict(n=(6, 6, 5), fine=(3, 5, 5))


@dataclass(frozen=True, eq=False)
class Scans:
    """The two scans at the resolution that registration works at, and the MRI point that matters most."""

    mri: Image
    ct: Image
    focus: np.ndarray

    @classmethod
    def of(cls, mri: Image, ct: Image, focus: np.ndarray) -> Scans:
        return cls(shrunk(mri, 1.7), shrunk(ct, 1.7), focus)

    def cells(self, rigid: np.ndarray) -> Grid:
        """Cells on the CT, along the MRI's axes, that cover what both scans show near the focus."""
        directions = self.mri.grid.directions
        boxes = [
            self.mri.grid.corners(),
            apply_affine(rigid, self.ct.grid.corners()),
            self.focus + WIDEST_MM / 2 * np.array([[-1], [1]]) * directions.sum(0),
        ]
        low = np.max([(box @ directions.T).min(0) for box in boxes], 0)
        high = np.min([(box @ directions.T).max(0) for box in boxes], 0)
        if (high - low < CELL_MM).any():
            raise InputError(
                f"{self.mri.source.name} and {self.ct.source.name} hardly overlap once aligned. "
                "Choose scans that both show the prostate, and check any landmarks."
            )
        box = apply_affine(np.linalg.inv(rigid), np.array([low, high]) @ directions)
        return Grid.covering(box, CELL_MM, -CELL_MM / 2, directions @ rigid[:3, :3])


def find_placement(scans: Scans) -> Steps[Placement]:
    """The rigid pose, from any offset. Other orientations are tried only while no place stands out."""
    search, tried = ShiftSearch(scans.ct, scans.mri), []
    for number, turn in enumerate(TURNS_DEGREES):
        yield Progress("Finding the MRI's place on the CT", number / len(TURNS_DEGREES))
        tried += search.best(Rotation.from_rotvec(turn, degrees=True).as_matrix())
        best = max(tried, key=lambda placement: placement.score)
        if best.lead >= CLEAR_LEAD:
            break
    return best


def register(
    scans: Scans, rigid: np.ndarray, pairs: Pairs | None, click_error: float, deform: bool = True
) -> Steps[tuple[Deformation, Evidence]]:
    deformation = Deformation(rigid, scans.cells(rigid))
    stages = ((COARSE, False, R["n"][0]), (COARSE, deform, R["n"][1]), (R["fine"], deform, R["n"][2]))
    likeness = None
    for stage, (division, deforming, steps) in enumerate(stages):
        if likeness is None or likeness.division != division:
            likeness = Likeness(scans.mri, scans.ct, deformation.cells, division)
        for step in range(steps):
            evidence = likeness.evidence(deformation.mapped(likeness.grid, likeness.points))
            moved = deformation.improve(evidence, pairs, click_error, deforming)
            yield Progress(
                "Matching soft tissue" if deforming else "Aligning the pelvis",
                (stage + step / steps) / len(stages),
                moved,
            )
    return deformation, evidence

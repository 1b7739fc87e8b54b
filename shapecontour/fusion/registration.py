"""Register an MRI to a CT by their images: find the place, then the pose, then the deformation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from shapecontour.fusion.deformation import Deformation
from shapecontour.fusion.likeness import BONE, CELL_MM, Evidence, Likeness
from shapecontour.fusion.pairs import Pairs
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.search import Placement, ShiftSearch
from shapecontour.geometry.mesh import apply_affine
from shapecontour.shape.progress import Progress, Steps, portion

# The sides of the boxes around the gland in which the scans are compared, and the voxels along each side of a cell.
WIDE_MM, COARSE = 240.0, (2, 2, 2)
CLOSE_MM, FINE = 160.0, (3, 5, 5)
CLEAR_LEAD = 2.0
# Headers are usually right, so a pose that contradicts them must score this many times higher.
HALF_TURN_HANDICAP, MIRROR_HANDICAP = 1.3, 1.02
# Pitch differs most between couches. A half turn is a header that mistakes prone for supine, or feet for head.
TURNS_DEGREES = (
    *(sign * np.array(turn) for turn in ((15, 0, 0), (0, 0, 15), (0, 15, 0), (30, 0, 0)) for sign in (1, -1)),
    *(180 * np.eye(3)),
)


@dataclass(frozen=True, eq=False)
class Match:
    deformation: Deformation
    explained: float
    """The share of the MRI's variance that the CT explains, over the cells where the CT shows an edge."""
    explained_at_bone: float


def find_placement(scans: Scans) -> Steps[Placement]:
    """The rigid pose, from any offset. Other orientations are tried only while no place stands out."""
    search = ShiftSearch(scans.ct, scans.mri)
    best = search.best(np.eye(3))
    for number, turn in enumerate(TURNS_DEGREES):
        yield Progress("Finding the MRI's place on the CT", number / len(TURNS_DEGREES))
        if best.lead >= CLEAR_LEAD:
            break
        turned = search.best(Rotation.from_rotvec(turn, degrees=True).as_matrix())
        if turned.score > best.score * (HALF_TURN_HANDICAP if max(turn) == 180 else 1):
            best = turned
    mirrored = search.best(best.matrix[:3, :3] * (-1, 1, 1))
    return replace(best, is_mirrored=mirrored.score > MIRROR_HANDICAP * best.score)


def register(scans: Scans, rigid: np.ndarray, pairs: Pairs | None) -> Steps[Match]:
    """Improve a pose that is right to about a centimetre: rigidly, then deformably, then in detail near the gland."""
    cells = scans.cells(rigid, WIDE_MM)
    deformation, wide = Deformation(rigid, cells), Likeness(scans.mri, scans.ct, cells, COARSE)

    def evidence_of(likeness: Likeness = wide) -> Evidence:
        return likeness.evidence(deformation.mapped(likeness.grid, likeness.points))

    def settle(stage: str, evidence: Callable[[], Evidence], deform: bool, most: int, still_mm: float) -> Steps[None]:
        for step in range(most):
            moved = deformation.improve(evidence(), pairs, deform)
            yield Progress(stage, 1 - 0.7**step, moved)
            if moved < still_mm and step > 1:
                break

    scans.require_overlap(evidence_of().seen.sum() > 30)
    yield from portion(settle("Aligning the pelvis", evidence_of, False, 20, 0.25), 0.0, 0.25)
    yield from portion(settle("Matching soft tissue", evidence_of, True, 12, 0.15), 0.25, 0.5)
    to_ct = np.linalg.inv(deformation.rigid)
    boxes = [
        cells.box_around(apply_affine(to_ct, box), -CELL_MM)
        for box in (scans.box(CLOSE_MM), scans.detail.grid.corners())
    ]
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(*boxes, strict=True))
    near = np.arange(len(deformation.centres)).reshape(cells.shape)[box].ravel()
    scans.require_overlap(len(near) > 0)
    close = Likeness(scans.detail, scans.ct, cells.part(box), FINE)

    def in_detail() -> Evidence:
        return evidence_of().overridden(near, evidence_of(close))

    yield from portion(settle("Refining around the gland", in_detail, True, 6, 0.08), 0.5, 1.0)
    final = evidence_of(close)
    shares = [
        float(np.average(final.explained, weights=final.seen**2 * np.minimum(contrast, 0.05) + 1e-12))
        for contrast in (close.contrast(), close.contrast(BONE))
    ]
    return Match(deformation, *shares)

"""Register an MRI to a CT by their images: find the place, then the pose, then the deformation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.errors import InputError
from shapecontour.fusion.deformation import Deformation
from shapecontour.fusion.pairs import Pairs
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.search import Peak, ShiftSearch
from shapecontour.fusion.similarity import BONE, CELL_MM, Evidence, SimilarityMetric
from shapecontour.geometry.levelset import bounding_box
from shapecontour.geometry.mesh import apply_affine

# The sides of the boxes around the gland in which the scans are compared, and the voxels along each side of a cell.
WIDE_MM, COARSE = 240.0, (2, 2, 2)
CLOSE_MM, FINE = 160.0, (3, 5, 5)
# In this window the couch vanishes, and skin and bone do not drown the edges between fat and muscle.
SEARCH_WINDOW_HU = (-200, 300)
CLEAR_LEAD = 2.0
# Headers are usually right, so a pose that contradicts them must score this many times higher.
HALF_TURN_HANDICAP = 1.3
MIRROR_SUSPICION = 0.9
CLEAR_EDGE = 0.05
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
    bone_bending_mm: float
    explained_if_mirrored: float = 0.0


def register_from_anywhere(scans: Scans) -> Steps[Match]:
    peak, mirrored = yield from portion(_find_pose(scans), 0.0, 0.1)
    match = yield from portion(register(scans, peak.matrix, None), 0.1, 0.9)
    # A pelvis is nearly symmetric, so a mirrored scan would otherwise fuse well, with every lesion on the wrong side.
    if mirrored.score > MIRROR_SUSPICION * peak.score:
        with suppress(InputError):
            rival = yield from portion(register(scans, mirrored.matrix, None), 0.9, 1.0)
            return replace(match, explained_if_mirrored=rival.explained)
    return match


def _find_pose(scans: Scans) -> Steps[tuple[Peak, Peak]]:
    """The best rigid pose and its mirror image. Other orientations are tried only while no place stands out."""
    body = scans.ct.crop(bounding_box(scans.ct.values > SEARCH_WINDOW_HU[0]))
    scans.require_overlap(min(body.grid.shape) > 2)
    search = ShiftSearch(body.with_values(np.clip(body.values, *SEARCH_WINDOW_HU)), scans.mri)
    best = search.best(np.eye(3))
    for number, turn in enumerate(TURNS_DEGREES):
        yield Progress("Finding the MRI's place on the CT", number / len(TURNS_DEGREES))
        if best.lead >= CLEAR_LEAD:
            break
        turned = search.best(Rotation.from_rotvec(turn, degrees=True).as_matrix())
        if turned.score > best.score * (HALF_TURN_HANDICAP if max(turn) == 180 else 1):
            best = turned
    return best, search.best(best.matrix[:3, :3] * (-1, 1, 1))


def register(scans: Scans, rigid: np.ndarray, pairs: Pairs | None) -> Steps[Match]:
    """Improve a pose that is right to about a centimetre: rigidly, then deformably, then in detail near the gland."""
    cells = scans.cells(rigid, WIDE_MM)
    deformation, wide = Deformation(rigid, cells), SimilarityMetric(scans.mri, scans.ct, cells, COARSE)

    def evidence_of(metric: SimilarityMetric = wide) -> Evidence:
        return metric.evidence(deformation.mapped(metric.grid, metric.points))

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
    close = SimilarityMetric(scans.detail, scans.ct, cells.crop(box), FINE)

    def in_detail() -> Evidence:
        return evidence_of().overridden(near, evidence_of(close))

    yield from portion(settle("Refining around the gland", in_detail, True, 6, 0.08), 0.5, 1.0)
    final = evidence_of(close)
    edges, bone = (
        final.seen**2 * np.minimum(contrast, CLEAR_EDGE) + 1e-12
        for contrast in (close.contrast(), close.contrast(BONE))
    )
    explained, at_bone = (float(np.average(final.explained, weights=weights)) for weights in (edges, bone))
    return Match(deformation, explained, at_bone, deformation.bending(near, bone))

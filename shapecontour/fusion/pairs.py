"""Landmarks of two scans as pairs, and the pairs that cannot be right."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from shapecontour.errors import InputError
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import rigid_fit, rigid_motions
from shapecontour.io.landmarks import Landmarks

FEWEST_PAIRS = 4
MOST_PAIRS = 300
SAME_POINT_MM = 0.5
THINNEST_SPREAD_MM = 3.0
# How far tissue moves between two scans beyond a rigid motion (per axis), and over what distance it moves together.
TISSUE_SHIFT_MM = 2.5
TISSUE_REACH_MM = 30.0
MOST_DEVIATIONS = 4.0


@dataclass(frozen=True, eq=False)
class Pairs:
    labels: tuple[str, ...]
    mri: np.ndarray
    ct: np.ndarray
    variance: float
    """Of the gap that two clicks leave between them, per axis, in square millimetres."""

    def __len__(self) -> int:
        return len(self.labels)

    def only(self, kept: np.ndarray) -> Pairs:
        return Pairs(tuple(np.array(self.labels)[kept].tolist()), self.mri[kept], self.ct[kept], self.variance)


def pair_up(mri: Landmarks, ct: Landmarks, click_error: float) -> Pairs:
    """By label if both sides have the same labels, otherwise in order."""
    mri_labels, ct_labels = ([label.strip().casefold() for label in side.labels] for side in (mri, ct))
    by_label = sorted(mri_labels) == sorted(set(ct_labels)) and len(mri_labels) == len(ct_labels)
    in_order = (len(mri_labels), mri.unplaced) == (len(ct_labels), ct.unplaced) and all(
        own == other or (own not in ct_labels and other not in mri_labels)
        for own, other in zip(mri_labels, ct_labels, strict=True)
    )
    if not (by_label or in_order):
        alone = [label for label in (*mri.labels, *ct.labels) if _only_in_one(label, mri_labels, ct_labels)]
        named = f" (no partner: {'; '.join(alone)})" if 0 < len(alone) < len(mri_labels) + len(ct_labels) else ""
        raise InputError(
            f"The {len(mri_labels)} MRI landmarks and {len(ct_labels)} CT landmarks cannot be paired{named}.",
            "Place each point on both scans, with the same name or in the same order.",
        )
    if not FEWEST_PAIRS <= len(ct_labels) <= MOST_PAIRS:
        raise InputError(
            f"There are {len(ct_labels)} landmark pairs, but {FEWEST_PAIRS} to {MOST_PAIRS} are needed.",
            "Place about 12 around the gland, or give none for automatic fusion.",
        )
    order = [mri_labels.index(label) for label in ct_labels] if by_label else list(range(len(ct_labels)))
    labels = tuple(
        own if own.casefold() == mri.labels[at].casefold() else f"{mri.labels[at]}/{own}"
        for own, at in zip(ct.labels, order, strict=True)
    )
    pairs = Pairs(labels, np.asarray(mri.points, float)[order], np.asarray(ct.points, float), 2 * click_error**2)
    require_spread(pairs)
    return pairs


def require_spread(pairs: Pairs) -> None:
    for scan, points in (("MRI", pairs.mri), ("CT", pairs.ct)):
        repeated = np.argwhere(np.triu(cdist(points, points) < SAME_POINT_MM, 1))
        if len(repeated):
            first, second = (pairs.labels[at] for at in repeated[0])
            raise InputError(f"Landmarks {first} and {second} are the same point on the {scan}.", "Move or delete one.")
        if np.linalg.svd(points - points.mean(0), compute_uv=False)[-1] < THINNEST_SPREAD_MM * np.sqrt(len(points) / 4):
            raise InputError(
                f"The {scan} landmarks lie in one plane, which says nothing of the anatomy above or below it.",
                "Add pairs on other slices.",
            )


def find_problems(pairs: Pairs) -> dict[int, str]:
    """The pairs that the others contradict, each with "misplaced" or "swapped with ..."."""
    limit = MOST_DEVIATIONS * np.sqrt(2 * TISSUE_SHIFT_MM**2 + pairs.variance)
    # Distances between points need no fit, so gross errors cannot drag the judge along with them.
    disagreement = np.abs(cdist(pairs.mri, pairs.mri) - cdist(pairs.ct, pairs.ct)) > 2 * limit
    kept = np.ones(len(pairs), bool)
    while (votes := (disagreement & kept).sum(1) * kept).any():
        kept[votes.argmax()] = False
    while (
        kept.sum() >= FEWEST_PAIRS and (residuals := _standardised_residuals(pairs.only(kept))).max() > MOST_DEVIATIONS
    ):
        kept[np.flatnonzero(kept)[residuals.argmax()]] = False
    for at in np.flatnonzero(~kept):
        kept[at] = True
        kept[at] = _standardised_residuals(pairs.only(kept)).max() <= MOST_DEVIATIONS
    if kept.sum() < max(FEWEST_PAIRS, 0.6 * len(pairs)):
        raise InputError(
            f"The landmark pairs contradict each other, first of all {', '.join(pairs.only(~kept).labels[:4])}.",
            "Check that both lists have the same order, and that left and right are not exchanged.",
        )
    gaps = cdist(apply_affine(rigid_fit(pairs.ct[kept], pairs.mri[kept]), pairs.ct), pairs.mri)
    problems = {}
    for at in np.flatnonzero(~kept):
        other = gaps[at].argmin()
        swapped = other != at and gaps[at, other] < limit and gaps[other].argmin() == at
        problems[int(at)] = f"swapped with {pairs.labels[other]}" if swapped else "misplaced"
    return problems


def _standardised_residuals(pairs: Pairs) -> np.ndarray:
    """How many standard deviations each pair lies from where a rigid motion and a smooth shift of the others put it."""
    count = len(pairs)
    shifts = apply_affine(np.linalg.inv(rigid_fit(pairs.ct, pairs.mri)), pairs.mri) - pairs.ct
    tissue = TISSUE_SHIFT_MM**2 * np.exp(-cdist(pairs.ct, pairs.ct, "sqeuclidean") / (2 * TISSUE_REACH_MM**2))
    motions = rigid_motions((pairs.ct - pairs.ct.mean(0)) / 100).reshape(3 * count, 6)
    covariance = np.kron(tissue + pairs.variance * np.eye(count), np.eye(3)) + 100**2 * motions @ motions.T
    precision = np.linalg.inv(covariance)
    pulls = (precision @ shifts.ravel()).reshape(count, 3)
    own = precision.reshape(count, 3, count, 3)[np.arange(count), :, np.arange(count)]
    return np.asarray(np.sqrt(np.einsum("ni,nij,nj->n", pulls, np.linalg.inv(own), pulls)))


def _only_in_one(label: str, first: list[str], second: list[str]) -> bool:
    return (label.strip().casefold() in first) != (label.strip().casefold() in second)

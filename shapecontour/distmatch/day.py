"""What one contoured scan teaches a model."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from shapecontour.geometry.image import Image


@dataclass(frozen=True, eq=False)
class Day:
    """What one scan taught, in the model's frame. Rows for structures follow the model's order."""

    label: str
    fingerprint: str
    notes: tuple[str, ...]
    weights: np.ndarray
    """The deformation that carries the template's tissue onto this scan's."""
    offsets: np.ndarray
    """From each carried vertex to the drawn outline. Observers' slips land here, and average out over days."""
    observations: tuple[np.ndarray, ...]
    volumes: np.ndarray
    centroids: np.ndarray
    shares_inside: np.ndarray
    gas_overhang: np.ndarray
    rings: np.ndarray
    histograms: np.ndarray
    other_patient: bool = False
    """Whether its scan or its contours had another patient ID than the rest."""


@dataclass(frozen=True, eq=False)
class Planning:
    """The scan that gave the model its frame, and that shifts are measured from. It stays if its day is taken out."""

    label: str
    fingerprint: str
    centroids: np.ndarray

    @classmethod
    def of(cls, day: Day) -> Planning:
        return cls(day.label, day.fingerprint, day.centroids)


def fingerprint(ct: Image) -> str:
    """Tells one scan from another by its place and some of its voxels, however they are stored, and says no more."""
    summary = np.concatenate([np.sort(ct.grid.corners(), 0).ravel(), ct.upright().values[::3, ::7, ::7].ravel()])
    return hashlib.sha256(summary.round().astype(np.int32).tobytes()).hexdigest()[:16]

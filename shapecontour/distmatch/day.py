"""What one contoured scan teaches a model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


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

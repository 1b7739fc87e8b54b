"""The connected parts of a mask."""

from __future__ import annotations

import numpy as np
from scipy import ndimage


def largest_part(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return commonest_part(labels, labels)


def commonest_part(labels: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """The mask of the label, other than 0, that is commonest among `sampled`."""
    return np.asarray(labels == 1 + np.bincount(sampled.astype(int, copy=False).ravel(), minlength=2)[1:].argmax())


def joined_to_edge(mask: np.ndarray, diagonally: bool = False) -> np.ndarray:
    """What of a mask is connected, within its own slice, to that slice's edge."""
    within_slices = np.pad(ndimage.generate_binary_structure(2, 2 if diagonally else 1)[None], ((1, 1), (0, 0), (0, 0)))
    labels, _ = ndimage.label(np.pad(mask, ((0, 0), (1, 1), (1, 1)), constant_values=True), within_slices)
    return np.asarray((labels == labels[:, :1, :1])[:, 1:-1, 1:-1])

"""Averaging outlines of one organ, of which the planning day's may be the most careful."""

from __future__ import annotations

import numpy as np


def consensus(planned: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The James-Stein estimate of the true offsets, shaped (vertex, xyz), from two or more `later` days' offsets.

    The later days' scatter says how far their mean would lie from a perfect planning outline. Only what it lies
    farther than that is taken to be the planning outline's error.
    """
    change = later.mean(0) - planned
    by_chance = later.var(0, ddof=1).mean() / len(later)
    return np.asarray(planned + change * np.clip(1 - by_chance / max(np.mean(change**2), 1e-9), 0, 1))

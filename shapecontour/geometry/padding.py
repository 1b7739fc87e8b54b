"""Telling a CT's scanned voxels from the padding around its field of view."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.image import Image


def scanned_voxels(ct: Image) -> np.ndarray:
    """Whether each voxel was scanned, whatever values the padding has.

    Padding is constant and a field of view is convex. So along each line from the patient's right to his left, what
    was scanned runs from the first voxel that differs from both of its neighbours to the last such voxel.
    """
    axis = int(np.abs(ct.grid.directions[:, 0]).argmax())
    lines = np.moveaxis(ct.values, axis, -1)
    changes = np.pad(lines[..., 1:] != lines[..., :-1], [(0, 0), (0, 0), (1, 1)], mode="edge")
    varying = changes[..., 1:] & changes[..., :-1]
    after_first = np.logical_or.accumulate(varying, -1)
    before_last = np.logical_or.accumulate(varying[..., ::-1], -1)[..., ::-1]
    return np.moveaxis(after_first & before_last, -1, axis)

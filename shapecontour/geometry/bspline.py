"""Any smooth deformation as an ITK B-spline transform."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy
import SimpleITK as sitk

from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

FADE_MM = 40.0


def deformable_transform(matrix: np.ndarray, shift_on: Callable[[Grid], np.ndarray], domain: Grid) -> sitk.Transform:
    """`matrix` applied after the shifts that `shift_on` gives for a grid, stored as a cubic B-spline.

    Past `domain` the shifts fade out, as ITK would otherwise tear the anatomy at the B-spline's edge.
    """
    fading = int(np.ceil(FADE_MM / domain.spacing.min()))
    nodes = domain.padded(fading + 3)
    coefficients = shift_on(nodes)
    for axis, size in enumerate(nodes.shape):
        from_edge = np.minimum(np.arange(size), np.arange(size)[::-1])
        fade = np.sin(np.pi / 2 * np.clip((from_edge - 2) / fading, 0, 1)) ** 2
        coefficients = scipy.ndimage.spline_filter1d(coefficients, axis=axis) * fade.reshape(-1, *[1] * (3 - axis))
    spline = sitk.BSplineTransform([Image(coefficients[..., k].copy(), nodes).to_sitk() for k in range(3)], 3)
    return sitk.CompositeTransform([affine_transform(matrix), spline])

"""MRI to CT registration. Every transform maps points of the CT to points of the MRI."""

from shapecontour.fusion.pipeline import Fusion, fuse
from shapecontour.fusion.splines import PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import (
    carry_region,
    carry_structure,
    check_transform_output,
    read_transform,
    to_ct,
    to_mri,
    write_transform,
)

__all__ = [
    "Fusion",
    "PairError",
    "SplineFit",
    "carry_region",
    "carry_structure",
    "check_transform_output",
    "fit_spline",
    "fuse",
    "read_transform",
    "to_ct",
    "to_mri",
    "write_transform",
]

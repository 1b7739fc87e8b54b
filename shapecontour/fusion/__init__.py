"""MRI to CT registration. Every transform maps points of the CT to points of the MRI."""

from shapecontour.fusion.carrying import carry_region, carry_structure
from shapecontour.fusion.files import fuse_files
from shapecontour.fusion.pipeline import Fusion, carry_structures, find_gland, fuse, review_transform
from shapecontour.fusion.splines import PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import (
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
    "carry_structures",
    "check_transform_output",
    "find_gland",
    "fit_spline",
    "fuse",
    "fuse_files",
    "read_transform",
    "review_transform",
    "to_ct",
    "to_mri",
    "write_transform",
]

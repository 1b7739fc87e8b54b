"""MRI to CT registration. Every transform maps points of the CT to points of the MRI."""

from shapecontour.fusion.carrying import carry_region, carry_structure
from shapecontour.fusion.jobs import carry_structures, find_gland, fuse, fuse_files, review_transform
from shapecontour.fusion.result import Fusion
from shapecontour.fusion.splines import PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import read_transform, to_ct, to_mri

__all__ = [
    "Fusion",
    "PairError",
    "SplineFit",
    "carry_region",
    "carry_structure",
    "carry_structures",
    "find_gland",
    "fit_spline",
    "fuse",
    "fuse_files",
    "read_transform",
    "review_transform",
    "to_ct",
    "to_mri",
]

"""Thin-plate splines through landmark pairs: one in 3D, or the paper's one for each matched slice."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy
import SimpleITK as sitk

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.fusion.pairs import Pairs, find_problems, pair_up, require_spread
from shapecontour.fusion.transforms import jacobian_range_of
from shapecontour.geometry.bspline import deformable_transform
from shapecontour.geometry.grid import AXIAL, Grid
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.landmarks import PointList, read_landmarks

Shift: TypeAlias = Callable[[np.ndarray], np.ndarray]

CLICK_ERROR_MM = 1.0
# Smoothing for each square millimetre of click variance, in the units of each kernel.
SMOOTHING = {"3d": 3.0, "2d": 100.0}
STIFFENINGS = (1.0, 10.0, 100.0, 1e4)
LEAST_JACOBIAN = 0.2
SLICE_GAPS_MM = (0.3, 1.0, 2.0, 3.0, 4.0)
THICKEST_SLICE_MM = 7.0
OFF_SLICE = "on no matched slice"


@dataclass(frozen=True)
class PairError:
    label: str
    residual_mm: float
    leave_one_out_mm: float | None
    """How far the pair lies from the spline through the others; None if they are too few for one."""
    problem: str = ""
    """Why the pair was left out: "misplaced", "swapped with ..." or "on no matched slice"."""


@dataclass(frozen=True, eq=False)
class SplineFit:
    """A map from CT points to MRI points: `rigid` applied after a smooth `shift`.

    The 3D spline equals a vtkThinPlateSplineTransform with basis R from `ct_points` to `smoothed_mri_points`.
    """

    given: Pairs
    used: Pairs
    rigid: np.ndarray
    shift: Shift
    pairs: tuple[PairError, ...]
    jacobian_range: tuple[float, float]
    flags: tuple[Flag, ...]

    @property
    def ct_points(self) -> np.ndarray:
        return self.used.ct

    @property
    def smoothed_mri_points(self) -> np.ndarray:
        return self.to_mri(self.used.ct)

    def to_mri(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(self.rigid, points + self.shift(points))

    def to_transform(self, domain: Grid | None = None) -> sitk.Transform:
        """As an ITK transform that follows the spline on `domain`, by default the surroundings of the landmarks."""
        return deformable_transform(
            self.rigid,
            lambda grid: self.shift(grid.points().reshape(-1, 3)).reshape(*grid.shape, 3),
            domain or Grid.covering(self.used.ct, 8.0, margin=30),
        )


def fit_spline(
    mri: PointList,
    ct: PointList,
    spline: str = "3d",
    click_error: float = CLICK_ERROR_MM,
    ct_directions: np.ndarray = AXIAL,
) -> SplineFit:
    """The smoothing spline through the pairs that agree. `click_error` is in millimetres per axis."""
    if spline not in SMOOTHING:
        raise InputError(f"There is no spline called {spline!r}.", "Choose 3d or 2d.")
    if not 0 < click_error <= 10:
        raise InputError(f"A click error of {click_error} mm cannot be used.", "Give one above 0 and up to 10.")
    given = pair_up(read_landmarks(mri), read_landmarks(ct), click_error)
    problems = find_problems(given)
    kept = np.array([at not in problems for at in range(len(given))])
    require_spread(given.only(kept))
    slices = np.where(kept, 0, -1)
    if spline == "2d":
        slices[kept] = _matched_slices(given.ct[kept] @ ct_directions.T)
        problems |= dict.fromkeys(np.flatnonzero(kept & (slices < 0)).tolist(), OFF_SLICE)
    rigid = rigid_fit(given.ct[kept], given.mri[kept])
    shifts = apply_affine(np.linalg.inv(rigid), given.mri) - given.ct

    def fitted(slices: np.ndarray, stiffening: float) -> Shift:
        smoothing = SMOOTHING[spline] * given.variance * stiffening
        if spline == "2d":
            return _slice_splines(given.ct, shifts, slices, ct_directions, smoothing)
        return scipy.interpolate.RBFInterpolator(
            given.ct[slices >= 0], shifts[slices >= 0], None, smoothing, "linear", degree=1
        )

    lattice = Grid.covering(given.ct[kept], np.maximum(np.ptp(given.ct[kept], axis=0)[::-1] / 20, 2), margin=5)
    nodes = lattice.points().reshape(-1, 3)
    for stiffening in STIFFENINGS:
        shift = fitted(slices, stiffening)
        jacobians = jacobian_range_of((nodes + shift(nodes)).reshape(*lattice.shape, 3), lattice)
        if jacobians[0] >= LEAST_JACOBIAN:
            break
    else:
        raise InputError(
            "The landmarks fold or mirror the anatomy, however much the spline is smoothed.",
            "Check that left and right are not exchanged, and spread the pairs more widely.",
        )

    def left_out(at: int) -> float | None:
        others = np.where(np.arange(len(given)) == at, -1, slices)
        if spline == "2d" and np.sum(others == slices[at]) < 3:
            others[others == slices[at]] = -1
        if np.sum(others >= 0) < (3 if spline == "2d" else 4):
            return None
        try:
            return float(np.linalg.norm(fitted(others, stiffening)(given.ct[[at]]) - shifts[at]))
        except np.linalg.LinAlgError:
            return None

    residuals = np.linalg.norm(shift(given.ct) - shifts, axis=1)
    errors = tuple(
        PairError(label, float(residuals[at]), left_out(at), problems.get(at, ""))
        for at, label in enumerate(given.labels)
    )
    flags = [
        Flag(
            "landmark-left-out",
            f"Landmark pair {error.label} looks {error.problem} ({error.residual_mm:.0f} mm off) and was left out.",
        )
        for error in errors
        if error.problem not in ("", OFF_SLICE)
    ]
    if stiffening > 1:
        flags.append(
            Flag(
                "fusion-reduced",
                "The landmarks would have folded the anatomy, so the spline was smoothed more. Check close pairs.",
            )
        )
    return SplineFit(given, given.only(slices >= 0), rigid, shift, errors, jacobians, tuple(flags))


def _matched_slices(along: np.ndarray) -> np.ndarray:
    """Each point's slice, numbered upwards; -1 unless three points that span an area share it."""
    order = np.argsort(along[:, 0])
    groupings = []
    for gap in SLICE_GAPS_MM:
        slices = np.empty(len(along), int)
        slices[order] = np.cumsum(np.diff(along[order, 0], prepend=along[order[0], 0]) > gap)
        for number in np.unique(slices):
            points = along[slices == number]
            in_plane = np.linalg.svd(points[:, 1:] - points[:, 1:].mean(0), compute_uv=False)
            if len(points) < 3 or in_plane[-1] < 5 or np.ptp(points[:, 0]) > THICKEST_SLICE_MM:
                slices[slices == number] = -1
        groupings.append(slices)
    best = max(groupings, key=lambda slices: np.sum(slices >= 0))
    if best.max() < 0:
        raise InputError(
            "2D splines need CT slices that each hold three or more landmarks, not on one line.",
            "Place them so, or choose the 3D spline.",
        )
    return best


def _slice_splines(
    points: np.ndarray, shifts: np.ndarray, slices: np.ndarray, directions: np.ndarray, smoothing: float
) -> Shift:
    """A 2D spline on each slice, blended linearly between slices; the outermost hold beyond them."""
    along = points @ directions.T
    members = [slices == number for number in np.unique(slices[slices >= 0])]
    heights = [along[on, 0].mean() for on in members]
    splines = [
        scipy.interpolate.RBFInterpolator(along[on, 1:], shifts[on], None, smoothing, "thin_plate_spline")
        for on in members
    ]

    def shift(wanted: np.ndarray) -> np.ndarray:
        at, blended = wanted @ directions.T, np.zeros(wanted.shape)
        for own, spline in zip(np.eye(len(heights)), splines, strict=True):
            share = np.interp(at[:, 0], heights, own)
            blended[share > 0] += share[share > 0, None] * spline(at[share > 0, 1:])
        return blended

    return shift

"""From an MRI and a CT to a checked transform between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.errors import public
from shapecontour.fusion import review
from shapecontour.fusion.between_mris import align_mris
from shapecontour.fusion.registration import register, register_from_anywhere
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.splines import LEAST_JACOBIAN, PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import followed_by, jacobian_range, require_usable, shared_points, to_mri
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.landmarks import Landmarks
from shapecontour.io.transforms import write_transform

UNFOLDING_SHARE = 0.7
"""How much of a deformation that folds is kept for the next try."""


@dataclass(frozen=True, eq=False, repr=False)
class Fusion:
    transform: sitk.Transform
    """From points of the CT to points of the MRI."""
    jacobian_range: tuple[float, float]
    """The least and greatest ratio of MRI volume to CT volume where both scans show the patient."""
    flags: tuple[Flag, ...]
    """Reasons to check the result, in plain words; empty when there are none."""
    mri: Image
    ct: Image
    pairs: tuple[PairError, ...] = ()
    """Residuals are those of `transform`; leave-one-out errors are those of the spline before any refinement."""
    seconds: float = 0.0

    def __repr__(self) -> str:
        codes = ", ".join(flag.code for flag in self.flags) or "none"
        return f"<Fusion: Jacobian {self.jacobian_range[0]:.2f} to {self.jacobian_range[1]:.2f}; flags: {codes}>"

    @public
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the transform as `.h5` or `.tfm` for ITK and Slicer, a `.nrrd` field or a `.dcm` registration."""
        write_transform(self.transform, Path(path), self.ct, self.mri.source, overwrite)


def fused_by_default(
    mri: Image, ct: Image, planning_mri: Image | None, landmarks: tuple[Landmarks, Landmarks] | None, gland: Region
) -> Steps[Fusion]:
    spline = fit_spline(*landmarks, ct_directions=ct.grid.directions) if landmarks else None
    return fused(mri, ct, planning_mri, spline, gland, refine=True)


def fused(
    mri: Image, ct: Image, planning_mri: Image | None, fit: SplineFit | None, gland: Region | None, refine: bool
) -> Steps[Fusion]:
    if fit:
        review.require_on_scans(fit.used, planning_mri or mri, ct)
    scans, to_diagnostic, flags = yield from _scans(mri, ct, planning_mri, gland)
    flags = [*(fit.flags if fit else ()), *flags]
    # Even a spline that is to stay as it is gets a second opinion from the images.
    steps = register(scans, fit.rigid, fit.used if refine else None) if fit else register_from_anywhere(scans)
    match = yield from portion(steps, 0.25, 0.95)
    yield Progress("Checking the fusion", 0.95)
    deformation = match.deformation
    flags += review.images(match, scans)
    if fit and not refine:
        transform = fit.to_transform(deformation.cells)
        flags += review.second_opinion(transform, match, scans)
    else:
        while (
            jacobian_range(transform := deformation.to_transform(), deformation.cells.corners(), 8)[0] < LEAST_JACOBIAN
        ):
            deformation.weights *= UNFOLDING_SHARE
            flags.append(
                Flag(
                    "fusion-reduced",
                    "Matching the images would have folded the anatomy, so the deformation was reduced.",
                )
            )
    pairs: tuple[PairError, ...] = ()
    if fit:
        residuals = np.linalg.norm(to_mri(fit.given.ct, transform) - fit.given.mri, axis=1)
        pairs = tuple(replace(pair, residual_mm=float(gap)) for pair, gap in zip(fit.pairs, residuals, strict=True))
        flags += review.landmarks(pairs, fit.used.variance)
    if planning_mri:
        transform = followed_by(transform, to_diagnostic)
    jacobians = require_usable(transform, mri, ct, "The fusion", spacing=6.0)
    flags += review.outcome(transform, mri, ct, gland)
    return Fusion(transform, jacobians, as_flags(flags), mri, ct, pairs)


def reviewed(
    transform: sitk.Transform, mri: Image, ct: Image, gland: Region | None, planning_mri: Image | None = None
) -> Steps[Fusion]:
    """A transform from elsewhere, checked against what the images say, the planning MRI's too if there is one."""
    jacobians = require_usable(transform, mri, ct, "The transform")
    scans, to_diagnostic, flags = yield from _scans(mri, ct, planning_mri, gland)
    to_wide = followed_by(transform, np.linalg.inv(to_diagnostic)) if planning_mri else transform
    shared = shared_points(transform, mri, ct)
    match = yield from portion(register(scans, rigid_fit(shared, to_mri(shared, to_wide)), None), 0.25, 1.0)
    flags += [*review.images(match, scans), *review.second_opinion(to_wide, match, scans)]
    return Fusion(transform, jacobians, as_flags(flags, review.outcome(transform, mri, ct, gland)), mri, ct)


def _scans(
    mri: Image, ct: Image, planning_mri: Image | None, gland: Region | None
) -> Steps[tuple[Scans, np.ndarray, list[Flag]]]:
    """The scans to register, the matrix from the wider MRI's points to those of `mri`, and the flags on that."""
    scans = Scans.of(mri, ct, gland)
    if not planning_mri:
        return scans, np.eye(4), []
    to_diagnostic, correlation = yield from portion(align_mris(planning_mri, mri), 0.0, 0.25)
    flags = as_flags(planning_mri.source.notes, review.two_mris(to_diagnostic, correlation))
    return scans.through(planning_mri, np.linalg.inv(to_diagnostic)), to_diagnostic, list(flags)

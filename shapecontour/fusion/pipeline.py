"""From an MRI and a CT to a checked transform between them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.fusion import review
from shapecontour.fusion.between_mris import align_mris
from shapecontour.fusion.gland import AtGland
from shapecontour.fusion.registration import Match, register, register_from_anywhere
from shapecontour.fusion.result import Fusion
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.splines import LEAST_JACOBIAN, PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import followed_by, jacobian_range, require_usable, shared_points, to_mri
from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine, lengths
from shapecontour.geometry.region import Region
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.landmarks import Landmarks

UNFOLDING_SHARE = 0.7
"""How much of a deformation that folds is kept for the next try."""


def fused_by_default(
    mri: Image, ct: Image, planning_mri: Image | None, landmarks: tuple[Landmarks, Landmarks] | None, gland: Region
) -> Steps[Fusion]:
    spline = fit_spline(*landmarks, ct_directions=ct.grid.directions) if landmarks else None
    return fused(mri, ct, planning_mri, spline, gland, refine=True)


def fused(
    mri: Image,
    ct: Image,
    planning_mri: Image | None,
    fit: SplineFit | None,
    gland: Region | None,
    refine: bool,
    rigid: bool = False,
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
    if fit:
        flags += review.landmarks(_pair_errors(fit, transform, np.eye(4)), fit.used.variance)
    if planning_mri:
        transform = followed_by(transform, to_diagnostic)
    jacobians = require_usable(transform, mri, ct, "The fusion", spacing=6.0)
    at_gland = AtGland.of(transform, mri, ct, gland)
    flags += review.outcome(transform, mri, ct, at_gland)
    residuals = np.zeros(1)
    if fit and not refine:
        flags += review.second_opinion(residuals := _residuals(at_gland, match, to_diagnostic))
    if rigid:
        flags += review.rigid_match(at_gland)
        transform, jacobians = affine_transform(at_gland.rigid), (1.0, 1.0)
        at_gland = AtGland.of(transform, mri, ct, gland)
        residuals = _residuals(at_gland, match, to_diagnostic)
    pairs = _pair_errors(fit, transform, to_diagnostic) if fit else ()
    return Fusion(transform, jacobians, as_flags(flags), mri, ct, at_gland, residuals, match.explained, pairs)


def reviewed(
    transform: sitk.Transform, mri: Image, ct: Image, gland: Region | None, planning_mri: Image | None = None
) -> Steps[Fusion]:
    """A transform from elsewhere, checked against what the images say, the planning MRI's too if there is one."""
    jacobians = require_usable(transform, mri, ct, "The transform")
    scans, to_diagnostic, flags = yield from _scans(mri, ct, planning_mri, gland)
    to_wide = followed_by(transform, np.linalg.inv(to_diagnostic)) if planning_mri else transform
    shared = shared_points(transform, mri, ct)
    match = yield from portion(register(scans, rigid_fit(shared, to_mri(shared, to_wide)), None), 0.25, 1.0)
    at_gland = AtGland.of(transform, mri, ct, gland)
    residuals = _residuals(at_gland, match, to_diagnostic)
    flags += [
        *review.images(match, scans),
        *review.second_opinion(residuals),
        *review.outcome(transform, mri, ct, at_gland),
    ]
    return Fusion(transform, jacobians, as_flags(flags), mri, ct, at_gland, residuals, match.explained)


def _residuals(gland: AtGland, match: Match, to_diagnostic: np.ndarray) -> np.ndarray:
    """How far the images' own match lies from the fusion at each vertex of the gland."""
    matched = apply_affine(to_diagnostic, to_mri(gland.on_ct.vertices, match.deformation.to_transform()))
    return lengths(matched - gland.on_mri.vertices)


def _pair_errors(fit: SplineFit, transform: sitk.Transform, to_diagnostic: np.ndarray) -> tuple[PairError, ...]:
    gaps = lengths(to_mri(fit.given.ct, transform) - apply_affine(to_diagnostic, fit.given.mri))
    return tuple(replace(pair, residual_mm=float(gap)) for pair, gap in zip(fit.pairs, gaps, strict=True))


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

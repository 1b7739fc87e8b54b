"""The whole job: from an MRI and a CT to a checked transform between them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from shapecontour.core.checks import require_on_image, require_scan, share_outside
from shapecontour.core.patient import require_same_patient
from shapecontour.core.progress import Progress, Steps, portion, timed
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.fusion import review
from shapecontour.fusion.between_mris import align_mris
from shapecontour.fusion.carrying import carry_structure
from shapecontour.fusion.registration import register, register_from_anywhere
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.splines import CLICK_ERROR_MM, LEAST_JACOBIAN, PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import followed_by, jacobian_range, require_usable, shared_points, to_mri
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.contouring import Contouring
from shapecontour.io.landmarks import Landmarks
from shapecontour.io.picking import candidates


@dataclass(frozen=True, eq=False)
class Fusion:
    transform: sitk.Transform
    """From points of the CT to points of the MRI."""
    jacobian_range: tuple[float, float]
    """The least and greatest ratio of MRI volume to CT volume where both scans show the patient."""
    flags: tuple[str, ...]
    """Reasons to check the result, in plain words; empty when there are none."""
    pairs: tuple[PairError, ...] = ()
    """Residuals are those of `transform`; leave-one-out errors are those of the spline before any refinement."""
    seconds: float = 0.0


def fuse(
    mri: Image,
    ct: Image,
    *,
    planning_mri: Image | None = None,
    landmarks: tuple[Landmarks, Landmarks] | None = None,
    gland: Region | None = None,
    spline: str = "3d",
    refine: bool = True,
    click_error: float = CLICK_ERROR_MM,
    allow_different_patient: bool = False,
) -> Steps[Fusion]:
    """Register `mri` to `ct`, through `planning_mri` if there is one.

    `landmarks` are those of the MRI (the planning MRI if given) and of the CT; without them the fusion is automatic.
    The images refine a 3D spline unless `refine` is False; 2D splines stay as published. `gland` lies on `mri`.
    """
    mris = [mri, planning_mri] if planning_mri else [mri]
    _require_scans(mris, ct, gland, allow_different_patient)
    if landmarks is None and (spline != "3d" or not refine):
        raise InputError("A spline alone needs landmarks. Give them, or keep the defaults for automatic fusion.")
    fit = fit_spline(*landmarks, spline, click_error, ct.grid.directions) if landmarks else None
    if fit:
        review.require_on_scans(fit.used, mris[-1], ct)
    fusion, seconds = yield from timed(_fuse(mri, ct, planning_mri, fit, gland, refine and spline == "3d"))
    return replace(fusion, seconds=seconds)


def review_transform(
    transform: sitk.Transform,
    mri: Image,
    ct: Image,
    *,
    gland: Region | None = None,
    allow_different_patient: bool = False,
) -> Steps[Fusion]:
    """A transform from elsewhere, unchanged, with the refusals and flags that `fuse` would give it."""
    _require_scans([mri], ct, gland, allow_different_patient)
    fusion, seconds = yield from timed(_review_transform(transform, mri, ct, gland))
    return replace(fusion, seconds=seconds)


def find_gland(structures: Sequence[Structure]) -> Region | None:
    """The prostate, if it is among the structures by name."""
    return next((found.region for found in candidates(structures, "Prostate") if not found.region.is_empty), None)


def carry_structures(
    structures: Sequence[Structure], fusion: Fusion, mri: Image, ct: Image, earlier_flags: Sequence[str] = ()
) -> Contouring:
    """The MRI's structures on the CT. `earlier_flags` are flags that they already had, which stay with them."""
    started, flags = time.perf_counter(), [*earlier_flags, *fusion.flags]
    for structure in structures:
        outside = 0.0 if structure.region.is_empty else share_outside(structure.region, mri.grid)
        if outside > 0.99:
            require_on_image(structure, mri)
        if outside > 0.5:
            flags.append(f"{structure.name} lies mostly outside the MRI, where the fusion is a guess.")
    carried = tuple(carry_structure(structure, fusion.transform, ct) for structure in structures)
    return Contouring(carried, tuple(flags), fusion.seconds + time.perf_counter() - started)


def _fuse(
    mri: Image, ct: Image, planning_mri: Image | None, fit: SplineFit | None, gland: Region | None, refine: bool
) -> Steps[Fusion]:
    flags = list(fit.flags if fit else ())
    scans, to_diagnostic = Scans.of(mri, ct, gland), np.eye(4)
    if planning_mri:
        to_diagnostic, correlation = yield from portion(align_mris(planning_mri, mri), 0.0, 0.25)
        flags += [*planning_mri.source.notes, *review.two_mris(to_diagnostic, correlation)]
        scans = scans.through(planning_mri, np.linalg.inv(to_diagnostic))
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
            deformation.weights *= 0.7
            flags.append("Matching the images would have folded the anatomy, so the deformation was reduced.")
    pairs: tuple[PairError, ...] = ()
    if fit:
        residuals = np.linalg.norm(to_mri(fit.given.ct, transform) - fit.given.mri, axis=1)
        pairs = tuple(replace(pair, residual_mm=float(gap)) for pair, gap in zip(fit.pairs, residuals, strict=True))
        flags += review.landmarks(pairs, fit.used.variance)
    if planning_mri:
        transform = followed_by(transform, to_diagnostic)
    jacobians = require_usable(transform, mri, ct, "The fusion", spacing=6.0)
    flags += review.outcome(transform, mri, ct, gland)
    return Fusion(transform, jacobians, tuple(dict.fromkeys(flags)), pairs)


def _review_transform(transform: sitk.Transform, mri: Image, ct: Image, gland: Region | None) -> Steps[Fusion]:
    jacobians = require_usable(transform, mri, ct, "The transform")
    scans, shared = Scans.of(mri, ct, gland), shared_points(transform, mri, ct)
    match = yield from register(scans, rigid_fit(shared, to_mri(shared, transform)), None)
    flags = review.images(match, scans) + review.second_opinion(transform, match, scans)
    return Fusion(transform, jacobians, tuple(flags + review.outcome(transform, mri, ct, gland)))


def _require_scans(mris: list[Image], ct: Image, gland: Region | None, allow_different_patient: bool) -> None:
    for mri in mris:
        require_scan(mri, "MR")
    require_scan(ct, "CT")
    require_same_patient([(scan.source.name, scan.source.patient_id) for scan in (*mris, ct)], allow_different_patient)
    if gland:
        require_on_image(Structure("The gland", gland), mris[0])

"""The whole job: from an MRI and a CT to a checked transform between them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from shapecontour.errors import InputError
from shapecontour.fusion import review
from shapecontour.fusion.between_mris import align_mris
from shapecontour.fusion.registration import Scans, find_placement, register
from shapecontour.fusion.splines import CLICK_ERROR_MM, PairError, SplineFit, fit_spline
from shapecontour.fusion.transforms import followed_by, require_usable, to_mri
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.region import Region
from shapecontour.io.landmarks import Landmarks
from shapecontour.shape.checks import require_same_patient, require_scan
from shapecontour.shape.progress import Progress, Steps, portion, timed


@dataclass(frozen=True, eq=False)
class Fusion:
    transform: sitk.Transform
    """From points of the CT to points of the MRI."""
    jacobian_range: tuple[float, float]
    """The least and greatest ratio of MRI volume to CT volume where both scans show the patient."""
    flags: tuple[str, ...]
    """Reasons to check the result, in plain words; empty when there are none."""
    pairs: tuple[PairError, ...] = ()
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
    scans = [mri, *([planning_mri] if planning_mri else [])]
    _require_scans(scans, ct, allow_different_patient)
    if landmarks is None and (spline != "3d" or not refine):
        raise InputError("A spline alone needs landmarks. Give them, or keep the defaults for automatic fusion.")
    fit = None
    if landmarks is not None:
        fit = fit_spline(*landmarks, spline, click_error, ct.grid.directions)
        review.require_on_scans(fit.used, scans[-1], ct)
    steps = _fuse(mri, ct, planning_mri, fit, gland, refine and spline == "3d", click_error)
    fusion, seconds = yield from timed(steps)
    return replace(fusion, seconds=seconds)


def _fuse(
    mri: Image,
    ct: Image,
    planning_mri: Image | None,
    fit: SplineFit | None,
    gland: Region | None,
    refine: bool,
    click_error: float,
) -> Steps[Fusion]:
    flags = list(fit.flags if fit else ())
    to_diagnostic = np.eye(4)
    if planning_mri:
        to_diagnostic, correlation = yield from portion(align_mris(planning_mri, mri), 0.0, 0.2)
    focus = mri.grid.centre if gland is None or gland.is_empty else gland.centroid
    scans = Scans.of(planning_mri or mri, ct, apply_affine(np.linalg.inv(to_diagnostic), focus))
    rigid = fit.rigid if fit else (yield from portion(find_placement(scans), 0.2, 0.3)).matrix
    if fit and not refine:
        transform = fit.to_transform(scans.cells(rigid))
    else:
        deformation, _ = yield from portion(register(scans, rigid, fit and fit.used, click_error), 0.3, 0.9)
        transform = deformation.to_transform()
    yield Progress("Checking the fusion", 0.9)
    pairs = fit.pairs if fit else ()
    if fit:
        residuals = np.linalg.norm(to_mri(fit.given.ct, transform) - fit.given.mri, axis=1)
        pairs = tuple(replace(pair, residual_mm=float(gap)) for pair, gap in zip(pairs, residuals, strict=True))
    if planning_mri:
        transform = followed_by(transform, to_diagnostic)
    return Fusion(transform, require_usable(transform, mri, ct, "The fusion"), tuple(flags), pairs)


def _require_scans(mris: list[Image], ct: Image, allow_different_patient: bool) -> None:
    for mri in mris:
        require_scan(mri, "MR")
    require_scan(ct, "CT")
    require_same_patient([(scan.source.name, scan.source.patient_id) for scan in (*mris, ct)], allow_different_patient)

"""The whole job: the prostate on an MRI, on a CT or on both, and the user's corrections to it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapecontour import fusion
from shapecontour.core.checks import require_scan, share_outside
from shapecontour.core.patient import require_same_patient
from shapecontour.core.progress import Progress, Steps, portion, relayed, timed
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.correction import all_within, bent_through
from shapecontour.geometry.image import Image
from shapecontour.io.landmarks import Landmarks
from shapecontour.linked import review
from shapecontour.linked.fitting import GlandFit, fit_ct, fit_mri
from shapecontour.linked.model import LinkedModel, load_model
from shapecontour.linked.placement import ROUTES, Placement
from shapecontour.linked.shapes import CT, MRI

METHODS = ("learned", "intensity")
NAME = "Prostate"
PLACEMENT_ERROR_MM = 1.0
MOST_OUTSIDE_CT = 0.02
FARTHEST_POINT_MM = 30.0


@dataclass(frozen=True, eq=False)
class Segmentation:
    mri: Structure | None
    ct: Structure | None
    mri_flags: tuple[str, ...]
    """The reasons to check the contour on the MRI."""
    flags: tuple[str, ...]
    """Every reason to check the result. All of them bear on the CT's contour, which comes from the MRI's."""
    fit: GlandFit = field(repr=False)
    placement: Placement | None = field(default=None, repr=False)
    seconds: float = 0.0

    @property
    def weights(self) -> np.ndarray:
        """The fitted mode weights, in standard deviations."""
        return self.fit.shape.weights

    @property
    def route(self) -> str | None:
        return self.placement.route if self.placement else None

    @property
    def transform(self) -> sitk.Transform | None:
        """From points of the CT to points of the MRI, if the scans were fused."""
        return self.placement.transform if self.placement else None


def segment(
    mri: Image | None = None,
    ct: Image | None = None,
    model: LinkedModel | None = None,
    method: str = "learned",
    *,
    planning_mri: Image | None = None,
    landmarks: tuple[Landmarks, Landmarks] | None = None,
    transform: sitk.Transform | None = None,
    mri_centre: ArrayLike | None = None,
    ct_centre: ArrayLike | None = None,
    route: str | None = None,
    allow_different_patient: bool = False,
) -> Steps[Segmentation]:
    """Contour the prostate on `mri` and, if there is one, on `ct`. The default model is the shipped one.

    The CT's contour is placed by `ct_centre`, or else by `transform`, `landmarks` or an automatic fusion. `route` is
    one of ROUTES; by default it is `carried`, or with `ct_centre` the linked shape if the model has one.
    Progress names its surfaces "MRI" and "CT"; the CT's appears once its place is known.
    """
    model = model or load_model()
    if method not in METHODS:
        raise InputError(f"{method} is not a method. Choose {' or '.join(METHODS)}.")
    _require_scans(model, mri, ct, planning_mri, allow_different_patient)
    if not (mri and ct) and (planning_mri or landmarks or transform is not None or route):
        raise InputError("A planning MRI, landmarks, a transform or a route needs both an MRI and a CT. Give both.")
    if landmarks and transform is not None:
        raise InputError("Landmarks and a transform were both given. Choose one.")
    centres = _centre(mri_centre, mri, MRI), _centre(ct_centre, ct, CT)
    if mri:
        placement = Placement(_route(model, route, centres[1]), model.shapes, ct, transform, centres[1]) if ct else None
        steps = _from_mri(model, mri, method, centres[0], placement, planning_mri, landmarks)
    elif ct and centres[1] is not None:
        steps = _on_ct_alone(model, ct, centres[1])
    else:
        raise InputError("A model of the kind ct cannot find the gland by itself. Give its centre (--ct-centre).")
    result, seconds = yield from timed(steps)
    return replace(result, seconds=seconds)


def correct(result: Segmentation, boundary_points: ArrayLike = (), ct_points: ArrayLike = ()) -> Segmentation:
    """The automatic contours, bent through points on the MRI's true boundary and then through points on the CT's.

    A change on the MRI reaches the CT too. Give all the points each time: earlier corrections are not kept.
    """
    on_mri, on_ct = (np.asarray(points, float).reshape(-1, 3) for points in (boundary_points, ct_points))
    if (len(on_mri) and not result.mri) or (len(on_ct) and not result.ct):
        raise InputError("The points lie on a scan that has no contour. Contour it first.")
    fit = result.fit
    first = _bent(_gland(fit), on_mri)
    second = _placed(first, fit, result.placement) if result.placement else first
    return replace(result, mri=result.mri and first, ct=result.ct and _bent(second, on_ct))


def _from_mri(
    model: LinkedModel,
    mri: Image,
    method: str,
    centre: np.ndarray | None,
    placement: Placement | None,
    planning_mri: Image | None,
    landmarks: tuple[Landmarks, Landmarks] | None,
) -> Steps[Segmentation]:
    fuses = placement and (placement.transform is not None or landmarks or placement.centre is None)
    fitting = relayed(fit_mri(model, mri, method, centre), partial(_with_ct, placement))
    fit = yield from portion(fitting, 0.0, 0.4 if fuses else 0.95)
    gland = _gland(fit)
    mri_flags = (*mri.source.notes, *fit.flags)
    if placement is None:
        yield Progress("Done", 1.0, surfaces={MRI: fit.surface})
        return Segmentation(gland, None, mri_flags, mri_flags, fit)
    ct = placement.ct
    fusion_flags: tuple[str, ...] = ()
    if fuses:
        # The patient IDs have been checked by now.
        if placement.transform is None:
            steps = fusion.fuse(
                mri, ct, planning_mri=planning_mri, landmarks=landmarks, gland=fit.surface, allow_different_patient=True
            )
        else:
            steps = fusion.review_transform(
                placement.transform, mri, ct, gland=fit.surface, allow_different_patient=True
            )
        fused = yield from portion(steps, 0.4, 0.95)
        placement, fusion_flags = replace(placement, transform=fused.transform), fused.flags
    on_ct = _placed(gland, fit, placement)
    yield Progress("Done", 1.0, surfaces={MRI: fit.surface, CT: on_ct.region})
    flags = tuple(dict.fromkeys((*mri_flags, *fusion_flags, *_ct_flags(on_ct, ct))))
    return Segmentation(gland, on_ct, mri_flags, flags, fit, placement)


def _on_ct_alone(model: LinkedModel, ct: Image, centre: np.ndarray) -> Steps[Segmentation]:
    fit = yield from fit_ct(model, ct, centre)
    gland = _gland(fit)
    return Segmentation(None, gland, (), (*fit.flags, *_ct_flags(gland, ct)), fit)


def _with_ct(placement: Placement | None, progress: Progress) -> Progress:
    """Adds the CT's surface to a step of the fit, if its place is known by then."""
    if placement is None or (placement.transform is None and placement.centre is None):
        return progress
    return placement.on_both(progress)


def _gland(fit: GlandFit) -> Structure:
    return Structure(NAME, fit.surface, kind="ORGAN", uncertainty=fit.uncertainty)


def _placed(gland: Structure, fit: GlandFit, placement: Placement) -> Structure:
    assert gland.uncertainty is not None
    surface = placement.on_ct(gland.region.surface(), fit.shape)
    return replace(gland, region=surface, uncertainty=np.hypot(gland.uncertainty, PLACEMENT_ERROR_MM))


def _bent(gland: Structure, points: np.ndarray) -> Structure:
    if not len(points):
        return gland
    surface = gland.region.surface()
    if not all_within(surface, points, FARTHEST_POINT_MM):
        raise InputError(
            f"A point lies more than {FARTHEST_POINT_MM:.0f} mm from the contour. Remove it or, if the contour "
            "misses the gland, give the gland's centre and contour again."
        )
    return replace(gland, region=bent_through(surface, points), corrected=True)


def _ct_flags(gland: Structure, ct: Image) -> tuple[str, ...]:
    outside = share_outside(gland.region, ct.grid)
    if outside > 0.9:
        raise InputError(f"{ct.source.name} does not cover the prostate. Choose a CT of the pelvis.")
    cut = ("The edge of the CT cuts the gland, so the contour is incomplete.",) if outside > MOST_OUTSIDE_CT else ()
    return (*ct.source.notes, *cut)


def _require_scans(
    model: LinkedModel, mri: Image | None, ct: Image | None, planning_mri: Image | None, allow_different: bool
) -> None:
    if model.kind == "ct" and (mri or not ct):
        raise InputError("A model of the kind ct works on a CT alone. Give only the CT, or choose another model.")
    if model.kind != "ct" and not mri:
        raise InputError(f"A model of the kind {model.kind} finds the gland on MRI. Give the patient's MRI (--mri).")
    given = [(scan, modality) for scan, modality in ((mri, "MR"), (planning_mri, "MR"), (ct, "CT")) if scan]
    for scan, modality in given:
        require_scan(scan, modality)
    require_same_patient([(scan.source.name, scan.source.patient_id) for scan, _ in given], allow_different)
    if mri:
        review.require_field_of_view(mri)


def _centre(given: ArrayLike | None, scan: Image | None, modality: str) -> np.ndarray | None:
    if given is None:
        return None
    if scan is None:
        raise InputError(f"A centre was given on the {modality}, but no {modality}. Give the scan, or leave it out.")
    centre = np.asarray(given, float).reshape(3)
    if not scan.grid.contains(centre):
        raise InputError(
            f"The centre ({', '.join(f'{part:g}' for part in centre)}) lies outside {scan.source.name}. Give it in "
            "LPS millimetres; from Slicer's RAS, change the sign of the first two numbers."
        )
    return centre


def _route(model: LinkedModel, route: str | None, centre: np.ndarray | None) -> str:
    if route is None:
        return "carried" if centre is None else "linked" if CT in model.modalities else "unchanged"
    if route not in ROUTES:
        raise InputError(f"{route} is not a route. Choose one of {', '.join(ROUTES)}.")
    if route == "linked" and CT not in model.modalities:
        raise InputError("This model has no CT half, so it has no linked shape. Choose a fused or expert model.")
    if route == "carried" and centre is not None:
        raise InputError("The carried route follows the fusion and takes no centre on the CT. Leave one of them out.")
    return route

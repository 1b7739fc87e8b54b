"""The MRI and CT jobs. Each reads its inputs, applies the guards and runs the algorithm, for every front end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapecontour.core.checks import require_choice
from shapecontour.core.flags import flag_report
from shapecontour.core.progress import Progress, Steps, blocking, timed
from shapecontour.errors import InputError, Option
from shapecontour.fusion.jobs import check_scans
from shapecontour.fusion.transforms import read_transform
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow, read_cohort
from shapecontour.io.images import Scan, read_optional
from shapecontour.io.landmarks import PointList, read_landmark_pair
from shapecontour.io.output import check_outputs
from shapecontour.io.picking import Labels, Rois
from shapecontour.io.structures import check_structures_output, written_labels
from shapecontour.linked import review, segmenting, training
from shapecontour.linked.cases import KINDS, REQUIRED_COLUMNS, LinkedCase, read_case, require_usable
from shapecontour.linked.model import LinkedModel, load_model
from shapecontour.linked.placement import ROUTES, Placement
from shapecontour.linked.segmenting import Segmentation
from shapecontour.linked.shapes import CT, MRI
from shapecontour.linked.zones import require_kind_with_zones, require_zones_from
from shapecontour.unet.storage import SHIPPED_MODEL
from shapecontour.unet.training import Recipe

METHODS = ("learned", "intensity")
FEWEST_CASES = 3


@blocking
def segment(
    mri: Scan | None = None,
    ct: Scan | None = None,
    model: LinkedModel | str | Path | None = None,
    method: str = "learned",
    *,
    zones: bool = False,
    planning_mri: Scan | None = None,
    landmarks: tuple[PointList, PointList] | None = None,
    transform: sitk.Transform | str | Path | None = None,
    mri_centre: ArrayLike | None = None,
    ct_centre: ArrayLike | None = None,
    route: str | None = None,
    allow_different_patient: bool = False,
) -> Steps[Segmentation]:
    """Contour the prostate on an MRI and, if there is one, on the same patient's CT.

    Progress names its surfaces "MRI" and "CT"; the CT's appears once its place is known.

    Args:
        mri, ct: DICOM folders, image files, or images in memory.
        model: A model or its file. The default is the shipped one.
        method: "learned", or "intensity" for the published appearance.
        zones: Whether to give Prostate_PZ and Prostate_TZ too, which fill the gland and do not overlap.
        planning_mri: A wider MRI of the same session to fuse through.
        landmarks: Points on the MRI and on the CT to fuse by, as files or in memory.
        transform: A fusion to use, from CT points to MRI points, or its file.
        mri_centre, ct_centre: The gland's centre on that scan, as three LPS millimetres.
        route: The CT's shape: "carried", "linked" or "unchanged". The default is "carried", or with `ct_centre` the
            linked shape if the model has one.
        allow_different_patient: Whether to flag, and not refuse, DICOM patient IDs that differ.
    """
    require_choice(method, METHODS, "method")
    model, pairs = load_model(model), read_landmark_pair(landmarks)
    if zones:
        require_zones_from(model)
    mri, ct, planning = read_optional(mri), read_optional(ct), read_optional(planning_mri)
    if model.kind == "ct" and (mri or not ct):
        raise InputError("A model of the kind ct works on a CT alone.", "Give only the CT, or choose another model.")
    if model.kind != "ct" and not mri:
        raise InputError(f"A model of the kind {model.kind} finds the gland on MRI.", "Give the patient's MRI.")
    flags = check_scans(mri, ct, planning, None, allow_different_patient)
    if not (mri and ct) and (planning or pairs or transform is not None or route):
        raise InputError("A planning MRI, landmarks, a transform or a route needs both an MRI and a CT.", "Give both.")
    if pairs and transform is not None:
        raise InputError("Landmarks and a transform were both given.", "Choose one.")
    on_mri, on_ct = _centre(mri_centre, mri, MRI), _centre(ct_centre, ct, CT)
    if mri:
        review.require_field_of_view(mri)
        placement = None
        if ct:
            given = None if transform is None else read_transform(transform, mri, ct)
            placement = Placement(_route(model, route, on_ct), model.shapes, ct, given, on_ct, planning, pairs)
        steps = segmenting.from_mri(model, mri, method, on_mri, placement, flags, zones)
    elif ct and on_ct is not None:
        steps = segmenting.on_ct_alone(model, ct, on_ct)
    else:
        centre = Option("ct_centre", "give its centre", ("X", "Y", "Z"))
        raise InputError("A model of the kind ct cannot find the gland by itself.", "", centre)
    result, seconds = yield from timed(steps)
    return replace(result, seconds=seconds)


@blocking
def correct(result: Segmentation, boundary_points: ArrayLike = (), ct_points: ArrayLike = ()) -> Steps[Segmentation]:
    """Bend the automatic contours through points on the true boundary. A change on the MRI reaches the CT too.

    Args:
        result: What `segment` or an earlier correction gave.
        boundary_points, ct_points: LPS millimetres on the MRI and on the CT, shaped (count, 3). Give all the points
            each time: earlier corrections are not kept.
    """
    on_mri, on_ct = (np.asarray(points, float).reshape(-1, 3) for points in (boundary_points, ct_points))
    if (len(on_mri) and not result.mri) or (len(on_ct) and not result.ct):
        raise InputError("The points lie on a scan that has no contour.", "Contour it first.")
    yield Progress("Bending the contour", 0.0)
    return replace(segmenting.result_of(result.outcome, on_mri, on_ct), seconds=result.seconds)


@blocking
def train(
    cases: str | Path | Sequence[LinkedCase | CohortRow | Mapping[str, Any]],
    kind: str,
    *,
    zones: bool = False,
    appearance: str | LinkedModel = "auto",
    recipe: Recipe | None = None,
    labels: Labels = None,
    rois: Rois = (),
    allow_flagged: bool = False,
    allow_different_patient: bool = False,
) -> Steps[LinkedModel]:
    """Train a model on a cohort.

    Args:
        cases: A cohort table; or for each patient its row, a mapping from its columns to paths or objects in memory,
            or what `read_case` gave.
        kind: "fused", "expert", "ct" or "mri".
        zones: Whether to learn the zones as they are drawn on each MRI. Otherwise the shipped model's are kept,
            unless the appearance is "own".
        appearance: "adapted" trains the shipped networks further on the cases, and "own" trains new ones; both take
            minutes. "shipped", or a model, lends its networks unchanged. "auto" adapts them to 20 scans or more.
        recipe: For how long the networks learn, and the size of new ones.
        labels: The values of a plain label map, like {"Prostate": 1}.
        rois: The structure to take, as [(new name, name in the file)]. By default it is the prostate.
        allow_flagged: Whether to learn from contours that carry flags, or whose density on CT is unlike a prostate's.
        allow_different_patient: Whether to accept DICOM patient IDs that differ within a case.
    """
    require_choice(kind, KINDS, "kind of model")
    if zones:
        require_kind_with_zones([kind])
    rows = read_cohort(cases, REQUIRED_COLUMNS[kind]) if isinstance(cases, str | Path) else cases
    read, reading = [], Reading(allow_flagged=allow_flagged, allow_different_patient=allow_different_patient)
    for number, row in enumerate(rows, 1):
        yield Progress(f"Reading case {number} of {len(rows)}", 0.0)
        if not isinstance(row, LinkedCase):
            row = {"patient": str(number), **row} if isinstance(row, Mapping) else row
            row = read_case(row, kind, labels, rois, allow_different_patient, zones)
        if not zones:
            row = replace(row, transition_zone=None)
        elif row.mri and not row.transition_zone:
            raise InputError(f"Case {row.name} has no transition zone.", "Read it with its zones, or train without.")
        require_usable(row, kind, reading)
        read.append(row)
    if len(read) < FEWEST_CASES:
        raise InputError(f"A shape model needs at least {FEWEST_CASES} patients, not {len(read)}.", "Add more; 6 work.")
    model, seconds = yield from timed(training.trained(read, kind, appearance, recipe))
    glands = [(case.name, gland) for case in read for gland in (case.mri_gland, case.ct_gland) if gland]
    names = tuple(sorted({gland.name for _, gland in glands}))
    notes = tuple(f"Case {name}: {note}" for name, gland in glands for note in gland.notes)
    if zones and model.borrowed_appearance:
        require_zones_from(model)
        notes += (f"The cohort's zones were not learned. {training.WHEN_LEARNED}",)
    return replace(model, structure_names=names, notes=notes, seconds=seconds)


class SegmentOptions(TypedDict, total=False):
    model: str | Path | None
    method: str
    zones: bool
    landmarks: tuple[PointList, PointList] | None
    transform: str | Path | None
    mri_centre: ArrayLike | None
    ct_centre: ArrayLike | None
    route: str | None
    allow_different_patient: bool


@blocking
def segment_files(
    *,
    mri: str | Path | None = None,
    out: str | Path | None = None,
    ct: str | Path | None = None,
    ct_out: str | Path | None = None,
    planning_mri: str | Path | None = None,
    mri_series: str | None = None,
    ct_series: str | None = None,
    planning_mri_series: str | None = None,
    labels: Labels = None,
    overwrite: bool = False,
    **options: Unpack[SegmentOptions],
) -> Steps[dict[str, Any]]:
    """`segment` the scans and save the contours as `out` and `ct_out`. Returns what `lssm segment --json` prints."""
    if ct and not ct_out:
        raise InputError("The CT's contour has no file to go to.", "", Option("ct_out", "name one", "OUT"))
    if (out and not mri) or (ct_out and not ct):
        raise InputError(
            f"An output is named for the {CT if ct_out and not ct else MRI}, but no scan.", "Give the scan."
        )
    if not (out or ct_out):
        raise InputError("The contour has no file to go to.", "", Option("out", "name one", "OUT"))
    on_mri, on_ct = read_optional(mri, mri_series, "mri"), read_optional(ct, ct_series, "ct")
    planning = read_optional(planning_mri, planning_mri_series, "planning_mri")
    for scan, path in ((on_mri, out), (on_ct, ct_out)):
        if scan and path:
            check_structures_output(Path(path), scan)
    inputs = [options.get("model") or SHIPPED_MODEL, options.get("transform"), *(options.get("landmarks") or ())]
    inputs += [path for scan in (on_mri, on_ct, planning) if scan for path in scan.source.files]
    check_outputs([out, ct_out], overwrite, inputs)
    result = yield from segment.steps(on_mri, on_ct, planning_mri=planning, **options)
    report: dict[str, Any] = {"method": options.get("method", METHODS[0]), "route": result.route, "notes": []}
    for name, found, path in (("mri", result.on_mri, out), ("ct", result.on_ct, ct_out)):
        if found:
            gland, *zones = found
            report[name] = {"volume_cc": gland.volume_cc, "centre": gland.centroid.tolist()}
            report[name]["zones_cc"] = {zone.name: zone.volume_cc for zone in zones}
            if path:
                report["notes"] += found.save(path, labels=labels, overwrite=overwrite)
                report[name] |= {"out": str(path), "labels": written_labels(found.structures, Path(path), labels)}
    return report | {"weights": result.weights.tolist(), "seconds": result.seconds, **flag_report(result.flags)}


def _centre(given: ArrayLike | None, scan: Image | None, modality: str) -> np.ndarray | None:
    if given is None:
        return None
    if scan is None:
        raise InputError(f"A centre was given on the {modality}, but no {modality}.", "Give the scan, or leave it out.")
    centre = np.asarray(given, float).reshape(3)
    if not scan.grid.contains(centre):
        raise InputError(
            f"The centre ({', '.join(f'{part:g}' for part in centre)}) lies outside {scan.source.name}.",
            "Give it in LPS millimetres; from Slicer's RAS, change the sign of the first two numbers.",
        )
    return centre


def _route(model: LinkedModel, route: str | None, centre: np.ndarray | None) -> str:
    if route is None:
        return "carried" if centre is None else "linked" if CT in model.modalities else "unchanged"
    require_choice(route, ROUTES, "route")
    if route == "linked" and CT not in model.modalities:
        raise InputError("This model has no CT half, so it has no linked shape.", "Choose a fused or expert model.")
    if route == "carried" and centre is not None:
        raise InputError(
            "The carried route follows the fusion and takes no centre on the CT.", "Leave one of them out."
        )
    return route

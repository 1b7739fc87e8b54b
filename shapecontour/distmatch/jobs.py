"""The daily-CT jobs. Each reads its inputs, applies the guards and runs the algorithm, for every front end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.checks import require_choice, require_scan
from shapecontour.core.patient import check_patient, was_allowed
from shapecontour.core.progress import Progress, Steps, blocking, timed
from shapecontour.distmatch import segmenting
from shapecontour.distmatch.cases import CaseFiles
from shapecontour.distmatch.learning import learn
from shapecontour.distmatch.model import Model, load_model
from shapecontour.distmatch.segmenting import DailyContouring
from shapecontour.distmatch.summary import summarise
from shapecontour.distmatch.whole_set import DailyResult, Frame, whole_result
from shapecontour.errors import InputError, public
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.remeshing import even_surface
from shapecontour.io.cases import Reading
from shapecontour.io.images import Scan, read_image
from shapecontour.io.output import check_outputs, files_among
from shapecontour.io.picking import Labels, Rois, closest_named
from shapecontour.io.structure_file import Outlines
from shapecontour.io.structures import check_structures_output, read_structures, written_labels
from shapecontour.io.transforms import check_transform_output

METHODS = ("regional", "global", "mean")
PUBLISHED_MODES = 10
MOST_DAYS = 200


@blocking
def train(
    cases: Sequence[tuple[Scan, Outlines]],
    add_to: Model | str | Path | None = None,
    *,
    labels: Labels = None,
    rois: Rois = (),
    rules: Mapping[str, str] | None = None,
    population: bool = False,
    allow_flagged: bool = False,
    allow_different_patient: bool = False,
) -> Steps[Model]:
    """Train a patient's model on his contoured scans.

    Args:
        cases: (scan, structures) pairs, the planning day first. A scan is a DICOM folder, an image file or an image in
            memory. Structures are a file, a SimpleITK label map, a result or a list of structures.
        add_to: A model, or its file, to add these days to. It is not changed. If it has one of the scans already, that
            day's contours are replaced.
        labels: The values of a plain label map, like {"Prostate": 1}.
        rois: The structures to take, each as (new name, name in the file). By default the whole planning set is taken.
        rules: How to bring a structure of the plan onto each day, by its name: "fit", "margin", "rigid", "follow",
            "body" or "skip". The others' rules follow from their types, names and shapes.
        population: Whether the cases are of different patients.
        allow_flagged: Whether to learn from contours that carry flags, or that are unlike their organs.
        allow_different_patient: Whether to accept DICOM patient IDs that differ.
    """
    model = None if add_to is None else load_model(add_to)
    if not cases:
        raise InputError("There is nothing to train on.", "Give at least one scan with its structures.")
    if len(cases) + (len(model.days) if model else 0) > MOST_DAYS:
        raise InputError(f"A model holds at most {MOST_DAYS} scans.", "Train on fewer.")
    if model and population and not model.population:
        raise InputError("The model to add to is one patient's.", "Train a new model across patients instead.")
    population = model.population if model else population
    reading = Reading(
        labels=labels, rois=rois, allow_different_patient=allow_different_patient, allow_flagged=allow_flagged
    )
    model, scans = yield from learn(model, CaseFiles(cases), reading, rules or {}, population)
    if rules and (population or model.planning.fingerprint not in scans):
        raise InputError("Rules are set on one patient's planning scan.", "Give that scan, or leave them out.")
    return replace(model, inputs=files_among([add_to, cases]))


@blocking
def segment(
    ct: Scan,
    model: Model | str | Path,
    method: str = "regional",
    *,
    modes: int = PUBLISHED_MODES,
    series: str | None = None,
    allow_different_patient: bool = False,
) -> Steps[DailyResult]:
    """Contour the model's structures on a day's scan.

    Args:
        ct: A DICOM folder, an image file, or an image in memory.
        model: The patient's model, or its file.
        method: "regional"; "global", the published method; or "mean", the mean shape aligned on bone and not fitted.
        modes: How many modes the global method may use.
        series: The number or UID of the series to read from a folder that holds several.
        allow_different_patient: Whether to flag, and not refuse, a patient ID other than the model's.
    """
    require_choice(method, METHODS, "method")
    model, ct = _model_and_scan(model, ct, series)
    if method == "global" and (len(model.days) < 2 or modes < 1):
        raise InputError(
            "The global method needs at least one mode, and so a model of two or more scans.",
            "Add a day, or use the regional method.",
        )
    flags = (*check_patient([model.source, ct.source], allow_different_patient), *model.flags)
    require_scan(ct, "CT", calibrated=model.population)
    return (yield from _with_plan(segmenting.contour(ct, model, method, modes, flags)))


@blocking
def correct(result: DailyResult, boundary_points: Mapping[str, ArrayLike]) -> Steps[DailyResult]:
    """Bend the surfaces through points that lie on the true boundaries. Nothing moves far from a point.

    Args:
        result: What `segment` or an earlier correction gave.
        boundary_points: For each structure's name, LPS millimetres shaped (count, 3). Give all the points each time:
            none gives the automatic result back.
    """
    model, points = result.fit.model, {}
    for name, given in boundary_points.items():
        if len(found := closest_named(model.structures, name)) != 1:
            raise InputError(f"The model has no structure {name}.", f"Choose one of {', '.join(model.names)}.")
        if np.size(given):
            points[model.structures.index(found[0])] = np.reshape(np.asarray(given, float), (-1, 3))
    return (yield from _with_plan(segmenting.fit_through(result.fit, points), result.frame))


def _model_and_scan(model: Model | str | Path, scan: Scan, series: str | None) -> tuple[Model, Image]:
    """The model is unpacked on another core while the scan is read."""
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(load_model, model)
        image = read_image(scan, series)
        return loading.result(), image


def _with_plan(fitting: Steps[DailyContouring], frame: Frame | None = None) -> Steps[DailyResult]:
    def steps() -> Steps[DailyResult]:
        organs = yield from fitting
        if organs.fit.model.plan:
            yield Progress("Carrying the plan's other structures", 0.95)
        return whole_result(organs, frame or Frame(organs.fit.model, organs.image, organs.fit.to_scan))

    result, seconds = yield from timed(steps())
    return replace(result, seconds=seconds)


@public
def with_contours(result: DailyResult, outlines: Outlines, labels: Labels = None) -> DailyResult:
    """The result with reviewed contours in place of its fitted ones. Its deformation and margins then follow those.

    Args:
        result: What `segment` gave for the scan that the contours lie on.
        outlines: A file or structures in memory. A fitted structure that they lack stays as it is.
        labels: The values of a plain label map, like {"Prostate": 1}.
    """
    is_allowed = was_allowed(result.flags)
    drawn, organs = read_structures(outlines, result.image, labels, allow_different_patient=is_allowed), []
    for organ in result.organs:
        found = [each for each in closest_named(drawn, organ.name) if not each.region.is_empty]
        if len(found) == 1 and found[0].region is not organ.region:
            organ = replace(
                organ, region=even_surface(found[0].region), uncertainty=None, corrected=not found[0].is_unedited
            )
        organs.append(organ)
    centroids = apply_affine(np.linalg.inv(result.fit.to_scan), np.array([organ.centroid for organ in organs]))
    shifts = result.fit.model.shifts_to(centroids)
    return whole_result(replace(result, structures=tuple(organs), shifts=shifts), result.frame)


@blocking
def segment_files(
    image: str | Path,
    model: str | Path,
    out: str | Path,
    method: str = "regional",
    *,
    modes: int = PUBLISHED_MODES,
    series: str | None = None,
    picture: str | Path | None = None,
    transform: str | Path | None = None,
    labels: Labels = None,
    allow_different_patient: bool = False,
    overwrite: bool = False,
) -> Steps[dict[str, Any]]:
    """`segment` the scan and save the result as `out`. Returns what `distmatch segment --json` prints.

    `picture` is a PNG file of the contours on three cuts, and `transform` a file for the day's deformation.
    Outputs that cannot be written are refused before the fit.
    """
    loaded, ct = _model_and_scan(model, image, series)
    check_structures_output(Path(out), ct)
    if transform:
        check_transform_output(Path(transform), ct.source, loaded.source)
    check_outputs([out, picture, transform], overwrite, [model, *ct.source.files])
    result = yield from segment.steps(ct, loaded, method, modes=modes, allow_different_patient=allow_different_patient)
    notes = result.save(out, labels=labels, overwrite=overwrite)
    report: dict[str, Any] = {
        "out": str(out),
        "method": method,
        "labels": written_labels(result.organs, Path(out), labels),
    }
    if transform:
        result.deformation.save(transform, overwrite)
        report |= {"transform": {"file": str(transform), **result.deformation.quality()}}
    if picture:
        from shapecontour.io.pictures import draw_contours, write_picture

        drawn = draw_contours(ct, result.structures, result.planning_outlines, "Planning, on bone", len(result.organs))
        write_picture(drawn, Path(picture), overwrite)
    return {**report, "notes": [*(note for each in result for note in each.notes), *notes], **summarise(result)}

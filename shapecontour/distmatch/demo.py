"""The whole daily job on a phantom, through real DICOM files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from shapecontour.core.progress import Progress, Steps, blocking, portion
from shapecontour.distmatch.jobs import segment, train
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.summary import summarise
from shapecontour.errors import InputError, Option
from shapecontour.io.comparison import compare_structures
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.output import atomic_write
from shapecontour.io.pictures import draw_contours, write_picture
from shapecontour.io.structures import read_case, read_structures, write_structures
from shapecontour.phantom.cone_beam import as_cone_beam
from shapecontour.phantom.course import phantom_day

TRAINING_DAYS = 3
FILES = {
    "model": "phantom.model",
    "rtstruct": "result.dcm",
    "picture": "result.png",
    "cone_beam_rtstruct": "cone-beam.dcm",
    "cone_beam_picture": "cone-beam.png",
    "scores": "scores.json",
}


def write_phantom_day(day: int, folder: Path, overwrite: bool = False, cone_beam: bool = False) -> tuple[Path, Path]:
    """The paths of the day's DICOM series and of its RTSTRUCT."""
    ct, structures = phantom_day(day)
    if cone_beam:
        ct = as_cone_beam(ct, day)
    series, contours = folder / f"day{day}" / "ct", folder / f"day{day}" / "contours.dcm"
    identity = {"patient_id": ct.source.patient_id, "patient_name": "Phantom^Course", "date": ct.source.date}
    write_series(ct, series, modality="CT", overwrite=overwrite, **identity)
    write_structures(structures, read_image(series), contours, overwrite=overwrite)
    return series, contours


@blocking
def run_demo(folder: Path, overwrite: bool = False) -> Steps[dict[str, Any]]:
    """Train on the first days, and contour and score the next two: a CT, and then a cone-beam CT."""
    if folder.exists() and not overwrite and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists.", "Choose another folder.", Option("overwrite", "replace its files")
        )
    days = []
    for day in range(TRAINING_DAYS + 2):
        yield Progress(f"Making phantom day {day}", 0.08 * day)
        days.append(write_phantom_day(day, folder, overwrite, cone_beam=day > TRAINING_DAYS))
    paths = {kind: folder / name for kind, name in FILES.items()}

    model = yield from portion(train.steps(days[:TRAINING_DAYS]), 0.4, 0.8)
    model.save(paths["model"], overwrite)
    report = yield from portion(_scored(model, days[-2], paths["rtstruct"], paths["picture"], overwrite), 0.8, 0.9)
    scoring = _scored(model, days[-1], paths["cone_beam_rtstruct"], paths["cone_beam_picture"], overwrite)
    report["cone_beam"] = yield from portion(scoring, 0.9, 1.0)
    report["files"] = {kind: str(path) for kind, path in paths.items()}
    with atomic_write(paths["scores"], overwrite) as draft:
        draft.write_text(json.dumps(report, indent=1))
    return report


def _scored(model: Model, day: tuple[Path, Path], out: Path, picture: Path, overwrite: bool) -> Steps[dict[str, Any]]:
    """Contour a day, and score the written RTSTRUCT beside the unfitted mean shape."""
    ct, truth = read_case(*day)
    result = yield from segment.steps(ct, model)
    result.save(out, overwrite=overwrite)
    written, report = read_structures(out, ct), summarise(result)
    for prefix, found in (("", written), ("unfitted_", segment(ct, model, "mean").structures)):
        for score in compare_structures(found, truth, ct.grid).scores:
            measures = {name: getattr(score.agreement, name) for name in ("dice", "mean_surface_distance_mm")}
            report["structures"][score.name] |= {prefix + name: value for name, value in measures.items()}
    write_picture(draw_contours(ct, written, truth), picture, overwrite)
    return report

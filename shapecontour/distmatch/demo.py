"""The whole daily job on a phantom, through real DICOM files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from shapecontour.core.progress import Progress, Steps, blocking, portion
from shapecontour.distmatch.jobs import segment, train
from shapecontour.distmatch.summary import summarise
from shapecontour.errors import InputError, Option
from shapecontour.io.comparison import compare_structures
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.output import atomic_write
from shapecontour.io.pictures import draw_contours, write_picture
from shapecontour.io.structures import read_case, read_structures, write_structures
from shapecontour.phantom.course import phantom_day

TRAINING_DAYS = 3


def write_phantom_day(day: int, folder: Path, overwrite: bool = False) -> tuple[Path, Path]:
    """The paths of the day's DICOM series and of its RTSTRUCT."""
    ct, structures = phantom_day(day)
    series, contours = folder / f"day{day}" / "ct", folder / f"day{day}" / "contours.dcm"
    identity = {"patient_id": ct.source.patient_id, "patient_name": "Phantom^Course", "date": ct.source.date}
    write_series(ct, series, modality="CT", overwrite=overwrite, **identity)
    write_structures(structures, read_image(series), contours, overwrite=overwrite)
    return series, contours


@blocking
def run_demo(folder: Path, overwrite: bool = False) -> Steps[dict[str, Any]]:
    """Train on the first days, contour the next, and score the written RTSTRUCT beside the unfitted mean shape."""
    if folder.exists() and not overwrite and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists.", "Choose another folder.", Option("overwrite", "replace its files")
        )
    days = []
    for day in range(TRAINING_DAYS + 1):
        yield Progress(f"Making phantom day {day}", 0.1 * day)
        days.append(write_phantom_day(day, folder, overwrite))
    files = {"model": "phantom.model", "rtstruct": "result.dcm", "picture": "result.png", "scores": "scores.json"}
    paths = {kind: folder / name for kind, name in files.items()}

    model = yield from portion(train.steps(days[:-1]), 0.4, 0.8)
    model.save(paths["model"], overwrite)
    ct, truth = read_case(*days[-1])
    result = yield from portion(segment.steps(ct, model), 0.8, 0.9)
    result.save(paths["rtstruct"], overwrite=overwrite)

    yield Progress("Scoring", 0.9)
    written, report = read_structures(paths["rtstruct"], ct), summarise(result)
    for prefix, found in (("", written), ("unfitted_", segment(ct, model, "mean").structures)):
        for score in compare_structures(found, truth, ct.grid).scores:
            measures = {name: getattr(score.agreement, name) for name in ("dice", "mean_surface_distance_mm")}
            report["structures"][score.name] |= {prefix + name: value for name, value in measures.items()}
    write_picture(draw_contours(ct, written, truth), paths["picture"], overwrite)
    report["files"] = {kind: str(path) for kind, path in paths.items()}
    with atomic_write(paths["scores"], overwrite) as draft:
        draft.write_text(json.dumps(report, indent=1))
    return report

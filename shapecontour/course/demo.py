"""The demo: a phantom's days are contoured and scored, and then kept as a course, whose report it ends with."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from shapecontour.core.progress import Steps, blocking, portion
from shapecontour.course import jobs
from shapecontour.course.record import BONE, RECORD, read_record
from shapecontour.course.wording import progress_line, verdict
from shapecontour.distmatch import demo as contouring
from shapecontour.dose.goals import EXAMPLE_GOALS
from shapecontour.io.dicom.rtdose import write_rtdose
from shapecontour.io.output import atomic_write
from shapecontour.io.structures import read_case
from shapecontour.phantom.dose import FRACTIONS, phantom_dose

FILES = {"dose": "dose.dcm", "goals": "goals.csv", "course": "course", "report": "report.html"}


@blocking
def run_demo(folder: Path, overwrite: bool = False) -> Steps[dict[str, Any]]:
    scores = yield from portion(contouring.run_demo.steps(folder, overwrite), 0.0, 0.6)
    paths = {kind: folder / name for kind, name in FILES.items()}
    planning, *days = sorted(folder.glob("day[0-9]"))
    ct, structures = read_case(planning / "ct", planning / "contours.dcm")
    dose = phantom_dose(structures[0].region)
    described = {"plan_uid": "", "comment": "phantom dose, drawn and not calculated"}
    write_rtdose(dose, ct.source.files[0], paths["dose"], **described, is_effective=False, overwrite=overwrite)
    with atomic_write(paths["goals"], overwrite) as draft:
        shutil.copyfile(EXAMPLE_GOALS, draft)

    course = paths["course"]
    if (course / RECORD).exists() and read_record(course).patient_id == ct.source.patient_id:
        shutil.rmtree(course)
    new = jobs.new.steps(course, ct, structures, paths["dose"], fractions=FRACTIONS, goals=paths["goals"], match=BONE)
    yield from portion(new, 0.6, 0.68)
    yield from portion(jobs.add.steps(course, [day / "ct" for day in days]), 0.68, 0.9)
    yield from portion(jobs.accept.steps(course, 1, allow_flagged=True), 0.9, 0.95)
    assessment = yield from portion(jobs.report.steps(course, paths["report"], overwrite=overwrite), 0.95, 1.0)
    files = scores["files"] | {kind: str(path) for kind, path in paths.items()}
    return {**scores, "verdict": f"{progress_line(assessment)}. {verdict(assessment)}", "files": files}

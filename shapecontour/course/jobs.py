"""The jobs on a course. Each holds its lock, and changes its record in one step or not at all."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from shapecontour import distmatch
from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Progress, Steps, blocking, portion
from shapecontour.course import entries, files
from shapecontour.course.accepting import accept_day
from shapecontour.course.adding import Arrival, add_day, forget
from shapecontour.course.assessment import ALPHA_BETA_GY, Assessment, assess
from shapecontour.course.goals import check_goals, write_goals
from shapecontour.course.record import (
    GOALS,
    MATCHES,
    RECORD,
    TARGET,
    Course,
    read_record,
    real_date,
    require_course,
)
from shapecontour.course.store import Change, changing, locked
from shapecontour.dose.goals import GivenGoals, read_goals
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Reading
from shapecontour.io.doses import Dose, GivenDose, read_dose
from shapecontour.io.images import Scan, read_image
from shapecontour.io.output import atomic_write, check_outputs
from shapecontour.io.picking import Labels, Rois
from shapecontour.io.structure_file import Outlines


def _folder(course: Course | str | Path) -> Path:
    return require_course(course.folder if isinstance(course, Course) else Path(course)).parent


@blocking
def read(course: Course | str | Path) -> Steps[Course]:
    """The course in a folder, as it stands now."""
    with (yield from locked(folder := _folder(course), to_read=True)):
        return read_record(folder)


@blocking
def new(
    course: str | Path,
    image: Scan,
    structures: Outlines,
    dose: GivenDose | None = None,
    *,
    fractions: int | None = None,
    goals: GivenGoals = None,
    match: str = TARGET,
    prescription: float | None = None,
    labels: Labels = None,
    rois: Rois = (),
    rules: Mapping[str, str] | None = None,
    allow_flagged: bool = False,
) -> Steps[Course]:
    """Start a patient's course from his plan, and train his model.

    Args:
        course: A folder that is new or empty.
        image: The planning scan.
        structures: Its structures. `labels`, `rois`, `rules` and `allow_flagged` are as in `distmatch.train`.
        dose: The whole plan's dose, as an RTDOSE or a volume in Gy. Without it, the course follows volumes and shifts.
        fractions: How many the dose is given in. The default is the RTPLAN's.
        goals: A CSV file of structure, metric and limit, or a list of `Goal`.
        match: "target" or "bone": what the patient is set up on, for days without a registration.
        prescription: The Gy that count as 100% of the dose. The default is the RTPLAN's.
    """
    folder, chosen = Path(course), read_goals(goals)
    require_choice(match, MATCHES, "match")
    entries.require_fractions(fractions)
    _require_unused(folder)
    reading = Reading(labels=labels, rois=rois, allow_flagged=allow_flagged)
    scan, found, file = reading.whole(files.read_to_keep(image) if isinstance(image, Image) else image, structures)
    planned = None if dose is None else entries.checked_dose(read_dose(dose), scan, fractions, prescription)
    model = yield from portion(distmatch.train.steps([(scan, file)], rules=rules, **reading.keywords()), 0.0, 0.8)
    kept = entries.planned_structures(model, reading.picked(found, file.source.name) or found)

    yield Progress("Writing the course", 0.8)
    folder.mkdir(parents=True, exist_ok=True)
    with changing(folder, (yield from locked(folder))) as change:
        _require_unused(folder)
        change.give_up(["plan"])
        plan = entries.plan_entry(change, model, scan, kept, files.keep_scan(change, "plan", scan))
        plan = replace(plan, match=match, fractions=fractions, labels=dict(labels) if labels else None)
        if planned:
            plan = entries.with_dose(change, plan, planned, kept)
        if chosen:
            check_goals(chosen, plan, [each.name for each in kept])
            write_goals(folder / change.free_name(Path(GOALS).stem, ".csv"), goals)
        model.save(folder / (name := change.free_name("patient", ".model")))
        started = Course(folder=folder, model=name, plan=plan, patient_id=model.patient_id)
        return change.commit(replace(started, patient_name=scan.source.patient_name))


def _require_unused(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise InputError(f"{folder} is a course already.", "Add days to it, or choose another folder.")
    if folder.exists() and (not folder.is_dir() or Change(folder).others()):
        raise InputError(f"{folder} already exists and is not an empty folder.", "Choose another folder.")


@blocking
def add(
    course: Course | str | Path,
    images: Scan | Iterable[Scan],
    *,
    registration: str | Path | None = None,
    dose: GivenDose | None = None,
    dates: str | datetime.date | Sequence[str | datetime.date] = (),
    replacing: int | None = None,
    same_date: bool = False,
    series: str | None = None,
    allow_different_patient: bool = False,
) -> Steps[Course]:
    """Contour each scan as a day of the course, and work out its dose. A scan that the course has is passed over.

    Args:
        course: The course, or its folder.
        images: One day's scan, or several days'. If one is refused, the others are still added.
        registration: The treatment machine's match for the day: a DICOM registration, or a rigid ITK transform from the
            day's points to planning.
        dose: The plan, or one fraction of it, recalculated on the day's scan.
        dates: One for each scan, like "2026-03-02", in place of its DICOM date. A day with no date goes last.
        replacing: The number of the day that this scan replaces. If it is that day's own scan, its contours stay, and
            only the date, registration or dose changes.
        same_date: Whether a scan may be a second fraction on a date that the course has.
        series: The number or UID of the series to read from a folder that holds several.
        allow_different_patient: Whether to flag, and not refuse, another patient ID than the course's.
    """
    folder = _folder(course)
    scans = [images] if isinstance(images, str | sitk.Image) or not isinstance(images, Iterable) else list(images)
    listed = [_iso_date(each) for each in ([dates] if isinstance(dates, str | datetime.date) else dates)]
    if not scans or (listed and len(listed) != len(scans)):
        raise InputError(f"There are {len(scans)} scan(s) and {len(listed)} date(s).", "Give a date for each, or none.")
    if len(scans) > 1 and any(each is not None for each in (registration, dose, replacing)):
        raise InputError("A registration, a dose or a day to replace goes with one scan.", "Add that day by itself.")
    own, refusals, added = None if dose is None else read_dose(dose), list[InputError](), list[str]()
    for number, scan in enumerate(scans):
        try:
            image = files.read_to_keep(scan, series)
            date = listed[number] if listed else real_date(image.source.iso_date)
            arrival = Arrival(image, date, registration, own, replacing, same_date, allow_different_patient)
            with changing(folder, (yield from locked(folder))) as change:
                steps = add_day(change, read_record(folder), arrival)
                current, day = yield from portion(steps, number / len(scans), (number + 1) / len(scans))
            added.append(day.folder)
        except InputError as error:
            refusals.append(error)
    if len(refusals) == len(scans) == 1:
        raise refusals[0]
    if refusals:
        causes = " ".join(error.cause for error in refusals)
        raise refusals[0].with_cause(f"{len(added)} of {len(scans)} scans are in the course. {causes}")
    return replace(current, latest=tuple(added))


def _iso_date(date: str | datetime.date) -> str:
    try:
        return (date if isinstance(date, datetime.date) else datetime.date.fromisoformat(date)).strftime("%Y-%m-%d")
    except ValueError as error:
        raise InputError(f"{date} is not a date.", "Write it like 2026-03-02.") from error


@blocking
def accept(
    course: Course | str | Path,
    day: int,
    structures: Outlines | None = None,
    *,
    labels: Labels = None,
    rois: Rois = (),
    allow_flagged: bool = False,
) -> Steps[Course]:
    """Take a day's contours as reviewed. Its figures and dose then follow them, and the model learns from them.

    Args:
        course: The course, or its folder.
        day: Its number, from 1.
        structures: The corrected contours. The default is the day's own file, with any edits that were saved in it.
        labels: The values of a plain label map. The default is those that the course was started with.
        rois: Structures that go by other names in the file, each as (name in the course, name in the file).
        allow_flagged: Whether to accept contours that carry flags, or that are unlike their organs.
    """
    with changing(folder := _folder(course), (yield from locked(folder))) as change:
        reading = Reading(labels=labels, rois=rois, allow_flagged=allow_flagged)
        return (yield from accept_day(change, read_record(folder), day, structures, reading))


@blocking
def remove(course: Course | str | Path, day: int) -> Steps[Course]:
    """Take a day out of the course and out of its model. Reviewed or edited contours go to the folder `removed`."""
    with changing(folder := _folder(course), (yield from locked(folder))) as change:
        current = read_record(folder)
        gone = current.day(day)
        rest = replace(current, days=tuple(each for each in current.days if each is not gone))
        current = change.commit(forget(change, rest, gone))
        files.set_aside(change, gone)
        return current


@blocking
def change(
    course: Course | str | Path,
    *,
    dose: GivenDose | None = None,
    fractions: int | None = None,
    goals: GivenGoals = None,
    match: str | None = None,
    prescription: float | None = None,
) -> Steps[Course]:
    """Put right what `new` was given, or give a course its dose. The parameters are `new`'s.

    Another dose or match applies to every day, and each is worked out again. A replan is a new course.
    """
    chosen = read_goals(goals)
    require_choice(match or TARGET, MATCHES, "match")
    entries.require_fractions(fractions)
    with changing(folder := _folder(course), (yield from locked(folder))) as update:
        current = read_record(folder)
        before, image = current.plan, files.scan_of(current, current.plan, pixels=False)
        structures = files.contours_of(current, before, image)
        plan = replace(before, match=match or before.match, fractions=fractions or before.fractions)
        if plan.fractions != before.fractions and any(day.own_dose for day in current.days):
            raise InputError(
                f"Some days of {folder} have a dose of their own, which was scaled to {before.fractions} fractions.",
                "Remove those days first, and add them again afterwards.",
            )
        if dose is not None:
            given = read_dose(dose)
            planned = entries.checked_dose(given, image, fractions or given.fractions or plan.fractions, prescription)
            plan = entries.with_dose(update, plan, planned, structures)
        elif prescription is not None and plan.dose:
            checked = entries.checked_dose(
                Dose(read_image(current.path(plan.dose))), image, plan.fractions, prescription
            )
            plan = replace(plan, prescription_gy=checked.prescription_gy)
        if chosen:
            check_goals(chosen, plan, [each.name for each in structures])
        current = replace(current, plan=plan)
        if plan.dose and (plan.dose, plan.match) != (before.dose, before.match):
            model, count = distmatch.load_model(current.path(current.model)), len(current.days)
            for at, day in enumerate(current.days):
                steps = entries.worked_out_again(update, current, model, day)
                current = current.with_day((yield from portion(steps, at / count, (at + 1) / count)), day)
        current = update.commit(current)
        if chosen:
            write_goals(folder / GOALS, goals)
        return current


@blocking
def report(
    course: Course | str | Path,
    out: str | Path | None = None,
    *,
    dose_out: str | Path | None = None,
    eqd2_out: str | Path | None = None,
    goals: GivenGoals = None,
    delivered: int | None = None,
    alpha_beta: float = ALPHA_BETA_GY,
    overwrite: bool = False,
) -> Steps[Assessment]:
    """Sum the days' doses on the planning scan, check the goals, and write the report.

    Args:
        course: The course, or its folder.
        out: The page to write, which ends in `.html`.
        dose_out: A file for the dose of the fractions so far, in Gy: `.dcm` for an RTDOSE, `.nrrd` or `.nii.gz`.
        eqd2_out: The same, as the equivalent dose in 2 Gy fractions.
        goals: Goals to check in place of the course's own.
        delivered: The number of fractions so far, if some were given with no scan. Those count as the mean day.
        alpha_beta: In Gy, for EQD2.
        overwrite: Whether to replace existing files. A file of the course is never replaced.
    """
    from shapecontour.course.page import report_bytes

    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} does not end in .html, which is the report's format.", "Choose another name.")
    with (yield from locked(folder := _folder(course), to_read=True)):
        current = read_record(folder)
        volumes = {Path(path): as_eqd2 for path, as_eqd2 in ((dose_out, False), (eqd2_out, True)) if path}
        own = [current.path(name) for name in (RECORD, *current.paths()) if name]
        check_outputs([out, dose_out, eqd2_out], overwrite, [goals, *own])
        for path in volumes:
            files.check_dose_output(current, path)
        assessment = yield from portion(assess(current, goals, delivered, alpha_beta), 0.0, 0.9)
        yield Progress("Writing the report", 0.9)
        for path, as_eqd2 in volumes.items():
            assessment.save_dose(path, as_eqd2, overwrite)
        if out:
            with atomic_write(Path(out), overwrite) as draft:
                draft.write_bytes(report_bytes(assessment))
        return assessment

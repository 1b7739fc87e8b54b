"""From a scan and its contours to what the record keeps of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapecontour import distmatch
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.core.structure import Structure
from shapecontour.course import delivery, skin
from shapecontour.course.files import contours_of, keep_contours, keep_volume, picture_bytes, scan_of
from shapecontour.course.record import Course, Day, Plan, real_date
from shapecontour.course.store import Change
from shapecontour.distmatch import DailyResult, Model
from shapecontour.distmatch.body import body_outline
from shapecontour.distmatch.day import fingerprint
from shapecontour.distmatch.rules import SKIP
from shapecontour.dose.histogram import coverage_flags, histogram_of
from shapecontour.dose.jobs import with_prescription
from shapecontour.dose.spread import write_spreads
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.geometry.sampling import samples_of
from shapecontour.io.doses import Dose, require_same_place
from shapecontour.io.images import read_image
from shapecontour.io.output import file_digest
from shapecontour.io.picking import closest_named

MOST_FRACTIONS = 200
LEAST_TARGET_SHARE = 0.5
"""The plan's mean dose in its target is at least this share of its highest dose."""
DOSE_FLAGS = ("body-changed", "registration-differs", "outside-dose-grid", "beams-unchecked")


def identity_of(image: Image, date: str = "") -> dict[str, Any]:
    """The fields of `Scanned` that come from the scan."""
    source = image.source
    return {
        "date": date or real_date(source.iso_date),
        "fingerprint": fingerprint(image),
        "series_uid": source.series_uid,
        "frame_of_reference": source.frame_of_reference,
    }


def planned_structures(model: Model, found: Sequence[Structure]) -> list[Structure]:
    """Those of a planning set that the model carries, under its names."""
    styles = [*model.structures, *(each.structure for each in model.plan if each.rule != SKIP)]
    named = [(style, closest_named(found, style.name)) for style in styles]
    return [replace(same[0], name=style.name, colour=style.colour) for style, same in named if same]


def plan_entry(change: Change, model: Model, image: Image, structures: Sequence[Structure], scan: str) -> Plan:
    targets = [name for name, organ in zip(model.names, model.template.organs, strict=True) if organ.is_target]
    organs = np.concatenate([mesh.vertices[::20] for mesh in model.planning_surfaces])
    target = (targets or model.names)[0]
    centre = model.planning.centroids[model.names.index(target)]
    return Plan(
        scan=scan,
        contours=keep_contours(change, "plan/contours", structures, image)[0],
        target=target,
        fitted=model.names,
        skin_mm=skin.skin_depths(body_outline(image, organs), image, centre, np.eye(4)),
        **identity_of(image),
    )


def checked_dose(dose: Dose, image: Image, fractions: int | None, prescription: float | None) -> Dose:
    """The plan's dose for the whole course, with its number of fractions."""
    delivery.require_movable(dose)
    require_same_place(dose.image.source, image.source)
    if fractions and dose.fractions and fractions != dose.fractions:
        note = f"The RTPLAN has {dose.fractions} fractions, but the course was given {fractions}."
        dose = replace(dose, notes=(*dose.notes, note))
    if not (fractions := fractions or dose.fractions):
        raise InputError(
            f"No RTPLAN beside {dose.image.source.name} gives its number of fractions.",
            "Put the plan in the same folder.",
            Option("fractions", "state the number", 20),
        )
    scaled = dose.image.with_values(dose.image.values * fractions) if dose.is_of_one_session else dose.image
    return with_prescription(replace(dose, image=scaled, fractions=fractions), prescription)


def require_fractions(fractions: int | None) -> None:
    if fractions is not None and fractions not in range(1, MOST_FRACTIONS + 1):
        raise InputError(f"{fractions} is not a number of fractions.", f"Give one from 1 to {MOST_FRACTIONS}.")


def with_dose(change: Change, plan: Plan, dose: Dose, structures: Sequence[Structure]) -> Plan:
    target = next(each for each in structures if each.name == plan.target)
    histogram, highest = histogram_of(samples_of(target.region), dose.image), float(dose.image.values.max())
    if histogram.mean_gy < LEAST_TARGET_SHARE * highest:
        raise InputError(
            f"{dose.image.source.name} reaches {highest:.1f} Gy, but gives {target.name} a mean of only "
            f"{histogram.mean_gy:.1f} Gy.",
            "Choose the dose that was planned on this scan.",
        )
    change.give_up([plan.dose])
    return replace(
        plan,
        dose=keep_volume(change, "plan/dose", dose.image),
        plan_uid=dose.plan_uid,
        fractions=dose.fractions,
        prescription_gy=dose.prescription_gy,
        flags=dose.flags,
        notes=list(dose.notes),
    )


def day_entry(
    change: Change, course: Course, day: Day, result: DailyResult, structures: Sequence[Structure], own: Dose | None
) -> Steps[Day]:
    """`day`, with its figures, picture and dose worked out from `structures`, which `result`'s deformation follows."""
    change.give_up(day.derived_files)
    figures = distmatch.summarise(result)["structures"]
    figures = {each.name: {**figures.get(each.name, {}), "volume_cc": float(each.volume_cc)} for each in structures}
    for name in figures:
        figures[name].pop("shift", None)
    picture = change.free_name(f"{day.folder}/picture", ".jpg")
    course.path(picture).parent.mkdir(parents=True, exist_ok=True)
    course.path(picture).write_bytes(picture_bytes(result.image, result.organs, result.planning_outlines))
    known_mm = {} if day.accepted else {name: row.get("uncertainty_mm", 0.0) for name, row in day.figures.items()}
    day = replace(day, figures=figures, picture=picture, contours_digest=file_digest(course.path(day.contours)))
    if not course.plan.dose:
        return day
    yield Progress("Working out the dose of the day", 0.3)
    return _with_day_dose(change, course, day, result, delivery.measured(result, structures), own, known_mm)


def placed_dose(course: Course, placement: np.ndarray) -> Image:
    return read_image(course.path(course.plan.dose)).moved(np.linalg.inv(placement))


def _with_day_dose(
    change: Change,
    course: Course,
    day: Day,
    result: DailyResult,
    structures: Sequence[Structure],
    own: Dose | None,
    known_mm: dict[str, float],
) -> Day:
    plan = course.plan
    placement = delivery.placement_of(result, plan, day.registration)
    placed, flags = placed_dose(course, placement), delivery.registration_flags(result, plan, day.registration)
    if own:
        scaled, note = delivery.at_course_scale(own, placed, result[plan.target], plan.fractions or 1)
        change.give_up([day.own_dose])
        notes = [each for each in day.notes if not each.startswith(delivery.TAKEN_AS)]
        day = replace(day, own_dose=keep_volume(change, f"{day.folder}/own-dose", scaled), notes=[*notes, note])
        flags += own.flags
    recalculated = read_image(course.path(day.own_dose)) if day.own_dose else None
    if recalculated is None:
        model = result.frame.model
        centre = model.planning.centroids[model.names.index(plan.target)]
        depths = skin.skin_depths(result.frame.body, result.image, centre, result.frame.to_scan)
        flags += skin.outline_flags(plan.skin_mm, depths)
    spreads = delivery.spreads_on(structures, recalculated or placed, known_mm)
    flags += coverage_flags({plan.target: spreads[plan.target].nominal})
    write_spreads(spreads, course.path(histograms := change.free_name(f"{day.folder}/histograms", ".npz")))
    grid = delivery.summing_grid(placed.grid.transformed(placement))
    mapped = delivery.on_planning_tissue(result, placed, recalculated, grid)
    errors = {name: {"uncertainty_mm": spread.error_mm} for name, spread in spreads.items()}
    return replace(
        day,
        placement=placement.tolist(),
        histograms=histograms,
        mapped_dose=keep_volume(change, f"{day.folder}/mapped-dose", mapped),
        figures={name: row | errors.get(name, {}) for name, row in day.figures.items()},
        flags=as_flags((flag for flag in day.flags if flag.code not in DOSE_FLAGS), flags),
    )


def model_without(model: Model, scan_fingerprint: str) -> Model:
    """The planning scan always stays, even if it was added as a day too."""
    for number, day in enumerate(model.days, 1):
        if day.fingerprint == scan_fingerprint != model.planning.fingerprint:
            return model.without_day(number)
    return model


def following(
    model: Model, image: Image, drawn: Sequence[Structure]
) -> Steps[tuple[DailyResult, list[Structure], tuple[Flag, ...]]]:
    """A result that follows the `drawn` organs, the day's whole set, and its flags.

    What someone has drawn or edited stays just as it is. The other structures are made again from the drawn organs.
    """
    fitting = distmatch.segment.steps(image, model_without(model, fingerprint(image)), allow_different_patient=True)
    result = distmatch.with_contours((yield from fitting), drawn)
    structures = []
    for made in result:
        same = [each for each in closest_named(drawn, made.name) if not each.region.is_empty]
        is_kept = len(same) == 1 and (made.name in model.names or not same[0].is_unedited)
        structures.append(replace(same[0], name=made.name, colour=made.colour, kind=made.kind) if is_kept else made)
    of_scan = [flag for flag in result.flags if not flag.structure]
    return result, structures, as_flags(of_scan, *(each.flags for each in structures))


def worked_out_again(change: Change, course: Course, model: Model, day: Day, own: Dose | None = None) -> Steps[Day]:
    """The day under another dose or match. Its contours stay as they are."""
    if file_digest(course.path(day.contours)) != day.contours_digest:
        cause = f"The contours of day {course.number_of(day)}, {course.path(day.contours)}, have been changed."
        raise InputError(cause, "Accept that day first.")
    image = scan_of(course, day)
    result, structures, _ = yield from portion(following(model, image, contours_of(course, day, image)), 0.0, 0.6)
    return (yield from portion(day_entry(change, course, day, result, structures, own), 0.6, 1.0))

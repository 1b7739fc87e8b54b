"""Taking contoured scans into a model one after another, each with its checks."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from shapecontour.core.anatomy import anatomy_flags
from shapecontour.core.flags import Flag
from shapecontour.core.patient import check_patient
from shapecontour.core.progress import Progress, Steps, portion, run_steps
from shapecontour.core.threads import computed_ahead
from shapecontour.distmatch import training
from shapecontour.distmatch.cases import CaseFiles, checked_structures, order_notes, read_day, unlike_other_days
from shapecontour.distmatch.day import fingerprint
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.plan import Carried, plan_of
from shapecontour.distmatch.rules import Sorted
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.cases import Case, Reading
from shapecontour.io.images import Scan
from shapecontour.io.structure_file import Outlines

_READING = threading.Lock()
"""Reading changes the process's warning filters, which two threads would not put back as they were."""


class _Checked(NamedTuple):
    ct: Image
    scan: str
    """Its fingerprint."""
    structures: Sorted
    """With the fitted ones in the model's order."""
    flags: tuple[Flag, ...]
    sources: list[Source]
    """Of the scan and its contours."""
    observed: training.Observed | None
    """None for the planning scan."""


def learn(
    model: Model | None, cases: CaseFiles, reading: Reading, rules: Mapping[str, str], population: bool
) -> Steps[tuple[Model, list[str]]]:
    """The model with these days, and their fingerprints.

    The first case settles the template. The others are then read and observed on the other cores, ahead of their turn.
    """
    scans: list[str] = []

    def taken(model: Model | None, checked: _Checked) -> Steps[Model]:
        if checked.scan in scans:
            cause = f"{checked.ct.source.name} is the same scan as case {scans.index(checked.scan) + 1}."
            raise InputError(cause, "Give each scan once.")
        scans.append(checked.scan)
        share = (len(scans) - 1) / len(cases), len(scans) / len(cases)
        return (yield from portion(_with_case(model, checked, reading, population), *share))

    yield Progress(f"Reading scan 1 of {len(cases)}", 0.0)
    checked = yield from portion(_checked(model, cases[0], reading, rules, population), 0.0, 0.0)
    model = first = yield from taken(model, checked)
    for checked in computed_ahead(lambda case: run_steps(_checked(first, case, reading, rules, population)), cases[1:]):
        yield Progress(f"Learning scan {len(scans) + 1} of {len(cases)}", len(scans) / len(cases))
        model = yield from taken(model, checked)
    return model, scans


def _checked(
    model: Model | None, case: tuple[Scan, Outlines], reading: Reading, rules: Mapping[str, str], population: bool
) -> Steps[_Checked]:
    with _READING:
        ct, structures, sources = read_day(case, reading, rules, model, population)
    fitted = checked_structures(Case(ct, structures.fitted), model.names if model else (), population or not model)
    scan, any_patient, observed = fingerprint(ct), population or reading.allow_different_patient, None
    check_patient([model.source, ct.source] if model else [], any_patient)
    # A later day may be a cone-beam scan, whose values need not be Hounsfield units.
    anatomy = anatomy_flags(fitted, ct, in_hounsfield_units=model is None)
    flags = reading.check_flags(ct.source.name, *(structure.flags for structure in fitted), anatomy)
    if model and scan != model.planning.fingerprint:
        observed = yield from training.observe_day(model, ct, fitted, any_patient)
    return _Checked(ct, scan, structures._replace(fitted=fitted), flags, sources, observed)


def _with_case(model: Model | None, checked: _Checked, reading: Reading, population: bool) -> Steps[Model]:
    ct, fitted = checked.ct, checked.structures.fitted
    if model is None:
        steps = training.first_day(ct, fitted, population)
    else:
        # Again, since a model without a patient ID takes that of the first day which has one.
        check_patient([model.source, ct.source], population or reading.allow_different_patient)
        steps = (
            training.with_day(model, checked.observed)
            if checked.observed
            else training.with_planning_day(model, ct, fitted)
        )
    middle = 0.5 if checked.structures.others else 1.0
    grown = yield from portion(steps, 0.0, middle)
    if population:
        return grown
    grown = _with_notes(model, grown, checked, reading)
    if checked.observed:
        return grown
    plan = yield from portion(_plan(model, grown.names, checked), middle, 1.0)
    return replace(grown, plan=plan, frame_of_reference=ct.source.frame_of_reference)


def _with_notes(earlier: Model | None, grown: Model, checked: _Checked, reading: Reading) -> Model:
    day, flags, notes = next(day for day in grown.days if day.fingerprint == checked.scan), checked.flags, []
    if earlier:
        flags = reading.check_flags(checked.ct.source.name, flags, unlike_other_days(grown, day))
        notes = order_notes(grown, day)
        if any(other.fingerprint == checked.scan for other in earlier.days):
            notes.append("These contours replaced the ones that the model had for this scan.")
    notes += [f"Used although flagged: {flag}" for flag in flags]
    is_other = bool(check_patient([grown.source, *checked.sources], allow_different=True))
    return grown.with_day(replace(day, notes=(*day.notes, *notes), other_patient=is_other))


def _plan(earlier: Model | None, names: Sequence[str], checked: _Checked) -> Steps[tuple[Carried, ...]]:
    """Planning contours that are given again with nothing but the fitted structures leave the plan as it was."""
    fitted, others, asked = checked.structures
    if earlier and not others:
        return earlier.plan
    named = [replace(each, name=name) for each, name in zip(fitted, names, strict=True)]
    return (yield from plan_of(named, others, asked, checked.ct))

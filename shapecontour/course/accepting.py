"""Taking a day's contours as reviewed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapecontour import distmatch
from shapecontour.core.patient import was_allowed
from shapecontour.core.progress import Steps, portion
from shapecontour.core.structure import Structure
from shapecontour.course import entries, files
from shapecontour.course.record import EDITED, Course, Day
from shapecontour.course.store import Change
from shapecontour.distmatch.day import fingerprint
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Reading
from shapecontour.io.output import file_digest
from shapecontour.io.structure_file import Outlines


def accept_day(
    change: Change, course: Course, number: int, structures: Outlines | None, reading: Reading
) -> Steps[Course]:
    before, model = course.day(number), distmatch.load_model(course.path(course.model))
    image, own_file = files.scan_of(course, before), course.path(before.contours)
    labels = reading.labels or course.plan.labels
    reading = replace(reading, labels=labels, allow_different_patient=was_allowed(before.flags))
    _, found, file = reading.whole(image, own_file if structures is None else structures)
    organs, learned = reading.picked(found, file.source.name, model.names), model
    if fingerprint(image) != model.planning.fingerprint:
        training = distmatch.train.steps([(image, organs)], model, **replace(reading, labels=None, rois=()).keywords())
        learned = yield from portion(training, 0.0, 0.4)
    after = replace(before, accepted=True, origin="", fingerprint=fingerprint(image))
    if structures is not None or course.status(before) == EDITED:
        drawn = [*organs, *(each for each in found if each.name not in {organ.name for organ in organs})]
        after = yield from portion(_redrawn(change, course, after, model, image, drawn), 0.4, 1.0)
        if not before.accepted and file_digest(own_file) == before.contours_digest:
            change.give_up([before.contours])
    elif before.origin:
        after = replace(after, contours=files.keep_copy(change, f"{before.folder}/accepted", own_file))
    course = files.with_model(change, course.with_day(after, before), learned)
    return replace(change.commit(course), latest=(after.folder,))


def _redrawn(
    change: Change, course: Course, day: Day, model: distmatch.Model, image: Image, drawn: Sequence[Structure]
) -> Steps[Day]:
    """The day with these contours, and with its figures and dose worked out from them."""
    result, kept, flags = yield from portion(entries.following(model, image, drawn), 0.0, 0.5)
    name, notes = files.keep_contours(change, f"{day.folder}/accepted", kept, image)
    day = replace(day, contours=name, flags=flags, notes=list(dict.fromkeys([*day.notes, *notes])))
    return (yield from portion(entries.day_entry(change, course, day, result, kept, None), 0.5, 1.0))

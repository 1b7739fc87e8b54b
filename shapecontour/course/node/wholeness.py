"""Whether a series is all there. C-STORE has no word for "that was the last slice", so this weighs the evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapecontour import distmatch
from shapecontour.core.flags import Flag
from shapecontour.core.progress import Steps
from shapecontour.course.node.holds import Held, NotYet
from shapecontour.course.node.inbox import Arrival, Entry
from shapecontour.course.record import Course, Day
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.attributes import numbers, read_attributes
from shapecontour.io.dicom.headers import Header, read_header
from shapecontour.io.dicom.stack import Stack

SHORTEST_USUAL_MM = 150.0
"""A pelvic cone-beam CT is seldom shorter. A longer one may still cut the bladder or the rectum."""
STATED_COUNTS = ("ImagesInAcquisition", "NumberOfSeriesRelatedInstances")
MAY_BE_CUT = Flag("series-may-be-cut", "Slices may be missing from one end of the scan, whose transfer was in doubt.")
INCOMPLETE = "incomplete"


def incomplete(cause: str) -> Held:
    return Held(INCOMPLETE, f"{cause} Send the series again. If it is whole, release it.")


def require_no_hole(entry: Entry, stack: Stack, headers: Sequence[Header], is_known_length: bool) -> bool:
    """Hold a series that shows a loss. Returns whether its length is confirmed, by others' or by its own headers."""
    dataset = read_attributes(stack.frames[0].file.path)
    stated = int(np.nanmax([0, *(count for keyword in STATED_COUNTS for count in numbers(dataset, keyword))]))
    count = len({header.sop_instance for header in headers})
    numbered = sorted({header.instance_number for header in headers if header.instance_number is not None})
    gaps = [note for note in stack.source.notes if getattr(note, "code", "") == "missing-slices"]
    if gaps:
        cause = gaps[0].partition(";")[0] + "."
    elif len(numbered) > 1 and (lacking := numbered[-1] - numbered[0] + 1 - len(numbered)):
        cause = f"{lacking} of the image numbers from {numbered[0]} to {numbered[-1]} are missing."
    elif len(numbered) > 1 and numbered[0] > 1 and not is_known_length:
        cause = f"Its image numbers start at {numbered[0]}."
    elif max(count, len(stack.frames)) < stated and not is_known_length:
        cause = f"Its headers say that it has {stated} images, and {count} have come."
    else:
        return is_known_length or 1 < stated == count or stack.frames[0].file.size[0] == len(stack.frames) > 1
    raise NotYet(np.inf) if entry.arrival is Arrival.OPEN else incomplete(cause)


def require_finished(entry: Entry, quiet_seconds: float) -> None:
    """For a series whose length nothing confirms."""
    if entry.arrival is Arrival.OPEN:
        raise NotYet(np.inf)
    if entry.arrival is Arrival.BROKEN:
        raise incomplete("Its transfer broke off.")
    if entry.arrival is Arrival.IN_PIECES:
        require_quiet(entry, quiet_seconds)


def require_quiet(entry: Entry, seconds: float) -> None:
    if entry.quiet_seconds < seconds:
        raise NotYet(seconds - entry.quiet_seconds)


def slice_counts(course: Course, scans: Sequence[Day], like: Header) -> list[int]:
    """Of those days that were scanned as this slice was. A planning scan is no guide, for it is usually longer."""
    counts = []
    for scan in scans:
        files = list(course.path(scan.scan).glob("*.dcm"))
        if files and (header := read_header(files[0])) and header.placements and _protocol(header) == _protocol(like):
            counts.append(len(files) * header.size[0])
    return counts


def _protocol(header: Header) -> tuple[object, ...]:
    return header.manufacturer, header.size[1:], round(header.thickness, 2), header.frames[0].spacing.round(2).tolist()


def require_organs_within(course: Course, image: Image, stack: Stack) -> Steps[None]:
    """Hold a scan that ends inside the target, or that is short and ends inside another organ."""
    counts = slice_counts(course, course.days, stack.frames[0].file)
    length = float(np.ptp(stack.heights) + stack.grid.spacing[0])
    is_short = length < SHORTEST_USUAL_MM or len(stack.frames) < min(counts, default=0)
    fitted_alone = replace(distmatch.load_model(course.path(course.model)), plan=())
    try:
        placed = yield from distmatch.segment.steps(image, fitted_alone, "mean", allow_different_patient=True)
    except InputError as error:
        if is_short:
            raise incomplete(f"It is {length:.0f} mm long. {error.cause}") from error
        raise
    cut = [flag.structure for flag in placed.flags if flag.code == "cut-by-scan"]
    if cut and (is_short or course.plan.target in cut):
        raise incomplete(f"It is {length:.0f} mm long, and ends inside {' and '.join(cut)}.")

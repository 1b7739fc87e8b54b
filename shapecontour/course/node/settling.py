"""Listing what the node holds, and settling it. These work whether or not the node is running."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shapecontour.course.node.disk import Spool
from shapecontour.course.node.holds import WHY, Decision, read_decisions
from shapecontour.course.node.inbox import stored_entries
from shapecontour.course.node.patients import Register
from shapecontour.course.node.worker import REPORT
from shapecontour.course.record import Course, read_record
from shapecontour.errors import InputError, public
from shapecontour.io.dicom.headers import Header, read_header


@public
def status(courses: str | Path) -> dict[str, list[dict[str, Any]]]:
    """The `courses`, what is `held` in the inbox, and the contours still `unsent`.

    Each of the last two has an `id`, a `patient_id` and a `reason`. A held entry also has a `code` and its `folder`.
    """
    spool = _spool(courses)
    while True:
        try:
            return {
                "courses": [_course_row(course) for course in Register(spool.courses).courses()],
                "held": _held(spool),
                "unsent": [_unsent_row(file) for file in sorted(spool.outbox.glob("*.dcm"))],
            }
        except (InputError, FileNotFoundError) as error:
            # The node may file an entry while it is being listed.
            if not isinstance(error.__cause__ or error, FileNotFoundError):
                raise


def _spool(courses: str | Path) -> Spool:
    if not (spool := Spool(Path(courses).absolute())).decisions.is_dir():
        raise InputError(f"No node has served {courses}.", "Give the folder that the node was started on.")
    return spool


def _course_row(course: Course) -> dict[str, Any]:
    report = course.folder / REPORT
    return {
        "course": str(course.folder),
        "patient_id": course.patient_id,
        "days": len(course.days),
        "has_dose": bool(course.plan.dose),
        "report": str(report) if report.exists() else None,
    }


def _held(spool: Spool) -> list[dict[str, Any]]:
    rows, decisions = [], read_decisions(spool)
    for entry in stored_entries(spool):
        code, reason = "waiting", "It has been released." if entry.key in decisions else "It is arriving or in line."
        with suppress(FileNotFoundError):
            code, reason = json.loads((entry.folder / WHY).read_bytes())
        rows.append(
            {
                "id": entry.key,
                "kind": entry.kind,
                "patient_id": entry.header.patient_id,
                "date": entry.header.date,
                "files": len(entry.names),
                "folder": str(entry.folder),
                "code": code,
                "reason": reason,
            }
        )
    return rows


def _unsent_row(file: Path) -> dict[str, Any]:
    reason = "It is in line."
    with suppress(FileNotFoundError):
        reason = file.with_suffix(".why").read_text(encoding="utf-8")
    header = read_header(file) or Header(file)
    return {"id": file.stem, "patient_id": header.patient_id, "date": header.date, "reason": reason}


@public
def release(courses: str | Path, entry: str, *, course: str | Path | None = None, replacing: int | None = None) -> None:
    """Overrule the reason that an entry is held for. It may then be held for another.

    Args:
        courses: The node's folder.
        entry: The `id` that `status` gives.
        course: The course that it belongs to, as its folder or that folder's name.
        replacing: The number of the day that a scan replaces. Without it, a scan of a known date is a second fraction.
    """
    spool = _spool(courses)
    folder, name = _entry_folder(spool, entry), Path(course).absolute().name if course else ""
    if course:
        chosen = read_record(spool.courses / name)
        if Path(course).is_dir() and not Path(course).samefile(chosen.folder):
            raise InputError(f"{course} is not in {spool.courses}.", "Move it there first.")
    if not (folder / WHY).exists():
        raise InputError(f"The node has not finished looking at {entry}.", "List what it holds again in a moment.")
    (code, _), before = json.loads((folder / WHY).read_bytes()), read_decisions(spool).get(entry, Decision())
    decision = Decision(
        (*before.overruled, code), name or before.course, before.replacing if replacing is None else replacing
    )
    (folder / WHY).unlink(missing_ok=True)
    spool.write(spool.decisions / entry, json.dumps(asdict(decision)).encode())


@public
def discard(courses: str | Path, entry: str) -> None:
    """Delete a held entry or unsent contours, by the `id` that `status` gives. Courses stay as they are."""
    spool = _spool(courses)
    unsent = [file for file in spool.outbox.iterdir() if file.stem == entry]
    for file in unsent:
        file.unlink(missing_ok=True)
    if not unsent:
        spool.delete(_entry_folder(spool, entry))
        (spool.decisions / entry).unlink(missing_ok=True)


def _entry_folder(spool: Spool, entry: str) -> Path:
    if entry not in [folder.name for folder in spool.inbox.iterdir()]:
        raise InputError(f"The node holds nothing with the ID {entry}.", "List what it holds.")
    return spool.inbox / entry

"""`shapecontour serve`."""

from __future__ import annotations

import argparse
import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shapecontour.cli import options
from shapecontour.cli.dvh import add_goals
from shapecontour.cli.report import Report, table
from shapecontour.errors import InputError

SETTLING = ("list", "release", "discard", "course", "replacing")


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "serve", "Contour scans as they arrive over DICOM, and send them on.", _serve
    )
    parser.add_argument("courses", type=Path, metavar="COURSES", help="the folder that holds the course folders")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--accept", action="extend", nargs="+", metavar="AE_TITLE", help="who may send; repeatable")
    job.add_argument("--list", action="store_true", help="show the courses, and what is held or unsent and why")
    job.add_argument("--release", metavar="ID", help="overrule the reason that an entry is held for")
    job.add_argument("--discard", metavar="ID", help="delete a held entry, or unsent contours")
    parser.add_argument("--port", type=int, metavar="N", help="the port to listen on (default: 11112)")
    parser.add_argument("--bind", metavar="ADDRESS", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--title", metavar="AE_TITLE", help="the node's own (default: SHAPECONTOUR)")
    parser.add_argument("--send", metavar="AE_TITLE@HOST:PORT", help="where each day's RTSTRUCT goes")
    add_goals(parser)
    parser.add_argument("--match", choices=("target", "bone"), help="what patients are set up on (default: target)")
    parser.add_argument(
        "--quiet-seconds", type=float, metavar="S", help="the wait for more slices of a doubtful series (default: 15)"
    )
    parser.add_argument("--tls-certificate", type=Path, metavar="PEM", help="listen and send over TLS only")
    parser.add_argument("--tls-key", type=Path, metavar="PEM", help="the certificate's private key")
    parser.add_argument("--tls-trust", type=Path, metavar="PEM", help="the certificates that vouch for peers")
    parser.add_argument("--send-plain", action="store_true", help="send without TLS, though the node listens with it")
    parser.add_argument("--course", type=Path, help="with --release: the course that the entry belongs to")
    parser.add_argument(
        "--replace-day", dest="replacing", type=int, metavar="N", help="with --release: the day that the scan replaces"
    )


def _serve(arguments: argparse.Namespace) -> Report:
    from shapecontour.course import node

    if not arguments.release and (arguments.course or arguments.replacing is not None):
        raise InputError("--course and --replace-day go with --release.")
    if arguments.release:
        node.release(arguments.courses, arguments.release, course=arguments.course, replacing=arguments.replacing)
        return Report({"released": arguments.release}, f"Released {arguments.release}. The running node will file it.")
    if arguments.discard:
        node.discard(arguments.courses, arguments.discard)
        return Report({"discarded": arguments.discard}, f"Discarded {arguments.discard}.")
    if arguments.list:
        return Report(status := node.status(arguments.courses), _listing(status))

    settings = options.as_keywords(arguments, "progress", *SETTLING)
    with _as_a_service(logging.getLogger(node.__name__)):
        node.serve(**{name: value for name, value in settings.items() if value is not None})
    return Report({"stopped": True}, "The node has stopped.")


@contextmanager
def _as_a_service(log: logging.Logger) -> Iterator[None]:
    """Log to standard error, and stop on SIGTERM as on Ctrl+C."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(), suppress(KeyboardInterrupt):
            # pydicom's warnings quote a patient's values. A filter would not hold while other threads change filters.
            warnings.showwarning = lambda *_, **__: None
            yield
    finally:
        signal.signal(signal.SIGTERM, usual)
        log.removeHandler(handler)


def _listing(status: dict[str, list[dict[str, Any]]]) -> str:
    courses = [
        [row["patient_id"], str(row["days"]), "yes" if row["has_dose"] else "no", row["course"]]
        for row in status["courses"]
    ]
    lines = table([["Patient", "Days", "Dose", "Course"], *courses]).split("\n") if courses else ["No courses."]
    for row in status["held"]:
        what = f"{row['kind']} of {row['patient_id'] or 'no patient'} {row['date']}".strip()
        lines += ["", f"Held {row['id']}: {what}, {row['files']} file(s) in {row['folder']}"]
        lines += [f"  {row['code']}: {row['reason']}"]
    for row in status["unsent"]:
        lines += ["", f"Unsent {row['id']}: contours of {row['patient_id']} {row['date']}", f"  {row['reason']}"]
    if not status["held"] and not status["unsent"]:
        lines += ["Nothing is held or unsent."]
    # A sender's text must not steer the terminal.
    return "\n".join("".join(each if each.isprintable() else "?" for each in line) for line in lines)

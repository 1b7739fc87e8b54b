"""Why an entry stays in the inbox, and what a person may decide about it."""

from __future__ import annotations

import json
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shapecontour.course.node.disk import Spool
from shapecontour.errors import InputError

WHY = ".why"
"""In a held entry's folder: the code and the reason, which may name the patient."""
REFUSED = "refused"
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 30.0


class Held(Exception):
    """The entry stays until something else arrives, a course changes or a person decides. Only its code is logged."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, reason)


def refusal(error: InputError) -> Held:
    return Held(REFUSED, f"{error.cause} {error.remedy}".strip())


class NotYet(Exception):
    """More of the entry may be on its way, so it is looked at again after `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds


@dataclass(frozen=True)
class Decision:
    """A person's word on an entry. It sets aside only the reasons that were shown, and the other checks still apply."""

    overruled: tuple[str, ...] = ()
    """Their codes, one for each time that the entry was released."""
    course: str = ""
    """The name of the course's folder."""
    replacing: int | None = None


def read_decisions(spool: Spool) -> dict[str, Decision]:
    decisions = {}
    for file in spool.decisions.iterdir():
        with suppress(FileNotFoundError):
            stored = json.loads(file.read_bytes())
            decisions[file.name] = Decision(tuple(stored.pop("overruled")), **stored)
    return decisions


class Backoff(NamedTuple):
    seconds: float = 0.0
    due: float = 0.0

    def after_failure(self) -> Backoff:
        seconds = min(max(2 * self.seconds, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
        return Backoff(seconds, time.monotonic() + seconds)


def system_error_behind(error: BaseException | None) -> OSError | None:
    """A full disk or a missing drive, which trying again may get past."""
    if isinstance(error, OSError) and error.errno:
        return error
    return system_error_behind(error.__cause__) if error else None


def fault_of(error: BaseException) -> str:
    """For the log. An error's own message may hold a patient's name, or a path that does."""
    if system := system_error_behind(error):
        return str(system.strerror)
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(where.filename).name}:{where.lineno}"

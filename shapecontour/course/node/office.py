"""What the filing of scans, structures and doses has in common."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from shapecontour.course.node.disk import Spool, sync_folder
from shapecontour.course.node.holds import Held, refusal, system_error_behind
from shapecontour.course.node.inbox import Entry, Inbox
from shapecontour.course.record import Course
from shapecontour.dose.goals import GivenGoals
from shapecontour.errors import InputError

RECEIVED = "received"
"""In each course that the node has worked on: the objects other than scans, as they came."""


@dataclass(frozen=True)
class Office:
    spool: Spool
    inbox: Inbox
    send: Callable[[str, Path], None]
    quiet_seconds: float
    goals: GivenGoals
    match: str
    _refusals: dict[Hashable, tuple[str, str]] = field(default_factory=dict)

    @contextmanager
    def refusal_remembered(self, *inputs: Hashable) -> Iterator[None]:
        """For long work, which is not repeated on inputs that it has refused."""
        if inputs in self._refusals:
            raise Held(*self._refusals[inputs])
        try:
            yield
        except (Held, InputError) as error:
            if not system_error_behind(error):
                self._refusals[inputs] = (error if isinstance(error, Held) else refusal(error)).args
            raise

    def copy_into(self, folder: Path, files: Iterable[Path]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            self.spool.write(folder / file.name, file.read_bytes())
        sync_folder(folder.parent)

    def done_with(self, course: Course, entries: Iterable[Entry], *written: str) -> None:
        """Take entries out of the inbox, once the course and its `written` paths are safely on the disk."""
        (course.folder / RECEIVED).mkdir(exist_ok=True)
        for path in {folder for name in written for folder in (Path(name), *Path(name).parents)} | {Path(), Path("..")}:
            if (course.folder / path).is_dir():
                sync_folder(course.folder / path)
        for entry in entries:
            self.inbox.remove(entry)

    def keep_in(self, course: Course, entry: Entry) -> None:
        if not was_received(course, entry):
            self.copy_into(course.folder / RECEIVED, entry.files)
        self.done_with(course, [entry])


def was_received(course: Course, entry: Entry) -> bool:
    return any((course.folder / RECEIVED).rglob(entry.files[0].name))

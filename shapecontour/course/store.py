"""Changing a course's folder, so that two runs take turns and a kill at any point loses nothing.

No file that the record names is ever rewritten. A change writes new files and then replaces the record in one step.
A journal lists each file before it is made or given up, and whoever holds the lock next deletes those of them that
the record does not name.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from shapecontour.core.names import numbered
from shapecontour.core.progress import Progress, Steps
from shapecontour.course.record import RECORD, Course, read_record, write_record
from shapecontour.errors import InputError

LOCK, JOURNAL, DRAFTS = ".lock", ".journal", ".unfinished-*"
POLL_SECONDS = 0.1
BUSY = (errno.EAGAIN, errno.EACCES, errno.EDEADLK)

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: BinaryIO, held: bool) -> None:
        file.seek(0)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set_lock(file: BinaryIO, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


def locked(folder: Path, to_read: bool = False) -> Steps[AbstractContextManager[object]]:
    """Wait for the course's lock, and hold it for a `with` block. The system frees it if the process dies."""
    try:
        file = (folder / LOCK).open("ab")
    except OSError as error:
        if to_read:  # An archived course may be read-only.
            return nullcontext()
        raise InputError(f"{folder} cannot be changed: {error.strerror}.", "Check its permissions.") from error
    try:
        while not _got_lock(file):
            yield Progress("Waiting for another run on this course", 0.0)
            time.sleep(POLL_SECONDS)
    except BaseException:
        file.close()
        raise
    return _holding(file)


def _got_lock(file: BinaryIO) -> bool:
    try:
        _set_lock(file, True)
    except OSError as error:
        if error.errno in BUSY:
            return False
        raise InputError(f"{file.name} cannot be locked: {error.strerror}.", "Use another drive.") from error
    return True


@contextmanager
def _holding(file: BinaryIO) -> Iterator[None]:
    with file:
        try:
            yield
        finally:
            _set_lock(file, False)


@dataclass
class Change:
    folder: Path

    def free_name(self, stem: str, ending: str = "", taken: Iterable[str] = ()) -> str:
        """The first path like `stem-2` that is not in use. It is deleted again unless the record comes to name it."""
        names = (name + ending for name in numbered(stem, "-"))
        used = {*taken, *self._journalled()}
        name = next(name for name in names if name not in used and not (self.folder / name).exists())
        self.give_up([name])
        return name

    def give_up(self, stored: Iterable[str]) -> None:
        """Have these deleted once the record no longer names them."""
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write("".join(f"{name}\n" for name in stored if name))

    def commit(self, course: Course) -> Course:
        for name in set(course.paths()) & set(self._journalled()):
            path = self.folder / name
            for file in path.iterdir() if path.is_dir() else [path]:
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
        write_record(course := replace(course, revision=course.revision + 1))
        return course

    def tidy(self) -> None:
        named = set(read_record(self.folder).paths()) if (self.folder / RECORD).exists() else set()
        wanted = named | {parent.as_posix() for name in named for parent in PurePosixPath(name).parents}
        root = self.folder.resolve()
        inside = [name for name in self._journalled() if root in (self.folder / name).resolve().parents]
        paths = [self.folder / name for name in inside if name not in wanted]
        for folder in {self.folder, *((self.folder / name).parent for name in inside)}:
            paths += folder.glob(DRAFTS)
        # Windows cannot delete a file that a viewer has open. The journal then stays for the next change.
        with suppress(OSError):
            for path in paths:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)
            (self.folder / JOURNAL).unlink(missing_ok=True)

    def others(self) -> list[Path]:
        """What the folder holds besides hidden files and the remains of a change that was killed."""
        ours = self._journalled()
        return [path for path in self.folder.iterdir() if not path.name.startswith(".") and path.name not in ours]

    def _journalled(self) -> list[str]:
        journal = self.folder / JOURNAL
        # A line that a kill cut short has no end, and could name the folder above the one that was meant.
        return journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []


@contextmanager
def changing(folder: Path, lock: AbstractContextManager[object]) -> Iterator[Change]:
    with lock:
        change = Change(folder)
        change.tidy()
        try:
            yield change
        except OSError as error:
            cause = f"{error.filename or folder} could not be read or written: {error.strerror or error}."
            raise InputError(cause, "Check the free space and the permissions.") from error
        finally:
            change.tidy()

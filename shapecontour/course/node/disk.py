"""The node's own folder, and writing to it so that a power cut loses nothing."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

KEY_LENGTH = 16


def key_of(content: str | bytes) -> str:
    """A name for a file or folder that holds none of the sender's text."""
    encoded = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.sha256(encoded).hexdigest()[:KEY_LENGTH]


def sync_folder(folder: Path) -> None:
    """A file's name is on the disk only once its folder is. Windows cannot open a folder, and journals names itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Spool:
    """The folder `node` among the courses."""

    courses: Path

    @property
    def folder(self) -> Path:
        return self.courses / "node"

    @property
    def inbox(self) -> Path:
        return self.folder / "inbox"

    @property
    def outbox(self) -> Path:
        return self.folder / "outbox"

    @property
    def sent(self) -> Path:
        return self.folder / "sent"

    @property
    def decisions(self) -> Path:
        return self.folder / "decisions"

    @property
    def scratch(self) -> Path:
        """What is half written or half deleted. It is emptied when the node starts."""
        return self.folder / "scratch"

    def unsent(self, key: str) -> Path:
        return self.outbox / f"{key}.dcm"

    def prepare(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        for folder in (self.inbox, self.outbox, self.sent, self.decisions, self.scratch):
            folder.mkdir(exist_ok=True)
        for folder in (self.folder, self.courses):
            sync_folder(folder)

    @contextmanager
    def draft(self, content: bytes) -> Iterator[Path]:
        """A file that is wholly on the disk, to be put in its place within the block."""
        path = self.scratch / secrets.token_hex(8)
        try:
            with path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield path
        finally:
            path.unlink(missing_ok=True)

    def write(self, path: Path, content: bytes) -> None:
        with self.draft(content) as draft:
            draft.replace(path)
        sync_folder(path.parent)

    def delete(self, folder: Path) -> None:
        """In one step, so that a kill cannot leave part of a series to be taken for the whole."""
        shutil.rmtree(folder.rename(self.scratch / secrets.token_hex(8)), ignore_errors=True)

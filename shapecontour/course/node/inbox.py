"""What has been received and is not yet in a course. Each series, and each other object, is an entry with a folder.

A file is named after its content, so one that is sent twice is kept once, and none can replace another.
"""

from __future__ import annotations

import shutil
import threading
import time
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from pydicom import uid

from shapecontour.course.node.disk import Spool, key_of, sync_folder
from shapecontour.course.node.holds import WHY
from shapecontour.course.node.settings import Limits
from shapecontour.io.dicom.headers import Header, read_header

SCAN, STRUCTURES, PLAN, DOSE, REGISTRATION = "CT", "RTSTRUCT", "RTPLAN", "RTDOSE", "REG"
KINDS = {
    uid.CTImageStorage: SCAN,
    uid.EnhancedCTImageStorage: SCAN,
    uid.RTStructureSetStorage: STRUCTURES,
    uid.RTPlanStorage: PLAN,
    uid.RTIonPlanStorage: PLAN,
    uid.RTDoseStorage: DOSE,
    uid.SpatialRegistrationStorage: REGISTRATION,
}
SMALL_DISK_SHARE = 0.05


class NoRoom(Exception):
    """Its text names the limit, and never a patient."""


class Unreadable(Exception):
    pass


class Arrival(Enum):
    """How an entry came. The last two are stored as empty files of these names, so after a kill the first is BROKEN."""

    OPEN = "open"
    BROKEN = "broken"
    AT_ONCE = ".at-once"
    IN_PIECES = ".in-pieces"


RELEASED = (Arrival.AT_ONCE, Arrival.IN_PIECES)


@dataclass(frozen=True)
class Entry:
    folder: Path
    names: frozenset[str]
    arrival: Arrival
    header: Header = field(compare=False)
    """Of one of its files."""
    changed_at: float = field(compare=False)
    """On the monotonic clock."""

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return KINDS.get(uid.UID(self.header.sop_class), SCAN)

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in sorted(self.names)]

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self.changed_at


@dataclass(eq=False)
class Transfer:
    """One association."""

    names: dict[str, set[str]] = field(default_factory=dict)
    """The files that it has brought to each entry."""
    has_failed: bool = False


def stored_entries(spool: Spool) -> list[Entry]:
    entries = []
    for folder in sorted(spool.inbox.glob("*/")):
        if files := sorted(folder.glob("*.dcm")):
            arrival = next((each for each in RELEASED if (folder / each.value).exists()), Arrival.BROKEN)
            header = read_header(files[0]) or Header(files[0], damaged=True)
            entries.append(Entry(folder, frozenset(file.name for file in files), arrival, header, time.monotonic()))
    return entries


class Inbox:
    """Shared by the associations' threads and the worker's."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self._spool, self._limits, self._lock = spool, limits, threading.Lock()
        self._entries = {entry.key: entry for entry in stored_entries(spool)}
        self._open: dict[str, set[Transfer]] = {}
        self._broken: set[str] = set()
        self.troubled_at = time.monotonic()
        """When a sender may last have failed to deliver: the start, or a refusal since."""

    def entries(self) -> list[Entry]:
        with self._lock:
            there = {folder.name for folder in self._spool.inbox.iterdir()}  # A person may have discarded some.
            self._entries = {key: entry for key, entry in self._entries.items() if key in there}
            return list(self._entries.values())

    def store(self, transfer: Transfer, content: bytes) -> None:
        """Once this returns, the file is on the disk."""
        disk = shutil.disk_usage(self._spool.folder)
        if disk.free - len(content) < min(self._limits.free_bytes, SMALL_DISK_SHARE * disk.total):
            raise NoRoom("the disk is nearly full")
        with self._spool.draft(content) as draft:
            header, digest = read_header(draft), key_of(content)
            if not header or header.damaged or header.sop_class not in KINDS:
                raise Unreadable
            is_slice = KINDS[uid.UID(header.sop_class)] == SCAN
            key = key_of(f"{header.series_uid} {header.patient_id}") if is_slice else digest
            folder, name = self._spool.inbox / key, f"{digest}.dcm"
            with self._lock:
                names = self._entries[key].names | {name} if key in self._entries and folder.exists() else {name}
                if len(names) > self._limits.series_files:
                    raise NoRoom("its series has too many files")
                if key not in self._entries and len(self._entries) >= self._limits.entries:
                    raise NoRoom("the inbox has too many entries")
                self._reopen(transfer, folder)
                draft.replace(folder / name)
                header = replace(header, path=folder / name)
                self._entries[key] = Entry(folder, frozenset(names), Arrival.OPEN, header, time.monotonic())
                transfer.names[key].add(name)
                sync_folder(folder)

    def _reopen(self, transfer: Transfer, folder: Path) -> None:
        if not folder.exists():
            folder.mkdir()
            sync_folder(folder.parent)
        if folder.name not in self._open:
            self._broken.discard(folder.name)
            for arrival in RELEASED:
                (folder / arrival.value).unlink(missing_ok=True)
            # A reason, and a person's decision on it, were about the files that were there then.
            (folder / WHY).unlink(missing_ok=True)
            (self._spool.decisions / folder.name).unlink(missing_ok=True)
        self._open.setdefault(folder.name, set()).add(transfer)
        transfer.names.setdefault(folder.name, set())

    def refused(self, transfer: Transfer) -> None:
        transfer.has_failed, self.troubled_at = True, time.monotonic()

    def end(self, transfer: Transfer, is_released: bool) -> None:
        """Record how the entries of an association that has ended came."""
        is_clean = is_released and not transfer.has_failed
        with self._lock:
            brought, transfer.names, ended = transfer.names, {}, []
            for key, names in brought.items():
                if transfer not in (senders := self._open.get(key, set())):
                    continue
                senders.remove(transfer)
                entry = self._entries.get(key)
                # A whole resend need not wait for the association that it replaces to time out.
                is_all = is_clean and entry is not None and names >= entry.names
                if not is_clean:
                    self._broken.add(key)
                if is_all or not senders:
                    del self._open[key]
                    arrival = (
                        Arrival.AT_ONCE if is_all else Arrival.BROKEN if key in self._broken else Arrival.IN_PIECES
                    )
                    if entry:
                        self._entries[key] = replace(entry, arrival=arrival)
                        ended.append(self._entries[key])
            for entry in ended:
                if entry.arrival in RELEASED and entry.folder.exists():
                    self._spool.write(entry.folder / entry.arrival.value, b"")

    def remove(self, entry: Entry) -> None:
        """Unless more of it has come in the meantime."""
        with self._lock:
            if entry.key in self._entries and self._entries[entry.key].names == entry.names:
                self._spool.delete(entry.folder)
                del self._entries[entry.key]
                (self._spool.decisions / entry.key).unlink(missing_ok=True)

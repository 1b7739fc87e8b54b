"""Contours that wait to be sent. Each stays on the disk until the destination has taken it."""

from __future__ import annotations

import logging
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path

from pydicom import uid
from pynetdicom import AE
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from shapecontour.course.node.disk import Spool
from shapecontour.course.node.holds import Backoff, fault_of
from shapecontour.course.node.settings import Destination

POLL_SECONDS = 0.5
CONNECTING_SECONDS, ANSWER_SECONDS = 10.0, 30.0

log = logging.getLogger(__package__)


class NotSent(Exception):
    pass


class Outbox:
    def __init__(self, spool: Spool, title: str, destination: Destination, tls: ssl.SSLContext | None) -> None:
        self._spool, self._destination, self._tls = spool, destination, tls
        self._entity = AE(title)
        self._entity.add_requested_context(uid.RTStructureSetStorage, uid.ImplicitVRLittleEndian)
        self._entity.connection_timeout = self._entity.acse_timeout = CONNECTING_SECONDS
        self._entity.dimse_timeout = self._entity.network_timeout = ANSWER_SECONDS
        self._backoffs: dict[Path, Backoff] = {}
        self._filled = threading.Event()

    def put(self, key: str, contours: Path) -> None:
        """Contours that have been sent under this key are not sent again."""
        if not (self._spool.sent / key).exists():
            self._spool.write(self._spool.unsent(key), contours.read_bytes())
            self._filled.set()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._filled.clear()
            for file in sorted(self._spool.outbox.glob("*.dcm")):
                if time.monotonic() >= self._backoffs.get(file, Backoff()).due and not stopping.is_set():
                    self._attempt(file)
            self._filled.wait(POLL_SECONDS)

    def _attempt(self, file: Path) -> None:
        title, note = self._destination.title, file.with_suffix(".why")
        try:
            self._send(file)
            self._spool.write(self._spool.sent / file.stem, b"")
            note.unlink(missing_ok=True)
            file.unlink(missing_ok=True)
        except Exception as error:  # Whatever it is, the other contours must still go out.
            cause = str(error) if isinstance(error, NotSent) else fault_of(error)
            if file not in self._backoffs:
                log.warning("Could not send %s to %s: %s. It will be tried again.", file.stem, title, cause)
            self._backoffs[file] = self._backoffs.get(file, Backoff()).after_failure()
            with suppress(OSError):
                self._spool.write(note, f"Sending to {title} failed: {cause}.".encode())
        else:
            self._backoffs.pop(file, None)
            log.info("Sent %s to %s.", file.stem, title)

    def _send(self, file: Path) -> None:
        title, host, port = self._destination
        tls = (self._tls, host) if self._tls else None
        association = self._entity.associate(host, port, ae_title=title, tls_args=tls)
        if association.is_rejected:
            raise NotSent("it rejected the association")
        if association.rejected_contexts:
            raise NotSent("it does not take structure sets")
        if not association.is_established:
            raise NotSent("it cannot be reached, or the TLS handshake failed" if tls else "it cannot be reached")
        try:
            status = association.send_c_store(file).get("Status")
        finally:
            association.release()
        if status is None:
            raise NotSent("it did not answer")
        if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
            raise NotSent(f"it answered with status 0x{status:04X}")

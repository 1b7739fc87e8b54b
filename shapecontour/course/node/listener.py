"""Answering C-ECHO and C-STORE."""

from __future__ import annotations

import logging
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_RELEASE_RQ
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from shapecontour.course.node.inbox import KINDS, Inbox, NoRoom, Transfer, Unreadable
from shapecontour.course.node.settings import Limits
from shapecontour.errors import InputError

VERIFICATION = "1.2.840.10008.1.1"
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
UNCOMPRESSED = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
LOSSLESS = [uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEG2000Lossless, uid.RLELossless]
LONGEST_PDU_BYTES = 2**20
GREETING_SECONDS = 10.0

log = logging.getLogger(__package__)


class Listener(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self,
        inbox: Inbox,
        address: tuple[str, int],
        title: str,
        accept: Sequence[str],
        tls: ssl.SSLContext | None,
        limits: Limits,
    ) -> None:
        self.inbox, self.tls, self.limits = inbox, tls, limits
        self._turn_lock, self._next_turn = threading.Lock(), 0.0
        entity = AE(title)
        entity.require_calling_aet, entity.require_called_aet = list(accept), True
        entity.maximum_associations, entity.maximum_pdu_size = limits.associations, LONGEST_PDU_BYTES
        entity.network_timeout, entity.acse_timeout = limits.silent_seconds, GREETING_SECONDS
        entity.add_supported_context(VERIFICATION)
        for sop_class in KINDS:
            entity.add_supported_context(sop_class, [*UNCOMPRESSED, *(LOSSLESS if "Image" in sop_class.name else [])])
        try:
            super().__init__(entity, address, title, entity.supported_contexts, request_handler=_Connection)
        except OSError as error:
            cause = f"The node cannot listen on {address[0]} port {address[1]}: {error.strerror}."
            raise InputError(cause, "Choose a free port, and an address of this computer.") from error

    def shutdown(self) -> None:
        socketserver.BaseServer.shutdown(self)
        for association in self.active_associations:
            association.abort(block=False)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.warning("A connection from %s failed before it began. Check its TLS settings.", client_address[0])

    def wait_for_turn(self) -> None:
        with self._turn_lock:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + 1 / self.limits.objects_per_second
        time.sleep(turn - now)


class _Connection(RequestHandler):
    """One sender's connection, from the TLS handshake to the end of its association."""

    server: Listener

    def setup(self) -> None:
        self._transfer, self._object_bytes = Transfer(), 0
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(GREETING_SECONDS)
        # pynetdicom would shake hands in the thread that accepts connections, where a silent peer stops all others.
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.request.settimeout(self.server.limits.silent_seconds)

    def _create_association(self) -> Association:
        association = super()._create_association()
        association.bind(evt.EVT_C_STORE, self._store)
        association.bind(evt.EVT_PDU_RECV, self._heard)
        association.bind(evt.EVT_REJECTED, self._rejected)
        for event in (evt.EVT_ABORTED, evt.EVT_CONN_CLOSE):
            association.bind(event, lambda _: self.server.inbox.end(self._transfer, is_released=False))
        connection: Any = association.dul.socket
        self._receive, connection.recv = connection.recv, self._receive_within_limit
        return association

    def _receive_within_limit(self, count: int) -> bytearray:
        """pynetdicom gathers a whole object in memory before it shows it, so the size is checked as it comes."""
        self._object_bytes += count
        if self._object_bytes > self.server.limits.object_bytes:
            self.server.inbox.refused(self._transfer)
            log.warning("Dropped a connection from %s: its object is over the size limit.", self.client_address[0])
            raise ConnectionAbortedError
        return self._receive(count)

    def _store(self, event: evt.Event) -> int:
        self._object_bytes = 0
        self.server.wait_for_turn()
        try:
            self.server.inbox.store(self._transfer, event.encoded_dataset())
        except NoRoom as error:
            status, cause = OUT_OF_RESOURCES, str(error)
        except (OSError, InputError) as error:
            status, cause = OUT_OF_RESOURCES, getattr(error, "strerror", None) or "it could not be written"
        except Unreadable:
            status, cause = CANNOT_UNDERSTAND, "it is damaged"
        else:
            return SUCCESS
        self.server.inbox.refused(self._transfer)
        log.warning("Refused an object from %s: %s.", event.assoc.requestor.ae_title, cause)
        return status

    def _heard(self, event: evt.Event) -> None:
        # Before the release is answered, so that a kill cannot undo what the sender takes to be finished.
        if isinstance(event.pdu, A_RELEASE_RQ):
            self.server.inbox.end(self._transfer, is_released=True)

    def _rejected(self, event: evt.Event) -> None:
        answer: Any = event.assoc.acceptor.primitive
        if answer.result_str == "Rejected Transient":
            self.server.inbox.refused(self._transfer)
        caller = event.assoc.requestor.ae_title
        log.warning("Rejected %r at %s: %s.", caller, self.client_address[0], answer.reason_str)

"""Starting and stopping the node."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Progress, run_steps
from shapecontour.course.node.disk import Spool
from shapecontour.course.node.inbox import Inbox
from shapecontour.course.node.office import Office
from shapecontour.course.node.settings import (
    OWN_TITLE,
    Limits,
    checked_port,
    checked_title,
    parse_destination,
    tls_contexts,
)
from shapecontour.course.node.worker import POLL_SECONDS, Worker
from shapecontour.course.record import MATCHES, RECORD, TARGET
from shapecontour.course.store import locked
from shapecontour.dose.goals import GivenGoals, read_goals
from shapecontour.errors import InputError, Option, public

LONGEST_QUIET_SECONDS = 3600

log = logging.getLogger(__package__)


class Node:
    """A DICOM node that runs in threads of its own, from now until `stop` or the end of a `with` block.

    Args:
        courses: The folder that holds the course folders. It is made if it does not exist.
        accept: The AE titles that may send.
        port: The port to listen on. With 0 a free one is taken, which `port` then gives.
        bind: The address to listen on. The default lets only this computer connect.
        title: The node's own AE title.
        send: Where contours go, as "AE_TITLE@HOST:PORT". Without it they stay in their courses.
        goals: A CSV file of structure, metric and limit, or a list of `Goal`, for each course that gets its dose here.
        match: "target" or "bone": what the patients of new courses are set up on.
        quiet_seconds: How long to wait for more slices of a series that may be unfinished.
        tls_certificate: The node's certificate, as a PEM file. With it, the node listens and sends only over TLS.
        tls_key: Its private key, unless the certificate's file holds that too.
        tls_trust: The certificates that vouch for senders and for the destination. Senders must then show one.
        send_plain: Whether to send without TLS all the same, to a destination that has none.
        limits: What senders may ask of the node.
    """

    @public
    def __init__(
        self,
        courses: str | Path,
        accept: str | Sequence[str],
        *,
        port: int = 11112,
        bind: str = "127.0.0.1",
        title: str = OWN_TITLE,
        send: str | None = None,
        goals: GivenGoals = None,
        match: str = TARGET,
        quiet_seconds: float = 15.0,
        tls_certificate: str | Path | None = None,
        tls_key: str | Path | None = None,
        tls_trust: str | Path | None = None,
        send_plain: bool = False,
        limits: Limits | None = None,
    ) -> None:
        if not find_spec("pynetdicom"):
            raise InputError("The DICOM node needs pynetdicom.", 'In the checkout, run: pip install ".[serve]"')
        from shapecontour.course.node.listener import Listener
        from shapecontour.course.node.outbox import Outbox

        senders = [checked_title(each) for each in ([accept] if isinstance(accept, str) else accept)]
        if not senders:
            raise InputError(
                "The node takes only the senders that it is given.", "", Option("accept", "name one", "CT")
            )
        if not bind.strip():
            raise InputError("The address to listen on is empty.", "Give one of this computer's, or 0.0.0.0 for all.")
        if not 0 <= quiet_seconds <= LONGEST_QUIET_SECONDS:
            raise InputError(f"The node cannot wait {quiet_seconds} s.", f"Give from 0 to {LONGEST_QUIET_SECONDS}.")
        require_choice(match, MATCHES, "match")
        read_goals(goals)
        self.title, address = checked_title(title), (bind, checked_port(port))
        destination = None if send is None else parse_destination(send)
        listening_tls, sending_tls = tls_contexts(tls_certificate, tls_key, tls_trust)
        spool, limits, self._stopping = Spool(Path(courses).absolute()), limits or Limits(), threading.Event()

        with ExitStack() as running:
            _claim(spool, running)
            inbox = Inbox(spool, limits)
            listener = running.enter_context(Listener(inbox, address, self.title, senders, listening_tls, limits))
            outbox = (
                Outbox(spool, self.title, destination, None if send_plain else sending_tls) if destination else None
            )
            office = Office(spool, inbox, outbox.put if outbox else lambda *_: None, quiet_seconds, goals, match)
            _in_thread(running, Worker(office, self._stopping).run)
            if outbox:
                _in_thread(running, partial(outbox.run, self._stopping))
            _in_thread(running, partial(listener.serve_forever, POLL_SECONDS))
            running.callback(listener.shutdown)
            self._running = running.pop_all()
        self.port: int = listener.server_address[1]
        log.info("Listening as %s on %s port %d%s.", self.title, bind, self.port, " with TLS" if listening_tls else "")

    def stop(self) -> None:
        """Work in hand is left for the next start."""
        self._stopping.set()
        self._running.close()

    def wait(self) -> None:
        """Block until the node is stopped from another thread."""
        while not self._stopping.wait(1.0):  # On Windows, Ctrl+C does not end an endless wait.
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(courses: str | Path, accept: str | Sequence[str], **settings: Any) -> None:
    """Run a `Node`, which describes the parameters, until the program is interrupted."""
    with Node(courses, accept, **settings) as node:
        node.wait()


def _in_thread(running: ExitStack, task: Callable[[], None]) -> None:
    (thread := threading.Thread(target=task, daemon=True)).start()
    running.callback(thread.join)


def _claim(spool: Spool, running: ExitStack) -> None:
    def refuse(_: Progress) -> None:
        raise InputError(f"Another node is serving {spool.courses}.", "Stop it first, or choose another folder.")

    if (spool.courses / RECORD).exists():
        raise InputError(f"{spool.courses} is one course.", "Give the folder that holds the courses.")
    try:
        spool.folder.mkdir(parents=True, exist_ok=True)
        running.enter_context(run_steps(locked(spool.folder), refuse))
        spool.prepare()
    except OSError as error:
        raise InputError(f"{spool.folder} cannot be made: {error.strerror}.", "Choose another folder.") from error

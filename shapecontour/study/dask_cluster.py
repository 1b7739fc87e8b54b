"""A Dask cluster as an executor that fails, and does not wait for ever, when it has nowhere to run a task."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from shapecontour.errors import InputError

PATIENCE_SECONDS = 10.0
"""How long a scheduler may stay silent, or without workers."""
POLL_SECONDS = 0.5


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`, whose workers must see the files at the same paths."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A cluster needs Dask.", 'In the checkout, run: pip install ".[cluster]"') from error
    try:
        client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.", "Start it, or check the address.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except OSError as error:
            raise InputError(
                f"The Dask scheduler at {address} has no workers.", "Start some, and run again."
            ) from error
        with _Watched(client, address) as executor:
            yield executor


class _Watched(Executor):
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._tasks, self._futures = client, client.get_executor(pure=False), list[Future[Any]]()
        self._loss = InputError(
            f"The Dask scheduler at {address} has stopped, or has lost all its workers.", "Restart it, and run again."
        )
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._futures.append(future)
        if self._ended.is_set() or self._client.status != "running":
            self._fail(future)
        else:
            self._tasks.submit(function, *arguments, **keywords).add_done_callback(
                lambda task: self._pass(task, future)
            )
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._ended.set()

    def _pass(self, task: Future[Any], future: Future[Any]) -> None:
        with suppress(InvalidStateError):
            if task.cancelled() or (task.exception() and self._client.status != "running"):
                future.set_exception(self._loss)
            elif error := task.exception():
                future.set_exception(error)
            else:
                future.set_result(task.result())

    def _fail(self, future: Future[Any]) -> None:
        with suppress(InvalidStateError):
            future.set_exception(self._loss)

    def _watch(self) -> None:
        last_sign = time.monotonic()
        while not self._ended.wait(POLL_SECONDS):
            # Dask fails in many ways once its connection is gone, and all of them mean the same here.
            with suppress(Exception):
                if self._client.nthreads(callback_timeout=PATIENCE_SECONDS):
                    last_sign = time.monotonic()
            if time.monotonic() > last_sign + PATIENCE_SECONDS:
                self._ended.set()
                for future in self._futures:
                    self._fail(future)

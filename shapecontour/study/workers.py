"""Worker processes on this computer, as an executor for studies."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "VTK_SMP_MAX_THREADS",
)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Executor):
    """Worker processes that share out the cores. Without a `count` there is one for each core.

    A ProcessPoolExecutor loses all its work when one process dies. Here each process has a pool to itself, so a death
    costs one task, and the next gets a new process.
    """

    def __init__(self, count: int | None = None) -> None:
        count = min(count or core_count(), core_count())
        self._library_threads = core_count() // count
        self._minders = ThreadPoolExecutor(count)
        self._own = threading.local()
        self._lock = threading.Lock()
        self._pools: dict[ProcessPoolExecutor, int] = {}
        self._stopped = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._minders.submit(self._run, function, arguments, keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._minders.shutdown(wait, cancel_futures=cancel_futures)
        for pool in list(self._pools) if wait else ():
            pool.shutdown()

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        """An error or Ctrl-C ends the running tasks too, which may otherwise take minutes."""
        if kind:
            self._minders.shutdown(wait=False, cancel_futures=True)
            with self._lock:
                self._stopped = True
                for process_id in self._pools.values():
                    with suppress(OSError):
                        os.kill(process_id, signal.SIGTERM)
        self.shutdown()

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        pool = self._own.pool = getattr(self._own, "pool", None) or self._new_pool()
        try:
            return pool.submit(function, *arguments, **keywords).result()
        except BrokenExecutor:
            with self._lock:
                del self._pools[pool], self._own.pool
            pool.shutdown()
            raise

    def _new_pool(self) -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_worker)
        with self._lock, _inherited_thread_limit(self._library_threads):
            started = pool.submit(os.getpid)
        process_id = started.result()
        with self._lock:
            self._pools[pool] = process_id
            if self._stopped:
                raise InterruptedError
        return pool


@contextmanager
def _inherited_thread_limit(threads: int) -> Iterator[None]:
    """The libraries read these variables as they load, before any code of ours runs in a new process."""
    before = {name: os.environ.get(name) for name in THREAD_VARIABLES}
    for name, value in before.items():
        os.environ[name] = str(min(int(value), threads) or threads if value and value.isdecimal() else threads)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

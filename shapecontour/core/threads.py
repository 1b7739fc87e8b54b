"""The threads that a job computes on: some of its own, and just one of OpenBLAS's.

numpy and scipy each bring a pool of threads that spin as they wait. On matrices as small as ours the pools only fight
each other and the window for the cores, which can make a fit ten times slower. Slicer has loaded both before any
module could set OPENBLAS_NUM_THREADS, and it does not bundle threadpoolctl.
"""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy
import SimpleITK as sitk

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_AHEAD = 4
"""Each result that waits its turn may hold a whole scan."""

_lock = threading.Lock()
_holders: list[list[int]] = []
"""For each job that is computing, the thread counts from before the first of them."""


@cache
def pools() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """The functions that get and set each OpenBLAS's thread count. Another BLAS has none."""
    folders = [Path(package.__file__ or "").parent for package in (np, scipy)]
    bundled = [folder for own in folders for folder in (own.with_name(f"{own.name}.libs"), own / ".dylibs")]
    # numpy's own library leads to an OpenBLAS that is the system's.
    files = [
        import_module("numpy._core._multiarray_umath").__file__,
        *(file for folder in bundled for file in folder.glob("*openblas*")),
    ]
    return [
        (library[f"{prefix}openblas_get_num_threads{suffix}"], library[f"{prefix}openblas_set_num_threads{suffix}"])
        for library in (ctypes.CDLL(str(file)) for file in files)
        for prefix, suffix in itertools.product(("", "scipy_"), ("", "64_"))
        if hasattr(library, f"{prefix}openblas_set_num_threads{suffix}")
    ]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock:
        _holders.append(_holders[0] if _holders else [get_count() for get_count, _ in pools()])
        if len(_holders) == 1:
            for _, set_count in pools():
                set_count(1)
    try:
        yield
    finally:
        with _lock:
            before = _holders.pop()
            for (_, set_count), count in zip(pools(), before, strict=True) if not _holders else ():
                set_count(count)


def computed_ahead(compute: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Each item's result in order, while other threads work on the next few. An error comes at its own turn."""
    # ITK's count is the number of cores, or a worker process's share of them.
    count, waiting = min(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), MOST_AHEAD), deque[Future[Result]]()
    with ThreadPoolExecutor(count) as threads:
        for item in items:
            waiting.append(threads.submit(compute, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

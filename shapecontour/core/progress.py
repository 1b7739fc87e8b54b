"""Long jobs are generators: they yield progress and return their result."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

from shapecontour.core.threads import one_blas_thread
from shapecontour.geometry.region import Region

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    cost: float | None = None
    surfaces: Mapping[str, Region] = field(default_factory=dict)


Steps: TypeAlias = Generator[Progress, None, Result]


def finish(steps: Steps[Result], watch: Callable[[Progress], object] = lambda progress: None) -> Result:
    """Run a job to its end and return its result."""
    while True:
        try:
            with one_blas_thread():
                progress = next(steps)
        except StopIteration as end:
            return end.value
        watch(progress)


def relayed(steps: Steps[Result], change: Callable[[Progress], Progress]) -> Steps[Result]:
    """The job, with each of its reports changed on the way."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as end:
            return end.value
        yield change(progress)


def portion(steps: Steps[Result], start: float, end: float) -> Steps[Result]:
    """A job as the part of a larger one that runs from fraction `start` to `end`."""
    return relayed(steps, lambda progress: replace(progress, fraction=start + (end - start) * progress.fraction))


def timed(steps: Steps[Result]) -> Steps[tuple[Result, float]]:
    """A job's result with its seconds of computing, without the time that its watcher takes."""
    seconds = 0.0
    while True:
        started = time.perf_counter()
        try:
            progress = next(steps)
        except StopIteration as end:
            return end.value, seconds + time.perf_counter() - started
        seconds += time.perf_counter() - started
        yield progress

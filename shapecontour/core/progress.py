"""Inside, a long job is a generator that yields progress and returns its result. `blocking` makes it a plain call."""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

from shapecontour.core.threads import one_blas_thread
from shapecontour.errors import called_as
from shapecontour.geometry.region import Region

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    """Of the whole job, from 0 to 1."""
    cost: float | None = None
    """What a fit is minimising."""
    surfaces: Mapping[str, Region] = field(default_factory=dict, repr=False)
    """Where each structure lies at this step."""

    def __str__(self) -> str:
        return f"{self.fraction:4.0%} {self.stage}"


Steps: TypeAlias = Generator[Progress, None, Result]


def run_steps(steps: Steps[Result], progress: Callable[[Progress], object] | None = None) -> Result:
    while True:
        try:
            with one_blas_thread():
                report = next(steps)
        except StopIteration as end:
            return end.value
        if progress:
            progress(report)


class blocking(Generic[Arguments, Result]):
    """A public job. Calling it returns the result, and calls `progress=` with each report on the way.

    `steps` takes the same arguments and gives the generator, for a larger job or a panel to step through.
    """

    def __init__(self, steps: Callable[Arguments, Steps[Result]]) -> None:
        self.steps = steps
        functools.update_wrapper(self, steps)
        parameters = inspect.signature(steps).parameters.values()
        progress = inspect.Parameter("progress", inspect.Parameter.KEYWORD_ONLY, default=None)
        self.__signature__ = inspect.Signature(sorted([*parameters, progress], key=lambda each: each.kind))

    def __call__(self, *arguments: Any, progress: Callable[[Progress], object] | None = None, **options: Any) -> Result:
        with called_as(self.steps):
            return run_steps(self.steps(*arguments, **options), progress)

    def __reduce__(self) -> str:
        """By its name, as a function is, so that it can be sent to a worker process."""
        return self.steps.__qualname__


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

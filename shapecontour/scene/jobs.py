"""A job on nodes is a coroutine. It touches MRML on the main thread, and awaits whatever takes time.

A script runs it straight through with `run`. A panel polls a `Run`, which does the awaited work on another thread.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

from shapecontour.core.progress import Progress, Steps, run_steps
from shapecontour.core.threads import one_blas_thread
from shapecontour.errors import InputError, called_as
from shapecontour.scene.nodes import Node, is_present

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Job: TypeAlias = Coroutine[Any, Any, Result]

MOST_FRAMES = 40
REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Work(Generic[Result]):
    """Steps that touch no node. The job stops if one of `inputs` leaves the scene, now or later."""

    steps: Steps[Result]
    inputs: tuple[Node, ...] = ()

    def __await__(self) -> Generator[Any, Any, Result]:
        return (yield self)


def compute(function: Callable[[], Result], stage: str = "", inputs: tuple[Node, ...] = ()) -> Work[Result]:
    def steps() -> Steps[Result]:
        if stage:
            yield Progress(stage, 0.0)
        return function()

    return Work(steps(), inputs)


def run(job: Job[Result]) -> Result:
    """Do a job here and now."""
    resume, value = job.send, None
    while True:
        try:
            work = resume(value)
        except StopIteration as end:
            return end.value
        try:
            resume, value = job.send, run_steps(work.steps)
        except Exception as error:
            resume, value = job.throw, error


class Call(Generic[Arguments, Result]):
    """Calling it does the job. `job` takes the same arguments and gives the coroutine, to await or hand to a `Run`."""

    def __init__(self, job: Callable[Arguments, Job[Result]]) -> None:
        self.job = job
        functools.update_wrapper(self, job)

    def __call__(self, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with called_as(self.job):
            return run(self.job(*arguments, **options))


class one_call(Generic[Arguments, Result]):
    """Makes an `async` method a `Call`."""

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Job[Result]]) -> None:
        self.method, self.__doc__ = method, method.__doc__

    def __get__(self, logic: object, owner: type | None = None) -> Call[Arguments, Result]:
        return Call(self.method.__get__(logic, owner))


@dataclass(frozen=True)
class _Stretch:
    """What the worker did in one go."""

    reports: list[Progress]
    is_frame: bool = False
    finished: bool = False
    value: Any = None


class Run:
    """A job in progress. `watch` gets each report; those with surfaces come at least `pace` seconds apart."""

    def __init__(self, job: Job[Any], worker: Executor, watch: Callable[[Progress], object], pace: float = 0.0) -> None:
        self._job, self._worker, self._watch, self._pace = job, worker, watch, pace
        self._inputs: list[Node] = []
        self._steps: Steps[Any] | None = None
        self._stretch: Future[_Stretch] | None = None
        self._frame_time, self._frame_fraction = -float("inf"), -1.0
        self._stepping = False
        self.paused = self.done = False
        self.result: Any = None

    def step(self) -> None:
        """Go on to the next frame, and pause there."""
        self.paused, self._stepping = False, True

    def cancel(self) -> None:
        self.done = True
        self._job.close()
        self._drop_steps()

    def poll(self, seconds: float = 0.0) -> None:
        """Carry on as far as the worker gets in `seconds`. Raises what the job raises."""
        until = time.monotonic() + seconds
        while not self.done:
            self._take_turn()
            if not self._stretch or self._stretch.done() or time.monotonic() >= until:
                return
            wait([self._stretch], until - time.monotonic())

    def _take_turn(self) -> None:
        if gone := [node for node in self._inputs if not is_present(node)]:
            self.cancel()
            raise InputError(f"{gone[0].GetName()} was deleted, so the run stopped. Nothing else was changed.")
        if self._stretch is None:
            self._resume(self._job.send, None)
        elif self._stretch.done() and not self.paused:
            if error := self._stretch.exception():
                self._resume(self._job.throw, error)
            else:
                self._deliver(self._stretch.result())

    def _deliver(self, stretch: _Stretch) -> None:
        if (stretch.is_frame or stretch.finished) and time.monotonic() < self._frame_time + self._pace:
            return
        for report in stretch.reports:
            self._watch(report)
        if stretch.is_frame:
            self._frame_time, self._frame_fraction = time.monotonic(), stretch.reports[-1].fraction
            self.paused, self._stepping = self._stepping, False
        if stretch.finished:
            self._resume(self._job.send, stretch.value)
        elif not self.done:
            self._stretch = self._worker.submit(self._advance)

    def _resume(self, resume: Callable[[Any], Work[Any]], value: Any) -> None:
        self.done = True
        try:
            work = resume(value)
        except StopIteration as end:
            self.result = end.value
            return
        self.done, self._steps, self._frame_fraction = False, work.steps, -1.0
        self._inputs += work.inputs
        self._stretch = self._worker.submit(self._advance)

    @one_blas_thread()
    def _advance(self) -> _Stretch:
        assert self._steps
        reports, started = list[Progress](), time.monotonic()
        while not self.done:
            try:
                report = next(self._steps)
            except StopIteration as end:
                return _Stretch(reports, finished=True, value=end.value)
            if self._pace and report.surfaces and report.fraction >= self._frame_fraction + 1 / MOST_FRAMES:
                meshes = {name: region.surface() for name, region in report.surfaces.items()}
                return _Stretch([*reports, replace(report, surfaces=meshes)], is_frame=True)
            reports.append(replace(report, surfaces={}))
            if report.cost is None or time.monotonic() > started + REPORT_SECONDS:
                break
        return _Stretch(reports)

    def _drop_steps(self) -> None:
        if self._steps:
            # The worker may be inside the generator, and only it can close it once it is out.
            self._worker.submit(self._steps.close)

"""Running many jobs, here or on an executor, so that one that fails does not stop the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from shapecontour.core.progress import Progress, Steps, relayed, run_steps
from shapecontour.errors import InputError, Option, Wording

Result = TypeVar("Result")

REFUSED, FAILED = "refused", "failed"
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    status: str
    """`refused` for input that cannot be used, `failed` for anything else."""
    message: str
    option: Option | None = None

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if isinstance(error, InputError):
            return cls(REFUSED, error.worded(lambda option: ""), error.option)
        if isinstance(error, BrokenExecutor | MemoryError):
            return cls(FAILED, "The worker process died or ran out of memory. Run again, with fewer workers.")
        return cls(FAILED, f"{type(error).__name__}: {error}")

    def worded(self, wording: Wording) -> Failure:
        """With its option, which came from a worker as data, put into the front end's words."""
        return Failure(self.status, InputError(self.message, "", self.option).worded(wording))


@dataclass(frozen=True)
class Task(Generic[Result]):
    label: str
    start: Callable[[], Steps[Result]]
    """Sent to a worker, so it must pickle."""


def attempt(start: Callable[[], Steps[Result]]) -> Steps[Result | Failure]:
    try:
        return (yield from start())
    except Exception as error:
        return Failure.of(error)


def run_tasks(
    tasks: Sequence[Task[Result]],
    executor: Executor | None = None,
    arrived: Callable[[int, Result | Failure], object] = lambda index, result: None,
) -> Steps[list[Result | Failure]]:
    """Each task's result, in order. `arrived` hears of each at once. Without an executor they run in this thread."""
    results: dict[int, Result | Failure] = {}

    def keep(index: int, result: Result | Failure) -> None:
        results[index] = result
        arrived(index, result)

    if executor:
        yield from _on_executor(tasks, executor, keep)
    else:
        for index, task in enumerate(tasks):
            keep(index, (yield from _here(task, index, len(tasks))))
    return [results[index] for index in range(len(tasks))]


def _here(task: Task[Result], index: int, count: int) -> Steps[Result | Failure]:
    yield Progress(task.label, index / count)
    reached = 0.0

    def labelled(progress: Progress) -> Progress:
        nonlocal reached
        reached = max(reached, progress.fraction)
        return Progress(f"{task.label}: {progress.stage}", (index + reached) / count)

    return (yield from relayed(attempt(task.start), labelled))


def _on_executor(
    tasks: Sequence[Task[Result]], executor: Executor, keep: Callable[[int, Result | Failure], None]
) -> Steps[None]:
    pending: dict[Future[Result | Failure], int] = {}
    finished: SimpleQueue[Future[Result | Failure]] = SimpleQueue()
    try:
        for index, task in enumerate(tasks):
            try:
                future = executor.submit(_in_worker, task.start)
            except BrokenExecutor as error:
                keep(index, Failure.of(error))
            else:
                pending[future] = index
                future.add_done_callback(finished.put)
        while pending:
            yield Progress(tasks[next(iter(pending.values()))].label, 1 - len(pending) / len(tasks))
            with suppress(Empty):
                future = finished.get(timeout=POLL_SECONDS)
                keep(pending.pop(future), _result_of(future))
    finally:
        for future in pending:
            future.cancel()


def _in_worker(start: Callable[[], Steps[Result]]) -> Result | Failure:
    return run_steps(attempt(start))


def _result_of(future: Future[Result | Failure]) -> Result | Failure:
    try:
        return future.result()
    except Exception as error:
        return Failure.of(error)

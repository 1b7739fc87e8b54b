"""Running jobs behind a window that stays alive."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import qt
from slicer.i18n import tr as _

from shapecontour.core.progress import Progress
from shapecontour.errors import InputError
from shapecontour.scene.jobs import Job, Run

TURN_SECONDS = 0.012


class Runner:
    """One job at a time. Of the jobs that are started meanwhile, only the last is kept."""

    def __init__(
        self,
        failed: Callable[[InputError], object],
        ended: Callable[[], object] = lambda: None,
        watch: Callable[[Progress], object] = lambda progress: None,
    ) -> None:
        self._failed, self._ended, self._watch = failed, ended, watch
        self._worker = ThreadPoolExecutor(1, "ShapeContour")
        self._next: tuple[Job[Any], float] | None = None
        self._drained: Future[int] | None = None
        self._in_turn = False
        self.run: Run | None = None
        self._timer = qt.QTimer()
        self._timer.setInterval(10)
        self._timer.timeout.connect(self._tick)

    @property
    def busy(self) -> bool:
        return bool(self.run or self._next)

    def start(self, job: Job[Any], pace: float = 0.0) -> None:
        if self._next:
            self._next[0].close()
        self._next = job, pace
        self._timer.start()

    def cancel(self) -> None:
        was_busy = self.busy
        if self._next:
            self._next[0].close()
        if self.run:
            self.run.cancel()
        self.run = self._next = None
        if was_busy:
            self._ended()

    def _tick(self) -> None:
        # A job that opens a dialog keeps the timer ticking inside its own turn.
        if self._in_turn:
            return
        self._in_turn = True
        try:
            self._take_turn()
        finally:
            self._in_turn = False

    def _take_turn(self) -> None:
        """Slicer holds Python's lock while it idles, so the worker runs only while this waits."""
        if self._next and not self.run:
            self.run, self._next = Run(self._next[0], self._worker, self._watch, self._next[1]), None
        if run := self.run:
            self._drained = None
            self._poll(run)
            return
        self._drained = self._drained or self._worker.submit(int)
        time.sleep(TURN_SECONDS)
        if self._drained.done():
            self._timer.stop()

    def _poll(self, run: Run) -> None:
        try:
            run.poll(TURN_SECONDS)
        except InputError as error:
            self._failed(error)
        except Exception as error:
            run.cancel()
            cause = _("This failed unexpectedly ({error}).").format(error=f"{type(error).__name__}: {error}")
            self._failed(InputError(cause, _("The Python console has details.")))
            sys.excepthook(type(error), error, error.__traceback__)
        if run.done and run is self.run:
            self.run = None
            self._ended()

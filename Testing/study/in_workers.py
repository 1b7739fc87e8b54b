"""What the tests run in worker processes, which must be able to import it."""

import os
from pathlib import Path

from shapecontour import study


class CrashingBatch(study.DailyBatch):
    """Its process dies on day 1, as one does that the system ends for lack of memory."""

    def _contour_day(self, ct, *others):
        if ct.parent.name == "day1":
            os._exit(9)
        return (yield from super()._contour_day(ct, *others))


def library_threads():
    import SimpleITK

    return SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads(), os.environ["OPENBLAS_NUM_THREADS"]


def run_for_ever(started):
    Path(started).touch()
    os.read(os.pipe()[0], 1)

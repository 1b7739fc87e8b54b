"""Make and cache the simulated treatment courses that daily contouring is measured on."""

import subprocess
import sys

from shapecontour import distmatch
from shapecontour.io.cases import Reading
from shapecontour.io.structures import read_case
from Testing.benchmarks.common import SHARED

LABELS = {"Prostate": 1, "Rectum": 2, "Bladder": 3}
TEST_DAYS = range(10, 15)
TUNING = (("002", 1), ("002", 2), ("003", 1), ("003", 3), ("002", 701), ("002", 702), ("003", 703), ("003", 704))
HELD_OUT = (("002", 711), ("002", 712), ("003", 713), ("003", 714))


class Course:
    def __init__(self, work, pelvis, seed):
        self.pelvis, self.seed, self.folder = pelvis, seed, work / f"course_{pelvis}_s{seed}"
        if not (self.day(14) / "labels.nii.gz").exists():
            simulate = [sys.executable, SHARED / "tools/simulate.py", "course", SHARED / "data/pelvis" / pelvis]
            subprocess.run([*simulate, self.folder, "--seed", str(seed)], check=True)

    def day(self, number):
        return self.folder / f"day{number:02d}"

    def drawn(self, days):
        paths = [(self.day(day) / "ct.nii.gz", self.day(day) / "labels.nii.gz") for day in days]
        return [Reading(labels=LABELS).organs(*pair) for pair in paths]

    def exact(self, day):
        return distmatch.Case(*read_case(self.day(day) / "ct.nii.gz", self.day(day) / "truth.nii.gz", LABELS))

    def models(self):
        """By their number of scans: the models of day 0 and of days 0 to 9."""
        first = distmatch.train(self.drawn([0]))
        return {1: first, 10: distmatch.train(self.drawn(range(1, 10)), first)}


def add_tuning_switch(parser):
    parser.add_argument("--tuning", action="store_true", help="use the seeds that settings were chosen on")


def courses(arguments):
    return [Course(arguments.work, *course) for course in (TUNING if arguments.tuning else HELD_OUT)]

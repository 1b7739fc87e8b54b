"""Make and cache the simulated treatment courses that daily contouring is measured on."""

import subprocess
import sys

from shapecontour import distmatch
from shapecontour.io.cases import Reading
from shapecontour.io.structures import read_case
from Testing.benchmarks.common import DATA, SHARED

LABELS = {"Prostate": 1, "Rectum": 2, "Bladder": 3}
ACCEPTED_DAYS = range(1, 6)
# Each is a pelvis, a grade of cone-beam scan, a seed, and a count of days.
TUNING = (("002", "typical", 2, 8), ("003", "typical", 1, 8), ("002", "poor", 3, 6), ("003", "poor", 4, 6))
HELD_OUT = (
    ("002", "typical", 811, 9),
    ("003", "typical", 812, 9),
    ("002", "good", 813, 4),
    ("003", "good", 814, 4),
    ("002", "poor", 815, 4),
    ("003", "poor", 816, 4),
)
EASY = (("002", 711), ("003", 713))


class Course:
    """An easy course, of `simulate.py`: the same tissue returns every day, and day 0 is drawn like any other."""

    test_days = range(10, 15)

    def __init__(self, work, pelvis, seed):
        self.pelvis, self.seed, self.folder = pelvis, seed, work / f"course_{pelvis}_s{seed}"
        if not (self.day(14) / "labels.nii.gz").exists():
            simulate = [sys.executable, SHARED / "tools/simulate.py", "course", DATA / "pelvis" / pelvis]
            subprocess.run([*simulate, self.folder, "--seed", str(seed)], check=True)

    def day(self, number):
        return self.folder / f"day{number:02d}"

    def drawn(self, days, scan="ct"):
        paths = [(self.day(day) / f"{scan}.nii.gz", self.day(day) / "labels.nii.gz") for day in days]
        return [Reading(labels=LABELS).organs(*pair) for pair in paths]

    def exact(self, day, scan="ct"):
        image, structures = read_case(self.day(day) / f"{scan}.nii.gz", self.day(day) / "truth.nii.gz", LABELS)
        return distmatch.Case(image, structures[: len(LABELS)])


class Treatment(Course):
    """A course of `treatment.py`: a real planning scan, then days with new bowel, each as a CT and a cone-beam CT."""

    def __init__(self, work, pelvis, grade, seed, days, source=None):
        self.pelvis, self.grade, self.seed = pelvis, grade, seed
        self.folder = work / f"treatment_{pelvis}_{grade}_s{seed}"
        self.test_days = range(len(ACCEPTED_DAYS) + 1 if grade == "typical" else 1, days + 1)
        if not (self.day(days) / "bone.tfm").exists():
            simulate = [sys.executable, SHARED / "tools/treatment.py", source or DATA / "pelvis_whole" / pelvis]
            options = ["--seed", str(seed), "--cone-beam", grade, "--days", str(days)]
            subprocess.run([*simulate, self.folder, *options], check=True)

    def day(self, number):
        return super().day(number) if number else self.folder / "planning"


def add_tuning_switch(parser):
    parser.add_argument("--tuning", action="store_true", help="use the seeds that settings were chosen on")


def treatments(arguments):
    return [Treatment(arguments.work, *course) for course in (TUNING if arguments.tuning else HELD_OUT)]

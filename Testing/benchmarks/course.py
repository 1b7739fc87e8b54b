"""The accumulated dose against the simulator's exact tissue points, and the cost of a course of 40 days."""

import datetime
import resource
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import shapecontour as sc
from shapecontour.geometry.dense_transform import affine_matrix
from shapecontour.geometry.mesh import apply_affine
from Testing.benchmarks.common import DATA, SHARED, parser_for, print_table, run

LABELS = {"Prostate": 1, "Rectum": 2, "Bladder": 3}
FRACTIONS, LONG_COURSE = 20, 40
ELASTIX = """
import sys, time
sys.path.insert(0, sys.argv.pop(1))
time.perf_counter = time.time = time.process_time
import register
register.main()
"""
"""The peer's own script, with its stopwatch reading CPU time."""


def simulated(work):
    """Courses that nothing was tuned on."""
    for pelvis, seed in (("002", 71), ("003", 72)):
        folder = work / f"treatment-{pelvis}-s{seed}"
        if not (folder / "day06/points.csv").exists():
            tool = SHARED / "tools/treatment.py"
            run(sys.executable, tool, DATA / "pelvis_whole" / pelvis, folder, "--days", 6, "--seed", seed)
        yield folder


def points_of(folder):
    table = np.loadtxt(folder / "points.csv", delimiter=",", skiprows=1)
    return table[:, 1:], table[:, 0]


def gland_centre(path):
    return sc.read_structures(path, labels=LABELS)[0].centroid


def errors(source, scan, match, folder):
    """For each organ, the mean error in Gy of the sum and of the unchanged plan, scaled to the whole course."""
    plan, days = source / "planning", sorted(source.glob("day*"))
    shutil.rmtree(folder, ignore_errors=True)
    case = plan / "ct.nii.gz", plan / "labels.nii.gz", plan / "dose.nii.gz"
    sc.course.new(folder, *case, fractions=FRACTIONS, match=match, labels=LABELS, allow_flagged=True)
    sc.course.add(folder, [day / f"{scan}.nii.gz" for day in days])
    (points, labels), dose, exact = points_of(plan), sc.read_image(case[2]), []
    for day in days:
        bone = affine_matrix(sitk.ReadTransform(str(day / "bone.tfm")))
        shift = apply_affine(bone, gland_centre(day / "truth.nii.gz")) - gland_centre(case[1])
        exact.append(dose.sample(apply_affine(bone, points_of(day)[0]) - (shift if match == "target" else 0)))
    summed = sc.course.report(folder).dose.sample(points) * FRACTIONS / len(days)
    misses = np.abs([summed, dose.sample(points)] - np.mean(exact, 0))
    return [misses[:, labels == label].mean(1) for label in LABELS.values()]


def accuracy(sources, work, scans):
    rows = []
    for source in sources:
        for scan, match in ((scan, match) for scan in scans for match in ("target", "bone")):
            found = errors(source, scan, match, work / "course")
            rows.append(
                [source.name, scan, match, *(f"{ours:.2f} / {plan:.2f} = {ours / plan:.2f}" for ours, plan in found)]
            )
            print(rows[-1], file=sys.stderr, flush=True)
    print_table("Mean error of the sum / of the plan (Gy)", ["Course", "Scan", "Match", *LABELS], rows)


def cost(source, work):
    """A clinic's DICOM with eight structures. The days are used again under other dates."""
    dicom, folder = work / f"{source.name}-dicom", work / "long-course"
    if not dicom.exists():
        run(sys.executable, SHARED / "tools/export.py", source, dicom)
    shutil.rmtree(folder, ignore_errors=True)
    days, marks = sorted(dicom.glob("day*")), [time.process_time()]
    goals = [sc.dose.Goal.parse(name, "V40Gy[%]", "<= 50") for name in ("CTV_6000", "PTV_6000", "Rectum", "Bladder")]
    sc.course.new(folder, *[dicom / "planning"] * 3, fractions=LONG_COURSE, goals=goals)
    for number in range(LONG_COURSE):
        marks.append(time.process_time())
        sc.course.add(folder, days[number % len(days)], dates=datetime.date(2026, 3, 3) + datetime.timedelta(number))
    marks.append(time.process_time())
    sc.course.report(folder, work / "report.html", dose_out=work / "sum.dcm", overwrite=True)
    seconds = np.diff([*marks, time.process_time()])
    again = 2 + (LONG_COURSE - 2) // len(days) * len(days)
    cells = {
        "All": seconds.sum(),
        "New": seconds[0],
        "Day 2": seconds[2],
        f"Day {again}, the same scan": seconds[again],
    }
    cells |= {"Report": seconds[-1], "Peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    printed = run(sys.executable, "-c", ELASTIX, SHARED / "tools", source, "--peers", "elastix", "--days", 2)
    cells["One elastix registration"] = float(printed.split()[-2])
    print_table("CPU seconds of 40 days", list(cells), [[f"{each:.2f}" for each in cells.values()]])


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--courses", type=Path, nargs="+", help="folders of treatment.py to use in place of new ones")
    parser.add_argument("--scans", nargs="+", default=["ct", "cbct"])
    parser.add_argument("--only", choices=("cost", "accuracy"))
    arguments = parser.parse_args()
    courses = arguments.courses or list(simulated(arguments.work))
    if arguments.only != "accuracy":
        cost(courses[-1], arguments.work)
    if arguments.only != "cost":
        accuracy(courses, arguments.work, arguments.scans)

"""Daily CT contouring on simulated courses: accuracy and time beside registration, and the paper's measures."""

import runpy
import time
from collections import defaultdict

import numpy as np
import SimpleITK as sitk

from shapecontour import distmatch
from shapecontour.geometry.measures import agreement, dice
from Testing.benchmarks.common import SHARED, parser_for, print_table
from Testing.benchmarks.courses import LABELS, TEST_DAYS, add_tuning_switch, courses

OURS = {
    "mean shape of ten scans, unfitted": (10, "mean"),
    "`global`, ten scans": (10, "global"),
    "`regional`, one scan": (1, "regional"),
    "`regional`, ten scans": (10, "regional"),
}
PAPER_MEASURES = ("detection", "false_alarm", "centroid_distance_mm", "median_ray_distance_mm")


def run_peers(course, scores, seconds):
    """As `propagate.py` runs them, from images in memory to labels in memory."""
    tool = runpy.run_path(str(SHARED / "tools/propagate.py"))
    load, windowed = tool["load"], tool["windowed"]
    moving, labels = windowed(load(course.day(0) / "ct.nii.gz")), load(course.day(0) / "labels.nii.gz")
    tool["rigid"](moving, moving)
    for day in TEST_DAYS:
        ct, truth = load(course.day(day) / "ct.nii.gz"), sitk.GetArrayFromImage(load(course.day(day) / "truth.nii.gz"))
        for name, register in tool["PEERS"].items():
            started = time.perf_counter()
            transform = register(windowed(ct), moving)
            found = sitk.GetArrayFromImage(sitk.Resample(labels, ct, transform, sitk.sitkNearestNeighbor))
            seconds[name].append(time.perf_counter() - started)
            scores[name][course.pelvis].append([dice(found == value, truth == value) for value in LABELS.values()])


def run_ours(course, models, scores, seconds):
    for day in TEST_DAYS:
        ct, truth = course.exact(day)
        for name, (scans, method) in OURS.items():
            started = time.perf_counter()
            result = distmatch.segment(ct, models[scans], method)
            masks = [structure.region.mask(ct.grid) for structure in result.structures]
            seconds[name].append(time.perf_counter() - started)
            exact = [structure.region.mask(ct.grid) for structure in truth]
            scores[name][course.pelvis].append(list(map(dice, masks, exact)))


def drawing_error(course):
    """How well the planning contours match their own day. What starts from them alone can hardly do better."""
    (ct, drawn), exact = course.drawn([0])[0], course.exact(0).structures
    return [dice(*(each.region.mask(ct.grid) for each in pair)) for pair in zip(drawn, exact, strict=True)]


def run_papers_experiment(course, measures):
    for title, organs in (("prostate alone", 1), ("prostate and rectum", 2)):
        cases = [distmatch.Case(ct, structures[:organs]) for ct, structures in course.drawn(range(10))]
        model = distmatch.train(cases)
        for ct, truth in map(course.exact, TEST_DAYS):
            for method in ("mean", "global", "regional"):
                for found, exact in zip(distmatch.segment(ct, model, method).structures, truth, strict=False):
                    scored = agreement(found.region, exact.region, ct.grid)
                    measures[title, found.name, method].append([getattr(scored, name) for name in PAPER_MEASURES])


def main(argv=None):
    parser = parser_for(__doc__)
    add_tuning_switch(parser)
    parser.add_argument("--parts", nargs="+", default=["peers", "ours", "paper"], choices=["peers", "ours", "paper"])
    arguments = parser.parse_args(argv)
    scores, seconds, measures = defaultdict(lambda: defaultdict(list)), defaultdict(list), defaultdict(list)
    for course in courses(arguments):
        if "peers" in arguments.parts:
            run_peers(course, scores, seconds)
        if "ours" in arguments.parts:
            run_ours(course, course.models(), scores, seconds)
            scores["the planning contours, on their own day"][course.pelvis].append(drawing_error(course))
        if "paper" in arguments.parts:
            run_papers_experiment(course, measures)

    rows = [
        [
            name,
            *(" / ".join(f"{score:.3f}" for score in np.mean(days, 0)) for days in by_pelvis.values()),
            f"{np.median(seconds[name]):.2f}" if seconds[name] else "",
        ]
        for name, by_pelvis in scores.items()
    ]
    print_table("Mean Dice: prostate / rectum / bladder", ["Method", "Pelvis 002", "Pelvis 003", "Seconds"], rows)
    rows = [[*key, *(f"{value:.2f}" for value in np.median(measures[key], 0))] for key in sorted(measures)]
    header = ["Model", "Organ", "Method", "Detection", "False alarm", "Centroid (mm)", "Ray distance (mm)"]
    print_table("Medians of the paper's measures", header, rows)


if __name__ == "__main__":
    main()

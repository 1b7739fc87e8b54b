"""Daily contouring on simulated courses: accuracy and time beside registration, and the paper's measures."""

import runpy
import sys
import time
from collections import defaultdict

import numpy as np
import SimpleITK as sitk

from shapecontour import distmatch
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.measures import agreement, dice
from Testing.benchmarks.common import SHARED, parser_for, print_table, run
from Testing.benchmarks.courses import ACCEPTED_DAYS, EASY, Course, add_tuning_switch, treatments

PAPER_MEASURES = ("detection", "false_alarm", "centroid_distance_mm", "median_ray_distance_mm")
PARTS = ["peers", "ours", "easy", "paper", "time"]


def scans_of(course):
    """Each scan that a course is scored on, with its row's title."""
    fan_beam = {"ct": "CT"} if course.grade == "typical" else {}
    return fan_beam | {"cbct": f"Cone-beam, {course.grade}"}


def peer_scores(course, scan):
    """What `register.py` prints, which is kept beside the course because it takes minutes."""
    kept = course.folder / f"peers_{scan}.txt"
    if not kept.exists():
        tool = SHARED / "tools/register.py"
        kept.write_text(run(sys.executable, tool, course.folder, "--scan", scan, "--days", *course.test_days))
    return {words[0]: [list(map(float, words[2:5]))] for words in map(str.split, kept.read_text("utf-8").splitlines())}


def dices(result, case):
    grid = case.image.grid
    return [
        dice(found.region.mask(grid), exact.region.mask(grid))
        for found, exact in zip(result.structures, case.structures, strict=True)
    ]


def our_scores(course, scan, first):
    runs = {"planning scan": (first, "regional")}
    if course.grade == "typical":
        grown = distmatch.train(course.drawn(ACCEPTED_DAYS, scan), first, allow_flagged=True)
        runs |= {"five days more": (grown, "regional"), "mean": (grown, "mean"), "global": (grown, "global")}
    return scores_of(course, scan, runs)


def scores_of(course, scan, runs):
    scores = defaultdict(list)
    for case in (course.exact(day, scan) for day in course.test_days):
        for name, (model, method) in runs.items():
            scores[name].append(dices(distmatch.segment(case.image, model, method), case))
    return scores


def easy_scores(course):
    first = distmatch.train(course.drawn([0]))
    ten = distmatch.train(course.drawn(range(1, 10)), first, allow_flagged=True)
    runs = {"planning scan": (first, "regional"), "ten scans": (ten, "regional")}
    return scores_of(course, "ct", runs | {"mean": (ten, "mean"), "global": (ten, "global")})


def run_papers_experiment(course, measures):
    drawn, tests = course.drawn([0, *ACCEPTED_DAYS]), list(map(course.exact, course.test_days))
    for title, organs in (("prostate alone", 1), ("prostate and rectum", 2)):
        model = distmatch.train(
            [distmatch.Case(ct, structures[:organs]) for ct, structures in drawn], allow_flagged=True
        )
        for ct, truth in tests:
            for method in ("mean", "global"):
                for found, exact in zip(distmatch.segment(ct, model, method).structures, truth, strict=False):
                    scored = agreement(found.region, exact.region, ct.grid)
                    measures[title, found.name, method].append([getattr(scored, name) for name in PAPER_MEASURES])


def timed_rows(course):
    """Processor seconds on one thread for one day, as stored and as a 512 x 512 x 90 series."""
    sys.path.insert(0, str(SHARED / "tools"))
    tool, model, day = (
        runpy.run_path(str(SHARED / "tools/register.py")),
        distmatch.train(course.drawn([0])),
        course.test_days[0],
    )
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    for scan in ("ct", "cbct"):
        image = course.exact(day, scan).image
        large = Grid.covering(image.grid.centre, (2.0, 0.9, 0.9), (89, 229.9, 229.9))
        series = image.resampled(large, outside=-1000)
        ours = [
            min(processor_seconds(distmatch.segment, each, model) for _ in range(3))
            for each in (image, series.with_values(series.values.astype(np.int16)))
        ]
        seconds = []
        for peer in ("rigid", "rigid", "elastix"):
            sys.argv = ["", str(course.folder), "--scan", scan, "--peers", peer, "--days", str(day)]
            seconds.append(processor_seconds(tool["main"]))
        # A rigid run reads the same files, so the difference is elastix's deformable stage alone.
        yield [course.pelvis, scan, *(f"{each:.2f}" for each in ours), f"{seconds[2] - seconds[1]:.1f}"]


def processor_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def print_dice(title, scores):
    rows = []
    for key, by_pelvis in scores.items():
        means = [np.mean(days, 0) for days in by_pelvis.values()]
        rows.append([*key, *(" / ".join(f"{score:.3f}" for score in mean) for mean in (*means, np.mean(means, 0)))])
    print_table(
        f"{title}: mean Dice of prostate / rectum / bladder",
        ["Scan", "Method", "Pelvis 002", "Pelvis 003", "Both"],
        rows,
    )


def main(argv=None):
    parser = parser_for(__doc__)
    add_tuning_switch(parser)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    arguments = parser.parse_args(argv)
    courses, parts = treatments(arguments), arguments.parts
    typical = [course for course in courses if course.grade == "typical"]
    if "peers" in parts or "ours" in parts:
        scores, firsts = defaultdict(dict), {}
        for course in courses:
            if "ours" in parts and course.pelvis not in firsts:
                firsts[course.pelvis] = distmatch.train(course.drawn([0]))
            for scan, title in scans_of(course).items():
                found = peer_scores(course, scan) if "peers" in parts else {}
                found |= our_scores(course, scan, firsts[course.pelvis]) if "ours" in parts else {}
                for name, days in found.items():
                    scores[title, name][course.pelvis] = days
        print_dice("Treatment courses", scores)
    if "easy" in parts:
        scores = defaultdict(dict)
        for course in (Course(arguments.work, *each) for each in EASY):
            for name, days in easy_scores(course).items():
                scores["Easy CT", name][course.pelvis] = days
        print_dice("Easy courses", scores)
    if "paper" in parts:
        measures = defaultdict(list)
        for course in typical:
            run_papers_experiment(course, measures)
        rows = [[*key, *(f"{value:.2f}" for value in np.median(measures[key], 0))] for key in sorted(measures)]
        header = ["Model", "Organ", "Method", "Detection", "False alarm", "Centroid (mm)", "Ray distance (mm)"]
        print_table("Medians of the paper's measures", header, rows)
    if "time" in parts:
        rows = [row for course in typical for row in timed_rows(course)]
        print_table("Processor seconds", ["Pelvis", "Scan", "As stored", "512 x 512 x 90", "elastix"], rows)


if __name__ == "__main__":
    main()

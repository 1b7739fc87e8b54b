"""The daily deformation's error at the tissue points of simulated courses, beside registration."""

import time
from collections import defaultdict

import numpy as np

from shapecontour import distmatch
from shapecontour.geometry.mesh import apply_affine, lengths
from Testing.benchmarks.common import parser_for, print_table
from Testing.benchmarks.courses import add_tuning_switch, treatments
from Testing.benchmarks.daily import peer_scores, scans_of


def tissue_points(folder):
    """Each point's label, of which 4 and 5 are the femurs, and its place."""
    table = np.loadtxt(folder / "points.csv", delimiter=",", skiprows=1)
    return np.minimum(table[:, 0], 4), table[:, 1:]


def peer_errors(course, scan):
    peer_scores(course, scan)
    lines = map(str.split, (course.folder / f"peers_{scan}.txt").read_text("utf-8").splitlines())
    return {words[0]: list(map(float, words[6:9])) for words in lines if words[0] != "rigid"}


def main():
    parser = parser_for(__doc__)
    add_tuning_switch(parser)
    errors, checks = defaultdict(list), []
    for course in treatments(parser.parse_args()):
        model, (labels, planned) = distmatch.train(course.drawn([0])), tissue_points(course.day(0))
        for scan, title in scans_of(course).items():
            for day in course.test_days:
                image, points = course.exact(day, scan).image, tissue_points(course.day(day))[1]
                started = time.process_time()
                result = distmatch.segment(image, model)
                fitted, deformation = time.process_time(), result.deformation
                share = (time.process_time() - fitted) / (fitted - started)
                checks.append([share, *deformation.jacobian_range, deformation.inverse_consistency_mm])
                mapped = {"Bone alone": apply_affine(deformation.bone, points), "Ours": deformation.to_planning(points)}
                for name, found in mapped.items():
                    errors[title, name].append([lengths(found - planned)[labels == k].mean() for k in (1, 2, 3, 4)])
            for name, found in peer_errors(course, scan).items():
                errors[title, name].append(found)
    rows = [[*key, *(f"{mm:.2f}" for mm in np.mean(found, 0))] for key, found in errors.items()]
    print_table("Mean error (mm)", ["Scan", "Method", "Prostate", "Rectal wall", "Bladder wall", "Femurs"], rows)
    share, least, greatest, inverse = np.transpose(checks)
    print(
        f"\nOn {len(checks)} scans it adds a median of {np.median(share):.0%} to the fit's CPU time. The Jacobian "
        f"runs from {least.min():.2f} to {greatest.max():.2f}, and the inverse is consistent to {inverse.max():.2f} mm."
    )


if __name__ == "__main__":
    main()

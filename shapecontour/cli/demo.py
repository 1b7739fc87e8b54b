"""`shapecontour demo`."""

from __future__ import annotations

import argparse
from pathlib import Path

from shapecontour.cli import options
from shapecontour.cli.report import Report, flag_lines, table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "demo", "Make a phantom course as DICOM, contour its days, and report the dose.", _demo
    )
    parser.add_argument(
        "--out", type=Path, default=Path("shapecontour-demo"), metavar="DIR", help="default: %(default)s"
    )
    options.add_overwrite(parser)


def _demo(arguments: argparse.Namespace) -> Report:
    from shapecontour.course.demo import run_demo
    from shapecontour.distmatch.demo import TRAINING_DAYS

    report = run_demo(arguments.out, arguments.overwrite, progress=arguments.progress)
    days = {"CT": report, "Cone-beam": report["cone_beam"]}
    rows = [["Scan", "Structure", "Dice", "Dice without fitting", "Mean distance (mm)"]]
    rows += [
        [scan, name, f"{row['dice']:.3f}", f"{row['unfitted_dice']:.3f}", f"{row['mean_surface_distance_mm']:.2f}"]
        for scan, day in days.items()
        for name, row in day["structures"].items()
    ]
    seconds = sum(day["seconds"] for day in days.values())
    lines = [
        f"Trained on {TRAINING_DAYS} days of a simulated phantom and contoured two new days in {seconds:.1f} s.",
        table(rows),
        flag_lines([flag for day in days.values() for flag in day["flags"]]),
        *(f"Wrote {path}" for path in report["files"].values()),
    ]
    return Report(report, "\n".join([*lines, f"The course's report: {report['verdict']}"]))

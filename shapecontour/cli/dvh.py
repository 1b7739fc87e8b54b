"""`shapecontour dvh`."""

from __future__ import annotations

import argparse
from pathlib import Path

from shapecontour.cli import options
from shapecontour.cli.report import Report, remarks, table

VERDICTS = {True: "met", False: "NOT MET", None: "UNKNOWN"}


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "dvh", "Dose-volume metrics and goals of each structure.", _dvh)
    parser.add_argument("structures", type=Path, metavar="STRUCTURES", help="an RTSTRUCT, .seg.nrrd or label map")
    parser.add_argument("--dose", type=Path, required=True, help="an RTDOSE, its folder, or a volume in Gy")
    parser.add_argument(
        "--metric",
        dest="metrics",
        action="extend",
        nargs="+",
        default=[],
        metavar="METRIC",
        help="like 'D95%%[Gy]', 'D0.03cc[Gy]', 'V40Gy[%%]' or 'Mean[Gy]'; repeatable",
    )
    add_goals(parser)
    add_prescription(parser)
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="also draw the histograms")
    parser.add_argument("--image", type=Path, help="the scan, whose slices give an RTSTRUCT's contours their thickness")
    options.add_labels(parser)
    options.add_roi(parser)
    options.add_patient_override(parser)
    options.add_overwrite(parser)


def add_goals(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--goals", type=Path, metavar="FILE.csv", help="a table of structure, metric and limit")


def add_prescription(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prescription", type=float, metavar="GY", help="100%% of the dose (default: the RTPLAN's)")


def _dvh(arguments: argparse.Namespace) -> Report:
    from shapecontour import dose

    result = dose.dvh(**options.as_keywords(arguments, "picture", "overwrite"))
    if arguments.picture:
        result.save_picture(arguments.picture, arguments.overwrite)
    summary = result.summary()
    rows = [["Structure", "Volume (cc)", *(metric.name for metric in result.metrics)]]
    rows += [
        [name, f"{row['volume_cc']:.2f}", *(metric.shown(row[metric.name]) for metric in result.metrics)]
        for name, row in summary["structures"].items()
    ]
    goals = [[str(goal), goal.metric.shown(value), VERDICTS[met]] for goal, value, met in result.goals]
    lines = [
        table(rows),
        f"\n{table([['Goal', 'Value', 'Verdict'], *goals])}" if goals else "",
        f"The plan has {result.dose.fractions} fraction(s)." if result.dose.fractions else "",
        *remarks(result.notes, result.flags),
        f"Wrote {arguments.picture}" if arguments.picture else "",
    ]
    return Report(summary, "\n".join(filter(None, lines)))

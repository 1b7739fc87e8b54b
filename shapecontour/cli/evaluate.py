"""`shapecontour evaluate`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from shapecontour.cli import options
from shapecontour.cli.cohorts import SOME_CASES_WENT_WRONG, add_study, executor_for, given, how, whole_number
from shapecontour.cli.report import Report, remarks, table

if TYPE_CHECKING:
    from shapecontour.study.validation import Validation


def register(commands: options.Commands) -> None:
    summary = "Cross-validate a method on contoured scans, and write scores.csv and report.html."
    methods = options.add_group(commands, "evaluate", summary, "METHOD")
    daily = add_study(methods, "distmatch", "Validate daily-CT contouring.", _daily)
    daily.add_argument("--methods", nargs="+", choices=("regional", "global"), help="default: both")
    daily.add_argument("--modes", type=whole_number, help="of the global method (default: 10)")
    daily.add_argument("--population", action="store_true", help="train on other patients, not on his own other days")

    linked = add_study(methods, "lssm", "Validate prostate contouring on MRI and CT.", _linked)
    linked.add_argument(
        "--kinds",
        nargs="+",
        choices=("shipped", "fused", "expert", "ct", "mri"),
        help="default: shipped, with fused and expert, or else mri, as far as the table can train them",
    )
    linked.add_argument("--methods", nargs="+", choices=("learned", "intensity"), help="default: both")
    linked.add_argument(
        "--appearance",
        choices=("shipped", "adapted", "own"),
        help="adapted and own learn it in each fold, in minutes (default: shipped)",
    )
    linked.add_argument("--route", choices=("carried", "linked", "unchanged"), help="default: linked where possible")
    linked.add_argument("--zones", action="store_true", help="score Prostate_PZ and Prostate_TZ on each MRI too")

    for parser in (daily, linked):
        options.add_roi(parser)
        options.add_flag_override(parser)
        scheme = parser.add_mutually_exclusive_group()
        scheme.add_argument(
            "--folds", type=whole_number, metavar="K", help="default: 10 across patients; a patient's own days in order"
        )
        scheme.add_argument("--leave-one-out", action="store_true", help="as many folds as cases")
        if parser is daily:
            scheme.add_argument(
                "--first-days", type=whole_number, metavar="N", help="train on the first N days, and test on the rest"
            )


def _daily(arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    chosen = given(arguments, "allow_flagged", "methods", "modes", "population", "first_days")
    return _run(study.DailyValidation(rois=arguments.rois, **chosen), arguments)


def _linked(arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    chosen = given(arguments, "allow_flagged", "kinds", "methods", "appearance", "route", "zones")
    return _run(study.LinkedValidation(rois=arguments.rois, **chosen), arguments)


def _run(plan: Validation, arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    folds = None if arguments.leave_one_out else arguments.folds or "auto"
    with executor_for(arguments) as executor:
        result = study.evaluate(arguments.cohort, arguments.out, plan, folds=folds, **how(arguments, executor))
    header, *rows = result.overview()
    unscored = [
        {"patient": row.patient, "line": row.line, "status": failure.status, "message": failure.message}
        for row, failure in dict.fromkeys((trial.row, trial.failure) for trial in result.unscored)
        if failure
    ]
    lines = [
        result.design.description,
        table([header, *rows]),
        *("Line {line} {status}: {message}".format(**case) for case in unscored),
        *remarks(result.notes),
        *(f"Caution: {caution}" for caution in result.cautions),
        f"Wrote {result.scores} and {result.report}",
    ]
    data = {
        "scores": str(result.scores),
        "report": str(result.report),
        "design": result.design.description,
        "overview": [summary._asdict() for summary in result.summaries()],
        "unscored": unscored,
        "cautions": result.cautions,
        "notes": result.notes,
        "seconds": result.seconds,
    }
    return Report(data, "\n".join(lines), SOME_CASES_WENT_WRONG if unscored else 0)

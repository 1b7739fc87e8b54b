"""`shapecontour batch`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapecontour.cli import options
from shapecontour.cli.cohorts import SOME_CASES_WENT_WRONG, add_study, executor_for, given, how, whole_number
from shapecontour.cli.report import Report, table
from shapecontour.core.flags import flag_report

if TYPE_CHECKING:
    from shapecontour.study.batching import BatchPlan, Outcome


def register(commands: options.Commands) -> None:
    summary = "Contour every row of a cohort table. A second run does only what is missing or has changed."
    methods = options.add_group(commands, "batch", summary, "METHOD")
    daily = add_study(methods, "distmatch", "Contour daily CTs.", _daily)
    daily.add_argument("--model", type=Path, help="default: train each patient's own on his rows with ct_structures")
    daily.add_argument("--method", choices=("regional", "global", "mean"), help="default: regional")
    daily.add_argument("--modes", type=whole_number, help="of the global method (default: 10)")
    options.add_roi(daily)
    options.add_flag_override(daily)

    linked = add_study(methods, "lssm", "Contour the prostate on each MRI, and on its CT if there is one.", _linked)
    linked.add_argument("--model", type=Path, help="default: the shipped MRI model")
    linked.add_argument("--method", choices=("learned", "intensity"), help="default: learned")
    linked.add_argument("--route", choices=("carried", "linked", "unchanged"), help="as in `lssm segment`")
    linked.add_argument("--zones", action="store_true", help="give the peripheral and transition zones too")

    for parser in (daily, linked):
        parser.add_argument(
            "--format",
            type=lambda ending: "." + ending.removeprefix("."),
            metavar="ENDING",
            help="dcm, seg.nrrd, nrrd or nii.gz (default: dcm for a DICOM scan, else seg.nrrd)",
        )


def _daily(arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    return _run(
        study.DailyBatch(rois=arguments.rois, **given(arguments, "model", "method", "modes", "allow_flagged")),
        arguments,
    )


def _linked(arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    return _run(study.LinkedBatch(**given(arguments, "model", "method", "route", "zones")), arguments)


def _run(plan: BatchPlan, arguments: argparse.Namespace) -> Report:
    from shapecontour import study

    with executor_for(arguments) as executor:
        batch = study.batch(arguments.cohort, arguments.out, plan, ending=arguments.format, **how(arguments, executor))
    outcomes = batch.outcomes
    rows = [["Line", "Patient", "Status", "Output"]]
    rows += [[str(each.row.line), each.row.patient, each.status, ", ".join(each.outputs)] for each in outcomes]
    remarks = [f"Line {each.row.line} {each.status}: {each.message}" for each in outcomes if each.went_wrong]
    remarks += [f"CHECK line {each.row.line}: {flag}" for each in outcomes for flag in each.flags]
    counts = ", ".join(f"{count} {status}" for status, count in batch.counts.items())
    closing = f"{counts}; {sum(bool(each.flags) for each in outcomes)} flagged. Wrote {batch.summary}"
    data = {"summary": str(batch.summary), "counts": batch.counts, "seconds": batch.seconds}
    data["cases"] = [_case(outcome, batch.summary.parent) for outcome in outcomes]
    exit_code = SOME_CASES_WENT_WRONG if any(each.went_wrong for each in outcomes) else 0
    return Report(data, "\n".join([table(rows), *remarks, closing]), exit_code)


def _case(outcome: Outcome, folder: Path) -> dict[str, Any]:
    kept = {name: getattr(outcome, name) for name in ("status", "message", "notes", "seconds", "date", "figures")}
    outputs = [str(folder / name) for name in outcome.outputs]
    return {
        "patient": outcome.row.patient,
        "line": outcome.row.line,
        "outputs": outputs,
        **kept,
        **flag_report(outcome.flags),
    }

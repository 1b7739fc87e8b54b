"""What `batch` and `evaluate` share: a sub-command for each method, and the choice of where the work runs."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapecontour.cli import options
from shapecontour.cli.report import Report

if TYPE_CHECKING:
    from concurrent.futures import Executor

SOME_CASES_WENT_WRONG = 3
DEFAULT_JOBS = 4
"""Each worker holds whole scans, so a laptop with many cores may lack the memory for one on each."""


def add_study(
    methods: options.Commands, name: str, summary: str, handler: Callable[[argparse.Namespace], Report]
) -> argparse.ArgumentParser:
    parser = options.add_command(methods, name, summary, handler)
    parser.add_argument("cohort", type=Path, metavar="COHORT.csv")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs",
        type=whole_number,
        nargs="?",
        default=DEFAULT_JOBS,
        metavar="N",
        help="worker processes, at most one for each core; without N, all the cores (default: %(default)s)",
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, like tcp://HOST:8786")
    options.add_labels(parser)
    options.add_patient_override(parser)
    options.add_overwrite(parser)
    return parser


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def executor_for(arguments: argparse.Namespace) -> AbstractContextManager[Executor]:
    from shapecontour import study

    return study.cluster(arguments.scheduler) if arguments.scheduler else study.Workers(arguments.jobs)


def how(arguments: argparse.Namespace, executor: Executor) -> dict[str, Any]:
    return {"executor": executor, **{name: getattr(arguments, name) for name in ("overwrite", "wording", "progress")}}


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The named options and the shared ones, without those left unset, so that the plan's defaults hold."""
    values = {name: getattr(arguments, name) for name in (*names, "labels", "allow_different_patient")}
    return {name: value for name, value in values.items() if value is not None}

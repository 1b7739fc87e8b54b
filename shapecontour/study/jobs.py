"""The jobs on a whole cohort table: contouring it, and cross-validating a method on it."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Progress, Steps, blocking, portion, timed
from shapecontour.errors import InputError, Wording, as_keyword, worded_by
from shapecontour.geometry.measures import Agreement
from shapecontour.io.cohort import CohortRow
from shapecontour.io.output import atomic_write, check_output
from shapecontour.io.spreadsheet import CsvValue, csv_bytes
from shapecontour.io.structures import ENDINGS
from shapecontour.study.batching import Batch, BatchPlan, BatchRun
from shapecontour.study.ledger import claim_folder, clear_drafts
from shapecontour.study.report import report_bytes
from shapecontour.study.tasks import Failure, Task, run_tasks
from shapecontour.study.trials import Entry, Findings, Fold, Folds, Trial, case_label
from shapecontour.study.validation import Design, Evaluation, Validation


def evaluation_files(out: str | Path) -> tuple[Path, Path]:
    """The scores and the report."""
    return Path(out, "scores.csv"), Path(out, "report.html")


@blocking
def batch(
    cohort: str | Path,
    out: str | Path,
    plan: BatchPlan,
    *,
    ending: str | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    wording: Wording | None = None,
) -> Steps[Batch]:
    """Contour the table into the folder `out`, keeping the results of earlier runs that still hold.

    Args:
        plan: A `DailyBatch` or a `LinkedBatch`.
        ending: The format. By default it is `.dcm` for a DICOM scan and `.seg.nrrd` for any other.
        overwrite: Whether to replace results that were edited, or that batch did not write.
        executor: Where the cases run. Without one, they run here in turn.
        wording: How a front end other than Python words the way out of a case's refusal.
    """
    require_choice(ending, [None, *ENDINGS], "format")
    cohort, wording = Path(cohort).absolute(), wording or _as_keyword_of(plan)
    with worded_by(wording):
        rows = plan.read(cohort)
    run = BatchRun(cohort, rows, Path(out).absolute(), ending, overwrite, executor, wording)
    claim_folder(run.out, plan.METHOD, overwrite)
    run.write_summary()
    clear_drafts(run.out)
    try:
        _, seconds = yield from timed(plan.contour(run))
    finally:
        summary = run.write_summary()
    return Batch(tuple(run.outcomes.values()), summary, seconds)


@blocking
def evaluate(
    cohort: str | Path,
    out: str | Path,
    plan: Validation,
    *,
    folds: Folds = "auto",
    overwrite: bool = False,
    executor: Executor | None = None,
    wording: Wording | None = None,
) -> Steps[Evaluation]:
    """Score a method on scans that it was not trained on, and write `scores.csv` and `report.html` into `out`.

    Args:
        plan: A `DailyValidation` or a `LinkedValidation`.
        folds: How many. None is leave-one-out, as is any number from the cohort's size up. By default a patient's
            own model meets his days in order, and other models are tested in 10 folds.
        overwrite, executor, wording: As for `batch`.
    """
    started, cohort = time.perf_counter(), Path(cohort).absolute()
    if isinstance(folds, int) and folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.", "Choose more.")
    wording = wording or _as_keyword_of(plan)
    with worded_by(wording):
        table = plan.read(cohort)
    for path in evaluation_files(out):
        check_output(path, overwrite, [cohort, *(file for row in table for file in row.files.values())])
    _require_writable(Path(out))

    rows = plan.taking_part(table)
    checks = [Task(f"Checking {case_label(row)}", partial(plan.check, row)) for row in rows]
    checked = yield from portion(run_tasks(checks, executor), 0.0, 0.1)
    entries = [
        Entry(row, e.worded(wording)) if isinstance(e, Failure) else e for row, e in zip(rows, checked, strict=True)
    ]
    with worded_by(wording):
        design = plan.design(entries, folds)

    usable = [replace(fold, tested=tuple(e for e in fold.tested if _is_testable(e, design))) for fold in design.folds]
    usable = [fold for fold in usable if fold.tested]
    tests = [Task(f"Fold {f.number} of {len(design.folds)}", partial(plan.test, f, design.arms)) for f in usable]
    results = yield from portion(run_tasks(tests, executor), 0.1, 0.98)
    by_fold = {fold.number: result for fold, result in zip(usable, results, strict=True)}

    yield Progress("Writing the report", 0.98)
    trials = [t for fold in design.folds for t in _trials(fold, design, by_fold.get(fold.number, Findings(0)))]
    trials = [replace(trial, failure=trial.failure and trial.failure.worded(wording)) for trial in trials]
    findings = [result for result in results if isinstance(result, Findings)]
    notes = [*_unused(table, entries, trials), *(note for entry in entries for note in entry.notes)]
    notes += [note for found in findings for note in found.notes]
    evaluation = Evaluation(
        design,
        sorted(trials, key=lambda trial: trial.row.line),
        [curve for found in findings for curve in found.curves],
        list(dict.fromkeys(notes)),
        *evaluation_files(out),
        time.perf_counter() - started,
    )
    with atomic_write(evaluation.scores, overwrite) as scores, atomic_write(evaluation.report, overwrite) as report:
        scores.write_bytes(csv_bytes([_score_row(trial) for trial in evaluation.trials]))
        report.write_bytes(report_bytes(evaluation, cohort.name))
    return evaluation


def _as_keyword_of(plan: object) -> Wording:
    return lambda option: as_keyword(option) if option.name == "overwrite" or hasattr(plan, option.name) else ""


def _require_writable(folder: Path) -> None:
    """Found out now, and not after an hour's work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder} could not be written: {error.strerror}.", "Choose another folder.") from error


def _is_testable(entry: Entry, design: Design) -> bool:
    return bool(design.expected[entry.row]) and not (entry.failure or entry.unscorable)


def _trials(fold: Fold, design: Design, found: Findings | Failure) -> Iterator[Trial]:
    """One for everything that was expected of the fold, so that nothing that failed drops out of the counts."""
    scored = {} if isinstance(found, Failure) else {(t.row, t.arm, t.target): t for t in found.trials}
    for entry in fold.tested:
        for arm, target in design.expected[entry.row]:
            if trial := scored.get((entry.row, arm, target)):
                yield trial
            else:
                failure = entry.failure or entry.unscorable
                failure = failure or (found if isinstance(found, Failure) else found.failures[entry.row, arm])
                yield Trial(entry.row, fold.number, arm, target, failure=failure)


def _unused(table: Sequence[CohortRow], entries: Sequence[Entry], trials: Sequence[Trial]) -> Iterator[str]:
    """Says what became of each row that was never held out."""
    tested, failures = {trial.row for trial in trials}, {entry.row: entry.failure for entry in entries}
    if bare := [str(row.line) for row in table if row not in failures]:
        yield f"Rows without contours took no part: line {', '.join(bare)}."
    if untested := [case_label(row) for row, failure in failures.items() if row not in tested and not failure]:
        yield f"Not held out, and so at most used in training: {', '.join(untested)}."
    for row, failure in failures.items():
        if failure and row not in tested:
            yield f"{case_label(row)} could not be used. {failure.message}"


def _score_row(trial: Trial) -> dict[str, CsvValue]:
    return {
        "patient": trial.row.patient,
        "line": trial.row.line,
        "fold": trial.fold,
        "kind": trial.arm.kind,
        "method": trial.arm.method,
        "structure": trial.target,
        "status": trial.failure.status if trial.failure else "scored",
        **{measure.name: trial.measure(measure.name) for measure in fields(Agreement)},
        "seconds": trial.seconds,
        "flags": " | ".join(trial.flags),
        "flag_codes": " | ".join(flag.code for flag in trial.flags),
        "message": trial.failure.message if trial.failure else "",
    }

"""Contouring every row of a cohort table into one folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Steps
from shapecontour.errors import Wording
from shapecontour.io.cohort import CohortRow, read_cohort
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.spreadsheet import CsvValue, csv_bytes
from shapecontour.study.ledger import EDITED, Item, Summary, write_beside
from shapecontour.study.naming import case_names
from shapecontour.study.tasks import FAILED, REFUSED, Failure, Task, run_tasks

NOT_RUN = "not run"
Result = tuple[str, Summary] | Failure


@dataclass(frozen=True)
class Outcome:
    """What became of one row."""

    row: CohortRow
    status: str = NOT_RUN
    message: str = ""
    outputs: tuple[str, ...] = ()
    flags: Sequence[Flag] = ()
    notes: Sequence[str] = ()
    seconds: float | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    """Volumes and shifts, by their columns in the summary."""
    date: str = ""
    """Of a daily scan that has one, like 2026-03-02."""

    @property
    def went_wrong(self) -> bool:
        return self.status in (REFUSED, FAILED, NOT_RUN)


@dataclass(frozen=True, repr=False)
class Batch:
    outcomes: tuple[Outcome, ...]
    summary: Path
    seconds: float

    def __repr__(self) -> str:
        return f"<Batch: {self.counts}, in {self.summary}>"

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(outcome.status for outcome in self.outcomes))


class BatchPlan(Protocol):
    METHOD: ClassVar[str]

    def read(self, cohort: Path) -> list[CohortRow]:
        """The table's rows. Whatever would fail for all of them is refused here."""

    def contour(self, run: BatchRun) -> Steps[None]: ...


def rows_with_scans(cohort: Path, scan_column: str, required: Sequence[str] = ()) -> list[CohortRow]:
    """A row without its scan is one bad case. A table without any is a mistake, which reading it strictly names."""
    rows = read_cohort(cohort, required)
    return rows if any(getattr(row, scan_column) for row in rows) else read_cohort(cohort, [*required, scan_column])


@dataclass
class BatchRun:
    """A batch under way. A plan gives it jobs, and it keeps each row's outcome."""

    cohort: Path
    rows: Sequence[CohortRow]
    out: Path
    ending: str | None
    overwrite: bool
    executor: Executor | None
    wording: Wording

    def __post_init__(self) -> None:
        self.outcomes = {row: Outcome(row) for row in self.rows}
        self._inputs = {self.cohort.resolve()} | {p.resolve() for row in self.rows for p in row.files.values()}

    def names(self, scan_column: str) -> dict[CohortRow, str]:
        """The start of each row's file names. A row with no scan, or that repeats another, is refused instead."""
        first: dict[str, CohortRow] = {}
        for row, name in zip(self.rows, case_names(self.rows, scan_column, self.cohort.parent), strict=True):
            if not getattr(row, scan_column):
                self.record(row, Failure(REFUSED, f"Line {row.line} has no {scan_column}. Fill it in."))
            elif first.setdefault(name, row) is not row:
                self.record(row, Failure(REFUSED, f"This row repeats line {first[name].line}. Remove one of them."))
        return {row: name for name, row in first.items()}

    def file_name(self, name: str, column: str, scan: Path) -> str:
        try:
            from_dicom = scan.is_dir() or (scan.is_file() and is_dicom(scan))
        except OSError:
            from_dicom = False
        return f"{name}_{column}{self.ending or ('.dcm' if from_dicom else '.seg.nrrd')}"

    def perform(
        self, jobs: Mapping[CohortRow, Item], doing: str, arrived: Callable[[CohortRow, Result], object] | None = None
    ) -> Steps[None]:
        """Run the items, and record each result for its row unless `arrived` takes it."""
        keep = arrived or (lambda row, result: self.record(row, result, jobs[row].outputs))
        tasks = {}
        for row, job in jobs.items():
            if taken := [name for name in job.outputs if (self.out / name).resolve() in self._inputs]:
                keep(row, Failure(REFUSED, f"{self.out / taken[0]} is one of the inputs. Choose another folder."))
            else:
                tasks[row] = Task(f"{doing} {row.patient}, line {row.line}", partial(job.run, self.overwrite))
        rows = list(tasks)
        yield from run_tasks(list(tasks.values()), self.executor, lambda index, result: keep(rows[index], result))

    def record(self, row: CohortRow, result: Result, outputs: tuple[str, ...] = ()) -> None:
        if isinstance(result, Failure):
            left = [f"{name} is in the folder, but is not this run's result." for name in self._present(outputs)]
            self.outcomes[row] = Outcome(row, result.status, result.worded(self.wording).message, notes=left)
        else:
            status, summary = result
            message = "Your edit was kept. The flags and figures are those from before it." if status == EDITED else ""
            summary = summary | {"flags": as_flags(summary.get("flags", ()))}
            self.outcomes[row] = Outcome(row, status, message, outputs, **summary)

    def write_summary(self) -> Path:
        content = csv_bytes([_summary_row(outcome) for outcome in self.outcomes.values()])
        return write_beside(content, self.out / "summary.csv", self.overwrite, self._inputs)

    def _present(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if (self.out / name).exists()]


def _summary_row(outcome: Outcome) -> dict[str, CsvValue]:
    return {
        "patient": outcome.row.patient,
        "line": outcome.row.line,
        "status": outcome.status,
        "message": outcome.message,
        "flags": " | ".join(outcome.flags),
        "flag_codes": " | ".join(flag.code for flag in outcome.flags),
        "notes": " | ".join(outcome.notes),
        "outputs": " | ".join(outcome.outputs),
        "seconds": outcome.seconds,
        **({"date": outcome.date} if outcome.row.ct and not outcome.row.mri else {}),
        **outcome.figures,
    }

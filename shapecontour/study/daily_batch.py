"""A batch of daily CTs, with one model or with each patient's own."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from shapecontour import distmatch
from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Steps, portion
from shapecontour.course.filing import accepted_contours
from shapecontour.distmatch.jobs import PUBLISHED_MODES
from shapecontour.errors import InputError, Option
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow
from shapecontour.study.batching import BatchRun, Result, rows_with_scans
from shapecontour.study.courses import courses_of, train_on
from shapecontour.study.daily_filing import as_columns, file_course, learned_figures, scan_date
from shapecontour.study.ledger import EDITED, Item, Summary
from shapecontour.study.naming import model_names
from shapecontour.study.tasks import REFUSED, Failure, Task, run_tasks

TRAINED = "trained"
FILING_FROM = 0.95


@dataclass
class PatientRows:
    """One patient's rows, the planning day first. His course lies beside his model, under the same name."""

    rows: list[CohortRow]
    model: Path
    drawn: dict[CohortRow, Path | None]
    """The rows to learn from, with their contours: the table's, or else those that were accepted in the course."""
    fingerprints: dict[CohortRow, str] = field(default_factory=dict)


def _courses(run: BatchRun, usable: Container[CohortRow]) -> list[PatientRows]:
    courses, by_patient = [], courses_of(run.rows)
    for (planning, *later), name in zip(by_patient.values(), model_names(list(by_patient)), strict=True):
        later, accepted = [row for row in later if row in usable], accepted_contours(run.out / name)
        drawn = {row: path for row in later if row.ct and (path := row.ct_structures or accepted.get(row.ct.resolve()))}
        courses.append(
            PatientRows([planning, *later], run.out / f"{name}.model", {planning: planning.ct_structures, **drawn})
        )
    return courses


@dataclass(frozen=True, kw_only=True)
class DailyBatch(Reading):
    """Without a `model`, each patient's rows with `ct_structures` train one, which contours his other rows."""

    METHOD: ClassVar[str] = "distmatch"
    model: Path | None = None
    method: str = "regional"
    modes: int = PUBLISHED_MODES

    def read(self, cohort: Path) -> list[CohortRow]:
        require_choice(self.method, distmatch.METHODS, "method")
        if self.model:
            distmatch.load_model(self.model)
            return rows_with_scans(cohort, "ct")
        rows = rows_with_scans(cohort, "ct", ["patient"])
        if not any(row.ct_structures for row in rows):
            raise InputError(
                f"{cohort} has no ct_structures to train on.",
                "Add the planning day's.",
                Option("model", "use one that is trained already", "MODEL"),
            )
        return rows

    def contour(self, run: BatchRun) -> Steps[None]:
        names = run.names("ct")
        outputs = {row: run.file_name(name, "ct", row.ct) for row, name in names.items() if row.ct}
        courses = [] if self.model else _courses(run, outputs)
        if self.model:
            models, start = dict.fromkeys(outputs, Path(self.model).absolute()), 0.0
        else:
            start = FILING_FROM * sum(bool(row.ct_structures) for row in outputs) / len(outputs)
            models = yield from portion(self._trained(run, courses, outputs), 0.0, start)
        settings = repr(("distmatch", self.method, self.modes, self.labels, self.allow_different_patient))
        jobs = {
            row: Item(
                run.out,
                (outputs[row],),
                {"ct": row.ct, "model": model},
                settings,
                partial(self._contour_day, row.ct, model, outputs[row]),
            )
            for row, model in models.items()
            if row.ct
        }
        yield from portion(run.perform(jobs, "Contouring"), start, FILING_FROM)
        for row, outcome in run.outcomes.items():
            run.outcomes[row] = replace(outcome, date=scan_date(row.ct))
        yield from portion(self._filed(run, courses), FILING_FROM, 1.0)

    def _trained(
        self, run: BatchRun, courses: Sequence[PatientRows], outputs: Mapping[CohortRow, str]
    ) -> Steps[dict[CohortRow, Path]]:
        """The model for each row that has no contours and whose patient's training worked."""
        settings = repr((self.labels, list(self.rois), self.allow_different_patient))
        settings += " flagged" if self.allow_flagged else ""
        jobs, models, by_planning = {}, {}, {course.rows[0]: course for course in courses}
        for planning, course in by_planning.items():
            days = [replace(row, ct_structures=path) for row, path in course.drawn.items()]
            files = [{c: p for c, p in row.files.items() if c in ("ct", "ct_structures")} for row in days]
            inputs = {f"{column} {n}": path for n, day in enumerate(files) for column, path in day.items()}
            make = partial(self._train, days, course.model.name)
            jobs[planning] = Item(run.out, (course.model.name,), inputs, settings, make)

        def arrived(planning: CohortRow, result: Result) -> None:
            course, model = by_planning[planning], jobs[planning].outputs
            if isinstance(result, Failure):
                for row in course.rows:
                    run.record(row, result, model if row is planning else (outputs[row],))
                return
            status, summary = result
            # The days of a model that the user has replaced need not be these rows.
            learned = iter([] if status == EDITED else learned_figures(course.model))
            for row, refusal, notes in zip(course.drawn, summary["refusals"], summary["notes"], strict=True):
                if refusal:
                    run.record(row, Failure(REFUSED, f"Left out of the model. {refusal}"))
                    continue
                course.fingerprints[row], figures = next(learned, ("", {}))
                found = {"notes": notes, "figures": as_columns(figures)}
                run.record(row, (EDITED if status == EDITED else TRAINED, found), model)
            models.update({row: course.model for row in course.rows if row not in course.drawn})

        yield from run.perform(jobs, "Training on", arrived)
        return models

    def _filed(self, run: BatchRun, courses: Sequence[PatientRows]) -> Steps[None]:
        """Bring each patient's course in step with his rows. A course that cannot follow is noted on his first row."""
        tasks = {}
        for course in (course for course in courses if run.outcomes[course.rows[0]].figures):
            rows = [row for row in course.rows if run.outcomes[row].figures]
            known = [(run.outcomes[row], course.drawn.get(row), course.fingerprints.get(row, "")) for row in rows]
            start = partial(file_course, course.model, known, self)
            tasks[course.rows[0]] = Task(f"Filing the course of {course.rows[0].patient}", start)
        for row, result in zip(tasks, (yield from run_tasks(list(tasks.values()), run.executor)), strict=True):
            if isinstance(result, Failure):
                notes = [*run.outcomes[row].notes, f"The course was not brought up to date. {result.message}"]
                run.outcomes[row] = replace(run.outcomes[row], notes=notes)

    def _train(self, days: Sequence[CohortRow], name: str, folder: Path) -> Steps[Summary]:
        model, refusals = yield from train_on(days, self)
        model.save(folder / name)
        learned = iter(model.days)
        return {"refusals": refusals, "notes": [[] if refusal else list(next(learned).notes) for refusal in refusals]}

    def _contour_day(self, ct: Path, model: Path, name: str, folder: Path) -> Steps[Summary]:
        report = yield from distmatch.segment_files.steps(
            ct,
            model,
            folder / name,
            self.method,
            modes=self.modes,
            labels=self.labels,
            allow_different_patient=self.allow_different_patient,
        )
        notes = [*report["notes"], *(f"{structure} has the value {n}." for structure, n in report["labels"].items())]
        return {
            "flags": [flag.stored for flag in report["flags"]],
            "notes": notes,
            "seconds": report["seconds"],
            "figures": as_columns(report["structures"]),
        }

"""A batch of daily CTs, with one model or with each patient's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from shapecontour import distmatch
from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Steps, portion
from shapecontour.distmatch.jobs import PUBLISHED_MODES
from shapecontour.errors import InputError, Option
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow
from shapecontour.study.batching import BatchRun, Result, rows_with_scans
from shapecontour.study.courses import courses_of, train_on
from shapecontour.study.ledger import EDITED, Item, Summary
from shapecontour.study.naming import model_names
from shapecontour.study.tasks import REFUSED, Failure

TRAINED = "trained"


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
        if self.model:
            models, start = dict.fromkeys(outputs, Path(self.model).absolute()), 0.0
        else:
            start = sum(bool(row.ct_structures) for row in outputs) / len(outputs)
            models = yield from portion(self._trained(run, outputs), 0.0, start)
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
        yield from portion(run.perform(jobs, "Contouring"), start, 1.0)

    def _trained(self, run: BatchRun, outputs: Mapping[CohortRow, str]) -> Steps[dict[CohortRow, Path]]:
        """The model for each row that has no contours and whose patient's training worked."""
        courses = {
            patient: [planning, *(row for row in later if row in outputs)]
            for patient, (planning, *later) in courses_of(run.rows).items()
        }
        settings = repr((self.labels, list(self.rois), self.allow_different_patient))
        settings += " flagged" if self.allow_flagged else ""
        jobs, taught, models = {}, {}, {}
        for (planning, *later), name in zip(courses.values(), model_names(list(courses)), strict=True):
            days = taught[planning] = [planning, *(row for row in later if row.ct_structures)]
            files = [{c: p for c, p in row.files.items() if c in ("ct", "ct_structures")} for row in days]
            inputs = {f"{column} {n}": path for n, day in enumerate(files) for column, path in day.items()}
            make = partial(self._train, days, f"{name}.model")
            jobs[planning] = Item(run.out, (f"{name}.model",), inputs, settings, make)

        def arrived(planning: CohortRow, result: Result) -> None:
            course, model = courses[planning.patient], jobs[planning].outputs
            if isinstance(result, Failure):
                for row in course:
                    run.record(row, result, model if row is planning else (outputs[row],))
                return
            status, summary = result
            for row, refusal, notes in zip(taught[planning], summary["refusals"], summary["notes"], strict=True):
                if refusal:
                    run.record(row, Failure(REFUSED, f"Left out of the model. {refusal}"))
                else:
                    run.record(row, (EDITED if status == EDITED else TRAINED, {"notes": notes}), model)
            models.update({row: run.out / model[0] for row in course if not row.ct_structures})

        yield from run.perform(jobs, "Training on", arrived)
        return models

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
        figures = {}
        for structure, found in report["structures"].items():
            figures[f"{structure} volume (cc)"] = found["volume_cc"]
            figures |= {f"{structure} shift {way} (mm)": mm for way, mm in found.get("shift_mm", {}).items()}
        notes = [*report["notes"], *(f"{structure} has the value {n}." for structure, n in report["labels"].items())]
        return {
            "flags": [flag.stored for flag in report["flags"]],
            "notes": notes,
            "seconds": report["seconds"],
            "figures": figures,
        }

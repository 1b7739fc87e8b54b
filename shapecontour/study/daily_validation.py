"""Validating daily-CT contouring, with each patient's own model or with one of other patients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shapecontour import distmatch
from shapecontour.core.anatomy import anatomy_flags
from shapecontour.core.organs import standard_name, with_neutral_names
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.core.structure import Structure
from shapecontour.distmatch.cases import checked_structures
from shapecontour.distmatch.jobs import PUBLISHED_MODES
from shapecontour.errors import InputError, Option
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow, read_cohort
from shapecontour.study.courses import courses_of, day_files, require_choices, train_on
from shapecontour.study.folds import across_patients, same_patients, within_courses
from shapecontour.study.shape_curves import daily_curve
from shapecontour.study.tasks import Failure, attempt
from shapecontour.study.trials import UNFITTED, Arm, Entry, Findings, Fold, Folds, case_label
from shapecontour.study.validation import Design, design_across


@dataclass(frozen=True, kw_only=True)
class DailyValidation(Reading):
    methods: Sequence[str] = ("regional", "global")
    population: bool = False
    """Train on other patients, and not on the patient's own other days."""
    first_days: int | None = None
    """Train on each patient's first contoured days and test on the rest, as in a clinic, with no folds."""
    modes: int = PUBLISHED_MODES

    def read(self, cohort: Path) -> list[CohortRow]:
        require_choices(self.methods, distmatch.METHODS, "method")
        if self.first_days is not None and (self.population or self.first_days < 1):
            raise InputError(
                "The number of first days runs from 1 up, and is for a patient's own model.", "Leave it out."
            )
        rows = read_cohort(cohort, ["patient"])
        if not any(row.ct_structures for row in rows):
            raise InputError(f"{cohort} has no ct_structures to score against.", "Add the clinic's contours.")
        return rows

    def taking_part(self, rows: Sequence[CohortRow]) -> list[CohortRow]:
        """A planning day without contours stays in, so that it cannot quietly hand its part to a later day."""
        planning = set() if self.population else {course[0] for course in courses_of(rows).values()}
        return [row for row in rows if row.ct_structures or row in planning]

    def check(self, row: CohortRow) -> Steps[Entry]:
        yield Progress("Reading", 0.0)
        case = self._case(row)
        structures = checked_structures(case)
        anatomy = anatomy_flags(structures, case.image, in_hounsfield_units=False)
        self.check_flags(case.image.source.name, *(structure.flags for structure in structures), anatomy)
        return replace(Entry.of(row, [(case.image, structures)]), targets=tuple(_by_target(structures)))

    def design(self, entries: Sequence[Entry], folds: Folds) -> Design:
        if self.population:
            patients = same_patients(entries, not self.allow_different_patient)
            split = across_patients(patients, folds)
            sentence, cautions = design_across(patients, split, fewest=2)
            cautions.append("A population model knows nothing of the patient, and does far worse than his own.")
        else:
            split = within_courses(entries, folds, self.first_days)
            if not split:
                raise InputError(
                    "No patient has a contoured scan left to hold out after those that train.",
                    "Give each day a row under the same patient name.",
                    Option("population", "validate across patients"),
                )
            sentence, cautions = self._within_courses(split)
        seen = tuple(dict.fromkeys(target for entry in entries for target in entry.targets)) or ("All structures",)
        methods = list(dict.fromkeys((*self.methods, UNFITTED)))
        from_one_scan = {entry.row for fold in split for entry in _tested_from_one_scan(fold)}
        compares = {"regional", "global"} <= set(methods)
        if compares and all(entry.row in from_one_scan for fold in split for entry in fold.tested):
            methods.remove("global")
            cautions.append("The global method is left out, since it needs a model of two or more scans.")
        arms = [Arm(self._kind, method) for method in methods]
        expected = {entry.row: [(arm, target) for arm in arms for target in entry.targets or seen] for entry in entries}
        if from_one_scan and "global" in methods and (compares or split[0].grows):
            expected |= {row: [pair for pair in expected[row] if pair[0].method != "global"] for row in from_one_scan}
            cautions.append("The global method needs a model of two or more scans, so it is scored on fewer days.")
        sentence += " The unfitted mean is the model's mean shape, aligned on bone."
        return Design("Daily CT", sentence, cautions, split, arms, expected, by_patient=True)

    def test(self, fold: Fold, arms: Sequence[Arm]) -> Steps[Findings]:
        findings, rows = Findings(fold.number), [entry.row for entry in fold.training]
        start = len(rows) / (len(rows) + 3 * len(fold.tested))
        model, refusals = yield from portion(train_on(rows, self, self.population), 0.0, start)
        for row, refusal in zip(rows, refusals, strict=True):
            findings.notes += [f"{case_label(row)} was left out of training. {refusal}"] if refusal else []
        share = (1 - start) / len(fold.tested)
        for done, entry in enumerate(fold.tested):
            steps = self._test_day(model, arms, entry.row, findings)
            grown = yield from portion(steps, start + done * share, start + (done + 1) * share)
            model = grown if fold.grows else model
        return findings

    @property
    def _kind(self) -> str:
        return "population" if self.population else "own model"

    def _within_courses(self, split: Sequence[Fold]) -> tuple[str, list[str]]:
        if split[0].grows:
            return "As in a clinic, each day was contoured by the patient's own model of his earlier days only.", []
        sizes = sorted({len(fold.training) for fold in split})
        days = f"{sizes[0]} to {sizes[-1]} days" if len(sizes) > 1 else "1 day" if sizes == [1] else f"{sizes[0]} days"
        if self.first_days:
            return f"Each patient's model learned from his first {days} with contours, and contoured the rest.", []
        scheme = "Leave-one-out" if all(len(fold.tested) == 1 for fold in split) else "Cross-validation"
        sentence = (
            f"{scheme} within each course: every day after the planning day was contoured by the patient's own "
            f"model, trained afresh without it on {days}."
        )
        return sentence, ["These models also learned from days after the one tested, which a clinic cannot do."]

    def _case(self, row: CohortRow) -> distmatch.Case:
        image, structures = self.organs(*day_files(row))
        return distmatch.Case(image, with_neutral_names(structures) if self.population else structures)

    def _test_day(
        self, model: distmatch.Model, arms: Sequence[Arm], row: CohortRow, findings: Findings
    ) -> Steps[distmatch.Model]:
        """Score the day, and give the model that has learned from it too."""
        case = self._case(row)
        for done, arm in enumerate(arms):
            steps = attempt(partial(self._try_arm, model, arm, row, case, findings))
            if failure := (yield from portion(steps, 0.2 * done, 0.2 * (done + 1))):
                findings.failures[row, arm] = failure
        grown = yield from portion(attempt(partial(self._add_curve, model, case, findings)), 0.6, 1.0)
        if isinstance(grown, Failure):
            findings.notes.append(f"{case_label(row)} could not be added to the model. {grown.message}")
            return model
        return grown

    def _try_arm(
        self, model: distmatch.Model, arm: Arm, row: CohortRow, case: distmatch.Case, findings: Findings
    ) -> Steps[None]:
        result = yield from distmatch.segment.steps(
            case.image, model, arm.method, modes=self.modes, allow_different_patient=self.allow_different_patient
        )
        findings.score(row, arm, case.image, result, _by_target(case.structures))

    def _add_curve(self, model: distmatch.Model, case: distmatch.Case, findings: Findings) -> Steps[distmatch.Model]:
        """Training on the held-out day is what puts its outlines in correspondence."""
        grown = yield from distmatch.train.steps([case], model, **replace(self, rois=(), labels=None).keywords())
        if len(model.days) > 1:
            findings.curves.append(daily_curve(self._kind, model, grown.days[-1]))
        return grown


def _tested_from_one_scan(fold: Fold) -> list[Entry]:
    if len(fold.training) > 1:
        return []
    usable = [entry for entry in fold.tested if not (entry.failure or entry.unscorable)]
    return usable[:1] if fold.grows and len(usable) > 1 else list(fold.tested)


def _by_target(structures: Sequence[Structure]) -> dict[str, Structure]:
    names = [standard_name(structure.name) for structure in structures]
    return {name if names.count(name) == 1 else each.name: each for name, each in zip(names, structures, strict=True)}

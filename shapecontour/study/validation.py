"""What `evaluate` asks of a method, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from shapecontour.core.progress import Steps
from shapecontour.errors import InputError
from shapecontour.io.cohort import CohortRow
from shapecontour.study.shape_curves import ShapeCurve
from shapecontour.study.tables import ArmSummary, overview_rows, summaries_of
from shapecontour.study.trials import Arm, Entry, Findings, Fold, Folds, Trial


@dataclass(frozen=True)
class Design:
    title: str
    description: str
    cautions: Sequence[str]
    folds: Sequence[Fold]
    arms: Sequence[Arm]
    expected: Mapping[CohortRow, Sequence[tuple[Arm, str]]]
    """The arms and structures that a held-out row must be scored on, or else be counted as failing."""
    by_patient: bool = False
    """Whether patients have several scans, so that the report gives each patient's medians."""


class Validation(Protocol):
    def read(self, cohort: Path) -> list[CohortRow]: ...

    def taking_part(self, rows: Sequence[CohortRow]) -> list[CohortRow]: ...

    def check(self, row: CohortRow) -> Steps[Entry]: ...

    def design(self, entries: Sequence[Entry], folds: Folds) -> Design: ...

    def test(self, fold: Fold, arms: Sequence[Arm]) -> Steps[Findings]: ...


@dataclass(frozen=True, repr=False)
class Evaluation:
    design: Design
    trials: Sequence[Trial]
    curves: Sequence[ShapeCurve]
    notes: Sequence[str]
    scores: Path
    report: Path
    seconds: float

    def __repr__(self) -> str:
        return f"<Evaluation: {len(self.trials)} trials, {len(self.unscored)} unscored, in {self.report}>"

    @property
    def cautions(self) -> Sequence[str]:
        """What a reader must know before trusting the figures."""
        return self.design.cautions

    @property
    def unscored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.failure]

    def summaries(self) -> list[ArmSummary]:
        return list(summaries_of(self.trials))

    def overview(self) -> list[list[str]]:
        """The summaries as a table of text, header first."""
        return overview_rows(self.summaries())


def design_across(patients: Sequence[Sequence[Entry]], folds: Sequence[Fold], fewest: int) -> tuple[str, list[str]]:
    """The description and cautions of a validation across patients, which needs `fewest` usable ones."""
    names = [list(dict.fromkeys(entry.row.patient for entry in patient)) for patient in patients]
    cautions = [
        f"{', '.join(several)} count as one patient, since they share a name, a scan or a DICOM patient ID. "
        "If anonymising gave different patients one ID, allow different patient IDs."
        for several in names
        if len(several) > 1
    ]
    usable = sum(not all(entry.failure for entry in patient) for patient in patients)
    if usable < fewest:
        reasons = [entry.failure.message for patient in patients for entry in patient if entry.failure]
        lack = f"This validation needs at least {fewest} patient(s) with usable contours, not {usable}."
        raise InputError(" ".join([lack, *([*cautions, *reasons[:1]] or ["Add more."])]))
    scheme = "Leave-one-out" if len(folds) == len(patients) else f"{len(folds)}-fold cross-validation"
    return f"{scheme} over {len(patients)} patients: each fold trained without the patients that it tested.", cautions

"""The parts of a validation: what is compared, on which scans, and with what result."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import Agreement
from shapecontour.io.cohort import CohortRow
from shapecontour.io.comparison import compare_structures
from shapecontour.io.contouring import Contouring
from shapecontour.io.picking import closest_named
from shapecontour.io.pictures import draw_contours, jpeg_bytes
from shapecontour.study.shape_curves import ShapeCurve
from shapecontour.study.tasks import REFUSED, Failure

UNFITTED = "mean"
WORST_SHOWN = 3


class Arm(NamedTuple):
    """One of the things compared: a kind of model, and a method of fitting it."""

    kind: str
    method: str

    @property
    def fitting(self) -> str:
        return "unfitted mean" if self.method == UNFITTED else self.method

    @property
    def label(self) -> str:
        return f"{self.kind}, {self.fitting}"


@dataclass(frozen=True)
class Entry:
    """A contoured row, once its files have been read and checked."""

    row: CohortRow
    failure: Failure | None = None
    scans: tuple[str, ...] = ()
    """A digest of each scan's voxels."""
    patient_ids: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The structures that it has contours of."""
    carried: Structure | None = None
    """Its MRI outline on its CT. Fusion sees one patient only, so it is done once for all the folds."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, row: CohortRow, scans: Sequence[Image], structures: Iterable[Structure]) -> Entry:
        return cls(
            row,
            scans=tuple(hashlib.sha256(np.ascontiguousarray(scan.values).data).hexdigest() for scan in scans),
            patient_ids=tuple(scan.source.patient_id for scan in scans if scan.source.patient_id),
            notes=tuple(f"{case_label(row)}: {note}" for structure in structures for note in structure.notes),
        )


@dataclass(frozen=True)
class Fold:
    number: int
    training: tuple[Entry, ...]
    tested: tuple[Entry, ...]


@dataclass(frozen=True)
class Trial:
    """One structure of one held-out scan, contoured by one arm. It has an `agreement` or a `failure`."""

    row: CohortRow
    fold: int
    arm: Arm
    target: str
    agreement: Agreement | None = None
    failure: Failure | None = None
    flags: tuple[Flag, ...] = ()
    seconds: float | None = None
    picture: bytes = field(default=b"", repr=False)
    """A JPEG of the whole scan's contours, on the trial of its worst structure, if it is among the worst."""

    def measure(self, name: str) -> float | None:
        return self.seconds if name == "seconds" else getattr(self.agreement, name, None)


@dataclass
class Findings:
    """What one fold found."""

    fold: int
    trials: list[Trial] = field(default_factory=list)
    failures: dict[tuple[CohortRow, Arm], Failure] = field(default_factory=dict)
    curves: list[ShapeCurve] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _drawn: dict[tuple[Arm, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def score(
        self, row: CohortRow, arm: Arm, scan: Image, result: Contouring, references: Mapping[str, Structure]
    ) -> None:
        """Measure a result on the scan's voxels, as `compare` does. `references` are keyed by target."""
        trials = []
        for target, reference in references.items():
            trial = Trial(row, self.fold, arm, target, flags=result.flags, seconds=result.seconds)
            if found := closest_named(result.structures, reference.name):
                [score] = compare_structures(found[:1], [reference], scan.grid).scores
                trials.append(replace(trial, agreement=score.agreement))
            else:
                reason = f"The model has no {target}, since the first scan that trained it has none."
                self.trials.append(replace(trial, failure=Failure(REFUSED, reason)))
        trials.sort(key=dice_of)
        if trials and arm.method != UNFITTED:
            drawn, worst = self._drawn[arm, trials[0].target], dice_of(trials[0])
            if sum(dice <= worst for dice in drawn) < WORST_SHOWN:
                drawn.append(worst)
                picture = draw_contours(scan, result.structures, [references[trial.target] for trial in trials])
                trials[0] = replace(trials[0], picture=jpeg_bytes(picture))
        self.trials += trials


def dice_of(trial: Trial) -> float:
    return trial.measure("dice") or 0.0


def case_label(row: CohortRow) -> str:
    return f"{row.patient} (line {row.line})"

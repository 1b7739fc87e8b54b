"""The parts of a validation: what is compared, on which scans, and with what result."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import Agreement
from shapecontour.io.cohort import CohortRow
from shapecontour.io.comparison import compare_structures
from shapecontour.io.contouring import Contouring
from shapecontour.io.picking import closest_named
from shapecontour.io.pictures import draw_contours, jpeg_bytes
from shapecontour.study.shape_curves import ShapeCurve
from shapecontour.study.tasks import REFUSED, Failure

Folds: TypeAlias = int | Literal["auto"] | None
"""How many folds: None is leave-one-out, and "auto" is the method's own scheme."""
UNFITTED = "mean"
WORST_SHOWN = 3
PROBE_SPACING_MM, OFF_VOXEL_EDGES_MM, FEWEST_PROBE_VALUES = 3.0, 0.137, 10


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
    """Digests by which a copy of one of its scans is known."""
    patient_ids: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The structures that it has contours of."""
    carried: Structure | None = None
    """Its MRI outline on its CT. Fusion sees one patient only, so it is done once for all the folds."""
    notes: tuple[str, ...] = ()
    date: str = ""
    unscorable: Failure | None = None
    """Why its contours may train a model, but are no reference."""

    @classmethod
    def of(cls, row: CohortRow, outlined: Sequence[tuple[Image | None, Sequence[Structure]]]) -> Entry:
        scans, structures = [scan for scan, _ in outlined if scan], [each for _, drawn in outlined for each in drawn]
        unedited = ", ".join(dict.fromkeys(structure.name for structure in structures if structure.is_unedited))
        reason = f"ShapeContour made these contours and nobody has edited them, so they are no reference: {unedited}."
        return cls(
            row,
            scans=tuple(digest for scan, drawn in outlined if scan for digest in _digests(scan, drawn)),
            patient_ids=tuple(scan.source.patient_id for scan in scans if scan.source.patient_id),
            notes=tuple(f"{case_label(row)}: {note}" for structure in structures for note in structure.notes),
            date=scans[0].source.iso_date if scans else "",
            unscorable=Failure(REFUSED, f"{reason} Score against contours that a person drew.") if unedited else None,
        )


@dataclass(frozen=True)
class Fold:
    number: int
    training: tuple[Entry, ...]
    tested: tuple[Entry, ...]
    grows: bool = False
    """Whether each tested day joins the model once it has been scored, as it would in a clinic."""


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


def _digests(scan: Image, structures: Sequence[Structure]) -> list[str]:
    """The histogram outlasts any reorientation or change of type, and the voxels in the first structure a crop too."""
    values, counts = np.unique(scan.values, return_counts=True)
    contents = [np.concatenate([values, counts])]
    if structures:
        centre = np.round(structures[0].centroid / PROBE_SPACING_MM) * PROBE_SPACING_MM
        probes = scan.sample(Grid.covering(centre + OFF_VOXEL_EDGES_MM, PROBE_SPACING_MM, 6.0).points(), order=0)
        contents += [probes] if len(np.unique(probes)) > FEWEST_PROBE_VALUES else []
    return [hashlib.sha256(content.astype(np.float32).tobytes()).hexdigest() for content in contents]


def dice_of(trial: Trial) -> float:
    return trial.measure("dice") or 0.0


def case_label(row: CohortRow) -> str:
    return f"{row.patient} (line {row.line})"

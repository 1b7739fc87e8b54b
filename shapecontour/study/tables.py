"""A validation's scores as tables of text, header first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple, TypeVar

from shapecontour.study.trials import UNFITTED, Arm, Trial, case_label, dice_of

Key = TypeVar("Key", bound=Hashable)
Rows = list[list[str]]
Statistic = Callable[[list[float]], float]

NOTHING = "-"
PER_PATIENT = {
    "detection": "Median detection",
    "false_alarm": "Median false alarm",
    "centroid_distance_mm": "Median centroid distance (mm)",
    "median_ray_distance_mm": "Median surface distance (mm)",
}
PER_CASE = {"dice": "DSC", "hausdorff_mm": "HD (mm)", "mean_surface_distance_mm": "MAD (mm)"}


class ArmSummary(NamedTuple):
    """One arm on one structure. Means are over the scored cases."""

    structure: str
    kind: str
    method: str
    cases: int
    scored: int
    flagged: int | None
    dice: float | None
    dice_deviation: float | None
    lowest_dice: float | None
    dice_with_unscored_as_zero: float
    mean_surface_distance_mm: float | None
    hd95_mm: float | None
    seconds: float | None


def grouped(trials: Iterable[Trial], key: Callable[[Trial], Key]) -> dict[Key, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def summaries_of(trials: Sequence[Trial]) -> Iterator[ArmSummary]:
    for target, of_target in grouped(trials, lambda trial: trial.target).items():
        for arm, own in grouped(of_target, lambda trial: trial.arm).items():
            fitted = arm.method != UNFITTED
            yield ArmSummary(
                target,
                *arm,
                cases=len(own),
                scored=sum(not trial.failure for trial in own),
                flagged=sum(bool(trial.flags) for trial in own) if fitted else None,
                dice=_statistic(own, "dice", fmean),
                dice_deviation=_statistic(own, "dice", stdev),
                lowest_dice=_statistic(own, "dice", min),
                dice_with_unscored_as_zero=fmean(map(dice_of, own)),
                mean_surface_distance_mm=_statistic(own, "mean_surface_distance_mm", fmean),
                hd95_mm=_statistic(own, "hd95_mm", fmean),
                seconds=_statistic(own, "seconds", fmean) if fitted else None,
            )


def overview_rows(summaries: Sequence[ArmSummary]) -> Rows:
    """An arm that refuses the hard cases looks better for it, so a further column then counts those as zero."""
    any_unscored = any(each.scored < each.cases for each in summaries)
    header = ["Structure", "Model, method", "Scored", "Flagged", "Dice", "SD", "Lowest"]
    return [[*header, *(["Unscored as 0"] if any_unscored else []), "MAD (mm)", "HD95 (mm)", "Seconds"]] + [
        [
            each.structure,
            Arm(each.kind, each.method).label,
            f"{each.scored} of {each.cases}",
            _text(each.flagged, 0),
            *(_text(dice, 3) for dice in (each.dice, each.dice_deviation, each.lowest_dice)),
            *([_text(each.dice_with_unscored_as_zero, 3)] if any_unscored else []),
            *(_text(mm, 2) for mm in (each.mean_surface_distance_mm, each.hd95_mm)),
            _text(each.seconds, 1),
        ]
        for each in summaries
    ]


def patient_rows(trials: Sequence[Trial]) -> Rows:
    """One arm's medians with a column for each patient, as Freedman and others give them."""
    patients = grouped(trials, lambda trial: trial.row.patient)
    rows = [["Patient", *patients], ["Scans scored", *map(_scans_scored, patients.values())]]
    for target in grouped(trials, lambda trial: trial.target):
        columns = [[trial for trial in own if trial.target == target] for own in patients.values()]
        for measure, title in PER_PATIENT.items():
            rows.append([f"{title}, {target}", *(_figure(own, measure, median) for own in columns)])
    once = [[same[0] for same in grouped(own, lambda trial: trial.row).values()] for own in patients.values()]
    return [*rows, ["Mean fitting time (s)", *(_figure(own, "seconds", fmean) for own in once)]]


def case_rows(trials: Sequence[Trial], name_of: Callable[[Arm], str]) -> Rows:
    """One structure with a row for each scan, and the arms side by side, as Chowdhury and others give them."""
    arms = grouped(trials, lambda trial: trial.arm)
    columns = [(measure, arm) for measure in PER_CASE for arm in arms]
    rows = [["Patient", *(f"{PER_CASE[measure]}\n{name_of(arm)}" for measure, arm in columns)]]
    for row, own in grouped(trials, lambda trial: trial.row).items():
        by_arm = {trial.arm: trial for trial in own}
        rows.append([case_label(row), *(_case_cell(by_arm.get(arm), measure) for measure, arm in columns)])
    rows.append(["Mean", *(_figure(arms[arm], measure, fmean) for measure, arm in columns)])
    return [*rows, ["Standard deviation", *(_figure(arms[arm], measure, stdev) for measure, arm in columns)]]


def unscored_rows(trials: Sequence[Trial]) -> Rows:
    rows = [["Patient", "Status", "Reason", "Model, method"]]
    for (row, failure), own in grouped(trials, lambda trial: (trial.row, trial.failure)).items():
        if failure:
            arms = dict.fromkeys(trial.arm.label for trial in own)
            rows.append([case_label(row), failure.status, failure.message, "\n".join(arms)])
    return rows


def _scans_scored(trials: Sequence[Trial]) -> str:
    return f"{len({trial.row for trial in trials if trial.agreement})} of {len({trial.row for trial in trials})}"


def _case_cell(trial: Trial | None, measure: str) -> str:
    return NOTHING if not trial else trial.failure.status if trial.failure else _figure([trial], measure, fmean)


def _figure(trials: Iterable[Trial], measure: str, statistic: Statistic) -> str:
    return _text(_statistic(trials, measure, statistic), 2 if measure.endswith(("_mm", "seconds")) else 3)


def _statistic(trials: Iterable[Trial], measure: str, statistic: Statistic) -> float | None:
    values = [value for trial in trials if (value := trial.measure(measure)) is not None]
    return statistic(values) if len(values) > (statistic is stdev) else None


def _text(value: float | None, digits: int) -> str:
    return NOTHING if value is None else f"{value:.{digits}f}"

"""Goals: a table of structure, metric and limit."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.core.organs import plain, same_name
from shapecontour.dose.histogram import BINS, Histogram
from shapecontour.dose.metrics import NUMBER, UNIT, UNITS, Metric, parse_number
from shapecontour.errors import InputError, public, within
from shapecontour.io.limits import require_at_most
from shapecontour.io.table import read_table

EXAMPLE_GOALS = Path(__file__).with_name("example-goals.csv")
COLUMNS = ("structure", "metric", "limit")
MOST_GOALS = 1000
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
LIMIT = re.compile(rf"({'|'.join(COMPARISONS)})({NUMBER})({UNIT})?", re.IGNORECASE)
DECIMALS = 6
"""A value is rounded to so many before it meets its limit, so that 99.9999999% is 100%."""


@dataclass(frozen=True)
class Goal:
    structure: str
    metric: Metric
    comparison: str
    limit: float
    """In the metric's unit."""

    @classmethod
    def parse(cls, structure: str, metric: str, limit: str) -> Goal:
        """Like `Goal.parse("Rectum", "V40Gy[%]", "<= 50")`."""
        parsed = Metric.parse(metric)
        found = LIMIT.fullmatch("".join(limit.replace("≤", "<=").replace("≥", ">=").split()))
        if not found:
            raise InputError(f"{limit} is not a limit.", "Write a sign and a number, like <= 50 or >= 57.")
        if found[3] and UNITS[found[3].casefold()] != parsed.unit:
            raise InputError(f"The limit {limit} is not in the unit of {metric}.", f"Give it in {parsed.unit}.")
        return cls(structure, parsed, found[1], parse_number(found[2], parsed.unit))

    @property
    def cells(self) -> tuple[str, str, str]:
        """As `parse` takes them."""
        return self.structure, self.metric.name, f"{self.comparison} {self.limit:.10g}"

    def __str__(self) -> str:
        return " ".join(self.cells)

    def summary(self) -> dict[str, str]:
        return dict(zip(COLUMNS, self.cells, strict=True))

    def is_met_by(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](round(value, DECIMALS), self.limit))

    def named_among(self, names: Iterable[str]) -> list[str]:
        """The names that are just the goal's; else those in any case or spacing; else its synonyms."""
        listed = list(names)
        return (
            [name for name in listed if name.strip() == self.structure]
            or [name for name in listed if plain(name) == plain(self.structure)]
            or [name for name in listed if same_name(name, self.structure)]
        )

    def judge(self, histogram: Histogram | None, prescription_gy: float | None) -> tuple[float | None, bool | None]:
        """The metric's value, and whether it meets the goal: None if that hangs on a part that has no known dose."""
        if histogram is None or (value := self.metric.of(histogram, prescription_gy)) is None:
            return None, None
        met = self.is_met_by(value)
        if histogram.uncovered_cc:
            hottest = self.metric.of(_with_uncovered_hot(histogram), prescription_gy)
            if hottest is None or self.is_met_by(hottest) != met:
                return value, None
        return value, met


def _with_uncovered_hot(histogram: Histogram) -> Histogram:
    """As if the part off the grid got the highest dose that the structure has at the grid's edge."""
    extra, edge = histogram.uncovered_cc, histogram.edge_gy
    low, high = min(histogram.lowest_gy, edge), max(histogram.highest_gy, edge)
    doses = np.linspace(low, high, BINS + 1)
    volumes = np.interp(doses, histogram.doses_gy, histogram.volumes_cc) + extra * (doses <= edge)
    mean = histogram.mean_gy + edge * extra / histogram.volume_cc
    return replace(histogram, volumes_cc=volumes, lowest_gy=low, highest_gy=high, mean_gy=mean, uncovered_cc=0.0)


GivenGoals: TypeAlias = "str | Path | Sequence[Goal] | None"


@public
def read_goals(path: GivenGoals) -> list[Goal]:
    """The goals of a CSV file with the columns structure, metric and limit. Goals in memory are given back."""
    if not isinstance(path, str | Path):
        return list(path or ())
    goals = []
    for line, cells in read_table(Path(path), "a table of goals", COLUMNS, COLUMNS):
        with within(f"{path}, line {line}:"):
            # A spreadsheet's mark for text is no part of it.
            goals.append(Goal.parse(*(cells[column].removeprefix("'") for column in COLUMNS)))
        require_at_most(len(goals), MOST_GOALS, "or more goals", path, "Keep those of one protocol.")
    if not goals:
        raise InputError(f"{path} has no goals below its header.", "Add a row like Rectum, V40Gy[%], <= 50.")
    return goals


def matched_goals(goals: Sequence[Goal], names: Sequence[str]) -> tuple[list[Goal], list[Flag]]:
    """Each goal under its structure's own name, and a flag for each that has no structure."""
    matched, flags = [], []
    for goal in goals:
        found = goal.named_among(names)
        if len(found) > 1:
            raise InputError(f"The goal {goal} could be for {' or '.join(found)}.", "Write one of those names.")
        if not found:
            sentence = f"No contoured structure is named {goal.structure}, so its goals were not checked."
            flags.append(Flag("goal-without-structure", sentence))
        matched.append(replace(goal, structure=found[0]) if found else goal)
    return matched, list(dict.fromkeys(flags))

"""A course so far: its accumulated dose, its goals, its target's motion and the days that it lacks."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapecontour.core.flags import Flag, as_flags, flag_report
from shapecontour.core.organs import colour_of
from shapecontour.core.progress import Progress, Steps
from shapecontour.course import files
from shapecontour.course.goals import goals_of
from shapecontour.course.record import Course, Day
from shapecontour.distmatch.summary import WAYS
from shapecontour.dose.accumulation import Accumulation
from shapecontour.dose.goals import GivenGoals, Goal, matched_goals
from shapecontour.dose.histogram import Histogram, coverage_flags, histogram_of
from shapecontour.dose.metrics import Metric
from shapecontour.dose.spread import DRAWN_MM, Spread, read_spreads, spread_of
from shapecontour.errors import InputError, public
from shapecontour.geometry.image import Image
from shapecontour.geometry.sampling import samples_of
from shapecontour.io.dicom.rtdose import write_rtdose
from shapecontour.io.images import read_image
from shapecontour.io.volumes import write_volume

ALPHA_BETA_GY = 3.0
SYSTEMATIC_WEIGHT, RANDOM_WEIGHT = 2.5, 0.7
"""Of van Herk's margin recipe."""
SUMMED_METRICS = tuple(map(Metric.parse, ("D98%[Gy]", "Mean[Gy]", "D0.03cc[Gy]")))
STAGES = ("planned", "today", "so_far", "projected")
MET, BORDERLINE, AT_RISK, MISSED, UNKNOWN = "on course", "borderline", "at risk", "projected to fail", "unknown"
UNMET_IN_PLAN = "not met by the plan"


class Reading(NamedTuple):
    """One goal's metric under one dose."""

    value: float | None = None
    met: bool | None = None
    range: tuple[float, float] | None = None
    """How far it could move with the contours' uncertainty."""

    @classmethod
    def of(cls, goal: Goal, spread: Spread | None, prescription_gy: float | None) -> Reading:
        if spread is None:
            return cls()
        value, met = goal.judge(spread.nominal, prescription_gy)
        return cls(value, met, spread.range_of(goal.metric, prescription_gy) if spread.error_mm else None)


@dataclass(frozen=True)
class Outlook:
    """One goal through the course. Every value is scaled to the whole course, so that it compares with the limit."""

    goal: Goal
    planned: Reading
    days: Sequence[Reading]
    so_far: Reading
    """If the remaining fractions go as the ones so far did."""
    projected: Reading
    """If they go as planned."""

    @property
    def today(self) -> Reading:
        return self.days[-1] if self.days else Reading()

    @property
    def status(self) -> str:
        if self.projected.met is False:
            return UNMET_IN_PLAN if self.planned.met is False else MISSED
        if self.so_far.met is False:
            return AT_RISK
        if self.projected.met is None or (self.days and self.so_far.met is None):
            return UNKNOWN
        return MET if all(map(self.goal.is_met_by, self.so_far.range or ())) else BORDERLINE

    @property
    def is_at_risk(self) -> bool:
        return self.status in (AT_RISK, MISSED, UNMET_IN_PLAN)

    def summary(self) -> dict[str, Any]:
        stages = {stage: getattr(self, stage)._asdict() for stage in STAGES}
        days = [reading._asdict() for reading in self.days]
        return {**self.goal.summary(), "status": self.status, "at_risk": self.is_at_risk, **stages, "days": days}


class Summed(NamedTuple):
    """One planning structure's histograms. The last two are of the fractions so far, and are not scaled."""

    planned: Spread
    so_far: Spread | None = None
    projected: Spread | None = None
    in_gy: Histogram | None = None
    in_eqd2: Histogram | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    course: Course
    delivered: int
    """The fractions so far."""
    alpha_beta: float
    planned_volumes: Mapping[str, float]
    colours: Mapping[str, tuple[int, int, int]]
    flags: tuple[Flag, ...]
    goals: Sequence[Outlook] = ()
    structures: Mapping[str, Summed] = field(default_factory=dict)
    today: Mapping[str, Spread] = field(default_factory=dict)
    dose: Image | None = None
    eqd2: Image | None = None
    """These two are of the fractions so far, on the planning scan, in Gy."""

    def __repr__(self) -> str:
        at_risk = sum(each.is_at_risk for each in self.goals)
        return f"<Assessment of {self.delivered} fraction(s): {at_risk} of {len(self.goals)} goals at risk>"

    @cached_property
    def missing_dates(self) -> list[str]:
        """The weekdays between the first scan and the last that have none."""
        dates = sorted(datetime.date.fromisoformat(day.date) for day in self.course.days if day.date)
        span = (dates[0] + datetime.timedelta(n) for n in range((dates[-1] - dates[0]).days)) if dates else ()
        return [date.isoformat() for date in span if date.weekday() < 5 and date not in dates]

    @cached_property
    def motion(self) -> dict[str, dict[str, float]]:
        """For each direction, the mean and standard deviation of the target's shift from bone, and their margin."""
        shifts = [day.figures[self.course.plan.target]["shift_mm"] for day in self.course.days]
        motion = {}
        for way in WAYS if len(shifts) > 1 else ():
            along = np.array([shift[way] for shift in shifts])
            systematic, random = float(along.mean()), float(along.std(ddof=1))
            margin = SYSTEMATIC_WEIGHT * abs(systematic) + RANDOM_WEIGHT * random
            motion[way] = {"systematic_mm": systematic, "random_mm": random, "margin_mm": margin}
        return motion

    def summary(self) -> dict[str, Any]:
        """What `course report --json` prints."""
        accumulated = {
            name: {
                unit: {metric.name: metric.of(histogram) for metric in SUMMED_METRICS}
                for unit, histogram in (("gy", summed.in_gy), ("eqd2", summed.in_eqd2))
                if histogram
            }
            for name, summed in self.structures.items()
        }
        return {
            **self.course.summary(),
            "delivered": self.delivered,
            "missing_dates": self.missing_dates,
            "goals": [outlook.summary() for outlook in self.goals],
            "accumulated": accumulated,
            "alpha_beta_gy": self.alpha_beta,
            "motion": self.motion,
            **flag_report(self.flags),
        }

    @public
    def save_dose(self, path: str | Path, as_eqd2: bool = False, overwrite: bool = False) -> None:
        """Write the dose of the fractions so far: `.dcm` for an RTDOSE, or `.nrrd` or `.nii.gz` for a volume in Gy."""
        course, path, image = self.course, Path(path), self.eqd2 if as_eqd2 else self.dose
        files.check_dose_output(course, path)
        assert image is not None
        comment = f"{'EQD2' if as_eqd2 else 'sum'} of {self.delivered} of {course.plan.fractions} fractions"
        comment += f", alpha/beta {self.alpha_beta:g} Gy" if as_eqd2 else ""
        if path.suffix.lower() != ".dcm":
            write_volume(image.values, image.grid, path, {"ShapeContour_Dose": comment}, overwrite)
            return
        first = files.scan_of(course, course.plan, pixels=False).source.files[0]
        uid = course.plan.plan_uid
        write_rtdose(image, first, path, plan_uid=uid, comment=comment, is_effective=as_eqd2, overwrite=overwrite)


def goals_on(course: Course, day: Day) -> list[tuple[Goal, Reading]]:
    """The course's goals on one day, as if every fraction were like it."""
    spreads = read_spreads(course.path(day.histograms)) if day.histograms else {}
    goals = matched_goals(goals_of(course), list(spreads))[0] if spreads else []
    return [(goal, Reading.of(goal, spreads.get(goal.structure), course.plan.prescription_gy)) for goal in goals]


def assess(course: Course, goals: GivenGoals, delivered: int | None, alpha_beta: float) -> Steps[Assessment]:
    plan, count = course.plan, len(course.days)
    delivered = count if delivered is None else delivered
    if delivered < count or (delivered > count and not (count and delivered <= (plan.fractions or delivered))):
        cause = (
            f"{delivered} cannot be the fractions so far, with {count} day(s) of {plan.fractions or 'some'} planned."
        )
        raise InputError(cause, "Give a number between those.")
    if not 0 < alpha_beta < np.inf:
        raise InputError(f"{alpha_beta:g} is not a ratio of alpha to beta.", "Give it in Gy, like 3.")
    structures = files.contours_of(course, plan, files.scan_of(course, plan, pixels=False))
    structures = [each for each in structures if not each.region.is_empty]
    volumes = {each.name: float(each.volume_cc) for each in structures}
    colours = {each.name: colour_of(each, at) for at, each in enumerate(structures)}
    if not (plan.dose and plan.fractions):
        return Assessment(course, delivered, alpha_beta, volumes, colours, plan.flags)

    chosen, flags = matched_goals(goals_of(course, goals), list(volumes))
    if count > plan.fractions:
        flags.append(
            Flag("too-many-days", f"The course has {count} days, but the plan has {plan.fractions} fractions.")
        )
    planned, total, spreads = read_image(course.path(plan.dose)), Accumulation(plan.fractions), []
    for number, day in enumerate(course.days):
        yield Progress(f"Summing day {number + 1}", 0.5 * number / count)
        total.add(read_image(course.path(day.mapped_dose)))
        spreads.append(read_spreads(course.path(day.histograms)))
    dose, eqd2 = (total.dose(delivered), total.eqd2(delivered, alpha_beta)) if count else (None, None)
    so_far, projected = (total.dose(plan.fractions), total.projected(delivered, planned)) if count else (None, None)

    summed = {}
    wanted = [each for each in structures if each.name in {*plan.fitted, *(goal.structure for goal in chosen)}]
    for number, structure in enumerate(wanted):
        yield Progress(f"Sampling the dose in {structure.name}", 0.5 + 0.5 * number / len(wanted))
        samples = samples_of(structure.region)
        summed[structure.name] = Summed(as_planned := spread_of(samples, planned, 0.0), None, as_planned)
        if so_far and projected and dose and eqd2:
            error_mm = float(
                np.mean([day[structure.name].error_mm for day in spreads if structure.name in day] or DRAWN_MM)
            )
            summed[structure.name] = Summed(
                as_planned,
                spread_of(samples, so_far, error_mm),
                spread_of(samples, projected, error_mm * min(delivered / plan.fractions, 1.0)),
                histogram_of(samples, dose),
                histogram_of(samples, eqd2),
            )
    flags += coverage_flags({name: each.planned.nominal for name, each in summed.items()})
    outlooks = [_outlook(goal, summed.get(goal.structure), spreads, plan.prescription_gy) for goal in chosen]
    today = spreads[-1] if spreads else {}
    return Assessment(
        course,
        delivered,
        alpha_beta,
        volumes,
        colours,
        as_flags(plan.flags, flags),
        outlooks,
        summed,
        today,
        dose,
        eqd2,
    )


def _outlook(
    goal: Goal, summed: Summed | None, days: Sequence[Mapping[str, Spread]], prescription_gy: float | None
) -> Outlook:
    planned, so_far, projected = (Reading.of(goal, each, prescription_gy) for each in (summed or [None] * 3)[:3])
    return Outlook(
        goal, planned, [Reading.of(goal, day.get(goal.structure), prescription_gy) for day in days], so_far, projected
    )

"""What an assessment says, in sentences and tables that the page and the command share."""

from __future__ import annotations

from collections.abc import Sequence

from shapecontour.course.assessment import BORDERLINE, UNKNOWN, Assessment, Outlook, Reading
from shapecontour.course.record import ACCEPTED, Course, Day
from shapecontour.dose.metrics import Metric

GOAL_COLUMNS = ("Goal", "Planned", "Today", "So far", "Projected", "Status")


def day_name(course: Course, day: Day) -> str:
    return f"Day {course.number_of(day)}, {day.date}" if day.date else f"Day {course.number_of(day)}"


def day_state(course: Course, day: Day) -> str:
    return f"{course.status(day)}, flagged" if day.flags else course.status(day)


def matched_on(course: Course, day: Day) -> str:
    if day.own_dose:
        return "recalculated"
    return "registration" if day.registration else course.plan.match


def progress_line(assessment: Assessment) -> str:
    fractions = assessment.course.plan.fractions
    return f"{assessment.delivered}{f' of {fractions}' if fractions else ''} fractions so far"


def verdict(assessment: Assessment) -> str:
    """Which goals are at risk."""
    goals = assessment.goals
    if not assessment.course.plan.dose:
        return "The course has no dose, so this report shows volumes and shifts only."
    if not goals:
        return "No goals were chosen, so none was checked."
    at_risk = [each for each in goals if each.is_at_risk]
    groups = {
        "Within the contours' uncertainty of the limit": [each for each in goals if each.status == BORDERLINE],
        "Could not be checked": [each for each in goals if each.status == UNKNOWN],
    }
    checked = len(goals) - len(groups["Could not be checked"])
    first = (
        "No goal is at risk." if checked == len(goals) else f"No goal is at risk among the {checked} that were checked."
    )
    first = first if checked else ""
    if at_risk:
        first = (
            f"{len(at_risk)} of {len(goals)} goals {'is' if len(at_risk) == 1 else 'are'} at risk: {_goals(at_risk)}."
        )
    return " ".join([first, *(f"{title}: {_goals(listed)}." for title, listed in groups.items() if listed)]).strip()


def _goals(outlooks: Sequence[Outlook]) -> str:
    return "; ".join(str(each.goal) for each in outlooks)


def cautions(assessment: Assessment) -> list[str]:
    """What the figures rest on that a reader should doubt."""
    course, said = assessment.course, []
    if course.days and (missed := [each for each in assessment.goals if each.today.met is False]):
        said.append(f"Today's fraction by itself misses {_goals(missed)}.")
    for what, days in (
        ("unreviewed", [day for day in course.days if course.status(day) != ACCEPTED]),
        ("flagged", [day for day in course.days if day.flags]),
    ):
        if days:
            numbers = _ranges([course.number_of(day) for day in days])
            said.append(f"The figures include {what} days: {numbers}.")
    if unscanned := assessment.delivered - len(course.days):
        said.append(f"{unscanned} fraction(s) had no scan, and are counted as the mean of the scanned days.")
    if dates := assessment.missing_dates:
        listed = ", ".join(dates) if len(dates) <= 6 else f"{len(dates)} weekdays from {dates[0]} to {dates[-1]}"
        said.append(f"No scan on {listed}." + ("" if unscanned else " No fraction is counted for those dates."))
    return [*said, *assessment.flags]


def _ranges(numbers: Sequence[int]) -> str:
    """Like 1-3, 7."""
    starts, ends = ([n for n in numbers if n + step not in numbers] for step in (-1, 1))
    return ", ".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def value_text(metric: Metric, reading: Reading) -> str:
    return (
        metric.shown(reading.value) + {True: "", False: " !", None: "" if reading.value is None else " ?"}[reading.met]
    )


def range_text(metric: Metric, reading: Reading) -> str:
    return " to ".join(map(metric.shown, reading.range)) if reading.range else ""

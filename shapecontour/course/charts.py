"""The report's plots, as inline SVG: histograms, and figures by date."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from shapecontour.course.record import ACCEPTED, Course
from shapecontour.dose.histogram import Histogram
from shapecontour.dose.picture import Colour, curve_of
from shapecontour.dose.spread import Spread
from shapecontour.io.markup import tag
from shapecontour.io.plots import Axis, across_axis, drawing, svg_points, up_axis

WIDTH, HEIGHT, LEFT, TOP = 340, 170, 44, 26
MOST_DATE_LABELS, MOST_MISSING_MARKS = 5, 150
INK, WARNING = "#0072b2", "#d55e00"


class Point(NamedTuple):
    value: float | None
    range: tuple[float, float] | None = None


class Timeline(NamedTuple):
    """Where each day and each weekday without a scan lies along the horizontal axis, and how it is marked."""

    places: Sequence[float]
    labels: Sequence[str]
    is_accepted: Sequence[bool]
    is_flagged: Sequence[bool]
    missing: Sequence[float]

    @classmethod
    def of(cls, course: Course, missing_dates: Sequence[str]) -> Timeline:
        """By date if every day has one, and otherwise by number."""
        days = course.days
        steps, gaps, labels = list(range(len(days))), [], [f"Day {n}" for n in range(1, len(days) + 1)]
        if all(day.date for day in days):
            steps, gaps = (
                [datetime.date.fromisoformat(date).toordinal() for date in dates]
                for dates in ([day.date for day in days], missing_dates[:MOST_MISSING_MARKS])
            )
            labels = [f"{(date := datetime.date.fromordinal(step)).day} {date:%b}" for step in steps]
        axis = Axis([steps[0] - 0.5, steps[-1] + 0.5], LEFT + 6, WIDTH - 16)
        accepted, flagged = [course.status(day) == ACCEPTED for day in days], [bool(day.flags) for day in days]
        return cls([*map(axis.place, steps)], labels, accepted, flagged, [*map(axis.place, gaps)])


def trend(timeline: Timeline, title: str, points: Sequence[Point], levels: Mapping[str, float | None]) -> Element:
    """`levels` are horizontal lines, by their style: "planned" or "limit"."""
    lines = {style: value for style, value in levels.items() if value is not None}
    values = [value for point in points for value in (point.value, *(point.range or ())) if value is not None]
    up = Axis.covering([*values, *lines.values()] or [0], HEIGHT, TOP, least_step=0.1)
    parts = [tag("text", title, x=4, y=14, class_="title"), *up_axis(up, LEFT, WIDTH - 10)]
    parts += [tag("line", x1=x, x2=x, y1=TOP, y2=HEIGHT, class_="missing") for x in timeline.missing]
    parts += [
        tag("line", x1=LEFT, x2=WIDTH - 10, y1=up.place(value), y2=up.place(value), class_=style)
        for style, value in lines.items()
    ]
    labelled = -float(WIDTH)
    for at, (x, (value, reach)) in enumerate(zip(timeline.places, points, strict=True)):
        if x - labelled >= (WIDTH - LEFT) / (MOST_DATE_LABELS + 1):
            parts.append(tag("text", timeline.labels[at], x=(labelled := x), y=HEIGHT + 16, text_anchor="middle"))
        if reach:
            parts.append(tag("line", x1=x, x2=x, y1=up.place(reach[0]), y2=up.place(reach[1]), class_="range"))
        if value is not None:
            tip = tag("title", f"{timeline.labels[at]}: {value:.2f}")
            parts.append(_mark(x, up.place(value), timeline.is_accepted[at], timeline.is_flagged[at], tip))
    return drawing(parts, title, HEIGHT + 26, WIDTH)


def _mark(x: float, y: float, is_accepted: bool, is_flagged: bool, tip: Element) -> Element:
    """Shape and filling tell the days apart in black and white too."""
    colour = WARNING if is_flagged else INK
    look = {"stroke": colour, "stroke_width": "1.5", "fill": colour if is_accepted else "white"}
    if is_flagged:
        return tag("polygon", tip, points=svg_points([(x, y - 5), (x + 4.5, y + 3.5), (x - 4.5, y + 3.5)]), **look)
    return tag("circle", tip, cx=x, cy=y, r=3.2, **look)


def histograms(
    name: str, colour: Colour, planned: Histogram, today: Spread | None, so_far: Spread | None, highest_gy: float
) -> Element:
    across, up = Axis.covering([0, highest_gy], LEFT, WIDTH - 10, most_steps=8), Axis.covering([0, 100], HEIGHT, TOP)
    ink = "#{:02x}{:02x}{:02x}".format(*colour)

    def placed(histogram: Histogram) -> Iterator[tuple[float, float]]:
        return ((across.place(gy), up.place(percent)) for gy, percent in curve_of(histogram))

    parts = [tag("text", f"{name} (% of volume)", x=4, y=14, class_="title"), *up_axis(up, LEFT, across.end)]
    parts += across_axis(across, "Dose (Gy)", TOP, HEIGHT)
    if so_far:
        band = [*placed(so_far.colder), *reversed(list(placed(so_far.hotter)))]
        parts.append(tag("polygon", points=svg_points(band), fill=ink, opacity=0.2))
        parts.append(tag("polyline", points=svg_points(placed(so_far.nominal)), stroke=ink))
    if today:
        parts.append(tag("polyline", points=svg_points(placed(today.nominal)), stroke=ink, class_="today"))
    parts.append(tag("polyline", points=svg_points(placed(planned)), class_="planned"))
    return drawing(parts, f"Dose-volume histogram of {name}", HEIGHT + 42, WIDTH)

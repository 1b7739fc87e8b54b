"""Plots for reports, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple
from xml.etree.ElementTree import Element

from shapecontour.io.markup import tag

WIDTH = 520
ROW_HEIGHT = 28
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Dot(NamedTuple):
    value: float
    label: str
    flagged: bool


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def covering(
        cls, values: Sequence[float], start: float, end: float, least_step: float = 0.0, most_steps: int = 5
    ) -> Axis:
        """Round ticks around `values`, drawn from `start` to `end`."""
        low, high = min(values), max(values)
        rough = max((high - low) / most_steps, least_step, 1e-3)
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        first = math.floor(low / step + 1e-6)
        last = max(math.ceil(high / step - 1e-6), first + 1)
        return cls([n * step for n in range(first, last + 1)], start, end)

    def place(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def dot_plot(rows: Mapping[str, Sequence[Dot]], title: str, ideal: float) -> Element:
    """A row of dots for each name, with a bar at its median. The axis reaches the `ideal` value."""
    bottom = 8 + ROW_HEIGHT * len(rows)
    axis = Axis.covering([ideal, *(dot.value for dots in rows.values() for dot in dots)], 180, WIDTH - 20)
    parts = list(across_axis(axis, title, 4, bottom))
    for index, (name, dots) in enumerate(rows.items()):
        y = 6 + ROW_HEIGHT * (index + 0.5)
        parts.append(tag("text", name, x=axis.start - 10, y=y + 4, text_anchor="end"))
        for n, dot in enumerate(dots):
            spread = 16 * ((0.5 + n * GOLDEN_RATIO) % 1 - 0.5)
            tip, style = tag("title", f"{dot.label}: {dot.value:.3f}"), "flagged" if dot.flagged else "clear"
            parts.append(tag("circle", tip, cx=axis.place(dot.value), cy=y + spread, r=3.5, class_=style))
        if dots:
            x = axis.place(median(dot.value for dot in dots))
            parts.append(tag("line", x1=x, x2=x, y1=y - 12, y2=y + 12, class_="median"))
    return drawing(parts, title, bottom + 42)


def line_plot(curves: Mapping[str, Sequence[float]], title: str) -> Element:
    """Each curve against the number of modes, from none."""
    top, bottom = 30, 230
    across = Axis.covering([0, max(map(len, curves.values())) - 1], 50, WIDTH - 130, least_step=1)
    up = Axis.covering([0, *(value for curve in curves.values() for value in curve)], bottom, top)
    parts = [tag("text", title, x=across.start, y=16), *across_axis(across, "Modes", top, bottom)]
    parts += up_axis(up, across.start, across.end)
    for index, (name, curve) in enumerate(curves.items()):
        colour = COLOURS[index % len(COLOURS)]
        points = [(across.place(modes), up.place(value)) for modes, value in enumerate(curve)]
        parts.append(tag("polyline", points=svg_points(points), stroke=colour))
        for (x, y), value in zip(points, curve, strict=True):
            parts.append(tag("circle", tag("title", f"{name}: {value:.2f}"), cx=x, cy=y, r=3, fill=colour))
        parts.append(tag("circle", cx=across.end + 18, cy=top + 6 + 18 * index, r=4, fill=colour))
        parts.append(tag("text", name, x=across.end + 28, y=top + 10 + 18 * index))
    return drawing(parts, title, bottom + 42)


def across_axis(axis: Axis, title: str, top: float, bottom: float) -> Iterator[Element]:
    for tick in axis.ticks:
        x = axis.place(tick)
        yield tag("line", x1=x, x2=x, y1=top, y2=bottom, class_="grid")
        yield tag("text", f"{tick:g}", x=x, y=bottom + 16, text_anchor="middle")
    yield tag("text", title, x=(axis.start + axis.end) / 2, y=bottom + 34, text_anchor="middle")


def up_axis(axis: Axis, left: float, right: float) -> Iterator[Element]:
    for tick in axis.ticks:
        y = axis.place(tick)
        yield tag("line", x1=left, x2=right, y1=y, y2=y, class_="grid")
        yield tag("text", f"{tick:g}", x=left - 8, y=y + 4, text_anchor="end")


def svg_points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def drawing(parts: Sequence[Element], title: str, height: float, width: float = WIDTH) -> Element:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", width=width, role="img", aria_label=title)

"""Dose-volume histograms as a picture."""

from __future__ import annotations

import colorsys
import textwrap
from collections.abc import Mapping

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from shapecontour.dose.histogram import Histogram
from shapecontour.io.plots import GOLDEN_RATIO, Axis

PLOT_SIZE, LEGEND_WIDTH, LEGEND_ROW = (760, 560), 260, 20
LEGEND_INDENT = 38
FONT_SIZE, OVERSAMPLING = 14, 2
BRIGHTEST_LINE = 170
"""Of 255. Colours that were chosen to show on a dark scan are dimmed to this on white."""
CURVE_POINTS = 300

Colour = tuple[int, int, int]


def line_colours(colours: Mapping[str, Colour]) -> dict[str, Colour]:
    """Each structure's own colour, unless an earlier one has it too: plans often make every target red."""
    chosen: dict[str, Colour] = {}
    for at, (name, colour) in enumerate(colours.items()):
        if _on_white(colour) in chosen.values():
            red, green, blue = colorsys.hsv_to_rgb(at * GOLDEN_RATIO % 1, 0.8, 230 - 45 * (at % 3))
            colour = round(red), round(green), round(blue)
        chosen[name] = _on_white(colour)
    return chosen


def _on_white(colour: Colour) -> Colour:
    brightness = float(np.dot(colour, (0.3, 0.59, 0.11)))
    red, green, blue = (round(part * min(1.0, BRIGHTEST_LINE / max(brightness, 1))) for part in colour)
    return red, green, blue


def curve_of(histogram: Histogram) -> np.ndarray:
    """Points of (Gy, percent of the volume), from no dose to the highest."""
    doses = np.append(0, np.linspace(histogram.lowest_gy, histogram.highest_gy, CURVE_POINTS))
    percents = 100 * histogram.volume_at(doses) / histogram.volume_cc
    return np.column_stack([np.append(doses, doses[-1]), np.append(percents, 0)])


def draw_histograms(
    histograms: Mapping[str, Histogram],
    colours: Mapping[str, Colour],
    planned: Mapping[str, Histogram] | None = None,
    plot_size: tuple[int, int] = PLOT_SIZE,
    legend_width: int = LEGEND_WIDTH,
) -> Pillow.Image:
    """Any `planned` histograms are drawn as thin lines under the others."""
    width, height = plot_size
    font = ImageFont.load_default(FONT_SIZE * OVERSAMPLING)
    legend = {
        name: _wrapped(
            f"{name} (partly off the grid)" if each.uncovered_cc else name, font, legend_width - LEGEND_INDENT
        )
        for name, each in histograms.items()
    }
    size = (width + legend_width, max(height, 40 + LEGEND_ROW * sum(map(len, legend.values()))))
    picture = Pillow.new("RGB", (size[0] * OVERSAMPLING, size[1] * OVERSAMPLING), "white")
    pen, colours = ImageDraw.Draw(picture), line_colours(colours)

    def line(points: object, colour: Colour, thickness: float) -> None:
        pen.line(
            (np.ravel(np.asarray(points)) * OVERSAMPLING).tolist(), colour, round(thickness * OVERSAMPLING), "curve"
        )

    def write(x: float, y: float, text: str, anchor: str) -> None:
        pen.text((x * OVERSAMPLING, y * OVERSAMPLING), text, "black", font, anchor)

    across = Axis.covering([0, *(each.highest_gy for each in histograms.values())], 56, width - 10, most_steps=8)
    up = Axis.covering([0, 100], height - 56, 36)
    for tick in across.ticks:
        line([across.place(tick), up.start, across.place(tick), up.end], (221, 225, 230), 1)
        write(across.place(tick), up.start + 14, f"{tick:g}", "mm")
    for tick in up.ticks:
        line([across.start, up.place(tick), across.end, up.place(tick)], (221, 225, 230), 1)
        write(across.start - 8, up.place(tick), f"{tick:g}", "rm")
    write((across.start + across.end) / 2, up.start + 38, "Dose (Gy)", "mm")
    write(across.start, 16, "Volume (%)", "lm")
    y = up.end
    for name, histogram in histograms.items():
        colour = colours[name]
        for each, thickness in (((planned or {}).get(name), 0.5), (histogram, 2)):
            if each:
                line([(across.place(gy), up.place(percent)) for gy, percent in curve_of(each)], colour, thickness)
        line([width + 8, y, width + 30, y], colour, 3)
        for words in legend[name]:
            write(width + LEGEND_INDENT, y, words, "lm")
            y += LEGEND_ROW
    return picture.reduce(OVERSAMPLING)


def _wrapped(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> list[str]:
    """In the longest lines that leave a little of `width` free."""
    for letters in range(width // 4, 0, -1):
        lines = textwrap.wrap(" ".join(text.split()), letters) or [""]
        if all(font.getlength(line) < (width - 2) * OVERSAMPLING for line in lines):
            break
    return lines

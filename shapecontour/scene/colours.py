"""Colours that can be told apart on a grey scan. Files keep the plan's own colours whatever the screen shows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecontour.scene.nodes import Node

# Mostly Okabe and Ito's colours for colour-blind readers.
SPARE = np.array(
    [
        *([40, 110, 255], [86, 180, 233], [0, 200, 140], [240, 228, 66], [230, 159, 0], [204, 121, 167]),
        *([150, 255, 255], [255, 80, 255], [170, 255, 120]),
    ]
)
LEAST_DIFFERENCE = 60.0
LEAST_CHROMA = 50
"""With less between its strongest and weakest channel, a line is lost among the scan's greys."""
LUMA, LEAST_LUMA = np.array([0.30, 0.59, 0.11]), 50
RED_GREEN_BLIND = np.array([[0.37, 0.86, -0.23], [0.28, 0.67, 0.05], [-0.01, 0.04, 0.97]])
"""Roughly what is left of red, green and blue to a deuteranope."""


def told_apart(colours: Sequence[Sequence[float]]) -> list[tuple[int, ...]]:
    """Each colour, from 0 to 255, as it is; or a spare one if it is grey, dark or too like an earlier one."""
    own, shown = np.reshape(colours, (-1, 3)), dict[int, np.ndarray]()
    for position, colour in enumerate(own):
        stands_out = np.ptp(colour) >= LEAST_CHROMA and colour @ LUMA >= LEAST_LUMA
        if stands_out and _difference(colour, list(shown.values())) >= LEAST_DIFFERENCE:
            shown[position] = colour
    for position in sorted(set(range(len(own))) - set(shown)):
        # The first that is clear of the others, or else the clearest.
        shown[position] = max(SPARE, key=lambda spare: min(_difference(spare, list(shown.values())), LEAST_DIFFERENCE))
    return [tuple(np.rint(shown[position]).astype(int).tolist()) for position in range(len(own))]


def colours_of(segmentation: Node) -> dict[str, tuple[int, ...]]:
    """By segment ID."""
    held = segmentation.GetSegmentation()
    own = {key: np.multiply(held.GetSegment(key).GetColor(), 255).tolist() for key in held.GetSegmentIDs()}
    return dict(zip(own, told_apart(list(own.values())), strict=True))


def show_apart(segmentation: Node) -> None:
    display = segmentation.GetDisplayNode()
    for key, colour in colours_of(segmentation).items():
        if not np.allclose(display.GetSegmentColor(key), shown := np.divide(colour, 255), atol=0.01):
            display.SetSegmentOverrideColor(key, *shown)


def _difference(colour: np.ndarray, others: Sequence[np.ndarray]) -> float:
    """To the nearest of the others: the geometric mean of what a normal and a red-green blind eye see."""
    steps = np.reshape(others, (-1, 3)) - colour
    return float(np.sqrt(np.linalg.norm([steps, steps @ RED_GREEN_BLIND.T], axis=2).prod(0)).min(initial=np.inf))

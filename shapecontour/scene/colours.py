"""Colours that can be told apart on a grey scan. Files keep the plan's own colours whatever the screen shows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecontour.scene.nodes import Node

# Okabe and Ito's colours for colour-blind readers, and some lighter ones.
SPARE = np.array(
    [
        *([86, 180, 233], [0, 200, 140], [240, 228, 66], [230, 159, 0], [204, 121, 167], [40, 110, 255]),
        *([255, 80, 30], [150, 255, 255], [255, 80, 255], [170, 255, 120]),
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
    shown = np.empty((0, 3))
    for colour in np.reshape(colours, (-1, 3)):
        spare = max(SPARE, key=lambda each: _difference(each, shown))
        is_clear = _difference(colour, shown) >= min(LEAST_DIFFERENCE, _difference(spare, shown))
        stands_out = np.ptp(colour) >= LEAST_CHROMA and colour @ LUMA >= LEAST_LUMA
        shown = np.vstack([shown, colour if is_clear and stands_out else spare])
    return [tuple(colour) for colour in np.rint(shown).astype(int).tolist()]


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


def _difference(colour: np.ndarray, others: np.ndarray) -> float:
    steps = others - colour
    return float(np.linalg.norm([steps, steps @ RED_GREEN_BLIND.T], axis=2).min(initial=np.inf))

"""The gland's peripheral and transition zones: from the network's odds to two structures that fill it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from shapecontour.core.flags import Flag
from shapecontour.core.organs import ZONES
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import expected_dice
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.partition import Part, continued
from shapecontour.linked.model import LinkedModel
from shapecontour.unet.loss import zone_shares
from shapecontour.unet.prediction import Prediction

# The network has learned nothing of the zones where it is sure that there is no gland.
LEAST_GLAND_LOG_ODDS = -2.0
SMALLEST_ISLAND_SHARE = 0.1
LEAST_EXPECTED_DICE = 0.79


def require_kind_with_zones(kinds: Collection[str]) -> None:
    if set(kinds) == {"ct"}:
        raise InputError("CT does not show the gland's zones.", "Do without zones, or choose another kind of model.")


def require_zones_from(model: LinkedModel) -> None:
    if not model.has_zones:
        raise InputError(
            "This model has not learned the gland's zones.",
            "Use the shipped model, or train this one again, which gives it the shipped model's zones.",
        )


def peripheral_log_odds(prediction: Prediction) -> Image:
    """Negative in the transition zone, without islands, and continued past the gland for a contour that is bent."""
    assert prediction.transition is not None
    grid = prediction.transition.grid
    gland = prediction.log_odds.resampled(grid).values
    odds = continued(-prediction.transition.values, gland >= min(LEAST_GLAND_LOG_ODDS, gland.max()), grid.spacing)
    for sign in (1, -1):
        labels, count = ndimage.label(sign * odds > 0, np.ones((3, 3, 3)))
        sizes = np.bincount(labels[gland > 0], minlength=count + 1)
        sizes[0] = 0
        odds = np.where((labels > 0) & (sizes < SMALLEST_ISLAND_SHARE * sizes.max())[labels], -odds, odds)
    return Image(odds, grid)


def zones_of(gland: Structure, divider: Mesh) -> tuple[Structure, ...]:
    """The peripheral zone, outside `divider`, and the transition zone, inside it."""
    return tuple(
        replace(gland, name=name, region=Part(gland.region.surface(), divider, is_inside), uncertainty=None)
        for name, is_inside in zip(ZONES, (False, True), strict=True)
    )


def zone_flags(prediction: Prediction, zones: tuple[Structure, ...]) -> Iterator[Flag]:
    assert prediction.transition is not None
    outputs = expit(prediction.views).mean(0), expit(prediction.transition.resampled(prediction.grid).values)
    for zone, probability in zip(zones, zone_shares(np.stack(outputs, -1)), strict=True):
        if expected_dice(zone.region.mask(prediction.grid), probability) < LEAST_EXPECTED_DICE:
            sentence = f"{zone.name} is thin, or its border is unclear on the MRI. Check it on every slice."
            yield Flag("zone-unclear", sentence, zone.name)

"""What training minimises."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from shapecontour.unet.network import GLAND, TRANSITION

DICE_WEIGHT, DICE_SMOOTHING_VOXELS = 0.15, 20.0


def loss_gradient(log_odds: np.ndarray, answers: np.ndarray, known: np.ndarray) -> np.ndarray:
    """By the log odds. All three arrays are shaped (slice, row, column, output).

    The loss is the mean cross-entropy, which keeps probabilities honest. With zones it has each zone's soft Dice
    loss too, without which a thin peripheral zone would count for next to nothing.
    """
    probability = expit(log_odds)
    gradient = (probability - answers) * known / log_odds[..., GLAND].size
    if log_odds.shape[-1] > TRANSITION:
        gland, transition = probability[..., GLAND], probability[..., TRANSITION]
        by_outer, by_inner = (
            _dice_gradient(found, wanted, known[..., GLAND])
            for found, wanted in zip(zone_shares(probability), zone_shares(answers), strict=True)
        )
        by_probability = np.stack([by_outer + transition * (by_inner - by_outer), gland * (by_inner - by_outer)], -1)
        gradient += DICE_WEIGHT * by_probability * probability * (1 - probability)
    return np.asarray(gradient, log_odds.dtype)


def zone_shares(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of the peripheral and of the transition zone, from those of a network's two outputs."""
    inner = probability[..., GLAND] * probability[..., TRANSITION]
    return probability[..., GLAND] - inner, inner


def _dice_gradient(found: np.ndarray, wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Of 1 - (2 sum(found wanted) + s) / (sum(found^2 + wanted^2) + s), over what is known."""
    overlap = 2 * (known * found * wanted).sum() + DICE_SMOOTHING_VOXELS
    total = (known * (found**2 + wanted**2)).sum() + DICE_SMOOTHING_VOXELS
    return np.asarray(2 * known * (found * overlap / total - wanted) / total)

"""How well one scale's patches match today's scan, and how moving their sites would improve that.

The patches' part of the fit's cost is

    k c^2 / 2 * sum(u * log(1 + (r - a)^2 / (c s)^2))  +  sum(a^2 / (2 t^2))

The first sum runs over each quantile of each patch. r is its expected value plus the levels, less today's value; s is
its spread in training together with today's noise; u says from 0 to 1 whether the patch is usable; k is EVIDENCE and c
is OUTLIER_DEVIATIONS. a is the shading that is left at the patch's site, and t is its spread over today's scan.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shapecontour.core.organs import BONE
from shapecontour.distmatch.appearance import DOME_ODDS, PLAIN_SHARE, Appearance
from shapecontour.distmatch.least_squares import Term
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.tissue import SoftTissue

EVIDENCE, WEAK_EVIDENCE = 0.1, 0.06
"""How much of an independent measurement one quantile is, since neighbours share their noise. The second holds where
they also share a streak or a loop of bowel: on a cone-beam scan, and on the dome."""
OUTLIER_DEVIATIONS = 3.0
BONE_CLEARANCE_MM = 4.5
LEVEL_SPREAD_HU = 3.0
"""How far the level of the whole scan, or of one organ's contents, is expected to drift."""
CONTRAST_LEVEL_HU = 40.0
"""One of the levels scales the contrast of an uncalibrated scan. It adds its own size to a patch of this value."""
GRADIENT_NOISE_HU = 8.0
"""With this much noise, today's own gradient counts for half as much in a step."""
GAS_STREAKS = 24.0
"""Gas that moves during a slow scan leaves streaks beside it, this many times as strong as the shading elsewhere."""
SHADING_TAILS = 2.0
"""Cone-beam shading is far stronger in a few places than in most, so its robust spread is widened by this."""
DOME_EVIDENCE = 0.25
"""The evidence of a quantile within one site, for choosing what lies on the dome."""
URINE_PRESSURE = 0.18
"""The evidence in each square centimetre of dome for moving one millimetre out through what looks like urine."""
URINE_SPREAD_HU = 6.0
URINE_STRIDE = 3.0
"""The patches vouch for urine only near them, so one step goes at most this many of their depth steps."""


class Match(NamedTuple):
    term: Term
    levels: np.ndarray
    cost: float
    """The patches' part of the cost."""
    evidence: float
    """How many quantiles took part, times the evidence of each."""
    misfit: np.ndarray
    """For each site, the share of its evidence that counts as outlying; NaN where it has none."""


class Matcher:
    """Measures today's noise with the patches at `weights`, and keeps to it so that costs can be compared."""

    def __init__(self, model: Model, scale: int, tissue: SoftTissue, weights: np.ndarray, levels: np.ndarray) -> None:
        self.model, self.tissue, self.scale, self.image = model, tissue, SCALES[scale], tissue.pyramid[scale]
        self.patches, self.expected = model.template.patches[scale], model.expectations[scale]
        self._evidence = np.full(
            len(self.patches.owner), WEAK_EVIDENCE if tissue.is_cone_beam else EVIDENCE, np.float32
        )
        self._evidence[self.expected.dome] = WEAK_EVIDENCE
        contrast = self.expected.usual.quantiles.mean(0)[..., None] / CONTRAST_LEVEL_HU
        if tissue.is_calibrated:
            contrast[:] = 0
        self._members = np.concatenate([np.ones_like(contrast), contrast, self.patches.inside], -1)
        self._usable_at_rest = self.expected.seen * self._clear_of_bone(self.patches.centres(model.learned.mean))
        self.noise, self.shading = self._noise_and_shading(weights, levels)
        self._offset_spread = self.shading * (SHADING_TAILS if tissue.is_cone_beam else 1)
        gas = tissue.gas.sample(self.patches.centres(weights))
        self._added_variance = self.noise**2 + (GAS_STREAKS * self.shading) ** 2 * gas

    def usable(self, weights: np.ndarray) -> np.ndarray:
        centres = self.patches.centres(weights)
        return np.asarray(np.minimum(self._usable_at_rest, self.tissue.covers(centres) * self._clear_of_bone(centres)))

    def match(self, weights: np.ndarray, levels: np.ndarray, usable: np.ndarray) -> Match:
        values, own_gradients = self.patches.quantiles(self.image, weights)
        values -= self._members @ levels
        expected, choice_cost = self._likeliest(values, usable)
        residuals, precision = expected.quantiles - values, 1 / (expected.variance + self._added_variance)

        offsets = np.zeros(usable.shape[1], np.float32)
        for _ in range(2):
            robust_weights = self._evidence * usable * precision / (1 + _squared(residuals - offsets, precision))
            offset_precision = robust_weights.sum((0, 1)) + self._offset_spread**-2
            offsets = (robust_weights * residuals).sum((0, 1)) / offset_precision
        drift = self._level_change(robust_weights, residuals, levels)
        residuals += self._members @ drift
        offsets = (robust_weights * residuals).sum((0, 1)) / offset_precision
        residuals -= offsets

        own = self.scale.own_gradient / (1 + (self.noise / GRADIENT_NOISE_HU) ** 2)
        gradients = own * own_gradients + (1 - own) * expected.gradients[:, None]
        term = Term.of(self.patches.modes, robust_weights, gradients, residuals)
        # A move that only brightens or darkens a whole site cannot be told from shading.
        like_shading = (robust_weights * gradients).sum((1, 2))
        term.tensors[...] -= like_shading * like_shading[:, None] / offset_precision
        dome, pressure = self.expected.dome, self._urine_pressure(values, usable)
        normals = self.patches.normals[dome].T
        term.forces[:, dome] += pressure * normals
        term.tensors[..., dome] += pressure / (URINE_STRIDE * self.scale.depth_step) * normals * normals[:, None]

        squared, patches = _squared(residuals, precision), usable.sum(0)
        cost = OUTLIER_DEVIATIONS**2 / 2 * (self._evidence * usable * np.log1p(squared)).sum()
        cost += WEAK_EVIDENCE * choice_cost + ((offsets / self._offset_spread) ** 2).sum() / 2
        misfit = (usable * (squared / (1 + squared)).mean(0)).sum(0) / np.where(patches > 1, patches, np.nan)
        return Match(term, levels + drift, float(cost), float(len(values) * self._evidence @ patches), misfit)

    def _noise_and_shading(self, weights: np.ndarray, levels: np.ndarray) -> tuple[float, float]:
        """In HU, the spread of the residuals within a site, and of the sites' means, where the tissue is plain."""
        variance, whole = self.expected.usual.variance.max(0), self.usable(weights).min(0) > 0.9
        if not whole.any():
            return 0.0, 1.0
        values, _ = self.patches.quantiles(self.image, weights)
        residuals = self.expected.usual.quantiles + self._members @ levels - values
        residuals = residuals[..., whole & (variance <= np.quantile(variance[whole], PLAIN_SHARE))]
        offsets = residuals.mean((0, 1))
        return _spread(residuals - offsets), _spread(offsets) + 0.25

    def _likeliest(self, values: np.ndarray, usable: np.ndarray) -> tuple[Appearance, float]:
        """The appearance with each site of the dome under its likeliest cover, and what those choices cost."""
        dome, alternatives = self.expected.dome, self.expected.alternatives
        variance = alternatives.variance + self._added_variance[:, dome]
        squared = _squared(alternatives.quantiles - values[..., dome], 1 / variance[:, None])
        misfits = (usable[:, dome] * np.log1p(squared)).sum((1, 2)) * OUTLIER_DEVIATIONS**2 / 2
        vagueness = (usable[:, dome] * np.log(variance / variance[0])).sum(1) * len(values) / 2
        priors = vagueness - np.log(DOME_ODDS)[:, None] / DOME_EVIDENCE
        chosen, sites = (misfits + priors).argmin(0), np.arange(len(dome))
        likeliest = Appearance(*(part.copy() for part in self.expected.usual))
        for part, options in zip(likeliest, alternatives, strict=True):
            part[..., dome] = np.moveaxis(options[chosen, ..., sites], 0, -1)
        return likeliest, float(priors[chosen, sites].sum())

    def _urine_pressure(self, values: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """Bowel seldom looks exactly like urine. Where the patches over the dome do, the dome lies farther out."""
        dome = self.expected.dome
        excess = values[:, 2:, dome].mean(0) - self.expected.usual.quantiles[:, 0, dome].mean(0)
        likeness = np.exp(-0.5 * (excess**2).sum(0) / (URINE_SPREAD_HU**2 + self.noise**2 / 2))
        likeness /= 1 + (self.shading / URINE_SPREAD_HU) ** 2
        area_cm2 = (self.scale.site_spacing / 10) ** 2
        return np.asarray(URINE_PRESSURE * area_cm2 * usable[2, dome] * likeness)

    def _clear_of_bone(self, centres: np.ndarray) -> np.ndarray:
        """Bone stays put while organs move, so its bright edge would hold back any patch that saw it."""
        room = self.model.reference.bone_distance.sample(centres) - BONE_CLEARANCE_MM - self.scale.blur
        of_bone = np.array([organ is BONE for organ in self.model.template.organs])[self.patches.owner]
        return np.asarray(np.maximum(np.clip(room / 3, 0.01, 1), of_bone))

    def _level_change(self, robust_weights: np.ndarray, residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Urine and stool differ from day to day; left unexplained, that would push whole surfaces."""
        members = self._members.reshape(-1, len(levels))
        normal = (members.T * robust_weights.sum(0).ravel()) @ members + np.eye(len(levels)) / LEVEL_SPREAD_HU**2
        gradient = members.T @ (robust_weights * residuals).sum(0).ravel() + levels / LEVEL_SPREAD_HU**2
        return np.linalg.solve(normal, -gradient).astype(np.float32)


def _squared(residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """1 where a residual begins to count as an outlier."""
    return np.asarray(residuals**2 * (precision / OUTLIER_DEVIATIONS**2))


def _spread(residuals: np.ndarray) -> float:
    """A standard deviation that outliers do not sway."""
    return 1.48 * float(np.median(np.abs(residuals)))

"""The default fit. From coarse to fine, Gauss-Newton steps on the mode weights w and the intensity levels b minimise

    E = k c^2 / 2 * sum(u * log(1 + r^2 / (c s)^2))     the patches
      + (w - mean)' P (w - mean) / 2                    the prior on the deformation
      + |b|^2 / (2 LEVEL_SPREAD_HU^2)                   the prior on the levels
      + sum(stiffness * gap^2) / 2                      the guides: gas, outlines and users' points

The first sum runs over each quantile of each patch. r is its expected value plus the levels, less today's value; s is
its spread in training; u says from 0 to 1 whether the patch is usable; k is EVIDENCE and c is OUTLIER_DEVIATIONS.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shapecontour.core.organs import BONE
from shapecontour.distmatch.least_squares import Term
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.patches import SCALES
from shapecontour.geometry.image import Image

EVIDENCE = 0.12
"""How much of an independent measurement one quantile is: neighbours share their noise."""
OUTLIER_DEVIATIONS = 3.0
BONE_CLEARANCE_MM = 4.0
LEVEL_SPREAD_HU = 3.0
"""How far the level of the whole scan, or of one organ's contents, is expected to drift."""
POPULATION_VARIANCE, LEAST_OWN_VARIANCE = 9.0, 0.6
"""Of a smooth mode's weight. In a patient's own model it falls toward the second as days are added."""
DAMPING = 1e-5
OVERSTEP = 1.2
FILLING_STARTS = (1.7, -1.2)
"""How much fuller or emptier each hollow organ is in the competing starts, in standard deviations."""
OPENING_STEPS = 4
"""How long the competing starts run before one is chosen."""


class Pulls(NamedTuple):
    """Vertices that should move by `gaps` along `directions`, each with the same `stiffness` per square millimetre."""

    vertices: np.ndarray
    directions: np.ndarray
    gaps: np.ndarray
    stiffness: float


Guide = Callable[[np.ndarray], Pulls]


@dataclass(frozen=True, eq=False)
class State:
    """Where a fit stands after a step; the other fields describe the match just before it."""

    weights: np.ndarray
    levels: np.ndarray
    """Today's intensity above the model's: everywhere, then in each structure."""
    cost: float = 0.0
    misfit: np.ndarray | None = None
    """For each site, the share of its evidence that counts as outlying; NaN where it has none."""
    hessian_factor: tuple[np.ndarray, bool] | None = None
    """The Cholesky factor of the cost's Hessian."""


def resting_state(model: Model) -> State:
    return State(model.learned.mean, np.zeros(len(model.structures) + 1, np.float32))


def fit_regionally(
    model: Model, pyramid: Sequence[Image], start: State | None = None, guides: Sequence[Guide] = ()
) -> Iterator[State]:
    """Every step of the fit. Without a `start`, several fillings compete at the coarsest scale."""
    # The steps between new Hessians. Outlines and users' points pull hard, and on other vertices at each step.
    refresh = (2, 2, 2) if start else (2, 3, 6)
    matchers = [_Matcher(model, scale, image, guides, refresh[scale]) for scale, image in enumerate(pyramid)]
    rest = resting_state(model)
    fuller_or_emptier = [amount * filling for filling in model.template.fillings for amount in FILLING_STARTS]
    starts = [start] if start else [rest, *(State(rest.weights + change, rest.levels) for change in fuller_or_emptier)]
    descents = [matchers[0].descend(state) for state in starts]
    openings = [list(itertools.islice(descent, OPENING_STEPS)) for descent in descents]
    best = int(np.argmin([opening[-1].cost for opening in openings]))
    for state in itertools.chain(openings[best], descents[best]):
        yield state
    for matcher in matchers[1:]:
        for state in matcher.descend(state):  # noqa: B020
            yield state


class _Matcher:
    def __init__(self, model: Model, scale: int, image: Image, guides: Sequence[Guide], refresh: int) -> None:
        self.model, self.image, self.guides = model, image, guides
        self.scale, self.patches, self.expected = (
            SCALES[scale],
            model.template.patches[scale],
            model.expectations[scale],
        )
        self.mode_count = self.patches.modes.shape[1]
        self.refresh = refresh
        self.members = np.insert(self.patches.inside, 0, 1, -1)

    def descend(self, state: State) -> Iterator[State]:
        weights, levels, factor = state.weights, state.levels, None
        for step in range(self.scale.steps):
            if step % 3 == 0:
                usable = np.minimum(self._usable_at_rest, self._usable(weights))
            residuals, gradients = self._residuals(weights, levels)
            squared = residuals**2 * self.expected.precision / OUTLIER_DEVIATIONS**2
            robust_weights = EVIDENCE * usable * self.expected.precision / (1 + squared)
            drift = self._level_change(robust_weights, residuals, levels)
            levels, residuals = levels + drift, residuals + self.members @ drift

            guides = list(self._guide_terms(weights))
            terms = [Term.of(self.patches.modes, robust_weights, gradients, residuals), *guides]
            departure = (weights - self.model.learned.mean)[: self.mode_count].ravel()
            prior_gradient = self._prior_precision @ departure
            if factor is None or step % self.refresh == 0:
                hessian = sum((term.hessian() for term in terms), self._prior_precision)
                factor = linalg.cho_factor(hessian + np.diag(DAMPING * hessian.diagonal()), check_finite=False)
            weights = weights.copy()
            weights[: self.mode_count] += self._step(terms, prior_gradient, factor)

            # The cost is E for each usable patch, without the levels' small prior.
            unit, evidence = EVIDENCE * OUTLIER_DEVIATIONS**2 * len(residuals), usable.sum(0)
            patch_cost = (usable * np.log1p(squared).mean(0)).sum()
            prior_cost = departure @ prior_gradient / unit + sum(guide.cost for guide in guides) / unit
            outlying = (usable * (squared / (1 + squared)).mean(0)).sum(0) / np.where(evidence > 1, evidence, np.nan)
            yield State(weights, levels, float((patch_cost + prior_cost) / max(evidence.sum(), 1)), outlying, factor)

    def _residuals(self, weights: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """r for each quantile of each patch, and the image gradient that it falls by."""
        values, gradients = self.patches.quantiles(self.image, weights)
        gradients = self.scale.own_gradient * gradients + (1 - self.scale.own_gradient) * self.expected.gradients
        return self.expected.quantiles + self.members @ levels - values, gradients

    def _step(self, terms: Sequence[Term], prior_gradient: np.ndarray, factor: tuple[np.ndarray, bool]) -> np.ndarray:
        """The Hessian's `factor` may be a few steps old, so the step's length comes from the present curvature."""
        descent = sum(term.descent() for term in terms) - prior_gradient
        direction = linalg.cho_solve(factor, descent, check_finite=False)
        curvature = direction @ self._prior_precision @ direction
        curvature += sum(term.curvature_along(direction) for term in terms)
        return np.asarray(OVERSTEP * (descent @ direction) / max(curvature, 1e-12) * direction.reshape(-1, 3))

    def _guide_terms(self, weights: np.ndarray) -> Iterator[Term]:
        for guide in self.guides:
            pulls = guide(weights)
            modes = self.model.template.vertex_modes[pulls.vertices, : self.mode_count]
            directions, gaps = pulls.directions.T.astype(np.float32), pulls.gaps.astype(np.float32)
            yield Term.of(modes, pulls.stiffness, directions[:, None, None], gaps)

    @cached_property
    def _usable_at_rest(self) -> np.ndarray:
        return np.asarray(self.expected.seen * self._clear_of_bone(self.patches.centres(self.model.learned.mean)))

    def _usable(self, weights: np.ndarray) -> np.ndarray:
        centres = self.patches.centres(weights)
        return np.asarray(self.image.grid.contains(centres) * self._clear_of_bone(centres))

    def _clear_of_bone(self, centres: np.ndarray) -> np.ndarray:
        """Bone stays put while organs move, so its bright edge would hold back any patch that saw it."""
        room = self.model.reference.bone_distance.sample(centres) - BONE_CLEARANCE_MM - self.scale.blur
        of_bone = np.array([organ is BONE for organ in self.model.template.organs])[self.patches.owner]
        return np.asarray(np.maximum(np.clip(room / 3, 0.01, 1), of_bone))

    @cached_property
    def _prior_precision(self) -> np.ndarray:
        """Of the weights: the smooth modes, which count for less as days are added, plus filling and learned ones."""
        days = len(self.model.days)
        smooth = POPULATION_VARIANCE if self.model.population else LEAST_OWN_VARIANCE + 1 / days
        modes = np.concatenate([self.model.template.fillings, self.model.learned.modes])
        learned = modes[:, : self.mode_count].reshape(-1, 3 * self.mode_count)
        explained = learned.T @ np.linalg.solve(
            learned @ learned.T + smooth * np.eye(len(learned), dtype=np.float32), learned
        )
        return np.asarray((np.eye(3 * self.mode_count, dtype=np.float32) - explained) / smooth)

    def _level_change(self, robust_weights: np.ndarray, residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Urine and stool differ from day to day; left unexplained, that would push whole surfaces."""
        members = self.members.reshape(-1, len(levels))
        normal = (members.T * robust_weights.sum(0).ravel()) @ members + np.eye(len(levels)) / LEVEL_SPREAD_HU**2
        gradient = members.T @ (robust_weights * residuals).sum(0).ravel() + levels / LEVEL_SPREAD_HU**2
        return np.linalg.solve(normal, -gradient).astype(np.float32)

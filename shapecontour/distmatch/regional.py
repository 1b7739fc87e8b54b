"""The default fit. From coarse to fine, Gauss-Newton steps on the mode weights w minimise

E = the patches' cost                 see matching.py
  + (w - mean)' P (w - mean) / 2      the prior on the deformation
  + sum(stiffness * gap^2) / 2        the guides: gas, markers and, in training, outlines
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shapecontour.distmatch.least_squares import Term
from shapecontour.distmatch.matching import Matcher
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.tissue import SoftTissue

DAMPING = 1e-5
OVERSTEP = 1.2
FILLING_STARTS = (1.7, -1.2)
"""How much fuller or emptier each hollow organ is in the competing starts, in standard deviations."""
OPENING_STEPS = 4
"""How long the competing starts run before one is chosen."""


class Pulls(NamedTuple):
    """Points that should move by `gaps` along `directions`, with a `stiffness` per square millimetre."""

    modes: np.ndarray
    """Shaped (point, mode)."""
    directions: np.ndarray
    gaps: np.ndarray
    stiffness: np.ndarray | float


Guide = Callable[[np.ndarray], Pulls]


@dataclass(frozen=True, eq=False)
class State:
    """Where a fit stands after a step; the other fields describe the match just before it."""

    weights: np.ndarray
    levels: np.ndarray
    """Today's intensity above the model's: everywhere, in proportion to the value, then in each structure."""
    cost: float = 0.0
    """E for each unit of evidence."""
    misfit: np.ndarray | None = None
    """For each site, the share of its evidence that counts as outlying; NaN where it has none."""
    hessian_factor: tuple[np.ndarray, bool] | None = None
    """The Cholesky factor of the cost's Hessian."""
    noise: float = 0.0
    """Of today's scan at this scale, in HU."""


def resting_state(model: Model) -> State:
    return State(model.learned.mean, np.zeros(len(model.structures) + 2, np.float32))


def fit_regionally(
    model: Model,
    tissue: SoftTissue,
    start: State | None = None,
    guides: Sequence[Guide] = (),
    scales: Sequence[int] = range(len(SCALES)),
) -> Iterator[State]:
    """Every step of the fit. Without a `start`, several fillings compete at the coarsest scale."""
    # The steps between new Hessians. Outlines pull hard, and on other vertices at each step.
    refresh = (2, 2, 2) if start else (2, 3, 6)
    state = start or resting_state(model)
    for scale in scales:
        matcher, starts = Matcher(model, scale, tissue, state.weights, state.levels), [state]
        if scale == 0 and start is None:
            changes = [amount * filling for filling in model.template.fillings for amount in FILLING_STARTS]
            starts += [State(state.weights + change, state.levels) for change in changes]
        descents = [_descend(matcher, model.prior_precisions[scale], each, guides, refresh[scale]) for each in starts]
        openings = [list(itertools.islice(each, OPENING_STEPS if len(starts) > 1 else 1)) for each in descents]
        best = int(np.argmin([opening[-1].cost for opening in openings]))
        for state in itertools.chain(openings[best], descents[best]):
            yield state


def _descend(
    matcher: Matcher, prior: np.ndarray, start: State, guides: Sequence[Guide], refresh: int
) -> Iterator[State]:
    weights, levels, count = start.weights, start.levels, len(prior) // 3
    for step in range(matcher.scale.steps):
        if step % 3 == 0:
            usable = matcher.usable(weights)
        match = matcher.match(weights, levels, usable)
        guided = [_term_of(pulls, count) for guide in guides if len((pulls := guide(weights)).gaps)]
        terms = [match.term, *guided]
        departure = (weights - matcher.model.learned.mean)[:count].ravel()
        prior_gradient = prior @ departure
        if step % refresh == 0:
            hessian = sum((term.hessian() for term in terms), prior)
            factor = linalg.cho_factor(hessian + np.diag(DAMPING * hessian.diagonal()), check_finite=False)
        weights, levels = weights.copy(), match.levels
        weights[:count] += _step(terms, prior, prior_gradient, factor)
        cost = match.cost + (departure @ prior_gradient + sum(term.cost for term in guided)) / 2
        yield State(weights, levels, float(cost / max(match.evidence, 1)), match.misfit, factor, matcher.noise)


def _step(
    terms: Sequence[Term], prior: np.ndarray, prior_gradient: np.ndarray, factor: tuple[np.ndarray, bool]
) -> np.ndarray:
    """The Hessian's `factor` may be a few steps old, so the step's length comes from the present curvature."""
    descent = sum(term.descent() for term in terms) - prior_gradient
    direction = linalg.cho_solve(factor, descent, check_finite=False)
    curvature = direction @ prior @ direction + sum(term.curvature_along(direction) for term in terms)
    return np.asarray(OVERSTEP * (descent @ direction) / max(curvature, 1e-12) * direction.reshape(-1, 3))


def _term_of(pulls: Pulls, mode_count: int) -> Term:
    directions, gaps = pulls.directions.T.astype(np.float32), pulls.gaps.astype(np.float32)
    return Term.of(
        pulls.modes[:, :mode_count], np.asarray(pulls.stiffness, np.float32), directions[:, None, None], gaps
    )

"""The default fit: Gauss-Newton steps that match each patch's distribution, from coarse to fine."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shapecontour.distmatch.model import Model
from shapecontour.distmatch.patches import SCALES
from shapecontour.geometry.image import Image

EVIDENCE = 0.12
"""How much of an independent measurement one quantile is: neighbours share their noise."""
OUTLIER_DEVIATIONS = 3.0
BONE_CLEARANCE_MM = 4.0
LEVEL_SPREAD_HU = 3.0
"""How far the level of the whole scan, or of one organ's contents, is expected to drift."""
OVERSTEP = 1.2
FILLING_STARTS = (1.7, -1.2)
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
    curvature: tuple[np.ndarray, bool] | None = None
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
        weights, levels, curvature = state.weights, state.levels, None
        for step in range(self.scale.steps):
            if step % 3 == 0:
                usable = np.minimum(self._usable_at_rest, self._usable(weights))
            values, gradients = self.patches.quantiles(self.image, weights)
            gradients = self.scale.own_gradient * gradients + (1 - self.scale.own_gradient) * self.expected.gradients
            residuals = self.expected.quantiles + self.members @ levels - values
            surprise = residuals**2 * self.expected.precision / OUTLIER_DEVIATIONS**2
            trust = EVIDENCE * usable * self.expected.precision / (1 + surprise)
            drift = self._level_change(trust, residuals, levels)
            levels, residuals = levels + drift, residuals + self.members @ drift

            departure = (weights - self.model.learned.mean)[: self.mode_count].ravel()
            restraint = self._prior_precision @ departure
            terms = [_Term.of(self.patches.modes, trust, gradients, residuals), *self._guide_terms(weights)]
            if curvature is None or step % self.refresh == 0:
                hessian = sum((term.hessian() for term in terms), self._prior_precision)
                curvature = linalg.cho_factor(hessian + np.diag(1e-5 * hessian.diagonal()), check_finite=False)
            force = sum((term.forces @ term.modes).T.ravel() for term in terms) - restraint
            direction = linalg.cho_solve(curvature, force, check_finite=False)
            # The Hessian may be a few steps old, so the length of the step comes from the present slopes.
            bend = direction @ self._prior_precision @ direction + sum(term.bend_along(direction) for term in terms)
            weights = weights.copy()
            weights[: self.mode_count] += OVERSTEP * (force @ direction) / max(bend, 1e-12) * direction.reshape(-1, 3)

            evidence = usable.sum(0)
            mismatch = (usable * np.log1p(surprise).mean(0)).sum()
            belief = departure @ restraint / (EVIDENCE * OUTLIER_DEVIATIONS**2 * len(values))
            belief += sum(term.cost for term in terms[1:]) / (EVIDENCE * OUTLIER_DEVIATIONS**2 * len(values))
            outlying = (usable * (surprise / (1 + surprise)).mean(0)).sum(0) / np.where(evidence > 1, evidence, np.nan)
            yield State(weights, levels, float((mismatch + belief) / max(evidence.sum(), 1)), outlying, curvature)

    def _guide_terms(self, weights: np.ndarray) -> Iterator[_Term]:
        for guide in self.guides:
            pulls = guide(weights)
            modes = self.model.template.vertex_modes[pulls.vertices, : self.mode_count]
            directions, gaps = pulls.directions.T.astype(np.float32), pulls.gaps.astype(np.float32)
            yield _Term.of(modes, pulls.stiffness, directions[:, None, None], gaps)

    @cached_property
    def _usable_at_rest(self) -> np.ndarray:
        return np.asarray(self.expected.seen * self._clear_of_bone(self.patches.centres(self.model.learned.mean)))

    def _usable(self, weights: np.ndarray) -> np.ndarray:
        centres = self.patches.centres(weights)
        return np.asarray(self.image.grid.contains(centres) * self._clear_of_bone(centres))

    def _clear_of_bone(self, centres: np.ndarray) -> np.ndarray:
        """Bone stays put while organs move, so its bright edge would hold back any patch that saw it."""
        room = self.model.reference.bone_distance.sample(centres) - BONE_CLEARANCE_MM - self.scale.blur
        of_bone = (np.array(self.model.template.roles) == "bone")[self.patches.owner]
        return np.asarray(np.maximum(np.clip(room / 3, 0.01, 1), of_bone))

    @cached_property
    def _prior_precision(self) -> np.ndarray:
        """Of the weights: the smooth modes, which count for less as days are added, plus filling and learned ones."""
        days = len(self.model.days)
        smooth = 9.0 if self.model.population else 0.6 + 1 / days
        modes = np.concatenate([self.model.template.fillings, self.model.learned.modes])
        learned = modes[:, : self.mode_count].reshape(-1, 3 * self.mode_count)
        explained = learned.T @ np.linalg.solve(
            learned @ learned.T + smooth * np.eye(len(learned), dtype=np.float32), learned
        )
        return np.asarray((np.eye(3 * self.mode_count, dtype=np.float32) - explained) / smooth)

    def _level_change(self, trust: np.ndarray, residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Urine and stool differ from day to day; left unexplained, that would push whole surfaces."""
        members = self.members.reshape(-1, len(levels))
        normal = (members.T * trust.sum(0).ravel()) @ members + np.eye(len(levels)) / LEVEL_SPREAD_HU**2
        slope = members.T @ (trust * residuals).sum(0).ravel() + levels / LEVEL_SPREAD_HU**2
        return np.linalg.solve(normal, -slope).astype(np.float32)


class _Term(NamedTuple):
    """Linearised least squares, summed for each site into a force and a 3 x 3 stiffness."""

    modes: np.ndarray
    forces: np.ndarray
    tensors: np.ndarray
    cost: float

    @classmethod
    def of(cls, modes: np.ndarray, trust: np.ndarray | float, gradients: np.ndarray, residuals: np.ndarray) -> _Term:
        weighted = trust * gradients
        tensors = np.einsum("ipds,jpds->ijs", weighted, gradients)
        return cls(modes, (weighted * residuals).sum((1, 2)), tensors, float((trust * residuals**2).sum()))

    def bend_along(self, direction: np.ndarray) -> float:
        moves = (self.modes @ direction.reshape(-1, 3)).T
        return float((self.tensors * moves * moves[:, None]).sum())

    def hessian(self) -> np.ndarray:
        hessian = np.empty((self.modes.shape[1], 3) * 2, np.float32)
        for i in range(3):
            hessian[:, i, :, i] = self._gram(self.tensors[i, i])
        for i, j in itertools.combinations(range(3), 2):
            both = self._gram(self.tensors[i, i] + self.tensors[j, j] + 2 * self.tensors[i, j])
            hessian[:, i, :, j] = hessian[:, j, :, i] = (both - hessian[:, i, :, i] - hessian[:, j, :, j]) / 2
        return hessian.reshape(3 * self.modes.shape[1], -1)

    def _gram(self, site_weights: np.ndarray) -> np.ndarray:
        # A product of a matrix with itself takes BLAS half the time, so each block is built from such products.
        scaled = self.modes * np.sqrt(np.maximum(site_weights, 0))[:, None]
        return np.asarray(scaled.T @ scaled)

"""Working out how a planner made a structure from the others of his set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy

from shapecontour.distmatch.margins import MINUS, NO_MARGIN, PLUS, WITHIN, Term, beyond_margin
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region

SAMPLES, SURFACE_SAMPLES = 12_000, 700
SURROUNDINGS_MM = 8.0
MARGINS_MM = np.array([*np.arange(-8.0, -1.5), *np.arange(2.0, 41.0)])
MOST_TERMS, STARTS = 5, 3
LEAST_GAIN, MARGIN_HANDICAP = 0.002, 0.004
"""In Dice: what a further term must add, and by how much more a term with a margin must beat one without."""
SLIP_MM = 0.7
EVENNESS = 0.3
"""How strongly the six margins are drawn to each other, which settles those that no surface shows."""


class Base(NamedTuple):
    region: Region
    surface: Callable[[], Mesh] | None
    """Gives an even mesh, if a margin around this structure is worth trying."""


def explain(region: Region, bases: Mapping[str, Base], scan: Grid) -> tuple[list[Term], float]:
    """The terms that best rebuild a region from the bases, added one at a time, and the Dice that they reach."""
    search = _Search(region, bases, scan)
    starts = sorted(search.candidates(np.zeros(len(search.wanted), bool), (PLUS,)), key=lambda each: -each[0])
    return max((search.completed(term) for _, term in starts[:STARTS]), key=_merit, default=([], 0.0))


def _merit(found: tuple[list[Term], float]) -> float:
    terms, dice = found
    return dice - sum(LEAST_GAIN + (MARGIN_HANDICAP if any(term.margins) else 0) for term in terms)


def _combined(inside: np.ndarray, operation: str, other: np.ndarray) -> np.ndarray:
    return np.asarray(inside | other if operation == PLUS else inside & (other if operation == WITHIN else ~other))


class _Search:
    """Everything is judged at a sample of the scan's voxels in and around the region."""

    def __init__(self, region: Region, bases: Mapping[str, Base], scan: Grid) -> None:
        grid = scan.crop(scan.box_around(bounding_points(region), SURROUNDINGS_MM))
        chosen = np.random.default_rng(0).integers(np.prod(grid.shape), size=SAMPLES)
        self.region, self.wanted = region, region.mask(grid).ravel()[chosen]
        self.points = grid.to_points(np.stack(np.unravel_index(chosen, grid.shape), 1))
        self.masks = {name: base.region.mask(grid).ravel()[chosen] for name, base in bases.items()}
        self.surfaces = {name: base.surface() for name, base in bases.items() if base.surface}
        self.distances = {name: beyond_margin(mesh, NO_MARGIN, self.points) for name, mesh in self.surfaces.items()}

    def dice(self, inside: np.ndarray) -> np.ndarray:
        return np.asarray(2 * (inside & self.wanted).sum(-1) / np.maximum(inside.sum(-1) + self.wanted.sum(), 1))

    def candidates(self, inside: np.ndarray, operations: tuple[str, ...]) -> list[tuple[float, Term]]:
        """Each way to go on from `inside`, with its Dice less any handicap."""
        found = []
        for operation in operations:
            for name, mask in self.masks.items():
                found.append((float(self.dice(_combined(inside, operation, mask))), Term(operation, name)))
            for name, distances in self.distances.items():
                scores = self.dice(_combined(inside, operation, distances < MARGINS_MM[:, None]))
                margins = (float(MARGINS_MM[scores.argmax()]),) * 6
                found.append((float(scores.max()) - MARGIN_HANDICAP, Term(operation, name, margins)))
        return found

    def completed(self, term: Term) -> tuple[list[Term], float]:
        terms, inside = list[Term](), np.zeros(len(self.wanted), bool)
        while True:
            own = self.masks[term.base]
            if any(term.margins):
                term = self._refined(term)
                own = beyond_margin(self.surfaces[term.base], term.margins, self.points) < 0
            terms.append(term)
            inside = _combined(inside, term.operation, own)
            score, term = max(self.candidates(inside, (MINUS, PLUS, WITHIN)), key=lambda each: each[0])
            if len(terms) == MOST_TERMS or score < self.dice(inside) + LEAST_GAIN:
                return terms, float(self.dice(inside))

    def _refined(self, term: Term) -> Term:
        """The margins that lay the term's boundary on the region's surface, wherever the two run together."""
        base, vertices, is_grown = self.surfaces[term.base], self.region.surface().vertices, term.margins[0] > 0
        points = vertices[:: len(vertices) // SURFACE_SAMPLES + 1]

        def gaps(values: np.ndarray) -> np.ndarray:
            margins = np.broadcast_to(values, 6).tolist()
            return np.concatenate([beyond_margin(base, margins, points), EVENNESS * (values - values.mean())])

        start, bounds = (term.margins, (0, np.inf)) if is_grown else (term.margins[:1], (-np.inf, 0))
        options = {"loss": "cauchy", "f_scale": SLIP_MM, "diff_step": 0.01, "xtol": 0.003, "max_nfev": 15}
        found = scipy.optimize.least_squares(gaps, start, bounds=bounds, **options).x
        return term._replace(margins=tuple(np.broadcast_to(found.round(2), 6).tolist()))

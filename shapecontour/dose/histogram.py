"""The dose-volume histogram of one structure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.flags import Flag
from shapecontour.geometry.image import Image
from shapecontour.geometry.sampling import Samples

BINS = 2000
SAME_GY = 1e-4
"""Stored doses are rounded, so 59.99999 Gy counts as 60."""
PEAK_SEEDS = 200
NEIGHBOURS = np.array(list(np.ndindex(3, 3, 3))) - 1


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """A cumulative histogram. Any part of the structure that the dose grid does not cover counts as 0 Gy."""

    volumes_cc: np.ndarray
    """The covered volume that gets at least each of `doses_gy`."""
    lowest_gy: float
    highest_gy: float
    """These two are of the covered part."""
    mean_gy: float
    uncovered_cc: float = 0.0
    edge_gy: float = 0.0
    """The highest dose on the grid's edge beside the uncovered part."""

    @cached_property
    def doses_gy(self) -> np.ndarray:
        return np.linspace(self.lowest_gy, self.highest_gy, len(self.volumes_cc))

    @property
    def volume_cc(self) -> float:
        return float(self.volumes_cc[0]) + self.uncovered_cc

    def dose_to(self, volume_cc: float) -> float:
        """The least dose within the hottest `volume_cc`."""
        if volume_cc >= self.volumes_cc[0] * (1 - 1e-9):
            return 0.0 if self.uncovered_cc else self.lowest_gy
        return float(np.interp(volume_cc, self.volumes_cc[::-1], self.doses_gy[::-1])) if volume_cc else self.highest_gy

    def volume_at(self, doses_gy: ArrayLike) -> np.ndarray:
        """The cubic centimetres that get at least each dose."""
        covered = np.interp(np.subtract(doses_gy, SAME_GY), self.doses_gy, self.volumes_cc, right=0.0)
        return np.where(np.greater(doses_gy, 0), covered, self.volume_cc)

    def __repr__(self) -> str:
        return f"<Histogram of {self.volume_cc:.1f} cc: mean {self.mean_gy:.2f} Gy>"


def histogram_of(samples: Samples, dose: Image) -> Histogram:
    points, volumes, boundary = samples.points, samples.volumes_cc, samples.boundary
    doses, uncovered_cc, edge_gy = dose.sample(points), 0.0, 0.0
    if not (on_grid := dose.grid.contains(boundary)).all():
        covered = dose.grid.contains(points)
        uncovered_cc, edge_gy = float(volumes[~covered].sum()), float(doses[~covered].max(initial=0))
        points, volumes, doses, boundary = points[covered], volumes[covered], doses[covered], boundary[on_grid]
    if not len(doses):
        return Histogram(np.zeros(BINS + 1), 0.0, 0.0, 0.0, uncovered_cc, edge_gy)
    extremes = np.concatenate([dose.sample(boundary), _peaks(dose, points, doses, samples.step)])
    low, high = float(extremes.min(initial=doses.min())), float(extremes.max(initial=doses.max()))
    bins = np.minimum(((doses - low) * (BINS / max(high - low, 1e-9))).astype(int), BINS - 1)
    cumulative = np.bincount(bins, volumes, BINS + 1)[::-1].cumsum()[::-1]
    mean = float(doses @ volumes / (cumulative[0] + uncovered_cc))
    return Histogram(cumulative, low, high, mean, uncovered_cc, edge_gy)


def coverage_flags(histograms: Mapping[str, Histogram]) -> list[Flag]:
    shares = {name: histogram.uncovered_cc / histogram.volume_cc for name, histogram in histograms.items()}
    return [
        Flag(
            "outside-dose-grid",
            f"The dose grid does not cover {_percent(share)} of {name}, which counts as 0 Gy.",
            name,
        )
        for name, share in shares.items()
        if share
    ]


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%"


def _peaks(dose: Image, points: np.ndarray, doses: np.ndarray, step: float) -> np.ndarray:
    """An interpolated dose peaks on its voxels' centres, which samples miss. These are the peaks beside the hottest."""
    if len(doses) > PEAK_SEEDS:
        points = points[np.argpartition(doses, -PEAK_SEEDS)[-PEAK_SEEDS:]]
    last = np.array(dose.grid.shape) - 1
    nearest = np.rint(dose.grid.to_indices(points)).astype(int).clip(0, last)
    around = dose.values[tuple(np.moveaxis((nearest[:, None] + NEIGHBOURS).clip(0, last), -1, 0))]
    own = dose.values[tuple(nearest.T)]
    is_near = np.linalg.norm(dose.grid.to_points(nearest) - points, axis=1) <= step
    return np.asarray(own[is_near & (own >= around.max(1))])

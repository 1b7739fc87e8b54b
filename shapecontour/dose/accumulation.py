"""Summing fractions on one grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapecontour.geometry.image import Image

REFERENCE_FRACTION_GY = 2.0


@dataclass
class Accumulation:
    """Running sums, so that one day's dose is in memory at a time. A fraction with no day counts as the mean day."""

    fractions: int
    count: int = 0

    def add(self, whole_course: Image) -> None:
        """A day's dose on the planning tissue, scaled as if every fraction were like it."""
        fraction = whole_course.values.astype(float) / self.fractions
        if not self.count:
            self._grid, self._sum, self._squares = whole_course.grid, np.zeros_like(fraction), np.zeros_like(fraction)
        self._sum += fraction
        self._squares += fraction**2
        self.count += 1

    def dose(self, delivered: int) -> Image:
        return self._scaled(self._sum, delivered)

    def eqd2(self, delivered: int, alpha_beta: float) -> Image:
        """By the linear-quadratic model, fraction by fraction."""
        return self._scaled((self._squares + alpha_beta * self._sum) / (REFERENCE_FRACTION_GY + alpha_beta), delivered)

    def projected(self, delivered: int, planned: Image) -> Image:
        """The fractions so far, and the remaining ones as planned."""
        remaining = max(self.fractions - delivered, 0) / self.fractions
        so_far = self.dose(delivered)
        return so_far.with_values(so_far.values + remaining * planned.resampled(self._grid).values)

    def _scaled(self, total: np.ndarray, delivered: int) -> Image:
        return Image((total * (delivered / self.count)).astype(np.float32), self._grid)

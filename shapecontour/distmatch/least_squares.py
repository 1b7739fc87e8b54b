"""Weighted least squares on the mode weights, linearised for one Gauss-Newton step."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np


class Term(NamedTuple):
    """A sum of weighted squared residuals, gathered at each site into a force and a 3 x 3 stiffness."""

    modes: np.ndarray
    forces: np.ndarray
    tensors: np.ndarray
    cost: float

    @classmethod
    def of(cls, modes: np.ndarray, weights: np.ndarray | float, gradients: np.ndarray, residuals: np.ndarray) -> Term:
        """`gradients` are shaped (xyz, quantile, depth, site), and say how each residual falls as its site moves."""
        weighted = weights * gradients
        tensors = np.einsum("ipds,jpds->ijs", weighted, gradients)
        return cls(modes, (weighted * residuals).sum((1, 2)), tensors, float((weights * residuals**2).sum()))

    def descent(self) -> np.ndarray:
        """Minus the gradient by the flattened mode weights."""
        return np.asarray((self.forces @ self.modes).T.ravel())

    def curvature_along(self, direction: np.ndarray) -> float:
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

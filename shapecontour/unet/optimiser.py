"""Gradient descent for the networks."""

from __future__ import annotations

import numpy as np

from shapecontour.unet.network import Weights

MOMENTUM = 0.85
KERNEL_RATE = 0.008
PLAIN_RATE = 0.004
DECAY = 0.03
WARM_UP_STEPS = 30


class Optimiser:
    """Muon, which orthogonalises each kernel's momentum, with Adam for the biases and the last layer."""

    def __init__(self, weights: dict[str, np.ndarray], steps: int, top_pace: float = 1.0) -> None:
        self.weights, self._steps, self._top_pace, self._taken = weights, steps, top_pace, 0
        self._momenta = {name: np.zeros_like(array) for name, array in weights.items()}
        self._powers = {name: np.zeros_like(array) for name, array in weights.items()}

    def step(self, gradients: Weights) -> None:
        pace = self._top_pace * min((self._taken + 1) / WARM_UP_STEPS, 1.0, 1.5 * (1 - self._taken / self._steps))
        self._taken += 1
        # Batches are single scans, so one odd scan must not outweigh the rest.
        length = float(np.sqrt(sum(np.square(gradient).sum() for gradient in gradients.values()))) + 1e-12
        for name, array in self.weights.items():
            gradient, momentum = gradients[name] / length**0.5, self._momenta[name]
            momentum += (1 - MOMENTUM) * (gradient - momentum)
            if array.ndim == 1 or name == "head":
                power = self._powers[name]
                power += max(0.01, 1 / self._taken) * (gradient**2 - power)
                array -= pace * PLAIN_RATE * momentum / (np.sqrt(power) + 1e-12)
            else:
                ahead = (MOMENTUM * momentum + (1 - MOMENTUM) * gradient).reshape(-1, array.shape[-1])
                array *= 1 - pace * KERNEL_RATE * DECAY
                array -= pace * KERNEL_RATE * _orthogonalised(ahead).reshape(array.shape)


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its singular values raised to 1, but for those too small to trust."""
    if len(matrix) < matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    energies, axes = np.linalg.eigh(matrix.T @ matrix)
    return matrix @ (axes / np.sqrt(np.maximum(energies, 0) + 1e-4 * energies[-1] + 1e-30) @ axes.T)

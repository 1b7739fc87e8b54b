"""Principal components of a few long vectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Components:
    """`modes` are scaled by their standard deviations, so weights count standard deviations."""

    mean: np.ndarray
    modes: np.ndarray
    explained: np.ndarray
    """Each mode's share of the training set's variance."""

    def instance(self, weights: np.ndarray) -> np.ndarray:
        """The sample with these weights on the first modes."""
        return np.asarray(self.mean + np.tensordot(weights, self.modes[: len(weights)], 1))


def principal_components(samples: np.ndarray, most_modes: int | None = None, variance: float = 1.0) -> Components:
    """PCA of samples shaped (count, ...) through their Gram matrix, keeping the share `variance`."""
    mean = samples.mean(0)
    offsets = (samples - mean).reshape(len(samples), -1)
    energies, mixtures = np.linalg.eigh((offsets @ offsets.T).astype(float))
    energies, mixtures = energies[::-1], mixtures[:, ::-1]
    explained = energies / max(energies.sum(), 1e-12)
    kept = (explained > 1e-6) & (energies > 1e-9) & (np.cumsum(explained) - explained < variance)
    mixtures = mixtures[:, kept][:, :most_modes]
    # An eigenvector's sign is arbitrary; fixing it makes models reproducible.
    mixtures = mixtures * np.sign(mixtures[np.abs(mixtures).argmax(0), np.arange(mixtures.shape[1])])
    modes = (mixtures.T / np.sqrt(max(len(samples) - 1, 1))).astype(offsets.dtype) @ offsets
    return Components(mean, modes.reshape(len(modes), *mean.shape), explained[: len(modes)])

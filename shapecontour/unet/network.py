"""A small residual U-Net in numpy, with its gradients. Arrays are (slice, row, column, channel)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Weights: TypeAlias = Mapping[str, np.ndarray]
Backward: TypeAlias = Callable[[np.ndarray], np.ndarray]
Layer: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, Backward]]

# Slices are thicker than pixels, so the first two poolings leave them alone.
POOLS = ((1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2))
INPUT_MULTIPLE = np.prod(POOLS, axis=0)
CHUNK_ROWS = 1024
# The outputs: the log odds of "in the gland", and of "in the transition zone, if in the gland".
GLAND, TRANSITION = 0, 1


class Framing(NamedTuple):
    """A square of so many `pixels`, which spans so many `widths` of the gland."""

    pixels: int
    widths: float

    @property
    def zoom(self) -> float:
        """How many times finer its pixels are than the close-up's."""
        return self.pixels / self.widths / (CLOSE_UP.pixels / CLOSE_UP.widths)


CLOSE_UP, DETAIL = Framing(80, 1.75), Framing(96, 1.4)


@dataclass(frozen=True, eq=False)
class Networks:
    search: Weights
    close_up: Weights
    zones: Weights | None = None
    """A second close-up network, with both outputs. The gland is the mean of the two."""
    zones_framing: Framing = DETAIL


def initial_weights(channels: int, widths: Sequence[int], rng: np.random.Generator) -> dict[str, np.ndarray]:
    weights = {}

    def add(name: str, shape: tuple[int, ...], gain: float) -> None:
        weights[name] = rng.normal(0, gain / np.sqrt(np.prod(shape[:-1])), shape).astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(shape[-1], np.float32)

    add("stem", (3, 3, 4 * channels, widths[0]), 1.0)
    for level, width in enumerate(widths):
        if level:
            folded = int(np.prod(POOLS[level])) * widths[level - 1]
            add(f"down{level}", (folded, width), 1.0)
            add(f"up{level}", (width, folded), 0.5)
        for block in (f"encode{level}", f"decode{level}"):
            add(f"{block}.within", (3, 3, width, width), 1.4)
            add(f"{block}.across", (3, width, width) if level else (width, width), 0.5)
    add("head", (widths[0], 1), 0.3)
    return weights


def with_outputs(weights: Weights, count: int) -> dict[str, np.ndarray]:
    """A copy of the weights with `count` outputs. One that is added starts at even odds."""
    resized = {name: array.copy() for name, array in weights.items()}
    for name in ("head", "head.bias"):
        resized[name] = np.concatenate([weights[name], np.zeros_like(weights[name])], -1)[..., :count].copy()
    return resized


class ForwardPass:
    """One run of the network. With `learning`, it keeps what `backward` needs to fill `gradients`."""

    def __init__(self, weights: Weights, features: np.ndarray, learning: bool = False) -> None:
        self._weights, self._learning = weights, learning
        self.gradients: dict[str, np.ndarray] = {}
        layers = self._chain(self._convolution("stem"), self._level(0), _rectify, self._convolution("head"))
        self.log_odds, self._backward = layers(_fold(features, POOLS[0]))
        """For each 2 x 2 pixels of the input, one value for each output."""

    def backward(self, gradient: np.ndarray) -> dict[str, np.ndarray]:
        self._backward(gradient)
        del self._backward  # A reference cycle, which would otherwise keep every layer's values alive.
        return self.gradients

    def _level(self, level: int) -> Layer:
        layers = [self._block(f"encode{level}"), self._block(f"decode{level}")]
        if f"down{level + 1}" in self._weights:
            pool = POOLS[level + 1]
            deeper = self._chain(
                lambda values: (_fold(values, pool), lambda gradient: _unfold(gradient, pool)),
                self._convolution(f"down{level + 1}"),
                self._level(level + 1),
                self._convolution(f"up{level + 1}"),
                lambda values: (_unfold(values, pool), lambda gradient: _fold(gradient, pool)),
            )
            layers.insert(1, _added(deeper))
        return self._chain(*layers)

    def _block(self, name: str) -> Layer:
        return _added(self._chain(self._convolution(f"{name}.within"), _rectify, self._convolution(f"{name}.across")))

    def _chain(self, *layers: Layer) -> Layer:
        def forward(values: np.ndarray) -> tuple[np.ndarray, Backward]:
            steps = []
            for layer in layers:
                values, step = layer(values)
                if self._learning:
                    steps.append(step)

            def backward(gradient: np.ndarray) -> np.ndarray:
                for step in reversed(steps):
                    gradient = step(gradient)
                return gradient

            return values, backward

        return forward

    def _convolution(self, name: str) -> Layer:
        kernel = self._weights[name]

        def forward(values: np.ndarray) -> tuple[np.ndarray, Backward]:
            output = _convolve(_taps(values, kernel.ndim), kernel, values.shape)
            output += self._weights[f"{name}.bias"]

            def backward(gradient: np.ndarray) -> np.ndarray:
                taps, spatial = _taps(gradient, kernel.ndim), tuple(range(kernel.ndim - 2))
                reverse = np.flip(kernel, spatial).swapaxes(-1, -2)
                rows = _rows(values, kernel.ndim)
                products = [[tap[chunk].T @ rows[chunk] for tap in taps] for chunk in _chunks(len(rows))]
                by_kernel = np.sum(products, axis=0).reshape(reverse.shape)
                self.gradients[name] = np.flip(by_kernel, spatial).swapaxes(-1, -2)
                flat = gradient.reshape(-1, gradient.shape[-1])
                self.gradients[f"{name}.bias"] = np.ones(len(flat), flat.dtype) @ flat
                return gradient if name == "stem" else _convolve(taps, reverse, gradient.shape)

            return output, backward

        return forward


def _taps(values: np.ndarray, kernel_rank: int) -> list[np.ndarray]:
    """Shifted views of one padded matrix, so that a convolution is a sum of at most three matrix products.

    A kernel of rank 2 mixes channels, one of rank 3 spans three slices, and one of rank 4 spans 3 x 3 pixels.
    """
    slices, height, width, channels = values.shape
    if kernel_rank == 2:
        return [values.reshape(-1, channels)]
    if kernel_rank == 3:
        padded = np.zeros((slices + 2, height * width, channels), values.dtype)
        padded[1:-1] = values.reshape(slices, -1, channels)
        return [padded[shift : shift + slices].reshape(-1, channels) for shift in range(3)]
    # One row of zeros serves as the padding of both slices beside it.
    lines = slices * (height + 1)
    padded = np.zeros((lines + 2, width + 2, channels), values.dtype)
    padded[1:-1].reshape(slices, height + 1, width + 2, channels)[:, :-1, 1:-1] = values
    triples = sliding_window_view(padded.reshape(lines + 2, -1), 3 * channels, axis=1)[:, ::channels].copy()
    return [triples[shift : shift + lines].reshape(-1, 3 * channels) for shift in range(3)]


def _rows(values: np.ndarray, kernel_rank: int) -> np.ndarray:
    """The values as a matrix whose rows line up with those of `_taps`."""
    if kernel_rank == 4:
        values = np.concatenate([values, np.zeros_like(values[:, :1])], axis=1)
    return values.reshape(-1, values.shape[-1])


def _convolve(taps: list[np.ndarray], kernel: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    matrices = np.ascontiguousarray(kernel).reshape(len(taps), -1, kernel.shape[-1])
    total = np.empty((len(taps[0]), kernel.shape[-1]), kernel.dtype)
    for rows in _chunks(len(total)):
        np.matmul(taps[0][rows], matrices[0], out=total[rows])
        for tap, matrix in zip(taps[1:], matrices[1:], strict=True):
            total[rows] += tap[rows] @ matrix
    return total.reshape(shape[0], -1, shape[2], kernel.shape[-1])[:, : shape[1]]


def _chunks(count: int) -> list[slice]:
    """Runs of rows short enough to stay in the processor's cache."""
    return [slice(start, start + CHUNK_ROWS) for start in range(0, count, CHUNK_ROWS)]


def _rectify(values: np.ndarray) -> tuple[np.ndarray, Backward]:
    active = values > 0
    return values * active, lambda gradient: gradient * active


def _added(layer: Layer) -> Layer:
    def forward(values: np.ndarray) -> tuple[np.ndarray, Backward]:
        change, backward = layer(values)
        return values + change, lambda gradient: gradient + backward(gradient)

    return forward


def _fold(values: np.ndarray, pool: tuple[int, int, int]) -> np.ndarray:
    """Each block of `pool` voxels becomes one voxel with all their channels."""
    coarse = [size // step for size, step in zip(values.shape, pool, strict=False)]
    blocks = values.reshape(coarse[0], pool[0], coarse[1], pool[1], coarse[2], -1)
    return blocks.transpose(0, 2, 4, 1, 3, 5).reshape(*coarse, -1)


def _unfold(values: np.ndarray, pool: tuple[int, int, int]) -> np.ndarray:
    blocks = values.reshape(*values.shape[:3], pool[0], pool[1], -1)
    fine = [size * step for size, step in zip(values.shape, pool, strict=False)]
    return blocks.transpose(0, 3, 1, 4, 2, 5).reshape(*fine, -1)

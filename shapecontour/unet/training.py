"""Training the two networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.unet import augmentation, views
from shapecontour.unet.augmentation import Example, Sample
from shapecontour.unet.network import ForwardPass, Networks, Weights, initial_weights, with_outputs
from shapecontour.unet.optimiser import Optimiser


@dataclass(frozen=True)
class Recipe:
    """The size of each new network, and how many augmented scans each network learns from."""

    search_widths: tuple[int, ...] = (12, 24, 32, 48)
    search_steps: int = 1600
    close_up_widths: tuple[int, ...] = (12, 28, 48, 64)
    close_up_steps: int = 2800
    pace: float = 1.0
    """A factor on the learning rate."""


# Trained weights take small steps, so that they keep what they know.
ADAPTING = Recipe(search_steps=400, close_up_steps=1000, pace=0.2)


def learn_networks(
    scans: Sequence[tuple[Image, Region, Region | None]], recipe: Recipe | None, start: Networks | None = None
) -> Steps[Networks]:
    """Train on scans, each with its gland and perhaps its transition zone, from the weights of `start` or anew."""
    recipe = recipe or (ADAPTING if start else Recipe())
    coarse, fine = [], []
    for done, outlined in enumerate(scans):
        yield Progress("Preparing the scans", 0.02 * done / len(scans))
        fine.append(Example.of(*outlined))
        coarse.append(fine[-1].downsample(views.SEARCH_SPACING))
    search = _learn(
        "Learning to find the gland",
        coarse,
        augmentation.search_sample,
        start.search if start else recipe.search_widths,
        recipe.search_steps,
        recipe.pace,
    )
    close_up = _learn(
        "Learning the gland's edge",
        fine,
        augmentation.close_up_sample,
        start.close_up if start else recipe.close_up_widths,
        recipe.close_up_steps,
        recipe.pace,
    )
    return Networks((yield from portion(search, 0.02, 0.16)), (yield from portion(close_up, 0.16, 1.0)))


def _learn(
    stage: str,
    examples: Sequence[Example],
    sample_from: Callable[[Example, np.random.Generator], Sample],
    start: Weights | tuple[int, ...],
    steps: int,
    pace: float,
) -> Steps[Weights]:
    """Minimises cross-entropy, which keeps probabilities honest. `start` is trained weights, or new ones' widths."""
    rng = np.random.default_rng(0)
    if isinstance(start, tuple):
        start = initial_weights(views.CHANNELS, start, rng)
        start["head.bias"] -= 3
    weights = with_outputs(start, 2 if any(example.zone_distance is not None for example in examples) else 1)
    optimiser = Optimiser(weights, steps, pace)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(steps // len(examples) + 1)])
    error = 0.0
    for step in range(steps):
        sample = sample_from(examples[order[step]], rng)
        run = ForwardPass(weights, sample.features, learning=True)
        gradient, answered = np.zeros_like(run.log_odds), np.s_[..., : sample.answers.shape[-1]]
        gradient[answered] = (expit(run.log_odds[answered]) - sample.answers) * sample.known / gradient[..., 0].size
        optimiser.step(run.backward(gradient))
        error += (float(np.abs(gradient).sum()) - error) / min(step + 1, 50)
        yield Progress(stage, step / steps, error)
    return {name: array.astype(np.float16).astype(np.float32) for name, array in weights.items()}

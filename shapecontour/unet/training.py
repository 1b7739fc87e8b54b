"""Training the networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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
    zone_steps: int = 1500
    pace: float = 1.0
    """A factor on the learning rate."""


# Trained weights take small steps, so that they keep what they know.
ADAPTING = Recipe(search_steps=400, close_up_steps=1000, zone_steps=1000, pace=0.2)


def learn_networks(
    scans: Sequence[tuple[Image, Region, Region | None]], recipe: Recipe | None, start: Networks | None = None
) -> Steps[Networks]:
    """Train on scans, each with its gland and perhaps its transition zone, from the weights of `start` or anew.

    If no scan has a zone, the start's network for zones is kept as it is. A new one starts from the close-up's weights.
    """
    recipe = recipe or (ADAPTING if start else Recipe())
    examples = []
    for done, outlined in enumerate(scans):
        yield Progress("Preparing the scans", 0.02 * done / len(scans))
        examples.append(Example.of(*outlined))
    fine = [replace(example, zone_distance=None) for example in examples]
    coarse = [example.downsample(views.SEARCH_SPACING) for example in fine]
    has_zones = any(zone is not None for _, _, zone in scans)
    gland_end, pace = 0.65 if has_zones else 1.0, recipe.pace

    first = start.search if start else recipe.search_widths
    steps = _learn("Learning to find the gland", coarse, augmentation.search_sample, first, recipe.search_steps, pace)
    search = yield from portion(steps, 0.02, 0.16)
    first = start.close_up if start else recipe.close_up_widths
    steps = _learn("Learning the gland's edge", fine, augmentation.close_up_sample, first, recipe.close_up_steps, pace)
    close_up = yield from portion(steps, 0.16, gland_end)
    zones = start.zones if start else None
    if has_zones:
        first = zones or close_up
        steps = _learn("Learning the zones", examples, augmentation.close_up_sample, first, recipe.zone_steps, pace)
        zones = yield from portion(steps, gland_end, 1.0)
    return Networks(search, close_up, zones)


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

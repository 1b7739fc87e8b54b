"""Training the networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.unet import views
from shapecontour.unet.augmentation import Example, Sample, close_up_sample, search_sample
from shapecontour.unet.loss import loss_gradient
from shapecontour.unet.network import DETAIL, TRANSITION, ForwardPass, Networks, Weights, initial_weights, with_outputs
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
ADAPTING = Recipe(search_steps=400, close_up_steps=1000, zone_steps=600, pace=0.2)


def learn_networks(
    scans: Sequence[tuple[Image, Region, Region | None]], recipe: Recipe | None, start: Networks | None = None
) -> Steps[Networks]:
    """Train on scans, each with its gland and perhaps its transition zone, from the weights of `start` or anew.

    All the scans have a zone, or none. Without any, the start's network for zones learns the gland and keeps its zones.
    A new one starts from the close-up's weights.
    """
    recipe, framing = recipe or (ADAPTING if start else Recipe()), start.zones_framing if start else DETAIL
    has_zones = bool(start and start.zones) or any(zone is not None for _, _, zone in scans)
    examples, detailed = [], []
    for done, (mri, outline, zone) in enumerate(scans):
        yield Progress("Preparing the scans", 0.02 * done / len(scans))
        examples.append(Example.of(mri, outline))
        detailed += [Example.of(mri, outline, zone, framing)] if has_zones else []
    coarse = [example.downsample(views.SEARCH_SPACING) for example in examples]
    gland_end, pace = 0.55 if has_zones else 1.0, recipe.pace

    first = start.search if start else recipe.search_widths
    steps = _learn("Learning to find the gland", coarse, search_sample, first, recipe.search_steps, pace)
    search = yield from portion(steps, 0.02, 0.16)
    first = start.close_up if start else recipe.close_up_widths
    steps = _learn("Learning the gland's edge", examples, close_up_sample, first, recipe.close_up_steps, pace)
    close_up = yield from portion(steps, 0.16, gland_end)
    if not has_zones:
        return Networks(search, close_up)
    first = with_outputs(start.zones if start and start.zones else close_up, 2)
    steps = _learn("Learning the finer detail", detailed, close_up_sample, first, recipe.zone_steps, pace)
    return Networks(search, close_up, (yield from portion(steps, gland_end, 1.0)), framing)


def _with_zones_from(teacher: Weights, sample: Sample) -> Sample:
    """Where no zones were drawn, a network learns those that it gave before, and so does not forget them."""
    transition = expit(ForwardPass(teacher, sample.features).log_odds[..., TRANSITION:])
    answers, known = [sample.answers, transition], [sample.known, sample.known * sample.answers]
    return Sample(sample.features, np.concatenate(answers, -1), np.concatenate(known, -1))


def _learn(
    stage: str,
    examples: Sequence[Example],
    sample_from: Callable[[Example, np.random.Generator], Sample],
    start: Weights | tuple[int, ...],
    steps: int,
    pace: float,
) -> Steps[Weights]:
    """`start` is trained weights, or new ones' widths."""
    rng = np.random.default_rng(0)
    if isinstance(start, tuple):
        start = initial_weights(views.CHANNELS, start, rng)
        start["head.bias"] -= 3
    weights = {name: array.copy() for name, array in start.items()}
    optimiser = Optimiser(weights, steps, pace)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(steps // len(examples) + 1)])
    error = 0.0
    for step in range(steps):
        sample = sample_from(examples[order[step]], rng)
        if sample.answers.shape[-1] < len(weights["head.bias"]):
            sample = _with_zones_from(start, sample)
        run = ForwardPass(weights, sample.features, learning=True)
        gradient = loss_gradient(run.log_odds, sample.answers, sample.known)
        optimiser.step(run.backward(gradient))
        error += (float(np.abs(gradient).sum()) - error) / min(step + 1, 50)
        yield Progress(stage, step / steps, error)
    return {name: array.astype(np.float16).astype(np.float32) for name, array in weights.items()}

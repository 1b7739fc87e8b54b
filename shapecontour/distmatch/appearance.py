"""What each patch is expected to show today, and how surely.

Most tissue looks as it did in training. Two places do not: the rectum's contents, and whatever lies on the bladder's
dome, which is fat on one day and a loop of bowel on the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from shapecontour.core.organs import BLADDER, RECTUM
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.motion import above_canal
from shapecontour.distmatch.patches import DEPTHS, SCALES
from shapecontour.distmatch.template import Template

ASSUMED_SPREAD_HU = 3.0
ASSUMED_SLIP_MM = 0.35
ASSUMED_DAYS = 3
"""How many days' worth of evidence the assumed spread counts for beside the spread seen in training."""
PLAIN_SHARE = 0.4
"""Noise is measured on this share of the patches, those that vary least."""
RECTAL_WALL_MM, STOOL_SPREAD_HU = 3.5, 55.0
BOWEL_HU, BOWEL_SPREAD_HU = 20.0, 32.0
FAT_SPREAD_HU = 20.0
"""Of the outermost patch on fat, since a layer of fat is often thin."""
EDGE_MM = 1.2
"""The blur of the sharpest edge that a CT shows."""
CAVITY_SPREAD_HU = 150.0
CAVITY_BONE_MM = 8.0
"""Bowel reaches down to the level of the bladder's centre, and to within this distance of bone."""
DOME_ODDS = (0.2, 1.0, 1.0)
"""That what lies on a site of the dome looks as in training, is fat, or is bowel."""


class Appearance(NamedTuple):
    """Of a set of patches."""

    quantiles: np.ndarray
    """In HU, shaped (quantile, depth, site)."""
    gradients: np.ndarray
    """In HU per millimetre, shaped (xyz, depth, site)."""
    variance: np.ndarray
    """Shaped (depth, site). It leaves out today's noise."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """For the patches of one scale."""

    usual: Appearance
    seen: np.ndarray
    """Whether any training scan covered the patch, shaped (depth, site)."""
    dome: np.ndarray
    """The sites on the bladder that bowel can reach."""
    alternatives: Appearance
    """For those sites, along a first axis: as in training, under fat, and under bowel."""


def expectation(
    template: Template, reference: Reference, scale: int, observations: Sequence[np.ndarray], shares: np.ndarray
) -> Expectation:
    """`shares` says how much each day's observations count for."""
    patches = template.patches[scale]
    mean, scatter, days = _pooled(observations, shares)
    cavity, dome = _in_cavity(template, reference, scale)
    loose = cavity * ~patches.on_surface * (1 - patches.inside.sum(-1)).clip(0)
    changing = (STOOL_SPREAD_HU * _in_lumen(template, scale)) ** 2 + (CAVITY_SPREAD_HU * loose) ** 2
    usual = Appearance(mean[:-3], mean[-3:], (_variance(mean[-3:], scatter, days) + changing).astype(np.float32))

    depths, blur = _depths(scale), max(SCALES[scale].blur, EDGE_MM)
    outside = ndtr(depths / blur) / ndtr(depths[-1] / blur)
    steepness = np.exp(-0.5 * (depths / blur) ** 2) / (blur * np.sqrt(2 * np.pi))
    trained = Appearance(*(part[..., dome] for part in usual))
    profile, normals = trained.quantiles.mean(0), patches.normals[dome].T[:, None]
    alternatives = [trained]
    for level, spread in ((reference.fat_hu, FAT_SPREAD_HU * outside**4), (BOWEL_HU, BOWEL_SPREAD_HU * outside)):
        change = level - profile[-1]
        gradients = normals * ((trained.gradients * normals).sum(0) + steepness * change)
        variance = _variance(gradients, scatter[0, dome], days[:, dome]) + spread**2
        alternatives.append(
            Appearance(np.broadcast_to(profile + outside * change, trained.quantiles.shape), gradients, variance)
        )
    stacked = Appearance(*(np.array(part, np.float32) for part in zip(*alternatives, strict=True)))
    return Expectation(usual, days > 0, dome, stacked)


def day_shares(finest: Sequence[np.ndarray]) -> np.ndarray:
    """How much each day's observations count for: in inverse proportion to its noise's variance, and at most 1.

    So cone-beam days do not blur what CT days have taught, and count in full where there are no others.
    """
    ranges = [(day[-4].astype(np.float32) - day[0]).ravel() for day in finest]
    noise = np.array([np.quantile(np.append(each[np.isfinite(each)], 0), PLAIN_SHARE) for each in ranges])
    variances = noise**2 + ASSUMED_SPREAD_HU**2
    return np.asarray(variances.min() / variances)


def _pooled(observations: Sequence[np.ndarray], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's mean over the days that saw it, its quantiles' summed squared deviations, and the count of days."""
    stack = np.array(observations, np.float32)
    weights = np.isfinite(stack[:, :1]) * shares.astype(np.float32)[:, None, None, None]
    stack[np.isnan(stack)] = 0
    days = weights.sum(0)[0]
    mean = (weights * stack).sum(0) / days.clip(1e-6)
    return mean, (weights * (stack[:, :-3] - mean[:-3]) ** 2).sum(0).mean(0), days


def _variance(gradients: np.ndarray, scatter: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The assumed and the trained spread together, widened for how little a few days say of the mean."""
    assumed, days = ASSUMED_SPREAD_HU**2 + ASSUMED_SLIP_MM**2 * (gradients**2).sum(0), days.clip(1)
    return np.asarray((ASSUMED_DAYS * assumed + scatter) / (ASSUMED_DAYS + days - 1) * (1 + 3 / days))


def _depths(scale: int) -> np.ndarray:
    return SCALES[scale].depth_step * np.array(DEPTHS)[:, None]


def _in_lumen(template: Template, scale: int) -> np.ndarray:
    """The share of each patch that lies within the rectal wall. The anal canal is empty."""
    patches = template.patches[scale]
    if RECTUM not in template.organs:
        return np.zeros(patches.inside.shape[:2])
    rectum = template.organs.index(RECTUM)
    under_wall = ndtr((-_depths(scale) - RECTAL_WALL_MM) / SCALES[scale].blur)
    inside = np.where(patches.on_surface & (patches.owner == rectum), under_wall, patches.inside[..., rectum] ** 2)
    return np.asarray(inside * above_canal(template.meshes[rectum], patches.sites) ** 2)


def _in_cavity(template: Template, reference: Reference, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether bowel can reach each site, and which of those sites are on the bladder."""
    patches, bladder = template.patches[scale], template.bladder_among(template.meshes)
    if bladder is None:
        return np.zeros(len(patches.owner), bool), np.empty(0, int)
    cavity = patches.sites[:, 2] > bladder.centroid[2]
    cavity &= reference.bone_distance.sample(patches.sites) > CAVITY_BONE_MM
    return cavity, np.flatnonzero(cavity & patches.on_surface & (patches.owner == template.organs.index(BLADDER)))

"""The published appearance: densities of standardised intensities inside and outside the gland."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapecontour.geometry.filters import bias_corrected
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.linked.shapes import MRI

SPACING = np.array([3.0, 1.25, 1.25])
REACH_MM = np.array([45.0, 50.0, 50.0])
OFFSET_MM = 10.0
SURROUNDINGS_MM = 6.0
BIAS_MM = 25.0
NOISE_MM = 1.0
PERCENTILES = (1, 10, 20, 30, 40, 50, 60, 70, 80, 90, 99)
BINS = 8


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The part of a scan around the gland. An MRI is corrected for bias field."""

    image: Image
    seen: np.ndarray

    @classmethod
    def of(cls, scan: Image, centre: np.ndarray, modality: str) -> Neighbourhood:
        scan = scan.upright()
        scan = scan.crop(scan.grid.box_around(centre, 1.8 * REACH_MM.max())).downsample(SPACING, excess=0.01)
        grid = Grid.covering(centre, SPACING, REACH_MM, scan.grid.directions)
        image, seen = scan.resampled(grid), scan.grid.padded(1).contains(grid.points())
        return cls(bias_corrected(image, BIAS_MM, seen) if modality == MRI else image, seen)

    def landmarks(self) -> np.ndarray:
        return np.percentile(self.image.values[self.seen], PERCENTILES)


@dataclass(frozen=True, eq=False)
class Densities:
    template: np.ndarray | None
    """The intensities that a scan's percentiles are mapped to; None for CT, whose units are absolute."""
    edges: np.ndarray
    offset_mm: float
    log_ratio: np.ndarray
    """Log of inside over outside density, each times its prior, by the bins of a voxel and four offset neighbours."""

    @classmethod
    def of(cls, parts: Sequence[Neighbourhood], masks: Sequence[np.ndarray], modality: str) -> Densities:
        template = np.mean([part.landmarks() for part in parts], 0) if modality == MRI else None
        images = [_standardised(part, template) for part in parts]
        pooled = np.concatenate([image.values[part.seen][::7] for image, part in zip(images, parts, strict=True)])
        edges = np.quantile(pooled, np.arange(1, BINS) / BINS)
        counts = np.zeros((2, BINS**5))
        for image, part, mask in zip(images, parts, masks, strict=True):
            cells = _cells(image, edges, OFFSET_MM)
            domain = part.seen & (ndimage.distance_transform_edt(~mask, image.grid.spacing) <= SURROUNDINGS_MM)
            for total, side in zip(counts, (mask, ~mask), strict=True):
                total += np.bincount(cells[side & domain], minlength=BINS**5) / domain.sum()
        inside, outside = (ndimage.gaussian_filter(total.reshape((BINS,) * 5), 0.6) for total in counts)
        ratio = (inside + 0.01 * inside.mean()) / (outside + 0.01 * outside.mean())
        return cls(template, edges, OFFSET_MM, np.log(ratio).astype(np.float16))

    def log_odds(self, part: Neighbourhood) -> Image:
        image = _standardised(part, self.template)
        ratios = self.log_ratio.ravel()[_cells(image, self.edges, self.offset_mm)].astype(np.float32)
        return image.with_values(ratios * part.seen).smoothed(1.5)


def _standardised(part: Neighbourhood, template: np.ndarray | None) -> Image:
    values = part.image.values if template is None else np.interp(part.image.values, part.landmarks(), template)
    return part.image.with_values(values).smoothed(NOISE_MM)


def _cells(image: Image, edges: np.ndarray, offset_mm: float) -> np.ndarray:
    bins = np.digitize(image.values, edges)
    cells = bins
    for axis in (1, 2):
        for side in (-1, 1):
            shifted = np.arange(bins.shape[axis]) + side * round(offset_mm / image.grid.spacing[axis])
            cells = cells * (len(edges) + 1) + bins.take(shifted, axis, mode="clip")
    return cells

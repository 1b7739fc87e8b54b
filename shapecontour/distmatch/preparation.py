"""A day's scan made comparable with the model's first: aligned on bone, in Hounsfield units, and without shading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapecontour.core.checks import FEWEST_SLICES
from shapecontour.distmatch.bone import Alignment, Reference
from shapecontour.distmatch.overview import BLOCK_EXCESS, Overview
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.shading import Shading, shading_of
from shapecontour.distmatch.streaks import destreaked
from shapecontour.geometry.filters import enlarged
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import bounding_box
from shapecontour.geometry.mesh import Mesh

REACH_MM = 45.0
PADDING_AS_HU = 30
"""No patch is read in the padding. As soft tissue it passes for neither gas nor bone, and blurs into little."""


@dataclass(frozen=True, eq=False)
class AlignedScan:
    """Every image here is in the model's frame."""

    scan: Image
    """With its values as they were given."""
    alignment: Alignment
    overview: Overview
    shading: Shading | None = None
    """On the scan's own grey scale."""
    reference: Reference | None = None
    """What the shading was measured against."""

    @property
    def is_cone_beam(self) -> bool:
        return bool(self.shading and self.shading.is_uneven)

    @property
    def is_calibrated(self) -> bool:
        """Whether the scan's own values are taken as Hounsfield units."""
        return not (self.shading and self.shading.offset.values.any())

    def near(self, meshes: Sequence[Mesh]) -> Image:
        """The part that a fit from these surfaces can reach, in HU."""
        box = self.scan.grid.box_around(np.concatenate([mesh.vertices for mesh in meshes]), REACH_MM)
        part = self.scan.crop(box).downsample(SCALES[-1].voxel, BLOCK_EXCESS)
        if self.shading and self.reference:
            part = destreaked(self.shading.removed_from(part), self.overview.image, self.reference)
        scanned = enlarged(self.overview.scanned, part.grid)
        part = part.with_values(np.where(scanned, part.values, np.float32(PADDING_AS_HU)))
        # Without its wholly padded slices, a padded scan blurs as a cropped one does.
        return part.crop(bounding_box(scanned)) if scanned.any() else part


def first_scan(scan: Image) -> AlignedScan:
    return AlignedScan(scan, Alignment(np.eye(4), 1.0), Overview.of(scan))


def aligned_scan(scan: Image, reference: Reference, same_patient: bool = True) -> AlignedScan:
    """Another patient's scan cannot be compared with the reference voxel by voxel, so it keeps its values."""
    given = Overview.of(scan)
    rough, overview = reference.align_roughly(given)
    box = reference.part_of(overview, rough)
    if not same_patient or min(box.image.grid.shape) < FEWEST_SLICES:
        alignment = reference.refine(rough, box)
        return AlignedScan(scan.moved(alignment.to_model), alignment, given.moved(alignment.to_model))
    today = box.image.moved(rough.to_model)
    shading = shading_of(today, box.scanned.values, reference)
    alignment = reference.refine(rough, box.with_values(shading.removed_from(today).values))
    to_model = alignment.to_model
    slope, intercept = overview.grey_scale
    offset = shading.offset.with_values((shading.offset.values - intercept) / slope).moved(
        to_model @ np.linalg.inv(rough.to_model)
    )
    shading = Shading(shading.gain / slope, offset, shading.is_uneven)
    if shading.is_negligible(reference.part_of(given, rough).image.moved(to_model)):
        shading = Shading(1.0, offset.with_values(np.zeros_like(offset.values)))
    return AlignedScan(scan.moved(to_model), alignment, overview.moved(to_model), shading, reference)

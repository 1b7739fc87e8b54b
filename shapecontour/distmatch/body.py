"""The patient's outline on a day's scan."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, bounding_box
from shapecontour.geometry.masks import commonest_part, joined_to_edge

PIXEL_MM = 3.0
AIR_BELOW_TISSUE = 1100
"""Padding may lie far below air, so air is taken to be no darker than this."""
SKIN_SHARE = 0.55
"""Where the skin lies on the grey scale, from air to soft tissue."""
COUCH_PIXELS = 3
"""Whatever is thinner than this within a slice is a couch, a mask or a wire."""


def body_outline(scan: Image, in_tissue: np.ndarray) -> LevelSet:
    """The one solid that holds `in_tissue`, points of soft tissue, which also set the grey scale."""
    upright = scan.upright()
    image = upright.downsample((0.0, PIXEL_MM, PIXEL_MM), excess=0.2)
    tissue = float(np.median(image.sample(in_tissue)))
    air = max(float(np.percentile(image.values[:, ::4, ::4], 1)), tissue - AIR_BELOW_TISSUE)
    skin = air + SKIN_SHARE * (tissue - air)
    dense, square = image.values > skin, (1, COUCH_PIXELS, COUCH_PIXELS)
    pieces, _ = ndimage.label(ndimage.minimum_filter(dense, square, mode="nearest"))
    core = commonest_part(pieces, image.with_values(pieces).sample(in_tissue, order=0))
    box = image.grid.box_around(image.grid.crop(bounding_box(core)).corners(), 4 * PIXEL_MM)
    image, body = image.crop(box), ndimage.maximum_filter(core[box], square)

    filled = ~joined_to_edge(~body)
    # The mask decides the side, and the scan's own values place the skin between two pixels.
    contrast = np.clip(np.abs(image.values - np.float32(skin)), 1, tissue - skin)
    return LevelSet(image.with_values(np.where(filled, -contrast, contrast)))

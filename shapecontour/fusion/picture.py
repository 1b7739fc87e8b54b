"""A fusion's page for the record: a checkerboard, the CT's bone edges on the MRI, and its figures."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from PIL import Image as Pillow
from PIL import ImageDraw
from scipy import ndimage

from shapecontour.core.organs import PROSTATE
from shapecontour.fusion.gland import AtGland
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import CT_WINDOW, Image
from shapecontour.io.pictures import PANEL_PIXELS, VIEWS, cut_panel

WIDTH_MM = 200.0
SQUARE_PIXELS = 50
BONE_HU, SMALLEST_BONE_MM2 = 200.0, 20.0
BONE_COLOUR = (255, 200, 40)
LINE_PIXELS, LINE_CHARACTERS = 22, 155


def draw_fusion(transform: sitk.Transform, mri: Image, ct: Image, gland: AtGland, lines: Sequence[str]) -> Pillow.Image:
    """Three cuts through the gland, each as a checkerboard and with bone edges, over the `lines` of text."""
    lines = [part for line in lines for part in textwrap.wrap(line, LINE_CHARACTERS)]
    picture = Pillow.new("RGB", (PANEL_PIXELS * len(VIEWS), 2 * PANEL_PIXELS + LINE_PIXELS * len(lines) + 14))
    centre, pixel = gland.on_ct.centroid, WIDTH_MM / PANEL_PIXELS
    mri_window = np.percentile(mri.values[:, ::4, ::4], [1, 99.5])
    is_mri_square = (np.indices((PANEL_PIXELS, PANEL_PIXELS)) // SQUARE_PIXELS).sum(0) % 2 == 1
    outlined = [(gland.on_ct, PROSTATE.colour, 1)] if gland.is_outlined else []
    for column, (title, directions) in enumerate(VIEWS.items()):
        plane = Grid((1, *is_mri_square.shape), centre - WIDTH_MM / 2 * directions[1:].sum(0), directions * pixel)
        hounsfield, signal = (
            ct.resampled(plane, outside=-1000).values[0],
            mri.resampled(plane, transform, np.nan).values[0],
        )
        is_seen = np.isfinite(signal)
        on_ct, on_mri = np.interp(hounsfield, CT_WINDOW, (0, 255)), np.interp(signal, mri_window, (0, 255))
        edged = np.repeat(np.where(is_seen, on_mri, 0)[..., None], 3, 2)
        edged[_bone_edges(hounsfield, pixel)] = BONE_COLOUR
        panels = {"checkerboard": np.where(is_mri_square & is_seen, on_mri, on_ct), "CT's bone edges on the MRI": edged}
        for row, (name, pixels) in enumerate(panels.items()):
            panel = cut_panel(pixels, plane, f"{title}: {name}", outlined)
            picture.paste(panel, (column * PANEL_PIXELS, row * PANEL_PIXELS))
    pen = ImageDraw.Draw(picture)
    for number, line in enumerate(lines):
        colour = BONE_COLOUR if line.startswith("CHECK") else "white"
        pen.text((8, 2 * PANEL_PIXELS + 8 + number * LINE_PIXELS), line, colour, font_size=15)
    return picture


def _bone_edges(hounsfield: np.ndarray, pixel_mm: float) -> np.ndarray:
    bone = ndimage.binary_fill_holes(ndimage.gaussian_filter(hounsfield, 0.7 / pixel_mm) > BONE_HU)
    labels, _ = ndimage.label(bone)
    bone &= np.bincount(labels.ravel())[labels] * pixel_mm**2 >= SMALLEST_BONE_MM2
    return np.asarray(bone & ~ndimage.binary_erosion(bone, border_value=1))

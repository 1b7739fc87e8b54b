"""A picture of contours on three cuts through a scan."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from shapecontour.core.organs import colour_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import CT_WINDOW, Image, in_hounsfield_units
from shapecontour.io.output import atomic_write

PANEL_PIXELS = 400
# Each view's normal, downward and rightward directions.
VIEWS = {
    "Axial": np.array([[0.0, 0, 1], [0, 1, 0], [1, 0, 0]]),
    "Sagittal": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "Coronal": np.array([[0.0, 1, 0], [0, 0, -1], [1, 0, 0]]),
}


def draw_contours(image: Image, structures: Sequence[Structure], references: Sequence[Structure] = ()) -> Pillow.Image:
    """`structures` in colour over `references` in white, cut through the first reference, or the first structure."""
    drawn = [(each, (255, 255, 255), 1) for each in references]
    drawn += [(each, colour_of(each, position), 2) for position, each in enumerate(structures)]
    drawn = [entry for entry in drawn if not entry[0].region.is_empty]
    points = np.concatenate([each.region.surface().vertices for each, *_ in drawn] or [image.grid.corners()])
    middle, width = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0).max() + 40
    focus = drawn[0][0].region.centroid if drawn else middle
    around = image.crop(image.grid.box_around(middle + np.array([[-1], [1]]) * width / 2, 5.0))
    is_ct = image.source.modality == "CT" or (not image.source.modality and in_hounsfield_units(around.values))
    low, high = CT_WINDOW if is_ct else np.percentile(around.values, [1, 99.5])

    picture = Pillow.new("RGB", (PANEL_PIXELS * len(VIEWS), PANEL_PIXELS))
    for column, (title, directions) in enumerate(VIEWS.items()):
        normal = directions[0]
        corner = middle + normal * ((focus - middle) @ normal) - width / 2 * directions[1:].sum(0)
        plane = Grid((1, PANEL_PIXELS, PANEL_PIXELS), corner, directions * width / PANEL_PIXELS)
        grey = np.interp(around.resampled(plane, outside=low).values[0], (low, high), (0, 255))
        panel = Pillow.fromarray(grey.astype(np.uint8)).convert("RGB")
        pen = ImageDraw.Draw(panel)
        for structure, colour, thickness in drawn:
            for loop in structure.region.surface().outlines(normal, np.array([focus @ normal]))[0]:
                pen.line(plane.to_indices([*loop, loop[0]])[:, :0:-1].ravel().tolist(), colour, thickness)
        pen.text((8, 6), title, "white", font_size=15, stroke_width=2, stroke_fill="black")
        picture.paste(panel, (column * PANEL_PIXELS, 0))
    return picture


def jpeg_bytes(picture: Pillow.Image) -> bytes:
    """Colour keeps its full resolution, or thin contours would fade to grey."""
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=80, subsampling=0)
    return stream.getvalue()


def write_picture(picture: Pillow.Image, path: Path, overwrite: bool = False) -> None:
    with atomic_write(path, overwrite) as draft:
        picture.save(draft, "PNG")

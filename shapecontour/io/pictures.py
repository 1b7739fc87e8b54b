"""A picture of contours on three cuts through a scan."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from shapecontour.core.organs import colour_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image, ct_window, in_hounsfield_units
from shapecontour.geometry.mesh import Mesh
from shapecontour.io.output import atomic_write

PANEL_PIXELS = 400
LEGEND_COLUMNS, LEGEND_ROW_PIXELS, LONGEST_LEGEND_NAME = 5, 22, 26
WHITE = (255, 255, 255)
# Each view's normal, downward and rightward directions.
VIEWS = {
    "Axial": np.array([[0.0, 0, 1], [0, 1, 0], [1, 0, 0]]),
    "Sagittal": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "Coronal": np.array([[0.0, 1, 0], [0, 0, -1], [1, 0, 0]]),
}


def draw_contours(
    image: Image,
    structures: Sequence[Structure],
    references: Sequence[Structure] = (),
    reference_name: str = "Reference",
    framed: int | None = None,
) -> Pillow.Image:
    """`structures` in colour over `references` in white, with a legend and the scan's date.

    The cuts go through the first reference, and show all the references and the first `framed` structures. If `framed`
    is given, they go through the first structure.
    """
    coloured = [(each, colour_of(each, position), 2) for position, each in enumerate(structures)]
    styled = (*((each, WHITE, 1) for each in references), *coloured)
    drawn = [
        (each.region.surface(), colour, thickness) for each, colour, thickness in styled if not each.region.is_empty
    ]
    shown = (*references, *structures) if framed is None else (*structures[:framed], *references)
    shown = tuple(each for each in shown if not each.region.is_empty)
    points = np.concatenate([each.region.surface().vertices for each in shown] or [image.grid.corners()])
    middle, width = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0).max() + 40
    focus = shown[0].region.centroid if shown else middle
    around = image.crop(image.grid.box_around(middle + np.array([[-1], [1]]) * width / 2, 5.0))
    is_ct = image.source.modality == "CT" or (not image.source.modality and in_hounsfield_units(around.values))
    low, high = ct_window(around.values) if is_ct else np.percentile(around.values, [1, 99.5])

    entries = [(each.name, colour) for each, colour, _ in coloured if not each.region.is_empty]
    legend = _legend(image.source.iso_date, [*entries, *([(reference_name, WHITE)] if references else [])])
    picture = Pillow.new("RGB", (legend.width, PANEL_PIXELS + legend.height))
    picture.paste(legend, (0, PANEL_PIXELS))
    for column, (title, directions) in enumerate(VIEWS.items()):
        normal = directions[0]
        corner = middle + normal * ((focus - middle) @ normal) - width / 2 * directions[1:].sum(0)
        plane = Grid((1, PANEL_PIXELS, PANEL_PIXELS), corner, directions * width / PANEL_PIXELS)
        grey = np.interp(around.resampled(plane, outside=low).values[0], (low, high), (0, 255))
        picture.paste(cut_panel(grey, plane, title, drawn), (column * PANEL_PIXELS, 0))
    return picture


def cut_panel(
    pixels: np.ndarray, plane: Grid, title: str, outlined: Iterable[tuple[Mesh, tuple[int, int, int] | None, int]]
) -> Pillow.Image:
    """One cut's grey or coloured pixels under a title, with each mesh's outline in its colour and thickness."""
    panel, normal = Pillow.fromarray(pixels.astype(np.uint8)).convert("RGB"), plane.directions[0]
    pen = ImageDraw.Draw(panel)
    for mesh, colour, thickness in outlined:
        for loop in mesh.outlines(normal, np.array([plane.origin @ normal]))[0]:
            pen.line(plane.to_indices([*loop, loop[0]])[:, :0:-1].ravel().tolist(), colour, thickness)
    pen.text((8, 6), title, "white", font_size=15, stroke_width=2, stroke_fill="black")
    return panel


def _legend(date: str, entries: Sequence[tuple[str, tuple[int, int, int]]]) -> Pillow.Image:
    cells = [*([(f"Scan of {date}", None)] if date else []), *entries]
    width = PANEL_PIXELS * len(VIEWS)
    legend = Pillow.new("RGB", (width, LEGEND_ROW_PIXELS * math.ceil(len(cells) / LEGEND_COLUMNS) + 8))
    pen = ImageDraw.Draw(legend)
    for number, (name, colour) in enumerate(cells):
        row, column = divmod(number, LEGEND_COLUMNS)
        left, top = 8 + column * width // LEGEND_COLUMNS, 6 + row * LEGEND_ROW_PIXELS
        if colour:
            pen.line([left, top + 9, left + 18, top + 9], colour, 3)
        pen.text((left + (26 if colour else 0), top), name[:LONGEST_LEGEND_NAME], "white", font_size=14)
    return legend


def jpeg_bytes(picture: Pillow.Image) -> bytes:
    """Colour keeps its full resolution, or thin contours would fade to grey."""
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=80, subsampling=0)
    return stream.getvalue()


def write_picture(picture: Pillow.Image, path: Path, overwrite: bool = False) -> None:
    with atomic_write(path, overwrite) as draft:
        picture.save(draft, "PNG")

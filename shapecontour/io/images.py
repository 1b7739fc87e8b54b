"""Reading a scan from a DICOM series or from any 3D file that SimpleITK reads."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import scipy
import SimpleITK as sitk

from shapecontour.errors import InputError, known_as, public
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.dicom.pixels import AIR_HU, read_frames
from shapecontour.io.dicom.series import Series, find_series, series_of_files
from shapecontour.io.dicom.stack import Stack, arrange
from shapecontour.io.limits import require_plausible_grid, require_voxel_count
from shapecontour.io.text import require_file
from shapecontour.io.volumes import read_volume

Scan: TypeAlias = "str | Path | Image | sitk.Image"


@public
def read_image(path: Scan, series: str | None = None, *, preferred: Iterable[str] = (), pixels: bool = True) -> Image:
    """Read a scan.

    Args:
        path: A DICOM folder, one of its files or a 3D image file. An image that is in memory already is taken as it is.
        series: The number or UID of the series to read from a folder that holds several.
        preferred: Series, slice or frame-of-reference UIDs that choose among several when `series` does not.
        pixels: False leaves a DICOM series blank, for a job that needs only its geometry.
    """
    if isinstance(path, Image):
        require_plausible_grid(path.grid, path.source.name)
        return path
    if isinstance(path, sitk.Image):
        image = image_in_memory(path)
    elif not isinstance(path, str | Path):
        raise InputError(f"A {type(path).__name__} is not a scan.", "Give a path or a SimpleITK image.")
    else:
        if not (path := Path(path)).is_dir():
            require_file(path, "a DICOM folder or a 3D image file")
        if path.is_dir() or is_dicom(path):
            return read_series(find_series(path, series, preferred), pixels)
        image, _ = read_volume(path, "a scan")
    if image.values.ndim != 3:
        raise InputError(
            f"{image.source.name} has several values for each voxel, as a colour image, a displacement field or a "
            "layered segmentation has.",
            "Choose a single grey-scale scan.",
        )
    return _unsheared(image)


def read_optional(scan: Scan | None, series: str | None = None, role: str = "") -> Image | None:
    """One of a job's several scans, each of which has an option like `mri_series` for its `role`."""
    with known_as("series", f"{role}_series"):
        return None if scan is None else read_image(scan, series)


def image_in_memory(image: sitk.Image) -> Image:
    if image.GetDimension() != 3:
        raise InputError(f"The SimpleITK image is {image.GetDimension()}D.", "Give a single 3D volume.")
    taken = Image.from_sitk(image, Source("the SimpleITK image"))
    require_plausible_grid(taken.grid, "The SimpleITK image")
    return taken


def _unsheared(image: Image) -> Image:
    """A file converted from a tilted gantry may keep the shear in its axes."""
    _, down, across = directions = image.grid.directions
    if np.abs(directions @ directions.T - np.eye(3)).max() < 1e-3:
        return image
    normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
    spacing = [abs(image.grid.axes[0] @ normal), *image.grid.spacing[1:]]
    grid = Grid.covering(image.grid.corners(), spacing, directions=np.array([normal, np.cross(normal, across), across]))
    require_voxel_count(grid.shape, image.source.name)
    return image.resampled(grid, outside=float(image.values.min()))


def read_dicom_files(files: Iterable[Path], name: str = "the scan") -> Image:
    return read_series(series_of_files(files, name))


def read_series(series: Series, pixels: bool = True) -> Image:
    stack = arrange(series)
    if not pixels:
        return Image(np.broadcast_to(np.int16(0), stack.grid.shape), stack.grid, stack.source)
    values = read_frames(stack.frames)
    return Image(values if stack.is_even else _onto_even_grid(values, stack), stack.grid, stack.source)


def _onto_even_grid(values: np.ndarray, stack: Stack) -> np.ndarray:
    """Each grid slice, blended from the two frames around it, each shifted to where it really lies."""
    grid = stack.grid
    corners = grid.to_indices([frame.position for frame in stack.frames]).round(2)
    outside = AIR_HU if stack.source.modality == "CT" else 0

    def placed(frame: int) -> np.ndarray:
        if values.shape[1:] == grid.shape[1:] and not corners[frame, 1:].any():
            return values[frame]
        return scipy.ndimage.affine_transform(
            values[frame], np.eye(2), -corners[frame, 1:], grid.shape[1:], np.float32, 1, "grid-constant", outside
        )

    even = np.empty(grid.shape, np.float32)
    for index, at in enumerate(np.interp(np.arange(grid.shape[0]), corners[:, 0], np.arange(len(corners)))):
        below, share = int(at), at % 1
        even[index] = (1 - share) * placed(below) + share * placed(below + 1) if share else placed(below)
    return even

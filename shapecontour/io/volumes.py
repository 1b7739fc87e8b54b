"""NRRD, NIfTI and the other voxel files that SimpleITK reads."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image, Source
from shapecontour.io.limits import require_voxel_count
from shapecontour.io.output import whole_file


def read_volume(path: Path) -> tuple[Image, dict[str, str]]:
    """The image, with any components on a last axis, and its header's fields."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        require_voxel_count((*size, reader.GetNumberOfComponents()), path)
        if len(size) < 3 or any(extent > 1 for extent in size[3:]):
            raise InputError(f"{path} is a {len(size)}D image. Choose a single 3D volume.")
        reader.SetExtractSize([*size[:3], *[0] * len(size[3:])] if len(size) > 3 else [])
        volume = reader.Execute()
    except RuntimeError as error:
        raise InputError(
            f"{path} is truncated, damaged or not an image. Give DICOM, NRRD, NIfTI or MetaImage."
        ) from error
    image = Image.from_sitk(volume, Source(str(path), (path,)))
    return image, {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def write_volume(
    values: np.ndarray, grid: Grid, path: Path, fields: Mapping[str, str] | None = None, overwrite: bool = False
) -> None:
    volume = Image(values, grid).to_sitk()
    for key, value in (fields or {}).items():
        volume.SetMetaData(key, value)
    with whole_file(path, overwrite) as draft:
        sitk.WriteImage(volume, str(draft), True, 1)

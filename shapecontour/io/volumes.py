"""NRRD, NIfTI and the other voxel files that SimpleITK reads."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io import nifti
from shapecontour.io.itk_paths import readable, scratch_file
from shapecontour.io.kinds import wrong_kind
from shapecontour.io.limits import require_plausible_grid, require_voxel_count
from shapecontour.io.output import atomic_write
from shapecontour.io.voxel_files import data_files, require_whole

AS_ANOTHER_FORMAT = "Export it again as DICOM, NRRD or NIfTI."


def read_volume(path: Path, wanted: str = "a 3D image") -> tuple[Image, dict[str, str]]:
    """The image, with any components on a last axis, and its header's fields. `wanted` is for the refusal."""
    source = Source(str(path), tuple(dict.fromkeys([path, *data_files(path)])))
    if missing := [file for file in source.files if not file.is_file()]:
        raise InputError(f"{path} is only part of an image, and {missing[0]} is missing.", "Copy both together.")
    try:
        values, grid, fields = _read_nifti(header) if (header := nifti.Nifti.at(path)) else _read_with_itk(path)
    except (RuntimeError, EOFError, OSError, ValueError, LookupError, OverflowError, zlib.error) as error:
        raise wrong_kind(path, wanted, f"Choose {wanted}.") or InputError(
            f"{path} is truncated, damaged or of an unknown kind.", AS_ANOTHER_FORMAT
        ) from error
    require_plausible_grid(grid, path)
    return Image(values, grid, source), fields


def header_fields(path: Path) -> dict[str, str]:
    """Without reading any voxels. A file that ITK cannot open has none."""
    reader = sitk.ImageFileReader()
    with suppress(RuntimeError, OSError), readable(path) as opened:
        reader.SetFileName(str(opened))
        reader.ReadImageInformation()
        return fields_of(reader)
    return {}


def fields_of(header: sitk.Image | sitk.ImageFileReader) -> dict[str, str]:
    # Header text that is not UTF-8 arrives as surrogates, which cannot be printed, written or asked for.
    keys = [key for key in header.GetMetaDataKeys() if key.isascii()]
    return {key: header.GetMetaData(key).encode(errors="replace").decode() for key in keys}


def with_fields(volume: sitk.Image, fields: Mapping[str, str]) -> sitk.Image:
    for key, value in fields.items():
        volume.SetMetaData(key, " ".join(value.splitlines()))
    return volume


def write_volume(
    values: np.ndarray, grid: Grid, path: Path, fields: Mapping[str, str] | None = None, overwrite: bool = False
) -> None:
    """As NRRD if `path` ends so, and otherwise as NIfTI."""
    volume, is_nrrd = with_fields(Image(values, grid).to_sitk(), fields or {}), path.suffix.lower() == ".nrrd"
    with atomic_write(path, overwrite) as draft, scratch_file(".nrrd" if is_nrrd else ".nii") as written:
        try:
            sitk.WriteImage(volume, str(written), True, 1)
        except RuntimeError as error:
            raise OSError("only part of it reached the disk") from error
        content = written.read_bytes()
        # ITK reports success after writing to a full disk. A whole gzip stream ends with its unpacked length.
        size = int.from_bytes(content[-4:], "little") if is_nrrd else len(content) - nifti.HEADER_BYTES - 4
        if (size - values.nbytes) % 2**32:
            raise OSError("only part of it reached the disk")
        content = content if is_nrrd else nifti.with_extension(content, fields or {})
        draft.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content)


def _read_nifti(header: nifti.Nifti) -> tuple[np.ndarray, Grid, dict[str, str]]:
    _require_one_volume(header.sizes[:4], header.sizes, header.path)
    if not header.grid and header.size != nifti.HEADER_BYTES:
        raise InputError(f"{header.path} has neither an sform nor a qform, and so no position.", AS_ANOTHER_FORMAT)
    values, fields = header.read()
    return values, header.grid or _read_with_itk(header.path)[1], fields


def _read_with_itk(path: Path) -> tuple[np.ndarray, Grid, dict[str, str]]:
    reader = sitk.ImageFileReader()
    with readable(path) as opened:
        reader.SetFileName(str(opened))
        reader.ReadImageInformation()
        size = reader.GetSize()
        _require_one_volume(size, (*size, reader.GetNumberOfComponents()), path)
        reader.SetExtractSize([*size[:3], *[0] * len(size[3:])] if len(size) > 3 else [])
        image = Image.from_sitk(reader.Execute())
        if image.values.dtype.kind == "c":
            raise InputError(f"{path} holds complex numbers.", "Choose a single grey-scale volume.")
        require_whole(opened, reader.GetImageIOFromFileName(str(opened)), image.values)
    return image.values, image.grid, fields_of(reader)


def _require_one_volume(size: Sequence[int], with_components: Sequence[int], path: Path) -> None:
    require_voxel_count(with_components, path)
    if len(size) < 3 or any(extent > 1 for extent in size[3:]):
        raise InputError(f"{path} is a {len(size)}D image.", "Choose a single 3D volume.")

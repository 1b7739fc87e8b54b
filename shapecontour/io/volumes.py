"""NRRD, NIfTI and the other voxel files that SimpleITK reads."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io import nifti
from shapecontour.io.limits import require_voxel_count
from shapecontour.io.output import atomic_write

NIFTI_HEADER_BYTES = 352
GZIP_MAGIC = b"\x1f\x8b"


def read_volume(path: Path) -> tuple[Image, dict[str, str]]:
    """The image, with any components on a last axis, and its header's fields."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        require_voxel_count((*size, reader.GetNumberOfComponents()), path)
        if len(size) < 3 or any(extent > 1 for extent in size[3:]):
            raise InputError(f"{path} is a {len(size)}D image.", "Choose a single 3D volume.")
        reader.SetExtractSize([*size[:3], *[0] * len(size[3:])] if len(size) > 3 else [])
        fields = fields_of(reader)
        if fields.get("nifti_type") == "1":
            _require_bytes(path, int(float(fields["vox_offset"])) + math.prod(size) * int(fields["bitpix"]) // 8)
            fields |= nifti.extension_fields(path)
        volume = reader.Execute()
    except (RuntimeError, EOFError, OSError, zlib.error) as error:
        raise InputError(
            f"{path} is truncated, damaged or of an unknown kind.", "Export it again as DICOM, NRRD or NIfTI."
        ) from error
    return Image.from_sitk(volume, Source(str(path), (path,))), fields


def fields_of(header: sitk.Image | sitk.ImageFileReader) -> dict[str, str]:
    # Header text that is not UTF-8 arrives as surrogates, which cannot be printed or written.
    return {key: header.GetMetaData(key).encode(errors="replace").decode() for key in header.GetMetaDataKeys()}


def with_fields(volume: sitk.Image, fields: Mapping[str, str]) -> sitk.Image:
    for key, value in fields.items():
        volume.SetMetaData(key, " ".join(value.splitlines()))
    return volume


def _require_bytes(path: Path, count: int) -> None:
    """Raise EOFError unless a NIfTI or NRRD file holds `count` bytes, unpacked if it is packed.

    ITK fills the missing end of a NIfTI file with zeros, and reports success after writing to a full disk.
    """
    with path.open("rb") as stream:
        if stream.peek(4).startswith(b"NRRD"):
            while stream.readline().strip():
                pass
        packed, start = stream.peek(2).startswith(GZIP_MAGIC), stream.tell()
        size = stream.seek(0, os.SEEK_END) - start
        if packed:
            # A whole gzip stream ends with its unpacked length; only one that ends otherwise needs unpacking here.
            stream.seek(-4, os.SEEK_END)
            size = int.from_bytes(stream.read(), "little")
            if size != count:
                stream.seek(start)
                size = gzip.GzipFile(fileobj=stream).seek(count + 1)
    if size < count:
        raise EOFError


def write_volume(
    values: np.ndarray, grid: Grid, path: Path, fields: Mapping[str, str] | None = None, overwrite: bool = False
) -> None:
    volume = with_fields(Image(values, grid).to_sitk(), fields or {})
    with atomic_write(path, overwrite) as draft:
        is_nrrd = path.suffix.lower() == ".nrrd"
        written = draft.with_name("volume.nrrd" if is_nrrd else "volume.nii")  # ITK knows only lower-case endings.
        try:
            sitk.WriteImage(volume, str(written), True, 1)
            _require_bytes(written, values.nbytes + (0 if is_nrrd else NIFTI_HEADER_BYTES))
        except (RuntimeError, EOFError, zlib.error) as error:
            raise OSError("only part of it reached the disk") from error
        if not is_nrrd:
            content = nifti.with_extension(written.read_bytes(), fields or {})
            written.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content)
        written.replace(draft)

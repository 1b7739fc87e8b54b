"""Transforms as files. Each maps points of the fixed scan, which is being contoured, to points of the moving one."""

from __future__ import annotations

import re
import shutil
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.dense_transform import Field, affine_matrix
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.dicom.registration import read_registration, require_frames, write_registration
from shapecontour.io.itk_paths import scratch_file
from shapecontour.io.kinds import ITK_TRANSFORM, kind_of, wrong_kind
from shapecontour.io.limits import require_voxel_count
from shapecontour.io.output import atomic_write
from shapecontour.io.provenance import flag_fields
from shapecontour.io.slicer_transforms import holds_slicers_own, read_slicer_transform
from shapecontour.io.text import read_text, require_file
from shapecontour.io.volumes import read_volume, write_volume

ITK_ENDINGS, FIELD_ENDING, DICOM_ENDING = (".h5", ".tfm"), ".nrrd", ".dcm"
READ_FIELD_ENDINGS = (".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz")
TEXT_ENDINGS, MOST_TRANSFORM_TEXT_BYTES = (".tfm", ".txt"), 2**29
FIELD_SPACING_MM = 4.0
WANTED = "an ITK transform, a displacement field or a DICOM registration"


def check_transform_output(path: Path, fixed: Source, moving: Source) -> None:
    """Refuse now, before long work, a format that `write_transform` would refuse."""
    endings = (*ITK_ENDINGS, FIELD_ENDING, DICOM_ENDING)
    if path.suffix.lower() not in endings:
        raise InputError(f"{path} has no ending for a transform.", f"End it with one of {', '.join(endings)}.")
    if path.suffix.lower() == DICOM_ENDING:
        require_frames(path, fixed, moving)


def write_transform(
    transform: sitk.Transform,
    path: Path,
    fixed: Image,
    moving: Source,
    overwrite: bool = False,
    flags: Sequence[Flag] = (),
) -> None:
    """The ending picks the format. A displacement field, in NRRD or in DICOM, covers the whole fixed scan.

    Those two formats hold the flags too.
    """
    check_transform_output(path, fixed.source, moving)
    if path.suffix.lower() in ITK_ENDINGS:
        _write_itk(transform, path, overwrite)
    elif path.suffix.lower() == FIELD_ENDING:
        field = _as_field(transform, fixed.grid)
        write_volume(field.vectors, field.grid, path, flag_fields(flags), overwrite)
    else:
        mapping = affine_matrix(transform) if transform.IsLinear() else _as_field(transform, fixed.grid)
        write_registration(mapping, path, fixed.source, moving, overwrite, flags)


def read_transform(path: Path, fixed: Source, moving: Source) -> sitk.Transform:
    """A DICOM registration must join the two scans' frames of reference, and may run either way between them."""
    require_file(path, WANTED)
    if is_dicom(path):
        return read_registration(path, fixed, moving)
    if path.name.lower().endswith(READ_FIELD_ENDINGS):
        image, _ = read_volume(path, "a transform")
        if image.values.shape[3:] != (3,) or not np.isfinite(image.values).all():
            raise InputError(f"{path} is an image, and not a field of three numbers for each voxel.", f"Give {WANTED}.")
        return sitk.DisplacementFieldTransform(Field(image.values, image.grid).to_sitk())
    return read_itk_transform(path)


def read_itk_transform(path: Path) -> sitk.Transform:
    """ITK takes a text or MATLAB file that ends early for a transform with other numbers, so those are checked."""
    try:
        content = _whole_text(path).encode() if path.suffix.lower() in TEXT_ENDINGS else path.read_bytes()
        if path.suffix.lower() == ".mat":
            _require_whole_matrices(content)
        if kind_of(path) == ITK_TRANSFORM and holds_slicers_own(content):
            return read_slicer_transform(content, path)
        with scratch_file(path.suffix if path.suffix.isascii() else "") as copy:
            copy.write_bytes(content)
            return sitk.ReadTransform(str(copy))
    except (RuntimeError, OSError, EOFError, struct.error) as error:
        raise _unreadable(path) from error


def _whole_text(path: Path) -> str:
    text = read_text(path, WANTED, MOST_TRANSFORM_TEXT_BYTES)
    transforms = re.findall(r"^\s*Transform: *(?!\s|Composite)", text, re.MULTILINE)
    if not transforms or len(re.findall(r"^\s*FixedParameters:", text, re.MULTILINE)) < len(transforms):
        raise EOFError
    if re.fullmatch(r"\s*FixedParameters:.*[1-9].*", text.rpartition("\n")[2]):
        raise InputError(
            f"{path} ends in a number, without a line break, so it may be truncated or damaged.",
            "Copy it again or, if it is whole, add a line break at its end.",
        )
    return text


def _require_whole_matrices(content: bytes) -> None:
    """In MATLAB's version 4, each has five integers, a name, and its numbers."""
    end = count = 0
    while end < len(content):
        kind, rows, columns, _, name_bytes = struct.unpack_from("<5I", content, end)
        end, count = end + 20 + name_bytes + rows * columns * (4 if kind // 10 % 10 else 8), count + 1
    if end != len(content) or count % 2:
        raise EOFError


def _unreadable(path: Path) -> InputError:
    if kind_of(path) != ITK_TRANSFORM and (
        refusal := wrong_kind(path, "a transform that ITK reads", f"Give {WANTED}.")
    ):
        return refusal
    return InputError(
        f"{path} is truncated or damaged, or is not a transform of a kind that ITK reads.", f"Give {WANTED}."
    )


def _as_field(transform: sitk.Transform, scan: Grid) -> Field:
    """On the lattice of the transform's own field if it has one, so that nothing is lost to interpolation."""
    whole = sitk.CompositeTransform(transform)
    parts = [whole.GetNthTransform(number) for number in range(whole.GetNumberOfTransforms())]
    corners = scan.padded(1).corners()
    grid = Grid.covering(corners, FIELD_SPACING_MM)
    if parts[-1].GetTransformEnum() == sitk.sitkDisplacementField:
        grid = Image.from_sitk(parts[-1].Downcast().GetDisplacementField()).grid.spanning(corners)
    require_voxel_count((*grid.shape, 3), "The displacement field")
    return Field.of(transform, grid)


def _write_itk(transform: sitk.Transform, path: Path, overwrite: bool) -> None:
    with atomic_write(path, overwrite) as draft, scratch_file(path.suffix) as plain:
        try:
            sitk.WriteTransform(transform, str(plain))
            # ITK does not report a full disk.
            is_whole = np.allclose(sitk.ReadTransform(str(plain)).GetParameters(), transform.GetParameters())
        except (RuntimeError, ValueError):
            is_whole = False
        if not is_whole:
            raise OSError("the file came out incomplete")
        shutil.copyfile(plain, draft)

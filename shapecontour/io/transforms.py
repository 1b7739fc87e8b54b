"""Transforms as files. Each maps points of the fixed scan, which is being contoured, to points of the moving one."""

from __future__ import annotations

import shutil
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
from shapecontour.io.itk_paths import readable, scratch_file
from shapecontour.io.kinds import ITK_TRANSFORM, kind_of, wrong_kind
from shapecontour.io.limits import require_voxel_count
from shapecontour.io.output import atomic_write
from shapecontour.io.provenance import flag_fields
from shapecontour.io.slicer_transforms import holds_slicers_own, read_slicer_transform
from shapecontour.io.text import require_file
from shapecontour.io.volumes import read_volume, write_volume

ITK_ENDINGS, FIELD_ENDING, DICOM_ENDING = (".h5", ".tfm"), ".nrrd", ".dcm"
READ_FIELD_ENDINGS = (".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz")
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
    try:
        if kind_of(path) == ITK_TRANSFORM and holds_slicers_own(content := path.read_bytes()):
            return read_slicer_transform(content, path)
        with readable(path) as opened:
            return sitk.ReadTransform(str(opened))
    except (RuntimeError, OSError) as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> InputError:
    if kind_of(path) != ITK_TRANSFORM and (
        refusal := wrong_kind(path, "a transform that ITK reads", f"Give {WANTED}.")
    ):
        return refusal
    return InputError(f"{path} is damaged, or is not a transform of a kind that ITK reads.", f"Give {WANTED}.")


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

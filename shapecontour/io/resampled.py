"""Writing an MRI that was resampled onto a CT: as a volume, or as a DICOM series."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.resampled_series import check_series_output, write_resampled_series
from shapecontour.io.output import check_output
from shapecontour.io.provenance import flag_fields
from shapecontour.io.volumes import write_volume

VOLUME_ENDINGS = (".nrrd", ".nii.gz", ".nii")
OTHER_FILE_ENDINGS = (".dcm", ".mha", ".mhd", ".nhdr", ".png", ".h5", ".zip", ".seg.nrrd")


def check_resampled_output(path: Path, mri: Source, ct: Source, overwrite: bool) -> None:
    """Refuse now, before long work, what `write_resampled` would refuse."""
    if path.name.lower().endswith(OTHER_FILE_ENDINGS):
        raise InputError(
            f"{path} has an ending that the resampled MRI cannot take.",
            f"End it with one of {', '.join(VOLUME_ENDINGS)}, or name a folder for a DICOM series.",
        )
    if is_volume(path):
        check_output(path, overwrite, [*mri.files, *ct.files])
    else:
        check_series_output(path, mri, ct, overwrite)


def write_resampled(
    mri: Image, ct: Source, path: Path, is_rigid: bool, flags: Sequence[Flag], overwrite: bool = False
) -> None:
    """`mri` lies on the CT's grid. A path without a volume's ending is a folder for a DICOM series."""
    check_resampled_output(path, mri.source, ct, overwrite)
    if is_volume(path):
        write_volume(mri.values, mri.grid, path, flag_fields(flags), overwrite)
    else:
        write_resampled_series(mri, ct, path, is_rigid, flags, overwrite)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_ENDINGS)

"""Reading and writing structures in any of the supported formats."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shapecontour.core.flags import as_flags
from shapecontour.core.organs import KNOWN, standard_name
from shapecontour.core.patient import check_patient
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, public
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.rtstruct_writer import require_referable, write_rtstruct
from shapecontour.io.dicom.stack import Stack, stack_of
from shapecontour.io.images import Scan, read_image
from shapecontour.io.labelmaps import label_values, paint, split_values, value_fields
from shapecontour.io.output import ANOTHER_NAME, check_output
from shapecontour.io.picking import Labels
from shapecontour.io.provenance import with_flags
from shapecontour.io.segnrrd import segment_numbers, write_segments
from shapecontour.io.structure_file import LABEL_MAP, RTSTRUCT, SEGMENTATION, Outlines, open_structures
from shapecontour.io.volumes import header_fields, read_volume, write_volume
from shapecontour.io.zones import without_zoned_gland

ENDINGS = {".dcm": RTSTRUCT, ".seg.nrrd": SEGMENTATION, ".nrrd": LABEL_MAP, ".nii.gz": LABEL_MAP, ".nii": LABEL_MAP}


@public
def read_structures(
    path: Outlines, image: Image | None = None, labels: Labels = None, *, allow_different_patient: bool = False
) -> list[Structure]:
    """Every structure of a set, empty ones too.

    Args:
        path: An RTSTRUCT or its folder, a `.seg.nrrd`, a plain label map, or structures in memory.
        image: The scan that they were drawn on. Structures of another patient or frame of reference are refused,
            and those of another series are flagged.
        labels: The values of a plain label map, by name. Other values are named Label_1, Label_2 and so on.
        allow_different_patient: Whether to accept DICOM patient IDs that differ.
    """
    file = open_structures(path)
    if image:
        check_patient([*file.sources, image.source], allow_different_patient)
        for scan in file.sources:
            if scan.has_other_frame_than(image.source):
                raise InputError(
                    f"The contours of {file.source.name} were drawn on {scan.name}, which has another frame of "
                    f"reference than {image.source.name}.",
                    "Choose the contours that were drawn on this scan.",
                )
    return file.structures(image, labels)


@public
def read_case(
    image_path: Scan | None,
    structures_path: Outlines,
    labels: Labels = None,
    *,
    series: str | None = None,
    pixels: bool = True,
    allow_different_patient: bool = False,
) -> tuple[Any, list[Structure]]:
    """A scan and all its structures, as `read_image` and `read_structures` give them.

    Every job reads its cases through this. Among several series, an RTSTRUCT picks its own.
    """
    file = open_structures(structures_path)
    image = None if image_path is None else read_image(image_path, series, preferred=file.references, pixels=pixels)
    return image, read_structures(file, image, labels, allow_different_patient=allow_different_patient)


def describe_structure(structure: Structure) -> dict[str, Any]:
    organ = standard_name(structure.name)
    return {
        "name": structure.name,
        "organ": organ if organ in KNOWN else None,
        "type": structure.kind,
        "empty": structure.region.is_empty,
        "volume_cc": round(float(structure.region.volume_cc), 4),
        **({} if structure.points is None else {"points_lps_mm": structure.points.tolist()}),
        "result": ("corrected" if structure.corrected else "unedited") if structure.fitted else None,
        "notes": list(structure.notes),
    }


def output_format(path: Path) -> str:
    for ending, kind in ENDINGS.items():
        if path.name.lower().endswith(ending):
            return kind
    raise InputError(f"{path} has no ending that names a format.", f"End it with one of {', '.join(ENDINGS)}.")


def check_structures_output(path: Path, image: Image) -> None:
    """Refuse now, before long work, a format that `write_structures` would refuse."""
    if output_format(path) == RTSTRUCT:
        _original_slices(image, path)


def written_labels(structures: Sequence[Structure], path: Path, labels: Labels = None) -> dict[str, int]:
    """The value that each structure gets if `path` is a plain label map; otherwise nothing."""
    if output_format(path) != LABEL_MAP:
        return {}
    structures = without_zoned_gland(structures)
    return {
        structure.name: value for structure, value in zip(structures, label_values(structures, labels), strict=True)
    }


@public
def write_structures(
    structures: Iterable[Structure],
    image: Image,
    path: str | Path,
    *,
    labels: Labels = None,
    flags: Sequence[str] = (),
    label: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write structures with their flags, and return notes on what the format could not hold.

    Args:
        structures: A result, or any structures in the scan's coordinates.
        image: Their scan. An RTSTRUCT refers to its slices, and other formats take its grid.
        path: Ends in `.dcm`, `.seg.nrrd`, `.nrrd`, `.nii.gz` or `.nii`.
        labels: Each name's value in a plain label map.
        flags: Sentences to write besides the flags that the structures carry.
        label: What a planning system's list calls an RTSTRUCT, in at most 16 characters. By default it gives the date
            of the scan. Other formats have no label.
        overwrite: Whether to replace an existing file. An input is never replaced.
    """
    path, structures = Path(path), list(structures)
    kind = output_format(path)
    check_output(path, overwrite, image.source.files)
    if kind != RTSTRUCT and path.exists() and _is_scan_or_field(path):
        raise InputError(f"{path} is a scan or a field, and may be one of the inputs.", ANOTHER_NAME)
    if not structures:
        raise InputError(f"There are no structures to write to {path}.", "Choose a set that has some.")
    notes = [note for structure in structures for note in _lost_to(image.grid, structure, kind)]
    structures = with_flags(structures, as_flags(flags))
    flags = as_flags(flags, *(structure.flags for structure in structures))
    if kind == RTSTRUCT:
        notes += write_rtstruct(structures, _original_slices(image, path), path, flags, label, overwrite)
    elif kind == SEGMENTATION:
        write_segments(structures, image.grid, path, flags, overwrite)
    else:
        structures = without_zoned_gland(structures)
        values = label_values(structures, labels)
        painted, overlaps = paint(structures, image.grid, values, path)
        fields = value_fields(structures, values, image.with_values(painted), flags)
        write_volume(painted, image.grid, path, fields, overwrite)
        notes += overlaps
    return notes


def _is_scan_or_field(path: Path) -> bool:
    """Structures know their own scan's files, but not those of the other scans and the transform of their job."""
    if output_format(path) == SEGMENTATION and segment_numbers(header_fields(path)):
        return False
    try:
        old = read_volume(path)[0]
    except InputError:
        return False
    if old.values.ndim > 3:
        return old.values.dtype.kind == "f"
    try:
        split_values(old.values, old.grid, path)
    except InputError:
        return True
    return False


def _lost_to(grid: Grid, structure: Structure, kind: str) -> list[str]:
    region, reach = structure.region, grid.padded(1)
    if structure.points is not None and kind != RTSTRUCT:
        return [f"{structure.name}: is made of points, which only an RTSTRUCT holds, so it is empty here."]
    if region.is_empty:
        return []
    # An RTSTRUCT's contours may leave the field of view, but not the slices.
    axes = slice(0, 1 if kind == RTSTRUCT else 3)

    def leaves(points: np.ndarray) -> bool:
        indices = reach.to_indices(points)[:, axes]
        return bool(((indices < 0) | (indices > np.array(reach.shape[axes]) - 1)).any())

    if leaves(bounding_points(region)) and leaves(region.surface().vertices):
        return [f"{structure.name}: reaches past the image, and only the part on it was written."]
    if kind != RTSTRUCT and region.volume_cc * 1000 < 4 * grid.voxel_volume:
        return [f"{structure.name}: is too small for the image's voxels, and may be empty in the output."]
    return []


def _original_slices(image: Image, path: Path) -> Stack:
    stack = stack_of(image.source)
    if stack is None:
        raise InputError(
            f"{path} would be an RTSTRUCT, which must refer to DICOM slices, but {image.source.name} is not DICOM.",
            "Give the DICOM series, or write a .seg.nrrd.",
        )
    require_referable(stack)
    return stack

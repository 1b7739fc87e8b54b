"""Reading and writing structures in any of the supported formats."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import KNOWN, standard_name
from shapecontour.core.patient import check_patient
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, public
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import damage, headers_in, is_dicom
from shapecontour.io.dicom.rtstruct_reader import ANOTHER_SERIES, StructureSet, read_structure_set, structures_of
from shapecontour.io.dicom.rtstruct_writer import require_referable, write_rtstruct
from shapecontour.io.dicom.stack import Stack, stack_of
from shapecontour.io.images import Scan, image_in_memory, read_image
from shapecontour.io.labelmaps import label_values, paint, read_values, split_values, value_fields, value_flags
from shapecontour.io.output import ANOTHER_NAME, check_output
from shapecontour.io.picking import Labels
from shapecontour.io.provenance import is_unmarked_batch_result, with_flags
from shapecontour.io.segnrrd import read_segments, segment_flags, segment_numbers, write_segments
from shapecontour.io.text import require_file
from shapecontour.io.volumes import fields_of, header_fields, read_volume, write_volume
from shapecontour.io.zones import without_zoned_gland

RTSTRUCT, SEGMENTATION, LABEL_MAP = "RTSTRUCT", "segmentation", "label map"
ENDINGS = {".dcm": RTSTRUCT, ".seg.nrrd": SEGMENTATION, ".nrrd": LABEL_MAP, ".nii.gz": LABEL_MAP, ".nii": LABEL_MAP}


@dataclass(frozen=True, eq=False)
class StructureFile:
    """Opened structures: an RTSTRUCT's `contours`, `voxels` with their header's `fields`, or some `held` in memory."""

    source: Source
    contours: StructureSet | None = None
    voxels: Image | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    held: Sequence[Structure] = ()

    @property
    def path(self) -> Path:
        return Path(self.source.name)

    @property
    def format(self) -> str:
        return RTSTRUCT if self.contours else SEGMENTATION if self.held or segment_numbers(self.fields) else LABEL_MAP

    @property
    def references(self) -> frozenset[str]:
        return self.contours.references if self.contours else frozenset()

    @property
    def sources(self) -> list[Source]:
        """The file, and the scans that structures in memory were drawn on."""
        return [self.source, *(structure.scan for structure in self.held if structure.scan)]

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The reasons to check these structures that were written with them."""
        if self.contours:
            return self.contours.flags
        return value_flags(self.fields) or segment_flags(self.fields) or as_flags(*(each.flags for each in self.held))

    def structures(self, image: Image | None = None, labels: Labels = None) -> list[Structure]:
        """Each with the flags that concern it, and with what the file's marks say of its origin."""
        found = list(self._as_stored(image, labels))
        if self.voxels and not any(each.flags for each in found):
            found = with_flags(found, self.flags)
        if self.source.files and not any(each.fitted for each in found) and is_unmarked_batch_result(self.path):
            found = [replace(each, fitted=True) for each in found]
        return [_checked_against(image, each) for each in found] if image else found

    def _as_stored(self, image: Image | None, labels: Labels) -> Sequence[Structure]:
        if self.contours:
            return structures_of(self.contours, image)
        if not self.voxels:
            return self.held
        if self.format == SEGMENTATION:
            return read_segments(self.voxels, self.fields, self.path)
        return read_values(self.voxels, self.fields, labels, self.path)


def _checked_against(image: Image, structure: Structure) -> Structure:
    series = {structure.scan.series_uid if structure.scan else "", image.source.series_uid} - {""}
    return replace(structure, flags=as_flags(structure.flags, [ANOTHER_SERIES])) if len(series) > 1 else structure


Outlines: TypeAlias = "str | Path | sitk.Image | StructureFile | Structure | Iterable[Structure]"


def open_structures(given: Outlines) -> StructureFile:
    """A path is that of a file, or of a folder that holds one RTSTRUCT."""
    if isinstance(given, StructureFile):
        return given
    if isinstance(given, sitk.Image):
        return StructureFile(Source("the SimpleITK label map"), voxels=image_in_memory(given), fields=fields_of(given))
    if not isinstance(given, str | Path):
        held: list[Any] = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(structure, Structure) for structure in held):
            raise InputError(
                f"A {type(given).__name__} holds no structures.", "Give a path, a SimpleITK label map or a result."
            )
        return StructureFile(Source("The list of structures"), held=held)
    path = _only_rtstruct(Path(given)) if Path(given).is_dir() else Path(given)
    require_file(path, "an RTSTRUCT, a .seg.nrrd or a label map")
    if is_dicom(path):
        contours = read_structure_set(path)
        return StructureFile(Source(str(path), (path,), patient_id=contours.patient_id), contours)
    voxels, fields = read_volume(path, "a set of structures")
    return StructureFile(voxels.source, voxels=voxels, fields=fields)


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


def _only_rtstruct(folder: Path) -> Path:
    headers = headers_in(folder)
    found = [header.path for header in headers if header.modality == "RTSTRUCT"]
    if not found and (broken := [header.path for header in headers if header.damaged]):
        raise damage(broken[0])
    if len(found) != 1:
        listing = "".join(f" {path}" for path in found)
        raise InputError(f"{folder} holds {len(found)} RTSTRUCT files.", f"Give the file of the structures.{listing}")
    return found[0]

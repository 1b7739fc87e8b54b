"""Reading and writing structures in any of the supported formats."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.headers import damage, headers_in, is_dicom
from shapecontour.io.dicom.rtstruct_reader import StructureSet, read_structure_set, structures_of
from shapecontour.io.dicom.rtstruct_writer import write_rtstruct
from shapecontour.io.dicom.stack import Stack, stack_of
from shapecontour.io.images import read_image
from shapecontour.io.labelmaps import label_values, name_values, paint, split_values
from shapecontour.io.output import check_output
from shapecontour.io.picking import one_structure
from shapecontour.io.segnrrd import FLAGS_FIELD, read_segments, segment_numbers, write_segments
from shapecontour.io.text import require_file
from shapecontour.io.volumes import read_volume, write_volume

RTSTRUCT, SEGMENTATION, LABEL_MAP = "RTSTRUCT", "segmentation", "label map"
ENDINGS = {".dcm": RTSTRUCT, ".seg.nrrd": SEGMENTATION, ".nrrd": LABEL_MAP, ".nii.gz": LABEL_MAP, ".nii": LABEL_MAP}
Labels = Mapping[str, int] | None


@dataclass(frozen=True, eq=False)
class StructureFile:
    """An opened file of structures: an RTSTRUCT's `contours`, or `voxels` with their header's `fields`."""

    path: Path
    contours: StructureSet | None = None
    voxels: Image | None = None
    fields: Mapping[str, str] | None = None

    @property
    def format(self) -> str:
        return RTSTRUCT if self.contours else SEGMENTATION if segment_numbers(self.fields or {}) else LABEL_MAP

    @property
    def references(self) -> frozenset[str]:
        return self.contours.references if self.contours else frozenset()

    @property
    def flags(self) -> tuple[str, ...]:
        """The reasons to check these structures that were written with them."""
        if self.contours:
            return tuple(flag.strip() for flag in self.contours.description.split("CHECK: ")[1:])
        return tuple(filter(None, (self.fields or {}).get(FLAGS_FIELD, "").split(" | ")))

    def structures(
        self, image: Image | None = None, labels: Labels = None, allow_different_patient: bool = False
    ) -> list[Structure]:
        if self.contours:
            return structures_of(self.contours, image, allow_different_patient)
        assert self.voxels and self.fields is not None
        if self.format == SEGMENTATION:
            return read_segments(self.voxels, self.fields, self.path)
        return name_values(split_values(self.voxels.values, self.voxels.grid, self.path), self.voxels.grid, labels)


def open_structures(path: Path) -> StructureFile:
    """`path` is a file, or a folder that holds one RTSTRUCT."""
    path = _only_rtstruct(Path(path)) if Path(path).is_dir() else Path(path)
    require_file(path, "an RTSTRUCT, a .seg.nrrd or a label map")
    return (
        StructureFile(path, read_structure_set(path))
        if is_dicom(path)
        else StructureFile(path, None, *read_volume(path))
    )


def read_structures(
    path: Path, image: Image | None = None, labels: Labels = None, *, allow_different_patient: bool = False
) -> list[Structure]:
    """Every structure in the file, empty ones too. `labels` names the values of a plain label map."""
    return open_structures(path).structures(image, labels, allow_different_patient)


def read_case(
    image_path: Path,
    structures_path: Path,
    labels: Labels = None,
    *,
    series: str | None = None,
    allow_different_patient: bool = False,
) -> tuple[Image, list[Structure]]:
    """A scan and its structures. Among several series, an RTSTRUCT picks its own."""
    file = open_structures(structures_path)
    image = read_image(image_path, series, preferred=file.references)
    return image, file.structures(image, labels, allow_different_patient)


def read_one_structure(
    path: Path,
    image: Image | None,
    name: str = "Prostate",
    labels: Labels = None,
    rois: Sequence[tuple[str, str]] = (),
    *,
    allow_different_patient: bool = False,
) -> Structure:
    structures = read_structures(path, image, labels, allow_different_patient=allow_different_patient)
    return one_structure(structures, str(path), name, rois)


def output_format(path: Path) -> str:
    for ending, kind in ENDINGS.items():
        if path.name.lower().endswith(ending):
            return kind
    raise InputError(f"{path} has no ending that names a format. End it with one of {', '.join(ENDINGS)}.")


def check_structures_output(path: Path, image: Image, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse now, before long work, an output that `write_structures` would refuse."""
    if output_format(path) == RTSTRUCT:
        _original_slices(image, path)
    check_output(path, overwrite, [*inputs, *image.source.files])


def written_labels(structures: Sequence[Structure], path: Path, labels: Labels = None) -> dict[str, int]:
    """The value that each structure gets if `path` is a plain label map; otherwise nothing."""
    if output_format(path) != LABEL_MAP:
        return {}
    return {
        structure.name: value for structure, value in zip(structures, label_values(structures, labels), strict=True)
    }


def write_structures(
    structures: Iterable[Structure],
    image: Image,
    path: Path,
    *,
    labels: Labels = None,
    flags: Sequence[str] = (),
    overwrite: bool = False,
) -> list[str]:
    """The ending picks the format: an RTSTRUCT on the image's own slices, or voxels on its grid.

    Returns notes on what the format could not hold.
    """
    path, structures = Path(path), list(structures)
    kind = output_format(path)
    check_output(path, overwrite, image.source.files)
    if not structures:
        raise InputError(f"There are no structures to write to {path}. Choose a set that has some.")
    notes = [note for structure in structures for note in _lost_to(image.grid, structure, kind)]
    if kind == RTSTRUCT:
        write_rtstruct(structures, _original_slices(image, path), path, flags, overwrite)
    elif kind == SEGMENTATION:
        write_segments(structures, image.grid, path, flags, overwrite)
    else:
        values, overlaps = paint(structures, image.grid, label_values(structures, labels), path)
        write_volume(values, image.grid, path, {FLAGS_FIELD: " | ".join(flags)} if flags else {}, overwrite)
        notes += overlaps
    return notes


def _lost_to(grid: Grid, structure: Structure, kind: str) -> list[str]:
    region, reach = structure.region, grid.padded(1)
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
            f"{path} would be an RTSTRUCT, which must refer to DICOM slices, but {image.source.name} is not DICOM. "
            "Give the DICOM series, or write a .seg.nrrd."
        )
    return stack


def _only_rtstruct(folder: Path) -> Path:
    headers = headers_in(folder)
    found = [header.path for header in headers if header.modality == "RTSTRUCT"]
    if not found and (broken := [header.path for header in headers if header.damaged]):
        raise damage(broken[0])
    if len(found) != 1:
        listing = "".join(f" {path}" for path in found)
        raise InputError(f"{folder} holds {len(found)} RTSTRUCT files. Give the file of the structures.{listing}")
    return found[0]

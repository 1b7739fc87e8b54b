"""Opening structures, in any supported format or in memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import SimpleITK as sitk

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import damage
from shapecontour.io.dicom.headers import headers_in, is_dicom
from shapecontour.io.dicom.rtstruct_reader import StructureSet, read_structure_set
from shapecontour.io.dicom.rtstruct_solids import ANOTHER_SERIES, structures_of
from shapecontour.io.images import image_in_memory
from shapecontour.io.labelmaps import read_values, value_flags
from shapecontour.io.picking import Labels
from shapecontour.io.provenance import is_unmarked_batch_result, with_flags
from shapecontour.io.segnrrd import read_segments, segment_flags, segment_numbers
from shapecontour.io.text import require_file
from shapecontour.io.volumes import fields_of, read_volume

RTSTRUCT, SEGMENTATION, LABEL_MAP = "RTSTRUCT", "segmentation", "label map"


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


def _only_rtstruct(folder: Path) -> Path:
    headers = headers_in(folder)
    found = [header.path for header in headers if header.modality == "RTSTRUCT"]
    if not found and (broken := [header.path for header in headers if header.damaged]):
        raise damage(broken[0])
    if len(found) != 1:
        listing = "".join(f" {path}" for path in found)
        raise InputError(f"{folder} holds {len(found)} RTSTRUCT files.", f"Give the file of the structures.{listing}")
    return found[0]

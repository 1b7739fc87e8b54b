"""Files into the scene, by the same readers as the command uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from shapecontour.core.checks import FEWEST_SLICES
from shapecontour.core.flags import as_flags
from shapecontour.core.patient import check_patient
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.headers import headers_in, is_dicom, read_header
from shapecontour.io.dicom.series import Series, find_series, group_series, referenced
from shapecontour.io.images import read_image, read_series
from shapecontour.io.structure_file import LABEL_MAP, StructureFile, open_structures
from shapecontour.io.text import require_file
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, Scene, recall, remember
from shapecontour.scene.segmentations import (
    Drawing,
    drawn_on,
    new_segmentation,
    segment_id,
)
from shapecontour.scene.volumes import add_volume, copies_of, has_files, remember_source, scan_of

MOST_LABELS = 64
Reader: TypeAlias = Callable[[StructureFile, Image], list[Structure]]
"""`read_structures`, with the options of the call."""


@dataclass(frozen=True, eq=False)
class Folder:
    """What a DICOM folder holds."""

    path: Path
    series: Sequence[Series]
    """By date."""
    structure_sets: Sequence[StructureFile]
    notes: Sequence[str]

    @classmethod
    def at(cls, path: Path | str | Folder) -> Folder:
        if isinstance(path, Folder):
            return path
        if not (path := Path(path)).is_dir():
            raise InputError(f"{path} is not a folder.", "Choose the folder that holds the DICOM files.")
        headers = headers_in(path)
        found = group_series(headers, str(path)) or [find_series(path)]
        structure_sets, notes = [], []
        for header in headers:
            try:
                structure_sets += [open_structures(header.path)] if header.modality == "RTSTRUCT" else []
            except InputError as error:
                notes.append(str(error))
        folder = cls(path, sorted(found, key=lambda series: series.first.date), structure_sets, notes)
        matched = [file for series in found for file in folder.drawn_on(series)]
        notes += [
            f"{file.path} was left out: it was not drawn on any one scan of this folder."
            for file in structure_sets
            if file not in matched
        ]
        return folder

    def named(self, wanted: Sequence[str]) -> list[Series]:
        """The series of these numbers or UIDs; all of them if none is named."""
        uids = [series.first.series_uid for series in self.series]
        chosen = [one if one in uids else find_series(self.path, str(one)).first.series_uid for one in wanted]
        return [series for series in self.series if not wanted or series.first.series_uid in chosen]

    def drawn_on(self, series: Series) -> list[StructureFile]:
        return [file for file in self.structure_sets if referenced(self.series, file.references) == [series]]

    def likely(self, modalities: Sequence[str]) -> list[Series]:
        """The contoured series and the axial stacks of these modalities; of MRIs, those that say T2 if any does."""
        stacks = [
            series
            for series in self.series
            if series.first.modality in modalities
            and series.first.frames
            and len(series.files) * series.first.size[0] >= FEWEST_SLICES
            if is_axial(np.cross(*series.first.frames[0].directions))
        ]
        weighted = [series for series in stacks if series.first.modality == "MR" and says_t2(series.first.description)]
        chosen = [series for series in stacks if series.first.modality != "MR" or series in (weighted or stacks)]
        return [series for series in self.series if series in chosen or self.drawn_on(series)]


@dataclass(frozen=True, eq=False)
class Loaded:
    volumes: list[Node]
    segmentations: list[Node]
    notes: list[str]
    refusals: list[InputError] = field(default_factory=list)
    """Those of the notes that say why something was not loaded."""

    def add_structures(self, segmentation: Node) -> None:
        """With notes on what reading it skipped or filled in, and on where it came from."""
        self.segmentations.append(segmentation)
        self.notes.extend(recall(segmentation, "Remarks"))

    def add_refusal(self, error: InputError) -> None:
        self.refusals.append(error)
        self.notes.append(str(error))


def is_axial(slice_normal: np.ndarray) -> bool:
    return bool(np.abs(slice_normal).argmax() == 2)


def says_t2(name: str) -> bool:
    return "t2" in name.casefold()


def structures_at(path: Path) -> StructureFile | None:
    """The file's structures, or None if it is a scan."""
    require_file(path, "a scan or its contours")
    if is_dicom(path):
        header = read_header(path)
        return open_structures(path) if header and header.modality == "RTSTRUCT" else None
    file = open_structures(path)
    assert file.voxels
    sample = file.voxels.values[::3, ::3, ::3]
    is_scan = file.format == LABEL_MAP and (sample.min() < 0 or len(np.unique(sample)) > MOST_LABELS)
    return None if is_scan else file


async def load_series(scene: Scene, folder: Folder, chosen: Sequence[Series], read: Reader) -> Loaded:
    """Each series with its structure sets. What is refused among several is named in the notes, and the rest loads."""
    loaded = Loaded([], [], list(folder.notes))
    for number, series in enumerate(chosen, 1):
        stage = f"Reading series {number} of {len(chosen)}"
        try:
            image = await compute(partial(read_series, series), stage)
        except InputError as error:
            if len(chosen) == 1:
                raise
            loaded.add_refusal(error)
            continue
        if volume := _found_again(scene, image):
            loaded.notes.append(f"{volume.GetName()} was in the scene already, and now uses these files.")
        volume = volume or await add_volume(scene, image, _name_of(image, series.first.description))
        loaded.volumes.append(volume)
        loaded.notes.extend(f"{volume.GetName()}: {note}" for note in image.source.notes)
        for file in [] if drawn_on(volume) else folder.drawn_on(series):
            try:
                loaded.add_structures(await _add_structures(file, volume, image, read))
            except InputError as error:
                loaded.add_refusal(error)
    return loaded


async def load_scan(scene: Scene, path: Path, series: str | None = None) -> Node:
    image = await compute(lambda: read_image(path, series), f"Reading {path.name}")
    name = _name_of(image) if image.source.series_uid else _stem(path)
    return _found_again(scene, image) or await add_volume(scene, image, name)


def _found_again(scene: Scene, image: Image) -> Node | None:
    """The volume of this series whose files have gone, which takes these in their place and so keeps its results."""
    for volume in copies_of(image.source, image.grid, scene):
        if not has_files(volume):
            remember_source(volume, image.source)
            return volume
    return None


async def load_structures(path: Path, volume: Node, read: Reader) -> Node:
    """A segmentation on the scan's grid."""
    image = await scan_of(volume)
    file = await compute(lambda: open_structures(path), f"Reading {path.name}")
    return await _add_structures(file, volume, image, read)


async def _add_structures(file: StructureFile, volume: Node, image: Image, read: Reader) -> Node:
    def drawn() -> tuple[list[Structure], Drawing]:
        found = read(file, image)
        structures = [_emptied_if_off(structure, image) for structure in found]
        if all(structure.region.is_empty for structure in structures):
            raise InputError(
                f"{file.path} has no contours on {volume_name}.", "Choose the scan that they were drawn on."
            )
        return structures, Drawing.of(structures, image.grid, keep_surfaces=False)

    volume_name = volume.GetName()
    structures, drawing = await compute(drawn, f"Filling the contours of {file.path.name}", (volume,))
    name = f"{volume_name} structures" if file.contours else _stem(file.path)
    flags = as_flags(file.flags, *(each.flags for each in structures), check_patient([file.source, image.source], True))
    with new_segmentation(volume, name, drawing, flags) as segmentation:
        remember(segmentation, "Notes", {segment_id(n): each.notes for n, each in enumerate(structures) if each.notes})
    remarks = [note for structure in structures for note in structure.notes]
    if unedited := [structure.name for structure in structures if structure.is_unedited]:
        remarks.append(f"{name} holds automatic contours that nobody has edited: {', '.join(unedited)}.")
    remember(segmentation, "Remarks", remarks + [f"{name} has a reason to be checked: {flag}" for flag in flags])
    return segmentation


def _emptied_if_off(structure: Structure, image: Image) -> Structure:
    """A couch drawn outside the field of view must not keep the organs from loading."""
    region = structure.region
    if region.is_empty or image.grid.contains(region.centroid) or region.mask(image.grid).any():
        return structure
    return replace(structure, region=Contours.empty(), notes=(f"{structure.name}: lies off the scan, and is empty.",))


def _name_of(image: Image, description: str = "") -> str:
    return " ".join(filter(None, (image.source.modality, image.source.iso_date, description)))


def _stem(path: Path) -> str:
    """With its folder, since each day's files often have the same names."""
    return f"{path.absolute().parent.name} {path.name.partition('.')[0]}".strip()

"""The step that loads scans and contours."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import qt
import slicer

from shapecontour.core.organs import ORGANS, organ_named
from shapecontour.errors import InputError
from shapecontour.io.picking import UNNAMED_PREFIX
from shapecontour.io.structures import StructureFile
from shapecontour.scene import loading
from shapecontour.scene.jobs import compute
from shapecontour.scene.loading import Loaded
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import labels_from
from shapecontour.scene.segmentations import segment_names
from shapecontour.scene.volumes import files_of, grid_of, scans_in, source_of
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, counted, shortened
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part


class LoadPart(Part):
    def __init__(self, panel: Panel, into: Widget, modalities: Sequence[str], names_labels: bool) -> None:
        super().__init__(*self.loaded(panel, "Load.ui", into))
        self._modalities, self._names_labels = modalities, names_labels
        self.on_click(self.ui.folder, self._ask_for_folder)
        self.on_click(self.ui.files, self._ask_for_files)
        self.on_click(self.ui.browser, lambda: slicer.util.selectModule("DICOM"))
        self.on_click(self.ui.demo, self.load_demo)

    def refresh(self) -> None:
        for button in (self.ui.folder, self.ui.files, self.ui.browser, self.ui.demo):
            self.enable(button, "")

    def load_folder(self, path: Path) -> None:
        self.panel.start(self, "Loading", self._folder(path))

    def load_files(self, paths: Sequence[Path]) -> None:
        self.panel.start(self, "Loading", self._files(paths))

    def load_demo(self) -> None:
        self.panel.start(self, "Making the demo", self._demo())

    def _ask_for_folder(self) -> None:
        if path := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Load a DICOM folder"):
            self.load_folder(Path(path))

    def _ask_for_files(self) -> None:
        if paths := qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), "Load scans and contours"):
            self.load_files(list(map(Path, paths)))

    async def _demo(self) -> None:
        self._report(await self.panel.load_demo(Path(slicer.app.cachePath, "ShapeContour", self.panel.moduleName)))

    async def _folder(self, path: Path) -> None:
        folder = await compute(lambda: loading.Folder.at(path), "Looking through the folder")
        chosen = folder.series
        if len(chosen) > 1:
            contoured = [bool(folder.drawn_on(series)) for series in chosen]
            choices = [
                f"{series.first.patient_id}: {series.summary.rpartition(', UID')[0]}){', with contours' * has}"
                for series, has in zip(chosen, contoured, strict=True)
            ]
            likely = folder.likely(self._modalities)
            ticked = [series in likely for series in chosen]
            chosen = [chosen[index] for index in dialogs.pick("Which series do you want to load?", choices, ticked)]
        if chosen:
            any_patient = self.parameters.allow_different_patient
            self._report(await loading.load_series(slicer.mrmlScene, folder, chosen, any_patient))

    async def _files(self, paths: Sequence[Path]) -> None:
        loaded, drawn = Loaded([], [], []), {}
        for path in paths:
            if any(path.absolute() in files_of(volume) for volume in loaded.volumes):
                continue
            if file := await compute(partial(loading.structures_at, path), f"Reading {path.name}"):
                drawn[path] = file
            else:
                loaded.volumes.append(volume := await self.logic.load_scan.job(path))
                loaded.notes.extend(f"{volume.GetName()}: {note}" for note in source_of(volume).notes)
        for path, file in drawn.items():
            if volume := self._scan_for(file, loaded.volumes):
                node, notes = await loading.load_structures(path, volume, None, self.parameters.allow_different_patient)
                self._name_values(node, path)
                loaded.segmentations.append(node)
                loaded.notes.extend(notes)
        self._report(loaded)

    def _scan_for(self, file: StructureFile, just_loaded: Sequence[Node]) -> Node | None:
        scans, path = scans_in(slicer.mrmlScene), file.path
        if not scans:
            raise InputError(f"{path} holds contours.", "Load the scan that they were drawn on first, or with them.")
        named = [scan for scan in scans if source_of(scan).series_uid in file.references]
        alike = [scan for scan in scans if file.voxels and file.voxels.grid.matches(grid_of(scan))]
        likely = named or [scan for scan in alike if scan in just_loaded] or alike or just_loaded or scans
        if len(likely) == 1:
            return likely[0]
        names = [scan.GetName() for scan in scans]
        index = dialogs.choose(f"Which scan was {path} drawn on?", names, scans.index(likely[-1]))
        return None if index is None else scans[index]

    def _name_values(self, segmentation: Node, path: Path) -> None:
        names = segment_names(segmentation)
        if not (self._names_labels and all(name.startswith(UNNAMED_PREFIX) for name in names.values())):
            return
        values = ", ".join(name.removeprefix(UNNAMED_PREFIX) for name in names.values())
        question = f"{path.name} has the values {values} and no names. Name the values 1, 2, 3 and so on, in order:"
        if answer := dialogs.ask_text(question, self.parameters.label_names or ", ".join(ORGANS)):
            self.parameters.label_names = answer
            given = {f"{UNNAMED_PREFIX}{value}": name for name, value in (labels_from(answer) or {}).items()}
            for key, name in names.items():
                segment = segmentation.GetSegmentation().GetSegment(key)
                segment.SetName(given.get(name, name))
                if colour := organ_named(segment.GetName()).colour:
                    segment.SetColor([part / 255 for part in colour])

    def _report(self, loaded: Loaded) -> None:
        scans, sets = len(loaded.volumes), len(loaded.segmentations)
        parts = [counted(scans, "scan")] if scans else []
        if sets:
            parts.append(f"{counted(sets, 'set')} of contours")
        counts = f"Loaded {' and '.join(parts) or 'nothing'}."
        self.say(shortened([counts, *loaded.notes]), "check" if loaded.notes else "")

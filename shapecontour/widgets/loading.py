"""The step that loads scans and contours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.core.organs import ORGANS, organ_named
from shapecontour.errors import InputError
from shapecontour.io.dicom.series import Series
from shapecontour.io.picking import UNNAMED_PREFIX
from shapecontour.io.structure_file import StructureFile
from shapecontour.scene import loading
from shapecontour.scene.jobs import compute
from shapecontour.scene.loading import Loaded
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import labels_from
from shapecontour.scene.segmentations import segment_names
from shapecontour.scene.volumes import files_of, grid_of, scans_in, source_of
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, counted, shortened
from shapecontour.widgets.messages import in_panel
from shapecontour.widgets.part import Host, Part


class LoadPart(Part):
    def __init__(self, panel: Host, into: Widget, modalities: Sequence[str], names_labels: bool) -> None:
        super().__init__(*self.loaded(panel, "Load.ui", into))
        self._modalities, self._names_labels = modalities, names_labels
        self.on_click(self.ui.folder, self._ask_for_folder)
        self.on_click(self.ui.files, self._ask_for_files)
        self.on_click(self.ui.browser, lambda: slicer.util.selectModule("DICOM"))
        self.on_click(self.ui.demo, self.load_demo)

    def refresh(self) -> None:
        # Notes on the files stay in sight, but a mere count has done its job once there is a result.
        if self.changed("result", self.parameters.result) and self.parameters.result and not self.message.styleSheet:
            self.say("")
        for button in (self.ui.folder, self.ui.files, self.ui.browser, self.ui.demo):
            self.enable(button, "")

    def remedies(self) -> Mapping[str, str]:
        return {
            "series": _("load its folder with DICOM folder... and choose there"),
            "allow_different_patient": _("load that file with Files..."),
        }

    def choices(self) -> object:
        """Loading takes files, whatever is chosen in the panel."""
        return None

    def load_folder(self, path: Path) -> None:
        self.start(_("Loading"), partial(self._folder, path))

    def load_files(self, paths: Sequence[Path]) -> None:
        self.start(_("Loading"), partial(self._files, list(paths), Loaded([], [], [])))

    def load_demo(self) -> None:
        self.start(_("Making the demo"), self._demo)

    def _ask_for_folder(self) -> None:
        if path := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Load a DICOM folder")):
            self.load_folder(Path(path))

    def _ask_for_files(self) -> None:
        if paths := qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), _("Load scans and contours")):
            self.load_files(list(map(Path, paths)))

    async def _demo(self) -> None:
        self._report(await self.panel.load_demo(Path(slicer.app.cachePath, "ShapeContour", self.panel.moduleName)))

    async def _folder(self, path: Path) -> None:
        folder = await compute(lambda: loading.Folder.at(path), _("Looking through the folder"))
        chosen = folder.series
        if len(chosen) > 1:
            choices = [_described(series, bool(folder.drawn_on(series))) for series in chosen]
            likely = folder.likely(self._modalities)
            ticked = [series in likely for series in chosen]
            chosen = [chosen[index] for index in dialogs.pick(_("Which series do you want to load?"), choices, ticked)]
        if chosen:
            self._report(await self.logic.load_folder.job(folder, [series.first.series_uid for series in chosen]))

    async def _files(self, waiting: list[Path], loaded: Loaded, **allowed: bool) -> None:
        """What is done leaves `waiting` and joins `loaded`, so that going on after a refusal loads nothing twice."""
        drawn = {}
        for path in list(waiting):
            if not any(path.absolute() in files_of(volume) for volume in loaded.volumes):
                if file := await compute(
                    partial(loading.structures_at, path), _("Reading {file}").format(file=path.name)
                ):
                    drawn[path] = file
                    continue
                loaded.volumes.append(volume := await self.logic.load_scan.job(path))
                loaded.notes.extend(f"{volume.GetName()}: {note}" for note in source_of(volume).notes)
            waiting.remove(path)
        for path, file in drawn.items():
            if volume := self._scan_for(file, loaded.volumes):
                loaded.add_structures(node := await self.logic.load_structures.job(path, volume, **allowed))
                self._name_values(node, path)
            waiting.remove(path)
        self._report(loaded)

    def _scan_for(self, file: StructureFile, just_loaded: Sequence[Node]) -> Node | None:
        scans, path = scans_in(slicer.mrmlScene), file.path
        if not scans:
            raise InputError(
                _("{path} holds contours.").format(path=path),
                _("Load the scan that they were drawn on first, or with them."),
            )
        named = [scan for scan in scans if source_of(scan).series_uid in file.references]
        alike = [scan for scan in scans if file.voxels and file.voxels.grid.matches(grid_of(scan))]
        likely = named or [scan for scan in alike if scan in just_loaded] or alike or just_loaded or scans
        if len(likely) == 1:
            return likely[0]
        names = [scan.GetName() for scan in scans]
        index = dialogs.choose(_("Which scan was {path} drawn on?").format(path=path), names, scans.index(likely[-1]))
        return None if index is None else scans[index]

    def _name_values(self, segmentation: Node, path: Path) -> None:
        names = segment_names(segmentation)
        if not (self._names_labels and all(name.startswith(UNNAMED_PREFIX) for name in names.values())):
            return
        values = ", ".join(name.removeprefix(UNNAMED_PREFIX) for name in names.values())
        question = _("{file} has the values {values} and no names. Name the values 1, 2, 3 and so on, in order:")
        if answer := dialogs.ask_text(
            question.format(file=path.name, values=values), self.parameters.label_names or ", ".join(ORGANS)
        ):
            self.parameters.label_names = answer
            given = {f"{UNNAMED_PREFIX}{value}": name for name, value in (labels_from(answer) or {}).items()}
            for key, name in names.items():
                segment = segmentation.GetSegmentation().GetSegment(key)
                segment.SetName(given.get(name, name))
                if colour := organ_named(segment.GetName()).colour:
                    segment.SetColor([part / 255 for part in colour])

    def _report(self, loaded: Loaded) -> None:
        scans = counted(len(loaded.volumes), _("{count} scan"), _("{count} scans"))
        sets = counted(len(loaded.segmentations), _("{count} set of contours"), _("{count} sets of contours"))
        counts = _("Loaded {scans} and {sets}.") if loaded.segmentations else _("Loaded {scans}.")
        worded = {str(error): in_panel(error, self.remedies()) for error in loaded.refusals}
        notes = [worded.get(note, note) for note in loaded.notes]
        self.say(shortened([counts.format(scans=scans, sets=sets), *notes]), "check" if notes else "")


def _described(series: Series, is_contoured: bool) -> str:
    summary = f"{series.first.patient_id}: {series.summary.rpartition(', UID')[0]})"
    return _("{series}, with contours").format(series=summary) if is_contoured else summary

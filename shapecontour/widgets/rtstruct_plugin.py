"""Loading an RTSTRUCT from Slicer's DICOM browser, which by itself needs the SlicerRT extension."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin
from slicer.i18n import tr as _

from shapecontour.errors import InputError
from shapecontour.io.dicom.series import series_of_files
from shapecontour.io.structure_file import StructureFile, open_structures
from shapecontour.scene.loading import Folder
from shapecontour.scene.logic import Logic
from shapecontour.scene.nodes import Node
from shapecontour.scene.volumes import scans_in, source_of
from shapecontour.widgets.messages import in_panel

SLICER_RT = "DicomRtImportExportPlugin"


class RtstructPlugin(DICOMPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.loadType = _("RT structure set (ShapeContour)")

    def examineFiles(self, files: Sequence[str]) -> list[DICOMLoadable]:
        database, loadables = slicer.dicomDatabase, []
        if (
            SLICER_RT in slicer.modules.dicomPlugins
            or database.fileValue(files[0], self.tags["modality"]) != "RTSTRUCT"
        ):
            return []
        for file in files:
            loadables.append(loadable := DICOMLoadable())
            loadable.name = self.defaultSeriesNodeName(database.fileValue(file, self.tags["seriesInstanceUID"]))
            loadable.files, loadable.selected = [file], True
            loadable.tooltip = _("Loads the contours, and their scan if that is not in the scene.")
        return loadables

    def load(self, loadable: DICOMLoadable) -> Node | None:
        try:
            return _load(open_structures(Path(loadable.files[0])))
        except InputError as error:
            slicer.util.errorDisplay(in_panel(error, {}))
            return None


def _load(file: StructureFile) -> Node:
    logic, database = Logic(slicer.mrmlScene), slicer.dicomDatabase
    if named := [scan for scan in scans_in(logic.scene) if source_of(scan).series_uid in file.references - {""}]:
        return logic.load_structures(file.path, named[-1])
    for uid in sorted(file.references - {""}):
        if files := database.filesForSeries(uid):
            folder = Folder(file.path.parent, [series_of_files(map(Path, files), _("Its scan"))], [], [])
            [scan] = logic.load_folder(folder).volumes
            slicer.util.setSliceViewerLayers(background=scan, fit=True)
            return logic.load_structures(file.path, scan)
    raise InputError(
        _("The scan that {file} was drawn on is not in the database.").format(file=file.path),
        _("Import that scan too, or load both with Files... in DistMatchSeg or LinkedSSM."),
    )

"""The step that writes a result to a file."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

import qt
import slicer

from shapecontour.scene.logic import scan_under
from shapecontour.scene.nodes import Node
from shapecontour.scene.segmentations import volume_of
from shapecontour.scene.volumes import came_from_dicom, source_of
from shapecontour.widgets.controls import Widget, shortened
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part

LAST_FOLDER = "ShapeContour/ExportFolder"
ENDINGS = ("", ".dcm", ".seg.nrrd", ".nii.gz", ".nrrd")


class ExportPart(Part):
    def __init__(self, panel: Panel, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Export.ui", into))
        self.bind(self.ui.folder, "export_folder")
        self.bind(self.ui.format, "export_ending", ENDINGS)
        self.on_click(self.ui.export, lambda: panel.start(self, "Exporting", self._export(), can_cancel=False))

    def refresh(self) -> None:
        if not self.parameters.node.GetParameter("export_folder"):
            self.parameters.export_folder = qt.QSettings().value(
                LAST_FOLDER, str(Path(slicer.app.defaultScenePath, "ShapeContour"))
            )
        super().refresh()
        results = [result for result, _ in self.panel.reviewed()]
        if self.changed("results", results):
            self.say("")
        reason = "Contour a scan first." if not results else "" if self.parameters.export_folder else "Choose a folder."
        if not all(map(volume_of, results)):
            reason = "The result's scan has been deleted. Load it and contour it again."
        elif self.parameters.export_ending == ".dcm" and not all(came_from_dicom(volume_of(each)) for each in results):
            reason = "An RTSTRUCT needs a scan that came from DICOM. Choose another format."
        endings = dict.fromkeys(self._ending(result) for result in results if volume_of(result))
        self.ui.export.text = f"Export {' and '.join(endings).replace('.dcm', 'RTSTRUCT')}".strip()
        self.enable(self.ui.export, reason, is_main=True)

    def _ending(self, result: Node) -> str:
        return self.parameters.export_ending or (".dcm" if came_from_dicom(volume_of(result)) else ".seg.nrrd")

    async def _export(self) -> None:
        written, notes = [], []
        for result, _ in self.panel.reviewed():
            title = f"{source_of(scan_under(result)).patient_id} {result.GetName()}"
            name, folder = re.sub(r"[^\w-]+", "_", title).strip("_")[:100], Path(self.parameters.export_folder)
            paths = (folder / f"{name}{f'_{n}' * (n > 1)}{self._ending(result)}" for n in itertools.count(1))
            path = next(path for path in paths if not path.exists())
            notes += await self.logic.export.job(result, path)
            qt.QSettings().setValue(LAST_FOLDER, str(folder))
            written.append(f"Wrote {path}")
            self.say(shortened([*written, *dict.fromkeys(notes)]), "check" if notes else "good")

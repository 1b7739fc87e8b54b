"""A fusion's way into and out of the panel: its page for the record, its files, and a planning system's own."""

from __future__ import annotations

import io
import itertools
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import recall
from shapecontour.scene.transforms import is_moved
from shapecontour.scene.volumes import came_from_dicom
from shapecontour.widgets.controls import Widget, show_text
from shapecontour.widgets.part import Host, Part

KINDS = _("Fusions") + " (*.dcm *.h5 *.tfm *.nrrd *.nii.gz *.mha);;" + _("All files") + " (*)"
WINDOW_SHARE = 0.9


class Exchanging(Part):
    def __init__(self, panel: Host) -> None:
        super().__init__(panel, panel.ui, panel.ui.exchangeOutcome)
        self.page: Widget | None = None
        self.on_click(self.ui.showRecord, lambda: self.start(_("Checking"), self._show_page))
        self.on_click(self.ui.exportFusion, lambda: self.start(_("Exporting"), self._export, can_cancel=False))
        self.on_click(self.ui.importFusion, self._choose_file)

    def refresh(self) -> None:
        super().refresh()
        parameters = self.parameters
        transform, has_scans = parameters.transform, parameters.mri and parameters.ct
        self.enable(self.ui.importFusion, "" if has_scans else _("Choose an MRI and a CT in step 1."))
        is_usable = has_scans and transform and not self.logic.out_of_date(transform)
        reason = "" if is_usable else _("Fuse the scans first.")
        self.enable(self.ui.showRecord, reason)
        self.enable(
            self.ui.exportFusion, reason or ("" if parameters.export_folder else _("Choose a folder under Export."))
        )
        as_made = is_usable and not is_moved(transform)
        show_text(self.ui.record, " ".join(recall(transform, "Record", [])) if as_made else "")
        if self.changed("fusion", (transform, bool(as_made))) and not self.panel.runner.busy:
            self._close_page()
            self.say("")

    def leave(self) -> None:
        super().leave()
        self._close_page()

    def load(self, path: Path) -> None:
        self.start(_("Importing"), partial(self._import, path))

    def _choose_file(self) -> None:
        if path := self.ask_for_file(_("A fusion of these two scans"), KINDS):
            self.load(Path(path))

    async def _import(self, path: Path, **allowed: bool) -> None:
        parameters = self.parameters
        parameters.transform = await self.logic.load_fusion.job(path, parameters.mri, parameters.ct, **allowed)

    async def _show_page(self, **allowed: bool) -> None:
        parameters, stream, pixels = self.parameters, io.BytesIO(), qt.QPixmap()
        fused = await self.logic.check_fusion.job(parameters.transform, parameters.mri, parameters.ct, **allowed)
        await compute(lambda: fused.picture().save(stream, "PNG"))
        pixels.loadFromData(qt.QByteArray(stream.getvalue()))
        tallest = int(WINDOW_SHARE * slicer.util.mainWindow().height)
        self._close_page()
        self.page = qt.QLabel(slicer.util.mainWindow(), qt.Qt.Tool)
        self.page.windowTitle = parameters.transform.GetName()
        self.page.setPixmap(pixels.scaledToHeight(min(pixels.height(), tallest), qt.Qt.SmoothTransformation))
        self.page.show()

    def _close_page(self) -> None:
        if self.page:
            self.page.close()
            self.page.deleteLater()
        self.page = None

    async def _export(self, **allowed: bool) -> None:
        parameters = self.parameters
        mri, ct = parameters.mri, parameters.ct
        folders = (Path(parameters.export_folder, f"fusion_{number}") for number in itertools.count(1))
        folder = next(folder for folder in folders if not folder.exists())
        flags = await self.logic.export_fusion.job(
            parameters.transform,
            mri,
            ct,
            transform=folder / ("registration.dcm" if came_from_dicom(mri) and came_from_dicom(ct) else "fusion.h5"),
            resampled=folder / ("mri_on_ct" if came_from_dicom(ct) else "mri_on_ct.nrrd"),
            picture=folder / "fusion.png",
            **allowed,
        )
        self.say(" ".join([_("Wrote {path}").format(path=folder), *flags]), "check" if flags else "good")

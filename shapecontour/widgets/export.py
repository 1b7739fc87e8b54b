"""The step that writes a result to a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.core.names import numbered
from shapecontour.errors import InputError
from shapecontour.scene.logic import scan_under
from shapecontour.scene.nodes import Node
from shapecontour.scene.segmentations import segment_names, volume_of
from shapecontour.scene.volumes import came_from_dicom, source_of
from shapecontour.widgets.controls import Widget, fill_ticks, shortened, show_text, ticked_in
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.review import ReviewPart
from shapecontour.widgets.sending import SendingPart

LAST_FOLDER = "ShapeContour/ExportFolder"
ENDINGS = ("", ".dcm", ".seg.nrrd", ".nii.gz", ".nrrd")


class ExportPart(Part):
    def __init__(self, panel: Host, into: Widget, review: ReviewPart) -> None:
        super().__init__(*self.loaded(panel, "Export.ui", into))
        self._review = review
        self._left_out: set[str] = set()
        self.bind(self.ui.folder, "export_folder")
        self.bind(self.ui.format, "export_ending", ENDINGS)
        self.bind(self.ui.label, "export_label")
        self.ui.structures.connect("checkedIndexesChanged()", self._ticked)
        self.on_click(self.ui.export, lambda: self.start(_("Exporting"), self._export, can_cancel=False))
        self.sending = SendingPart(panel, self.ui, review)

    def refresh(self) -> None:
        if not self.parameters.node.GetParameter("export_folder"):
            self.parameters.export_folder = qt.QSettings().value(
                LAST_FOLDER, str(Path(slicer.app.defaultScenePath, "ShapeContour"))
            )
        results, is_first = self._results, self.is_new("scans")
        # A label names one day, and must not slip onto the next.
        if self.changed("scans", list(map(volume_of, results))) and not is_first:
            self.parameters.export_label = ""
        super().refresh()
        if self.changed("results", results):
            self._left_out = set()
            self.say("")
        if self.changed("names", (results, names := self._names)):
            fill_ticks(self.ui.structures, names, [name for name in names if name not in self._left_out])
        endings = dict.fromkeys(self._ending(result) for result in results if volume_of(result))
        kinds = ", ".join(endings).replace(".dcm", "RTSTRUCT")
        count = _(" ({chosen} of {all} structures)").format(chosen=len(set(names) - self._left_out), all=len(names))
        self.ui.export.text = _("Export {format}").format(format=kinds).strip() + (count if self._left_out else "")
        self.ui.label.enabled = ".dcm" in endings
        self.enable(self.ui.export, self._why_not(results), is_main=bool(results))
        if not results:
            self.hint.hide()
        self._show_files()

    def remedies(self) -> Mapping[str, str]:
        return {"rois": _("untick the others under Structures, in the options below")}

    @property
    def _results(self) -> list[Node]:
        return [result for result, _reference in self.panel.reviewed()]

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for result in self._results for name in segment_names(result).values()))

    def _why_not(self, results: list[Node]) -> str:
        if not results:
            return _("Contour a scan first.")
        if not (scans := list(filter(None, map(volume_of, results)))):
            return _("The result's scan has been deleted. Load it and contour it again.")
        if self.parameters.export_ending == ".dcm" and not any(map(came_from_dicom, scans)):
            return _("An RTSTRUCT needs a scan that came from DICOM. Choose another format in the options.")
        if self._left_out >= set(self._names):
            return _("Tick at least one structure in the options.")
        return "" if self.parameters.export_folder else _("Choose a folder in the options.")

    def _show_files(self) -> None:
        written = [review for review in self._review.reviews.values() if review.exported]
        behind = _("Out of date: {path} was written before the latest change. Export again.")
        lines = [(_("Wrote {path}") if each.is_exported else behind).format(path=each.exported) for each in written]
        is_behind = not all(review.is_exported for review in written)
        tone = "error" if is_behind else "check" if any(review.flags for review in written) else "good"
        show_text(self.ui.files, "\n".join(lines), tone)
        if written and self.changed("behind", is_behind) and is_behind:
            self.say("")

    def _ticked(self) -> None:
        self._left_out = set(self._names) - set(ticked_in(self.ui.structures))
        self.panel.refresh_soon()

    def _ending(self, result: Node) -> str:
        return self.parameters.export_ending or (".dcm" if came_from_dicom(volume_of(result)) else ".seg.nrrd")

    async def _export(self, **allowed: bool) -> None:
        """One file's refusal does not hold up the other."""
        notes, refusals, reviews = [], [], self._review.reviews
        for result in self._results:
            if allowed and result in reviews and reviews[result].is_exported:
                continue
            try:
                notes += await self._write(result, **allowed)
            except InputError as error:
                refusals.append(error)
        if refusals:
            causes = dict.fromkeys(error.cause for error in refusals)
            raise refusals[-1].with_cause(" ".join(causes))
        self.say(shortened(list(dict.fromkeys(notes))), "check")

    async def _write(self, result: Node, **allowed: bool) -> list[str]:
        title = f"{source_of(scan_under(result)).patient_id} {result.GetName()}"
        name, folder = re.sub(r"[^\w-]+", "_", title).strip("_")[:100], Path(self.parameters.export_folder)
        path = next(path for stem in numbered(name) if not (path := folder / f"{stem}{self._ending(result)}").exists())
        chosen = [name for name in segment_names(result).values() if name not in self._left_out]
        notes = await self.logic.export.job(
            result, path, structures=chosen if self._left_out else None, label=self.parameters.export_label, **allowed
        )
        qt.QSettings().setValue(LAST_FOLDER, str(folder))
        return list(notes)

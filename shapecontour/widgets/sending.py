"""The button under Export that sends the exported RTSTRUCT to a planning system."""

from __future__ import annotations

from pathlib import Path

import qt
from slicer.i18n import tr as _

from shapecontour.course.node.settings import parse_destination
from shapecontour.scene.sending import send_structures
from shapecontour.widgets.controls import Widget
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.review import ReviewPart

DESTINATION = "ShapeContour/SendTo"
"""A setting of this computer and not of the scene, which someone else may have made."""


class SendingPart(Part):
    def __init__(self, panel: Host, export_ui: Widget, review: ReviewPart) -> None:
        self._review = review
        self.destination, self.button = qt.QLineEdit(qt.QSettings().value(DESTINATION, "")), qt.QPushButton()
        self.destination.placeholderText = "AE_TITLE@HOST:PORT"
        self.destination.toolTip = _("A planning system that takes DICOM. A button then sends the exported RTSTRUCT.")
        self.destination.connect("textChanged(QString)", self._typed)
        export_ui.label.parentWidget().layout().addRow(_("Send to:"), self.destination)

        self.button.name, self.button.toolTip = "send", _("Send the exported RTSTRUCT over DICOM.")
        self._box = qt.QWidget()
        layout = qt.QVBoxLayout(self._box)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.button)
        export_ui.outcome.layout().addWidget(self._box)
        super().__init__(panel, export_ui, self._box)
        self.on_click(self.button, lambda: self.start(_("Sending"), self._send, can_cancel=False))

    def refresh(self) -> None:
        title, files = self.destination.text.rpartition("@")[0].strip(), self._files
        self._box.visible = bool(self.destination.text.strip())
        self.button.text = _("Send to {title}").format(title=title.replace("&", "&&")) if title else _("Send")
        self.enable(self.button, "" if files else _("Export an RTSTRUCT of the contours as they are now."))
        if self.changed("sent", (files, self.destination.text)):
            self.say("")

    @property
    def _files(self) -> list[Path]:
        current = [review.exported for review in self._review.reviews.values() if review.is_exported]
        return [path for path in current if path and path.suffix == ".dcm"]

    def _typed(self, text: str) -> None:
        qt.QSettings().setValue(DESTINATION, text)
        self.panel.refresh_soon()

    async def _send(self) -> None:
        destination, files = parse_destination(self.destination.text), self._files
        for file in files:
            await send_structures(file, destination)
        self.say(_("{title} took {count} structure set(s).").format(title=destination.title, count=len(files)), "good")

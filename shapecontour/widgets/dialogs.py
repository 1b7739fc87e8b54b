"""The few questions that a panel asks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.scene.markups import POINT_LIST
from shapecontour.scene.parameters import Row, is_file
from shapecontour.scene.segmentations import SEGMENTATION
from shapecontour.scene.volumes import VOLUME
from shapecontour.widgets.controls import Widget, plain_label

COLUMNS = {
    "mri": (_("MRI"), VOLUME),
    "mri_structures": (_("MRI contours"), SEGMENTATION),
    "planning_mri": (_("Planning MRI"), VOLUME),
    "ct": (_("CT"), VOLUME),
    "ct_structures": (_("CT contours"), SEGMENTATION),
    "mri_landmarks": (_("MRI landmarks"), POINT_LIST),
    "ct_landmarks": (_("CT landmarks"), POINT_LIST),
}


def confirm(question: str, action: str) -> bool:
    """Cancel is the default answer."""
    return _asked(question, None, action, is_default=False)


def pick(question: str, choices: Sequence[str], ticked: Sequence[bool]) -> list[int]:
    """The indices of the choices that the user leaves ticked."""
    listing = qt.QListWidget()
    listing.addItems(list(choices))
    for index, is_ticked in enumerate(ticked):
        listing.item(index).setCheckState(qt.Qt.Checked if is_ticked else qt.Qt.Unchecked)
    if not _asked(question, listing, _("Load")):
        return []
    return [index for index in range(len(choices)) if listing.item(index).checkState() == qt.Qt.Checked]


def choose(question: str, choices: Sequence[str], suggested: int) -> int | None:
    box = qt.QComboBox()
    box.addItems(list(choices))
    box.currentIndex = suggested
    return int(box.currentIndex) if _asked(question, box, _("OK")) else None


def ask_text(question: str, suggested: str) -> str | None:
    edit = qt.QLineEdit(suggested)
    return str(edit.text) if _asked(question, edit, _("OK")) else None


def ask_cells(question: str, columns: Sequence[str], start: Row) -> dict[str, Any] | None:
    """A node or a file for each column that the user fills."""
    form, fields = qt.QWidget(), {}
    layout = qt.QGridLayout(form)
    for row, column in enumerate(columns):
        title, class_name = COLUMNS[column]
        selector, path = fields[column] = slicer.qMRMLNodeComboBox(), ctk.ctkPathLineEdit()
        selector.nodeTypes, selector.showChildNodeTypes = [class_name], False
        selector.noneEnabled, selector.addEnabled, selector.removeEnabled = True, False, False
        selector.setMRMLScene(slicer.mrmlScene)
        path.filters, path.showHistoryButton = ctk.ctkPathLineEdit.Files, False
        path.toolTip = _("For a DICOM series, choose any one of its files.")
        if is_file(start.get(column)):
            path.currentPath = str(start[column])
        else:
            selector.setCurrentNode(start.get(column))
        selector.enabled = not path.currentPath
        path.currentPathChanged.connect(lambda text, selector=selector: selector.setEnabled(not text))
        for place, widget in enumerate([qt.QLabel(f"{title}:"), selector, qt.QLabel(_("or a file:")), path]):
            layout.addWidget(widget, row, place)
    if not _asked(question, form, _("OK")):
        return None
    cells: Mapping[str, Any] = {
        column: Path(path.currentPath) if path.currentPath else selector.currentNode()
        for column, (selector, path) in fields.items()
    }
    return {column: cell for column, cell in cells.items() if cell}


def _asked(question: str, content: Widget | None, action: str, is_default: bool = True) -> bool:
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.windowTitle, dialog.minimumWidth = "ShapeContour", 560
    layout = qt.QVBoxLayout(dialog)
    label = plain_label(dialog)
    label.text, label.visible = question, True
    if content:
        layout.addWidget(content)
    buttons = qt.QDialogButtonBox()
    layout.addWidget(buttons)
    go, back = buttons.addButton(action, qt.QDialogButtonBox.AcceptRole), buttons.addButton(qt.QDialogButtonBox.Cancel)
    (go if is_default else back).setDefault(True)
    (go if is_default else back).setFocus()
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    answer = bool(dialog.exec_())
    dialog.deleteLater()
    return answer

"""Small helpers for Qt controls. Whatever a user named is shown as plain text."""

from __future__ import annotations

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.core.flags import Flag
from shapecontour.scene.inputs import OUT_OF_DATE

Widget: TypeAlias = Any
UI_FOLDER = Path(__file__).with_name("UI")
# Tints, so that the theme's own text colour stays readable.
TINTS = {"error": "220, 50, 50", "check": "255, 170, 0", "good": "60, 170, 80", "plain": "128, 128, 128"}
MOST_LINES = 6
MOST_NARROW_COLUMNS = 4


def load_ui(path: Path, into: Widget) -> Any:
    """Put a .ui file's content in a widget's layout, and give its widgets by name."""
    widget = slicer.util.loadUI(str(path))
    into.layout().addWidget(widget)
    for selector in widget.findChildren(slicer.qMRMLNodeComboBox):
        selector.setMRMLScene(slicer.mrmlScene)
    return slicer.util.childWidgetVariables(widget)


def plain_label(into: Widget) -> Widget:
    label = qt.QLabel()
    label.textFormat, label.wordWrap, label.visible = qt.Qt.PlainText, True, False
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    into.layout().addWidget(label)
    return label


def show_text(label: Widget, text: str, tone: str = "") -> None:
    # A long path has no space to wrap at, and would widen the whole panel.
    label.text = text.replace("/", "/\u200b").replace("\\", "\\\u200b")
    label.sizePolicy = qt.QSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
    label.wordWrap = True
    style = f"QLabel {{ background: rgba({TINTS[tone]}, 70); padding: 5px; }}" if tone else ""
    if label.styleSheet != style:
        label.styleSheet = style
    label.setVisible(bool(text))


def show_flags(label: Widget, flags: Sequence[Flag], otherwise: str, tone: str = "good") -> None:
    listed = "".join(f"\n\u2022 {flag}" for flag in flags)
    if flags:
        tone = "error" if any(flag.code == OUT_OF_DATE for flag in flags) else "check"
    show_text(label, _("Check this:") + listed if flags else otherwise, tone)


def shortened(lines: Sequence[str]) -> str:
    """Keeps a long list of notes from pushing the next step off the screen. The console gets them all."""
    if len(lines) <= MOST_LINES:
        return "\n".join(lines)
    print(*lines, sep="\n")
    more = _("The Python console lists {count} more.").format(count=len(lines) - MOST_LINES + 1)
    return "\n".join([*lines[: MOST_LINES - 1], more])


def fill_table(
    table: Widget,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    most_rows: int = 8,
    names: Sequence[str] = (),
    stretched: int | None = None,
) -> None:
    """A table just tall enough for its rows, which hides when it has none. `names` replace the rows' numbers.

    The columns share the width equally, or the `stretched` one takes what the others do not need.
    """
    content = repr((list(header), [list(row) for row in rows], list(names)))
    table.setVisible(bool(rows))
    if table.property("content") == content:
        return
    table.setProperty("content", content)
    snug = stretched is not None
    table.columnCount, table.rowCount = len(header), len(rows)
    table.setHorizontalHeaderLabels(list(header))
    table.setVerticalHeaderLabels(list(names) or [str(number + 1) for number in range(len(rows))])
    table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents if snug else qt.QHeaderView.Stretch)
    if snug:
        table.horizontalHeader().setSectionResizeMode(stretched, qt.QHeaderView.Stretch)
    table.wordWrap, table.textElideMode = False, qt.Qt.ElideMiddle if snug else qt.Qt.ElideLeft
    row_height = table.fontMetrics().height() + 6
    table.verticalHeader().minimumSectionSize = table.verticalHeader().defaultSectionSize = row_height
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            table.setItem(row, column, item := qt.QTableWidgetItem(text))
            item.setToolTip(f"<qt>{html.escape(text)}</qt>" if text else "")
    is_wide = len(header) > MOST_NARROW_COLUMNS and not snug
    table.horizontalHeader().minimumSectionSize = table.fontMetrics().averageCharWidth() * (18 if is_wide else 4)
    around = table.horizontalHeader().sizeHint.height() + is_wide * table.horizontalScrollBar().sizeHint.height() + 4
    table.setFixedHeight(around + row_height * min(len(rows), most_rows))


def selected_row(table: Widget) -> int | None:
    rows = table.selectionModel().selectedRows()
    return int(rows[0].row()) if rows else None


class RoomForText(qt.QObject):
    """Slicer's module panel can leave wrapped labels too little height, and what lies near them then overlaps."""

    def eventFilter(self, widget: Widget, event: Any) -> bool:
        if event.type() in (qt.QEvent.Resize, qt.QEvent.LayoutRequest):
            widget.minimumHeight = max(widget.layout().totalHeightForWidth(widget.width), 0)
        return False


class NoWheel(qt.QObject):
    """Scrolling a table must not change the drop-down list that happens to lie under the mouse."""

    def eventFilter(self, widget: Widget, event: Any) -> bool:
        if is_wheel := event.type() == qt.QEvent.Wheel:
            event.ignore()
        return bool(is_wheel)


def counted(count: int, one: str, several: str) -> str:
    return (one if count == 1 else several).format(count=count)


def fill_ticks(box: Widget, names: Sequence[str], ticked: Sequence[str]) -> None:
    """Fill a drop-down list whose items can be ticked."""
    was_blocked = box.blockSignals(True)
    box.clear()
    box.addItems(list(names))
    for index, name in enumerate(names):
        box.setCheckState(box.model().index(index, 0), qt.Qt.Checked if name in ticked else qt.Qt.Unchecked)
    box.blockSignals(was_blocked)


def ticked_in(box: Widget) -> list[str]:
    return [box.itemText(index.row()) for index in box.checkedIndexes()]


def scroll_to(widget: Widget, to_top: bool = False) -> None:
    """Bring a step into view once the panel has been laid out."""
    area = widget.parentWidget()
    while area and not area.inherits("QScrollArea"):
        area = area.parentWidget()

    def scroll() -> None:
        if to_top:
            area.verticalScrollBar().value = widget.mapTo(area.widget(), qt.QPoint()).y()
        else:
            area.ensureWidgetVisible(widget, 0, 10)

    if area:
        qt.QTimer.singleShot(60, scroll)

"""The list of a result's structures: each one's colour, visibility, numbers and reviewed mark."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import qt
from slicer.i18n import tr as _

from shapecontour.scene.colours import colours_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.review import Finding, mark_reviewed
from shapecontour.widgets.controls import Widget, counted, fill_table, selected_row

MOST_ROWS = 6
# Translators: the letters for right, left, anterior, posterior, inferior and superior.
LETTERS = _("R L A P I S").split()
SHIFT_TIP = _("How far each centroid has moved since planning, relative to bone. It is not a couch correction.")


class Entry(NamedTuple):
    result: Node
    key: str
    title: str
    finding: Finding

    @property
    def is_visible(self) -> bool:
        display = self.result.GetDisplayNode()
        return bool(display and display.GetSegmentVisibility(self.key))

    @property
    def colour(self) -> tuple[int, ...]:
        return colours_of(self.result).get(self.key, (0, 0, 0))


class StructureList:
    def __init__(self, table: Widget, chosen: Callable[[Entry], object], marked: Callable[[], object]) -> None:
        self._table, self._chosen, self._marked = table, chosen, marked
        self.entries: Sequence[Entry] = ()
        table.verticalHeader().hide()
        table.connect("cellClicked(int,int)", self._clicked)
        table.connect("cellChanged(int,int)", self._ticked)

    @property
    def selected(self) -> Entry | None:
        row = selected_row(self._table)
        return self.entries[row] if row is not None and row < len(self.entries) else None

    def show(self, entries: Sequence[Entry]) -> None:
        self.entries, table, findings = entries, self._table, [entry.finding for entry in entries]
        columns = {
            _("Structure"): [entry.title for entry in entries],
            _("cc"): list(map(_volume, findings)),
        }
        if any(finding.planned_cc for finding in findings):
            columns[_("Change")] = [_change(finding) for finding in findings]
        if any(finding.shift is not None for finding in findings):
            columns[_("Shift (mm)")] = [_shift(finding) for finding in findings]
        columns[_("Reviewed")] = [""] * len(entries)
        was_blocked = table.blockSignals(True)
        fill_table(table, list(columns), list(zip(*columns.values(), strict=True)), MOST_ROWS, stretched=0)
        colours = {result: colours_of(result) for result in {entry.result for entry in entries}}
        tips = {_("Change"): _("Of the volume since planning."), _("Shift (mm)"): SHIFT_TIP}
        tips |= {_("Structure"): _("Untick one to hide it."), _("Reviewed"): _("Any edit takes the mark away.")}
        for column, title in enumerate(columns):
            table.horizontalHeaderItem(column).setToolTip(tips.get(title, ""))
        for row, entry in enumerate(entries):
            name, mark = table.item(row, 0), table.item(row, len(columns) - 1)
            name.setData(qt.Qt.DecorationRole, qt.QColor(*colours[entry.result].get(entry.key, (0, 0, 0))))
            name.setCheckState(qt.Qt.Checked if entry.is_visible else qt.Qt.Unchecked)
            mark.setFlags(qt.Qt.ItemIsEnabled)
            mark.setCheckState(qt.Qt.Checked if entry.finding.is_reviewed else qt.Qt.Unchecked)
        table.blockSignals(was_blocked)

    def _clicked(self, row: int, column: int) -> None:
        if column < self._table.columnCount - 1:
            self._chosen(self.entries[row])
        else:
            mark = self._table.item(row, column)
            mark.setCheckState(qt.Qt.Unchecked if mark.checkState() == qt.Qt.Checked else qt.Qt.Checked)

    def _ticked(self, row: int, column: int) -> None:
        entry, is_ticked = self.entries[row], self._table.item(row, column).checkState() == qt.Qt.Checked
        if column == 0:
            entry.result.GetDisplayNode().SetSegmentVisibility(entry.key, is_ticked)
        else:
            mark_reviewed(entry.result, entry.key, entry.finding if is_ticked else None)
            self._marked()


def _volume(finding: Finding) -> str:
    points = finding.structure.points
    if points is not None:
        return counted(len(points), _("point"), _("{count} points"))
    return format(finding.volume_cc, ".1f" if finding.volume_cc < 1000 else ".0f")


def _change(finding: Finding) -> str:
    return f"{finding.volume_cc / finding.planned_cc - 1:+.0%}" if finding.planned_cc else ""


def _shift(finding: Finding) -> str:
    along = [] if finding.shift is None else enumerate(finding.shift)
    return " ".join(f"{abs(mm):.1f}{LETTERS[2 * axis + int(mm > 0)]}" for axis, mm in along)

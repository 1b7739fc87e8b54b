"""The table of training cases, and the button that trains on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from shapecontour.core.organs import ORGANS, same_name
from shapecontour.io.cohort import read_cohort
from shapecontour.io.picking import UNNAMED_PREFIX
from shapecontour.scene.cases import name_of, names_in, origin_of
from shapecontour.scene.inputs import changes
from shapecontour.scene.jobs import Job, compute
from shapecontour.scene.nodes import Node
from shapecontour.scene.parameters import Cell, Row, is_file
from shapecontour.scene.segmentations import stamp_of
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, fill_table, fill_ticks, scroll_to, selected_row, ticked_in
from shapecontour.widgets.part import Host, Part

TICK = _("tick the right ones under Structures in Train a new model")


class TrainingPart(Part):
    """A module says which columns a case has, and how to train on them."""

    ORGANS: Sequence[str] = ORGANS

    def __init__(self, panel: Host, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Training.ui", into))
        self._origins: dict[Cell, tuple[bool, bool]] = {}
        self.bind(self.ui.labelNames, "label_names")
        self.on_click(self.ui.add, lambda: self._edit(len(self.parameters.cases)))
        self.on_click(self.ui.table_file, self._ask_for_table)
        self.on_click(self.ui.up, self._move_up)
        self.on_click(self.ui.remove, self._remove)
        self.on_click(self.ui.train, lambda: self.start(_("Training"), self._train))
        self.ui.table.connect("cellDoubleClicked(int,int)", lambda row, column: self._edit(row))
        self.ui.table.connect("itemSelectionChanged()", panel.refresh_soon)
        self.ui.group.connect("toggled(bool)", panel.refresh_soon)
        self.ui.structures.connect("checkedIndexesChanged()", self._ticked)

    @property
    def is_picking(self) -> bool:
        """Whether structures are picked by ticking them."""
        return True

    def remedies(self) -> Mapping[str, str]:
        ticks = {"rois": TICK, "structures": TICK} if self.is_picking else {}
        return {**ticks, "labels": _("fill in Label names, under Advanced in Train a new model")}

    def columns(self) -> Sequence[str]:
        raise NotImplementedError

    def required(self) -> Sequence[str]:
        return self.columns()

    def why_not(self, cases: Sequence[Row]) -> str:
        raise NotImplementedError

    def train(self, cases: Sequence[Row], structures: Sequence[str], **allowed: bool) -> Job[Node]:
        raise NotImplementedError

    def refresh(self) -> None:
        super().refresh()
        cases, columns, row = self.parameters.cases, self.columns(), selected_row(self.ui.table)
        filled = [column for column in columns if column in self.required() or any(case.get(column) for case in cases)]
        rows = [[self._title(case.get(column)) for column in filled] for case in cases]
        fill_table(self.ui.table, [dialogs.COLUMNS[column][0] for column in filled], rows, most_rows=6)
        lacking = [
            _("Case {number} has no {part}. Double-click it to choose some, or remove it.").format(
                number=number, part=dialogs.COLUMNS[column][0]
            )
            for number, case in enumerate(cases, 1)
            for column in self.required()
            if not case.get(column)
        ]
        self.enable(self.ui.train, self.why_not(cases) or "".join(lacking[:1]), is_main=True)
        if self.ui.group.collapsed:
            self.hint.hide()
        self.ui.structures.visible = self.ui.structuresLabel.visible = self.is_picking and bool(
            self.ui.structures.count
        )
        self.enable(self.ui.add, "")
        self.enable(self.ui.table_file, "")
        self.enable(self.ui.up, "" if row else _("Select a case below the first."))
        self.enable(self.ui.remove, _("Select a case.") if row is None else "")
        cells = [case[key] for case in cases for key in columns if "structures" in key and case.get(key)]
        stamps = [cell if is_file(cell) else (cell, stamp_of(cell), changes(cell)) for cell in cells]
        if not self.ui.group.collapsed and self.changed("outlines", (stamps, self.parameters.label_names)):
            self.background.start(self._look_through(cells))

    def add_table(self, path: Path) -> None:
        async def job() -> None:
            rows = await compute(lambda: read_cohort(path, self.required()))
            self.parameters.cases = [*self.parameters.cases, *(row.files for row in rows)]

        self.start(_("Reading the table"), job)

    async def _train(self, **allowed: bool) -> None:
        picked = self.parameters.structures if self.is_picking else []
        self.parameters.model = await self.train(self.parameters.cases, picked, **allowed)
        self.ui.group.collapsed = True
        scroll_to(self.panel.ui.fitStep)

    def _title(self, cell: Cell | None) -> str:
        is_unedited, is_flagged = self._origins.get(cell, (False, False))
        marks = [mark for mark, holds in ((_("unedited result"), is_unedited), (_("flagged"), is_flagged)) if holds]
        return f"{name_of(cell)} ({', '.join(marks)})" if marks else name_of(cell or "")

    async def _look_through(self, outlines: Sequence[Cell]) -> None:
        await self._list_structures(outlines[0] if outlines else None)
        self._origins = {cell: await origin_of(cell) for cell in outlines if not is_file(cell)}
        self.panel.refresh_soon()

    async def _list_structures(self, drawn: Cell | None) -> None:
        names = await names_in(drawn, self.parameters.labels) if drawn else []
        names = [] if all(name.startswith(UNNAMED_PREFIX) for name in names) else names
        chosen = [name for name in self.parameters.structures if name in names]
        matches = [[name for name in names if same_name(name, organ)] for organ in self.ORGANS]
        # With several candidates for an organ, none is ticked, and training says so unless the user picks.
        obvious = [found[0] for found in matches if found] if all(len(found) < 2 for found in matches) else []
        fill_ticks(self.ui.structures, names, chosen or obvious)
        self.parameters.structures = chosen

    def _ticked(self) -> None:
        self.parameters.structures = ticked_in(self.ui.structures)

    def _edit(self, row: int) -> None:
        cases: list[dict[str, Any]] = self.parameters.cases
        question = _("Choose each part of the case among the nodes of the scene, or as a file.")
        if cells := dialogs.ask_cells(question, self.columns(), cases[row] if row < len(cases) else {}):
            self.parameters.cases = [*cases[:row], cells, *cases[row + 1 :]]

    def _move_up(self) -> None:
        cases, row = self.parameters.cases, selected_row(self.ui.table) or 0
        cases.insert(row - 1, cases.pop(row))
        self.parameters.cases = cases
        self.ui.table.selectRow(row - 1)

    def _remove(self) -> None:
        row = selected_row(self.ui.table)
        self.parameters.cases = [case for number, case in enumerate(self.parameters.cases) if number != row]

    def _ask_for_table(self) -> None:
        if path := self.ask_for_file(_("Add a cohort table"), _("Tables (*.csv *.tsv *.txt);;All files (*)")):
            self.add_table(Path(path))

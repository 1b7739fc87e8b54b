"""Placing, moving and deleting landmark pairs, with the spline through them kept up to date."""

from __future__ import annotations

import numpy as np
import slicer
from slicer.i18n import tr as _

from shapecontour import fusion
from shapecontour.errors import InputError
from shapecontour.fusion.pairs import FEWEST_PAIRS
from shapecontour.linked import CT, MRI
from shapecontour.scene.jobs import compute
from shapecontour.scene.landmarks import LandmarkPairs
from shapecontour.scene.markups import POINT_LIST
from shapecontour.scene.nodes import Node, add_transient, is_present, linked_node, nodes_of, remove
from shapecontour.scene.parameters import Cell
from shapecontour.scene.sketch import show_only_in
from shapecontour.scene.space import put_in_frame
from shapecontour.scene.transforms import TRANSFORM, show_spline
from shapecontour.widgets import dialogs, views
from shapecontour.widgets.controls import fill_table, selected_row, show_text
from shapecontour.widgets.messages import in_panel
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.pointer import Pointer

NO_SCANS = _("Fusion needs an MRI and a CT. With an MRI alone, go on to step 4.")
SIDES = (MRI, CT)


class Landmarking(Part):
    def __init__(self, panel: Host) -> None:
        super().__init__(panel, panel.ui, panel.ui.pairsOutcome)
        self.spline: Node | None = None
        """A transform through the pairs as they are now, while there are enough of them."""
        self.on_click(self.ui.placePairs, self._toggle_placing)
        self.on_click(self.ui.deletePair, self._delete)
        self.on_click(self.ui.importPairs, self._ask_for_lists)
        for group in (self.ui.landmarks, self.ui.fuseStep):
            group.connect("toggled(bool)", panel.refresh_soon)
        self.ui.pairs.connect("itemSelectionChanged()", panel.refresh_soon)
        self.ui.pairs.connect("cellClicked(int,int)", lambda row, column: self._look_at(row))
        self.pointer = Pointer(self.stop_placing)
        self._errors: dict[str, fusion.PairError] = {}

    @property
    def scans(self) -> tuple[Node, Node]:
        return self.parameters.planning_mri or self.parameters.mri, self.parameters.ct

    @property
    def is_open(self) -> bool:
        return not (self.ui.landmarks.collapsed or self.ui.fuseStep.collapsed)

    @property
    def pairs(self) -> LandmarkPairs | None:
        return LandmarkPairs.find(*self.scans) if all(self.scans) else None

    @property
    def lists(self) -> tuple[Node, Node] | None:
        return pairs.lists if (pairs := self.pairs) and pairs.numbers else None

    def refresh(self) -> None:
        pairs, markups = self.pairs, slicer.vtkMRMLMarkupsNode
        lists = pairs.lists if pairs else ()
        self.observe(
            lists,
            [markups.PointPositionDefinedEvent, markups.PointRemovedEvent, markups.PointModifiedEvent],
            self._point_changed,
        )
        self._show_lists(lists)
        if pairs:
            pairs.tidy()
        if not self.is_open:
            self.stop_placing()
        self.ui.placePairs.checked = is_placing = views.is_placing(lists)
        reason = "" if all(self.scans) else NO_SCANS
        self.enable(self.ui.placePairs, reason, while_busy=is_placing)
        self.enable(self.ui.importPairs, reason)
        self.enable(self.ui.deletePair, _("Select a pair in the table.") if selected_row(self.ui.pairs) is None else "")
        self._prompt(pairs if is_placing else None)
        self.pointer.follow(pairs.lists[0] if pairs and is_placing else None)
        positions = [each.points.round(3).tolist() for each in pairs.complete()] if pairs else []
        are_other_lists = self.changed("pairs", lists)
        if self.changed("positions", positions) or are_other_lists:
            if not are_other_lists:
                self.parameters.transform = None
            self.background.start(self._fit(pairs))
        self._fill_table(pairs.numbers if pairs else [])

    def leave(self) -> None:
        super().leave()
        self.stop_placing()
        self.pointer.follow(None)

    def stop_placing(self) -> None:
        views.stop_placing(pairs.lists if (pairs := self.pairs) else ())

    def take(self, mri_points: Cell, ct_points: Cell) -> None:
        async def job() -> None:
            await (self.pairs or LandmarkPairs.add(*self.scans)).take(mri_points, ct_points)
            self.parameters.transform = None
            self._look_at(0)

        self.start(_("Reading the landmarks"), job, can_cancel=False)

    def _point_changed(self, markups: Node, event: str) -> None:
        """The point that follows the mouse changes nothing."""
        if self.changed(f"points of {markups.GetID()}", LandmarkPairs.state_of(markups)):
            self.panel.refresh_soon()

    def _prompt(self, pairs: LandmarkPairs | None) -> None:
        if not pairs:
            count = len(self.pairs.numbers) if self.pairs else 0
            show_text(
                self.hint,
                "" if count >= FEWEST_PAIRS else _("Place about 12 pairs around the gland, on 3 or more slices."),
            )
            return
        side, number = pairs.next_click
        pairs.lists[side].SetControlPointLabelFormat(number)
        views.start_placing(pairs.lists[side])
        prompt = _("Click point {number} on the {scan}. Right-click to stop.")
        show_text(self.hint, prompt.format(number=number, scan=SIDES[side]), "good")

    async def _fit(self, pairs: LandmarkPairs | None) -> None:
        fit, trouble = None, ""
        if pairs and len(pairs.numbers) >= FEWEST_PAIRS:
            on_mri, on_ct = pairs.complete()
            try:
                fit = await compute(lambda: fusion.fit_spline(on_mri, on_ct), inputs=pairs.lists)
            except InputError as error:
                trouble = in_panel(error, self.remedies())
        self._errors = {error.label: error for error in fit.pairs} if fit else {}
        self.say("\n".join(fit.flags) if fit else trouble, "check")
        if fit:
            if not is_present(self.spline):
                self.spline = add_transient(slicer.mrmlScene, TRANSFORM, "Landmark spline")
            put_in_frame(self.spline, self.parameters.ct)
            show_spline(self.spline, fit)
        else:
            remove(self.spline)
            self.spline = None
        self.panel.refresh_soon()

    def _fill_table(self, numbers: list[str]) -> None:
        rows = []
        for error in map(self._errors.get, numbers):
            lengths = (error.residual_mm, error.leave_one_out_mm) if error else (None, None)
            rows.append([*("" if mm is None else f"{mm:.1f}" for mm in lengths), error.problem if error else ""])
        fill_table(self.ui.pairs, [_("Error (mm)"), _("If left out (mm)"), _("Problem")], rows, 6, numbers)

    def _show_lists(self, own: tuple[Node, ...]) -> None:
        panes = self.panel.panes()
        if self.changed("shown", (own, self.is_open, panes)):
            for markups in nodes_of(slicer.mrmlScene, POINT_LIST):
                if linked_node(markups, "Scan"):
                    markups.SetDisplayVisibility(markups in own and self.is_open)
            for markups, side in zip(own, SIDES, strict=False):
                show_only_in(
                    markups, [view for view in panes[side].view_ids if "Slice" in view] if side in panes else []
                )

    def _look_at(self, row: int) -> None:
        if (pairs := self.pairs) and len(panes := self.panel.panes()) > 1:
            for side, landmarks in zip(SIDES, pairs.complete(), strict=True):
                panes[side].look_at(np.asarray(landmarks.points[row]))

    def _toggle_placing(self) -> None:
        if self.ui.placePairs.checked:
            self._prompt(self.pairs or LandmarkPairs.add(*self.scans))
        else:
            self.stop_placing()

    def _delete(self) -> None:
        if (pairs := self.pairs) and (row := selected_row(self.ui.pairs)) is not None:
            pairs.delete(pairs.numbers[row])

    def _ask_for_lists(self) -> None:
        replacing = _("Choose the two lists. They replace the pairs that are there.")
        question = replacing if self.lists else _("Choose the two lists.")
        cells = dialogs.ask_cells(question, ("mri_landmarks", "ct_landmarks"), {})
        if cells and len(cells) == 2:
            self.take(*cells.values())
        elif cells is not None:
            self.complain(_("Landmarks are needed on both scans. Choose two lists."))

"""The step that shows a result's flags, volumes and measures, and colours its surface."""

from __future__ import annotations

from collections.abc import Sequence

import slicer

from shapecontour.core.organs import colour_of
from shapecontour.distmatch.summary import DIRECTIONS, SHIFT_CAUTION
from shapecontour.errors import InputError
from shapecontour.scene.jobs import compute
from shapecontour.scene.logic import RESULT_ATTRIBUTE, Target, drawn_on
from shapecontour.scene.nodes import Node, recall
from shapecontour.scene.review import Finding, Review
from shapecontour.scene.segmentations import SEGMENTATION, flags_of, stamp_of, volume_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.controls import Widget, fill_table, shortened, show_flags, show_text
from shapecontour.widgets.messages import in_panel
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part

COLOURINGS = {"uncertainty": (3, "Expected\nerror (mm)"), "error": (5, "Error (mm)")}
MEASURES = {
    "Reference (cc)": ("reference_volume_cc", ".1f"),
    "Dice": ("dice", ".3f"),
    "Surface Dice, 2 mm": ("surface_dice", ".3f"),
    "Mean distance (mm)": ("mean_surface_distance_mm", ".2f"),
    "95% Hausdorff (mm)": ("hd95_mm", ".1f"),
    "Hausdorff (mm)": ("hausdorff_mm", ".1f"),
}
ALL_CLEAR = "No flags. Look through every slice all the same."


class ReviewPart(Part):
    def __init__(self, panel: Panel, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Review.ui", into))
        self.ui.result.addAttribute(SEGMENTATION, RESULT_ATTRIBUTE, self.logic.METHOD)
        self.bind(self.ui.result, "result")
        self.bind(self.ui.reference, "reference")
        self.bind(self.ui.mriReference, "mri_reference")
        self.bind(self.ui.colouring, "colouring", ["", *COLOURINGS])
        self.bind(self.ui.showReference, "show_reference")
        self.ui.table.horizontalHeader().connect("sectionClicked(int)", self._look_at)
        self.ui.table.connect("cellClicked(int,int)", lambda row, column: self._look_at(column))
        self.sketch = Sketch(slicer.mrmlScene)
        self._columns: list[tuple[Node, Finding]] = []
        self._edited: list[tuple[Node, str]] = []

    def refresh(self) -> None:
        super().refresh()
        reviewed, is_fitting = self.panel.reviewed(), self.panel.stage.is_fitting
        self.ui.mriReference.visible = self.ui.mriReferenceLabel.visible = len(reviewed) > 1
        self.ui.referenceLabel.text = "Reference, CT:" if len(reviewed) > 1 else "Reference:"
        self.ui.result.enabled = not self.panel.runner.busy
        self.ui.showReference.enabled = any(reference for _, reference in reviewed)
        show_text(self.hint, "" if reviewed else "There is no result yet. Contour a scan first.")
        nodes = [node for pair in reviewed for node in pair]
        events = slicer.vtkSegmentation
        self.observe(nodes, [events.SourceRepresentationModified, events.SegmentModified, events.SegmentRemoved])
        if self.changed("result", [result for result, _ in reviewed]):
            self._columns = []
            fill_table(self.ui.table, [], [])
            self._show_flags([flag for result, _ in reviewed for flag in flags_of(result)], bool(reviewed))
        state = (
            [(node, stamp_of(node)) for node in nodes if node],
            self._colouring,
            "modes" in self.panel.stage.covered_by,
            self.panel.panes(),
            is_fitting,
        )
        if self.changed("state", state):
            self.background.cancel()
            self.say("")
            self._uncolour()
            if reviewed and not is_fitting:
                self.background.start(self._review(reviewed))

    def pick_reference(self, parameter: str, scan: Node | None, new_outlines: Sequence[Node]) -> None:
        """Choose the scan's own contours when it is chosen or they arrive, unless the choice already fits it."""
        chosen, own = getattr(self.parameters, parameter), drawn_on(scan) if scan else []
        is_first = parameter not in self._seen
        is_other_scan = self.changed(parameter, scan) and not (is_first and self.parameters.result)
        if any(node in own for node in new_outlines) or (is_other_scan and chosen not in own):
            setattr(self.parameters, parameter, own[-1] if own else None)

    @property
    def _colouring(self) -> str:
        return "" if "modes" in self.panel.stage.covered_by else self.parameters.colouring

    def is_edited(self, target: Target) -> bool:
        return (target.segmentation, target.segment_id) in self._edited

    def leave(self) -> None:
        self.background.cancel()
        self.changed("state", None)
        self._uncolour()

    async def _review(self, reviewed: Sequence[tuple[Node, Node | None]]) -> None:
        reviews, any_patient = [], self.parameters.allow_different_patient
        for result, reference in reviewed:
            try:
                reviews.append(await self.logic.review.job(result, reference, allow_different_patient=any_patient))
            except InputError as error:
                plain = await self.logic.review.job(result)
                reviews.append(Review(plain.findings, plain.flags, [in_panel(error)]))
        self._columns = [
            (result, finding)
            for (result, _), review in zip(reviewed, reviews, strict=True)
            for finding in review.findings.values()
        ]
        self._edited = [
            (result, key)
            for (result, _), review in zip(reviewed, reviews, strict=True)
            for key, finding in review.findings.items()
            if not finding.is_exact
        ]
        self.panel.refresh_soon()
        self._show_flags([flag for review in reviews for flag in review.flags], True)
        self._fill_table(len(reviewed) > 1)
        shows_modes = "modes" in self.panel.stage.covered_by
        if (
            self.changed("framed", ([result for result, _ in reviewed], self.panel.panes(), shows_modes))
            and not shows_modes
        ):
            await self._aim()
        notes = [note for review in reviews for note in review.notes] + await self._colour()
        caution = [SHIFT_CAUTION] * any(finding.shift is not None for _, finding in self._columns)
        self.say(shortened([*notes, *caution]), "check" if notes else "")

    def _show_flags(self, flags: Sequence[str], has_result: bool) -> None:
        show_flags(self.ui.flags, list(dict.fromkeys(flags)), ALL_CLEAR if has_result else "")

    def _fill_table(self, by_scan: bool) -> None:
        findings = [finding for _, finding in self._columns]
        rows = {"Volume (cc)": [f"{finding.volume_cc:.1f}" for finding in findings]}
        if any(finding.shift is not None for finding in findings):
            for axis, words in enumerate(DIRECTIONS):
                shifts = [None if each.shift is None else each.shift[axis] for each in findings]
                letters = [word[0].upper() for word in words]
                name = f"Shift {'-'.join(letters)} (mm)"
                rows[name] = ["" if mm is None else f"{abs(mm):.1f} {letters[int(mm > 0)]}" for mm in shifts]
        if any(finding.agreement for finding in findings):
            for title, (field, form) in MEASURES.items():
                values = [getattr(finding.agreement, field, None) for finding in findings]
                rows[title] = ["" if value is None else format(value, form) for value in values]
        header = [
            f"On the {recall(result, 'Scan')}" if by_scan else finding.structure.name
            for result, finding in self._columns
        ]
        fill_table(self.ui.table, header, list(rows.values()), len(rows), list(rows))

    async def _aim(self) -> None:
        stage = self.panel.stage
        for result in dict(self._columns) if not stage.has_followed_fit else ():
            regions = [each.structure.region for node, each in self._columns if node is result and each.volume_cc]
            if regions and (pane := stage.pane_of(volume_of(result))):
                pane.frame([await compute(region.surface) for region in regions])
        stage.has_followed_fit = False

    def _look_at(self, column: int) -> None:
        result, finding = self._columns[column]
        if finding.volume_cc and (pane := self.panel.stage.pane_of(volume_of(result))):
            pane.look_at(finding.structure.region.centroid)

    async def _colour(self) -> list[str]:
        """Returns notes on the structures that keep their own colour."""
        colouring, notes, with_legend = self._colouring, [], set()
        for position, (result, finding) in enumerate(self._columns if colouring else []):
            structure, pane = finding.structure, self.panel.stage.pane_of(volume_of(result))
            if not (pane and finding.volume_cc):
                continue
            mesh = await compute(structure.region.surface)
            lengths = await compute(finding.errors) if colouring == "error" else structure.uncertainty
            self.sketch.draw(key := str(position), mesh, colour_of(structure), pane.volume, pane.view_ids)
            if lengths is None:
                cause = (
                    "it has no reference" if colouring == "error" else "it was edited by hand, or its method gives none"
                )
                notes.append(f"{structure.name} shows no {colouring}: {cause}.")
            else:
                self.sketch.paint(key, lengths, *COLOURINGS[colouring], pane not in with_legend)
                with_legend.add(pane)
            self.panel.stage.covered_by.add("colours")
            self.panel.refresh_soon()
        return notes

    def _uncolour(self) -> None:
        if self.sketch.nodes:
            self.sketch.clear()
            self.panel.stage.covered_by.discard("colours")
            self.panel.refresh_soon()

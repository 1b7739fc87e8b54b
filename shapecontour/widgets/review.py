"""The step that shows a result's flags, structures and measures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import slicer
from slicer.i18n import tr as _

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.scene import inputs
from shapecontour.scene.jobs import compute
from shapecontour.scene.logic import Target
from shapecontour.scene.nodes import Node, recall
from shapecontour.scene.review import Review
from shapecontour.scene.segmentations import RESULT_ATTRIBUTE, SEGMENTATION, drawn_on, flags_of, stamp_of, volume_of
from shapecontour.scene.space import Move, frame_of
from shapecontour.scene.volumes import grid_of
from shapecontour.widgets.colouring import COLOURINGS, Colouring
from shapecontour.widgets.controls import Widget, fill_table, shortened, show_flags, show_text
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.structure_list import Entry, StructureList

MEASURES = {
    _("Reference (cc)"): ("reference_volume_cc", ".1f"),
    _("Dice"): ("dice", ".3f"),
    _("Surface Dice, 2 mm"): ("surface_dice", ".3f"),
    _("Mean distance (mm)"): ("mean_surface_distance_mm", ".2f"),
    _("95% Hausdorff (mm)"): ("hd95_mm", ".1f"),
    _("Hausdorff (mm)"): ("hausdorff_mm", ".1f"),
}
ALL_CLEAR = _("No flags. Look through every slice all the same.")
Reviewed = Sequence[tuple[Node, Node | None]]


class ReviewPart(Part):
    def __init__(self, panel: Host, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Review.ui", into))
        self.ui.result.addAttribute(SEGMENTATION, RESULT_ATTRIBUTE, self.logic.METHOD)
        self.bind(self.ui.result, "result")
        self.bind(self.ui.reference, "reference")
        self.bind(self.ui.mriReference, "mri_reference")
        self.bind(self.ui.colouring, "colouring", ["", *COLOURINGS])
        self.bind(self.ui.showReference, "show_reference")
        self.on_click(self.ui.leastCertain, self._show_least_certain)
        self.structures = StructureList(self.ui.structures, self._choose, panel.refresh_soon)
        self.ui.structures.connect("itemSelectionChanged()", panel.refresh_soon)
        self.colouring = Colouring(panel.stage)
        self.reviews: dict[Node, Review] = {}
        """Of each segmentation of the result as it is now, and so empty while one is being checked."""
        self.on_choice: Callable[[Entry], object] = lambda entry: None
        self._allowed: dict[str, bool] = {}
        self._jumps = 0

    def refresh(self) -> None:
        super().refresh()
        reviewed, stage = self.panel.reviewed(), self.panel.stage
        results, nodes = [result for result, _reference in reviewed], [node for pair in reviewed for node in pair]
        self.ui.mriReference.visible = self.ui.mriReferenceLabel.visible = len(reviewed) > 1
        self.ui.referenceLabel.text = _("Reference, CT:") if len(reviewed) > 1 else _("Reference:")
        self.ui.result.enabled = not self.panel.runner.busy
        self.ui.showReference.enabled = any(reference for _result, reference in reviewed)
        show_text(self.hint, "" if reviewed else _("There is no result yet. Contour a scan first."))
        segments, shown = slicer.vtkSegmentation, slicer.vtkMRMLDisplayableNode.DisplayModifiedEvent
        events = [segments.SourceRepresentationModified, segments.SegmentModified, segments.SegmentRemoved, shown]
        self.observe(nodes, events)
        if self.changed("result", results):
            self.structures.show([])
            fill_table(self.ui.table, [], [])
        if self.changed("reviewed", nodes):
            self._allowed = {}
        stale = [flag for result in results for flag in self.logic.out_of_date(result)]
        if self.changed("state", (list(map(_state_of, filter(None, nodes))), stale, stage.is_fitting, self._allowed)):
            self.background.cancel()
            self.reviews = {}
            self.say("")
            self._show_flags(stale, _("Checking...") if reviewed else "", "plain")
            if reviewed and not stage.is_fitting:
                self.background.start(self._review(reviewed))
        self.structures.show(self.structures.entries)
        self._refresh_drawing(reviewed)
        is_known = any(entry.finding.structure.uncertainty is not None for entry in self._meant)
        self.enable(self.ui.leastCertain, "" if is_known else _("Only a fitted, unpainted contour has an uncertainty."))

    def pick_reference(self, parameter: str, scan: Node | None, new_outlines: Sequence[Node]) -> None:
        """Choose the scan's own contours when it is chosen or they arrive, unless the choice already fits it."""
        chosen, own = getattr(self.parameters, parameter), drawn_on(scan) if scan else []
        is_first = self.is_new(parameter)
        is_other_scan = self.changed(parameter, scan) and not (is_first and self.parameters.result)
        if any(node in own for node in new_outlines) or (is_other_scan and chosen not in own):
            setattr(self.parameters, parameter, own[-1] if own else None)

    def is_edited(self, target: Target) -> bool:
        own = (target.segmentation, target.segment_id)
        return any((each.result, each.key) == own and not each.finding.is_exact for each in self.structures.entries)

    def leave(self) -> None:
        super().leave()
        self.background.cancel()
        self.reviews = {}
        self.changed("state", None)
        self.changed("drawn", None)
        self.colouring.clear()

    @property
    def _meant(self) -> Sequence[Entry]:
        """The selected structure, or all of them."""
        return [chosen] if (chosen := self.structures.selected) else self.structures.entries

    async def _review(self, reviewed: Reviewed) -> None:
        reviews, refusal = {}, None
        for result, reference in reviewed:
            try:
                reviews[result] = await self.logic.review.job(result, reference, **self._allowed)
            except InputError as error:
                refusal = error
                try:
                    reviews[result] = await self.logic.review.job(result)
                except InputError:
                    self._show_flags(flags_of(result), "")
                    raise
        self.reviews, self._jumps = reviews, 0
        self._show_flags([flag for review in reviews.values() for flag in review.flags], ALL_CLEAR)
        by_scan = len(reviews) > 1
        self.structures.show(
            [
                Entry(result, key, _title(finding.structure.name, recall(result, "Scan") if by_scan else ""), finding)
                for result, review in reviews.items()
                for key, finding in review.findings.items()
            ]
        )
        self._fill_measures()
        if refusal:
            self.refuse(refusal, self._allow)
        else:
            self.say(shortened([note for review in reviews.values() for note in review.notes]), "check")
        self.panel.refresh_soon()

    def _allow(self, permission: str) -> None:
        self._allowed = {**self._allowed, permission: True}

    def _show_flags(self, flags: Sequence[Flag], otherwise: str, tone: str = "good") -> None:
        show_flags(self.ui.flags, list(dict.fromkeys(flags)), otherwise, tone)

    def _fill_measures(self) -> None:
        measured, rows = [entry for entry in self.structures.entries if entry.finding.agreement], []
        for field, form in MEASURES.values() if measured else ():
            values = [getattr(entry.finding.agreement, field) for entry in measured]
            rows.append(["" if value is None else format(value, form) for value in values])
        fill_table(self.ui.table, [entry.title for entry in measured], rows, len(MEASURES), list(MEASURES))

    def _refresh_drawing(self, reviewed: Reviewed) -> None:
        stage, entries = self.panel.stage, self.structures.entries if self.reviews else ()
        colouring = "" if "modes" in stage.covered_by else self.parameters.colouring
        is_shown = self.parameters.show_reference
        foreign = [result for result, other in reviewed if other and volume_of(other) not in (None, volume_of(result))]
        looks = [(entry.finding, entry.is_visible) for entry in entries]
        if self.changed(
            "drawn", (looks, colouring, is_shown, stage.panes, "modes" in stage.covered_by, stage.stranger)
        ):
            self.colouring.clear()
            if entries and not stage.stranger:
                outlined = [entry for entry in entries if is_shown and entry.result in foreign]
                self.background.start(self._draw(entries, colouring, outlined))

    async def _draw(self, entries: Sequence[Entry], colouring: str, outlined: Sequence[Entry]) -> None:
        stage = self.panel.stage
        self.colouring.clear()
        shows_modes = "modes" in stage.covered_by
        if self.changed("framed", (list(self.reviews), stage.panes, shows_modes)) and not shows_modes:
            await self._aim(entries)
        self.colouring.mark_points(entries)
        await self.colouring.outline_references(outlined)
        notes = await self.colouring.colour(entries, colouring) if colouring else []
        show_text(self.ui.uncoloured, shortened(notes))

    async def _aim(self, entries: Sequence[Entry]) -> None:
        stage = self.panel.stage
        for result in dict.fromkeys(entry.result for entry in entries) if not stage.has_followed_fit else ():
            own = [entry.finding for entry in entries if entry.result is result]
            filled = [finding.structure for finding in own if finding.volume_cc and not finding.is_derived]
            if filled and (pane := stage.pane_of(volume_of(result))):
                pane.frame([await compute(structure.region.surface) for structure in filled])
        stage.has_followed_fit = False

    def _choose(self, entry: Entry) -> None:
        self._jumps = 0
        if entry.finding.place is not None and (pane := self.panel.stage.pane_of(volume_of(entry.result))):
            pane.look_at(entry.finding.place)
        self.on_choice(entry)

    def _show_least_certain(self) -> None:
        """Each click goes on to the next."""
        places = [
            (error, point, entry)
            for entry in self._meant
            for error, point in entry.finding.uncertain_places(grid_of(volume_of(entry.result)))
        ]
        error, point, entry = sorted(places, key=lambda place: -place[0])[self._jumps % len(places)]
        self._jumps += 1
        if pane := self.panel.stage.pane_of(volume_of(entry.result)):
            pane.look_at(point)
        self.on_choice(entry)
        self.say(_("{name}: expected error {error:.1f} mm on this slice.").format(name=entry.title, error=error))


def _state_of(segmentation: Node) -> object:
    """Changes whenever its review would."""
    move = Move(segmentation.GetParentTransformNode(), frame_of(volume_of(segmentation)))
    place = None if move.matrix is None else move.matrix.round(4).tolist()
    kept = [recall(segmentation, key) for key in ("Flags", "Reviewed", "Exported", "Followed")]
    return segmentation, volume_of(segmentation), stamp_of(segmentation), place, kept, inputs.changes(segmentation)


def _title(name: str, scan: str) -> str:
    return _("{name} on the {scan}").format(name=name, scan=scan) if scan else name

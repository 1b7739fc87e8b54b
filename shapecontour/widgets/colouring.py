"""What is drawn over a result: its surface coloured by millimetres, its points, and another day's contours."""

from __future__ import annotations

from collections.abc import Sequence

import slicer
from slicer.i18n import tr as _

from shapecontour.core.organs import PROSTATE, organ_of
from shapecontour.geometry.partition import Part
from shapecontour.scene.jobs import compute
from shapecontour.scene.segmentations import volume_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.stage import Stage
from shapecontour.widgets.structure_list import Entry

COLOURINGS = {"uncertainty": (3, _("Expected\nerror (mm)")), "error": (5, _("Error (mm)"))}
UNCOLOURED = {
    "uncertainty": _("{name} shows no uncertainty: it was edited by hand, or its method gives none."),
    "error": _("{name} shows no error: it has no reference."),
}


class Colouring:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.surfaces, self.references = Sketch(slicer.mrmlScene), Sketch(slicer.mrmlScene, is_thin=True)

    async def colour(self, entries: Sequence[Entry], colouring: str) -> list[str]:
        """Returns notes on the structures that keep their own colour."""
        notes, with_legend = [], set()
        # Zones share their gland's surface, so they are coloured only while it is hidden.
        with_gland = [
            each.result for each in entries if each.is_visible and organ_of(each.finding.structure) is PROSTATE
        ]
        for position, entry in enumerate(entries):
            finding, pane = entry.finding, self._stage.pane_of(volume_of(entry.result))
            if not (pane and finding.volume_cc and entry.is_visible) or finding.is_derived:
                continue
            if isinstance(finding.structure.region, Part) and entry.result in with_gland:
                continue
            mesh = await compute(finding.structure.region.surface)
            lengths = await compute(finding.errors) if colouring == "error" else finding.structure.uncertainty
            self.surfaces.draw(key := str(position), mesh, entry.colour, pane.volume, pane.view_ids)
            if lengths is None:
                notes.append(UNCOLOURED[colouring].format(name=finding.structure.name))
            else:
                self.surfaces.paint(key, lengths, *COLOURINGS[colouring], pane not in with_legend)
                with_legend.add(pane)
            self._stage.cover("colours")
        return notes

    async def outline_references(self, entries: Sequence[Entry]) -> None:
        """Where they were measured, which for another scan's is not where their own node lies."""
        for entry in entries:
            reference, pane = entry.finding.reference, self._stage.pane_of(volume_of(entry.result))
            if reference and pane and entry.is_visible:
                mesh = await compute(reference.region.surface)
                self.references.draw(f"{entry.title} reference", mesh, entry.colour, pane.volume, pane.view_ids)

    def mark_points(self, entries: Sequence[Entry]) -> None:
        """A segmentation cannot show an isocentre or markers by itself."""
        for entry in entries:
            points, pane = entry.finding.structure.points, self._stage.pane_of(volume_of(entry.result))
            if points is not None and pane and entry.is_visible:
                self.references.mark(entry.title, points, entry.colour, pane.volume)

    def clear(self) -> None:
        self.surfaces.clear()
        self.references.clear()
        self._stage.uncover("colours")

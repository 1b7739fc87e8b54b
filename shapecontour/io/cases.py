"""Contoured scans to train or to score on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import ZONES, same_name, standard_name
from shapecontour.core.patient import DIFFERENT_PATIENT
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.io.images import Scan
from shapecontour.io.picking import Labels, Rois, closest_named, pick_structures
from shapecontour.io.structure_file import Outlines, StructureFile, open_structures
from shapecontour.io.structures import read_case
from shapecontour.io.targets import fitted_among
from shapecontour.io.zones import gland_among, require_zones


class Case(NamedTuple):
    """A scan in memory, with just the structures that a job is to use."""

    image: Image
    structures: Sequence[Structure]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a job reads its cases. The command, batches and panels all fill in one of these."""

    labels: Labels = None
    """The values of a plain label map, by name."""
    rois: Rois = ()
    """The structures to take, each as (new name, name in the file)."""
    allow_different_patient: bool = False
    allow_flagged: bool = False

    def keywords(self) -> dict[str, Any]:
        """As the training jobs take them."""
        return {each.name: getattr(self, each.name) for each in fields(Reading)}

    def whole(self, scan: Scan | None, outlines: Outlines) -> tuple[Any, list[Structure], StructureFile]:
        """The scan, if there is one, with every structure and the file that held them."""
        file = open_structures(outlines)
        return *read_case(scan, file, self.labels, allow_different_patient=self.allow_different_patient), file

    def picked(self, found: Sequence[Structure], where: str, names: Sequence[str] = ()) -> list[Structure]:
        """The `rois` and `names`; else those that `labels` names; else none."""
        rois = [*self.rois, *((name, name) for name in names if not any(same_name(name, new) for new, _ in self.rois))]
        rois = rois or [(name, name) for name in self.labels or () if closest_named(found, name)]
        return list(pick_structures(found, rois, where).values()) if rois else []

    def organs(self, scan: Scan, outlines: Outlines) -> Case:
        """With the structures that are picked, or else the target, rectum and bladder."""
        image, found, file = self.whole(scan, outlines)
        return Case(image, self.picked(found, file.source.name) or fitted_among(found, file.source.name))

    def gland(self, scan: Scan | None, outlines: Outlines) -> tuple[Image | None, Structure]:
        """The scan, if there is one, and its prostate, which may have been drawn as its two zones."""
        image, found, file = self.whole(scan, outlines)
        return image, gland_among(found, file.source.name, self.rois)

    def zoned_gland(self, scan: Scan, outlines: Outlines) -> tuple[Image, Structure, list[Structure]]:
        """The scan, its prostate, and its peripheral and transition zones."""
        image, found, file = self.whole(scan, outlines)
        where, rois = file.source.name, self.rois
        if {standard_name(name) for name, _ in rois} >= set(ZONES):
            found, rois = self.picked(found, where), ()
        return image, gland_among(found, where, rois), require_zones(found, where)

    def check_flags(self, where: str, *groups: Iterable[Flag]) -> tuple[Flag, ...]:
        """Refuse to learn from flagged contours, or to score against them. If that is allowed, give their flags."""
        flags = as_flags(*groups)
        if self.allow_different_patient:
            flags = tuple(flag for flag in flags if flag.code != DIFFERENT_PATIENT)
        if flags and not self.allow_flagged:
            raise InputError(
                f"The contours on {where} are flagged: {' '.join(flags)}",
                "Check them, and correct what is wrong.",
                Option("allow_flagged", "use them once you know them to be right"),
            )
        return flags

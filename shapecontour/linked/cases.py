"""Training cases, in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from shapecontour.core.anatomy import density_flags
from shapecontour.core.checks import require_on_image
from shapecontour.core.flags import as_flags
from shapecontour.core.organs import PROSTATE
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, public, within
from shapecontour.fusion.jobs import check_scans
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow
from shapecontour.io.images import read_optional
from shapecontour.io.landmarks import Landmarks, both_or_neither, read_landmark_pair
from shapecontour.io.picking import Labels, Rois
from shapecontour.linked.shapes import MRI

# The cohort columns that each kind of model needs in every row.
REQUIRED_COLUMNS = {
    "fused": ("mri", "mri_structures", "ct"),
    "expert": ("mri", "mri_structures", "ct", "ct_structures"),
    "ct": ("ct", "ct_structures"),
    "mri": ("mri_structures",),
}
KINDS = tuple(REQUIRED_COLUMNS)
LEAST_ZONE_SHARE_IN_GLAND = 0.8


@dataclass(frozen=True, eq=False)
class LinkedCase:
    """One patient. In a model of the kind `mri`, an outline without its scan adds to the shapes alone."""

    name: str
    """For messages only: no model stores it."""
    mri: Image | None = None
    mri_gland: Structure | None = None
    ct: Image | None = None
    ct_gland: Structure | None = None
    planning_mri: Image | None = None
    landmarks: tuple[Landmarks, Landmarks] | None = None
    """On the MRI (the planning MRI if there is one) and on the CT."""
    transition_zone: Structure | None = None
    """On the MRI. Training takes the rest of the gland for the peripheral zone."""
    peripheral_zone: Structure | None = None
    """As it was drawn on the MRI, to score against."""

    def outlined(self, modality: str) -> tuple[Image | None, Structure | None]:
        return (self.mri, self.mri_gland) if modality == MRI else (self.ct, self.ct_gland)


@public
def read_case(
    row: CohortRow | Mapping[str, Any],
    kind: str,
    labels: Labels = None,
    rois: Rois = (),
    allow_different_patient: bool = False,
    zones: bool = False,
) -> LinkedCase:
    """What a model of `kind` needs of a cohort table's row, or of a mapping from its columns to scans and outlines.

    With `zones`, the outlines on an MRI must hold the peripheral and the transition zone.
    """
    cells: Mapping[str, Any] = vars(row) if isinstance(row, CohortRow) else row
    reading, name = Reading(labels=labels, rois=rois, allow_different_patient=allow_different_patient), cells["patient"]

    def outlined(column: str, with_gland: bool) -> tuple[Image | None, Structure | None]:
        scan, outlines = cells.get(column), cells.get(f"{column}_structures")
        return reading.gland(scan, outlines) if with_gland and outlines is not None else (read_optional(scan), None)

    with within(f"Case {name}:"):
        on_mri: tuple[Image | None, Structure | None] = None, None
        peripheral = transition = None
        if zones and kind != "ct" and cells.get("mri") is not None and cells.get("mri_structures") is not None:
            scan, gland, (peripheral, transition) = reading.zoned_gland(cells["mri"], cells["mri_structures"])
            on_mri = scan, gland
        elif kind != "ct":
            on_mri = outlined("mri", True)
        on_ct = outlined("ct", kind != "fused") if kind != "mri" else (None, None)
        case = LinkedCase(name, *on_mri, *on_ct, transition_zone=transition, peripheral_zone=peripheral)
        if kind != "fused":
            return case
        landmarks = read_landmark_pair(both_or_neither(cells.get("mri_landmarks"), cells.get("ct_landmarks")))
        return replace(case, planning_mri=read_optional(cells.get("planning_mri")), landmarks=landmarks)


def require_usable(case: LinkedCase, kind: str, reading: Reading) -> None:
    """Refuse a case that lacks what `kind` needs, or whose scans and outlines are certainly wrong."""
    parts = {"mri": case.mri, "mri_structures": case.mri_gland, "ct": case.ct, "ct_structures": case.ct_gland}
    needed = REQUIRED_COLUMNS[kind]
    with within(f"Case {case.name}:"):
        if missing := [column for column in needed if parts[column] is None]:
            raise InputError(
                f"A model of the kind {kind} needs {' and '.join(missing)}.", "Add it, or remove the case."
            )
        mri, ct = case.mri if kind != "ct" else None, case.ct if kind != "mri" else None
        check_scans(mri, ct, case.planning_mri if kind == "fused" else None, None, reading.allow_different_patient)
        for column, scan in (("mri_structures", mri), ("ct_structures", ct)):
            if column in needed and isinstance(gland := parts[column], Structure):
                if scan:
                    require_on_image(gland, scan)
                if not PROSTATE.possible_cc[0] < gland.volume_cc < PROSTATE.possible_cc[1]:
                    cause = f"{gland.name} measures {gland.volume_cc:.1f} cc, which no prostate does."
                    raise InputError(cause, "Choose the gland.")
                densities = density_flags(gland, ct) if ct and scan is ct else ()
                not_t2 = [flag for flag in as_flags(scan.source.notes if scan else ()) if flag.code == "not-t2"]
                reading.check_flags(scan.source.name if scan else "its scan", gland.flags, densities, not_t2)
        if mri and case.mri_gland and (zone := case.transition_zone):
            inside = zone.region.mask(mri.grid)
            if not inside.any() or case.mri_gland.region.mask(mri.grid)[inside].mean() < LEAST_ZONE_SHARE_IN_GLAND:
                raise InputError(f"{zone.name} does not lie within {case.mri_gland.name}.", "Check both outlines.")
            reading.check_flags(mri.source.name, zone.flags)

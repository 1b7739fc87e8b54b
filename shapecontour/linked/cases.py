"""Training cases, in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from shapecontour.core.checks import require_on_image, require_scan
from shapecontour.core.patient import require_same_patient
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.cohort import CohortRow
from shapecontour.io.images import read_image
from shapecontour.io.landmarks import Landmarks, both_or_neither, read_landmark_pair
from shapecontour.io.picking import one_structure
from shapecontour.io.structures import open_structures
from shapecontour.linked.shapes import MRI

# The cohort columns that each kind of model needs in every row.
REQUIRED_COLUMNS = {
    "fused": ("mri", "mri_structures", "ct"),
    "expert": ("mri", "mri_structures", "ct", "ct_structures"),
    "ct": ("ct", "ct_structures"),
    "mri": ("mri_structures",),
}
KINDS = tuple(REQUIRED_COLUMNS)
POSSIBLE_VOLUME_CC = (2.0, 1000.0)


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

    def outlined(self, modality: str) -> tuple[Image | None, Structure | None]:
        return (self.mri, self.mri_gland) if modality == MRI else (self.ct, self.ct_gland)


def read_case(
    row: CohortRow,
    kind: str,
    labels: Mapping[str, int] | None = None,
    rois: Sequence[tuple[str, str]] = (),
    allow_different_patient: bool = False,
) -> LinkedCase:
    """What a model of `kind` needs of one row of a cohort table."""

    def outlined(image_path: Path | None, path: Path | None) -> tuple[Image | None, Structure | None]:
        if path is None:
            return read_image(image_path) if image_path else None, None
        file = open_structures(path)
        image = read_image(image_path, preferred=file.references) if image_path else None
        return image, one_structure(file.structures(image, labels, allow_different_patient), str(path), rois=rois)

    with naming(row.patient):
        on_mri = outlined(row.mri, row.mri_structures) if kind != "ct" else (None, None)
        on_ct = outlined(row.ct, None if kind == "fused" else row.ct_structures) if kind != "mri" else (None, None)
        if kind != "fused":
            return LinkedCase(row.patient, *on_mri, *on_ct)
        landmarks = read_landmark_pair(both_or_neither(row.mri_landmarks, row.ct_landmarks))
        return LinkedCase(
            row.patient, *on_mri, *on_ct, read_image(row.planning_mri) if row.planning_mri else None, landmarks
        )


def require_usable(case: LinkedCase, kind: str, allow_different_patient: bool = False) -> None:
    """Refuse a case that lacks what `kind` needs, or whose scans and outlines are certainly wrong."""
    parts = {"mri": case.mri, "mri_structures": case.mri_gland, "ct": case.ct, "ct_structures": case.ct_gland}
    needed = REQUIRED_COLUMNS[kind]
    with naming(case.name):
        if missing := [column for column in needed if parts[column] is None]:
            raise InputError(f"A model of the kind {kind} needs {' and '.join(missing)}. Add it, or remove the case.")
        used = [(case.mri, case.mri_gland, "MR")] if kind != "ct" else []
        used += [(case.ct, case.ct_gland if "ct_structures" in needed else None, "CT")] if kind != "mri" else []
        used += [(case.planning_mri, None, "MR")] if kind == "fused" else []
        for scan, gland, modality in used:
            if scan:
                require_scan(scan, modality)
            if scan and gland:
                require_on_image(gland, scan)
            if gland and not POSSIBLE_VOLUME_CC[0] < (volume := gland.region.volume_cc) < POSSIBLE_VOLUME_CC[1]:
                raise InputError(f"{gland.name} measures {volume:.1f} cc, which no prostate does. Choose the gland.")
        sources = [scan.source for scan, _, _ in used if scan]
        require_same_patient([(source.name, source.patient_id) for source in sources], allow_different_patient)


@contextmanager
def naming(case_name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Case {case_name}: {error}") from error

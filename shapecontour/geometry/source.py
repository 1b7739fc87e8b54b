"""Where a scan came from, and whose it is."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from shapecontour.errors import InputError


@dataclass(frozen=True)
class Source:
    """`name` is for messages; the DICOM fields are empty for other formats."""

    name: str = "the scan"
    files: tuple[Path, ...] = ()
    modality: str = ""
    patient_id: str = ""
    date: str = ""
    frame_of_reference: str = ""
    series_uid: str = ""
    notes: tuple[str, ...] = ()
    """Reasons to check the scan itself, such as a missing slice."""

    @property
    def iso_date(self) -> str:
        """Like 2026-03-02; empty if the scan has no date."""
        return f"{self.date[:4]}-{self.date[4:6]}-{self.date[6:]}" if len(self.date) == 8 else ""


def require_same_patient(identified: Iterable[tuple[str, str]], allow_different: bool = False) -> None:
    """Refuse (name, DICOM patient ID) pairs whose IDs differ. An empty ID matches any."""
    names = {patient_id: name for name, patient_id in identified if patient_id}
    if len(names) > 1 and not allow_different:
        listed = " and ".join(f"{name} (patient ID {patient_id})" for patient_id, name in names.items())
        raise InputError(
            f"{listed} belong to different patients. Check the choice, or for research "
            "allow different patients (--allow-different-patient)."
        )

"""Where a scan came from, and whose it is."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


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
    """Flags on the scan itself, such as a missing slice."""
    study_uid: str = ""
    patient_name: str = field(default="", repr=False)
    """As DICOM has it, like Family^Given."""

    def has_other_frame_than(self, other: Source) -> bool:
        """A scan without a frame of reference fits any."""
        return len({self.frame_of_reference, other.frame_of_reference} - {""}) > 1

    @property
    def iso_date(self) -> str:
        """Like 2026-03-02; empty if the scan has no date."""
        return f"{self.date[:4]}-{self.date[4:6]}-{self.date[6:]}" if len(self.date) == 8 else ""

"""Whether scans, structures and models are one patient's."""

from __future__ import annotations

from collections.abc import Iterable

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError, Option
from shapecontour.geometry.source import Source

DIFFERENT_PATIENT = "different-patient"
MIXED_PATIENTS = Flag(DIFFERENT_PATIENT, "The model has learned from scans or contours with different patient IDs.")


def was_allowed(flags: Iterable[Flag]) -> bool:
    """Whether a result's flags show that a user let its own scan have another patient ID."""
    return any(flag.code == DIFFERENT_PATIENT and flag != MIXED_PATIENTS for flag in flags)


def check_patient(sources: Iterable[Source], allow_different: bool = False) -> tuple[Flag, ...]:
    """Refuse DICOM patient IDs that differ or, if that is allowed, flag them. An empty ID matches any."""
    names = {source.patient_id: source.name for source in sources if source.patient_id}
    if len(names) < 2:
        return ()
    if allow_different:
        # A flag is written into the result, where another patient's ID must not appear.
        return (Flag(DIFFERENT_PATIENT, "The inputs have different patient IDs. Check that they are one patient's."),)
    listed = " and ".join(f"{name} (patient ID {patient_id})" for patient_id, name in names.items())
    raise InputError(
        f"{listed} belong to different patients.",
        "Check the choice.",
        Option("allow_different_patient", "go on all the same, for research"),
    )


def patient_title(source: Source) -> str:
    """Like "Doe, John (12345)"."""
    family, *others = source.patient_name.partition("=")[0].split("^")
    name = ", ".join(filter(None, (family, " ".join(filter(None, others)))))
    return f"{name} ({source.patient_id})" if name and source.patient_id else name or source.patient_id

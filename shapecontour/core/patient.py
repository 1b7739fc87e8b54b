"""Whether scans, structures and models are one patient's."""

from __future__ import annotations

from collections.abc import Iterable

from shapecontour.errors import InputError


def require_same_patient(identified: Iterable[tuple[str, str]], allow_different: bool = False) -> None:
    """Refuse (name, DICOM patient ID) pairs whose IDs differ. An empty ID matches any."""
    names = {patient_id: name for name, patient_id in identified if patient_id}
    if len(names) > 1 and not allow_different:
        listed = " and ".join(f"{name} (patient ID {patient_id})" for patient_id, name in names.items())
        raise InputError(
            f"{listed} belong to different patients. Check the choice, or for research "
            "allow different patients (--allow-different-patient)."
        )

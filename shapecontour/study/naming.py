"""File names for a cohort's results: safe on every system, and the same when rows are added or moved."""

from __future__ import annotations

import hashlib
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from shapecontour.io.cohort import CohortRow

MOST_PART_BYTES = 48
IMAGE_ENDING = re.compile(r"\.[a-z]{3,4}(\.gz)?$", re.IGNORECASE)


def case_names(rows: Sequence[CohortRow], scan_column: str, table_folder: Path) -> list[str]:
    """Like `P01_day03`, from the patient and the end of the scan's path. Only equal rows get equal names."""
    names, identities = [], []
    for row in rows:
        files = {column: _from(table_folder, path) for column, path in row.files.items()}
        patient = "" if row.patient == f"line {row.line}" else row.patient
        *folder, scan = files.get(scan_column, Path("scan")).parts[-2:] or ("",)
        parts = dict.fromkeys(map(_safe, (patient, *folder, IMAGE_ENDING.sub("", scan))))
        names.append("_".join(part for part in parts if part.casefold() not in ("", "ct", "mri")) or "case")
        identities.append(repr((patient, {column: path.as_posix() for column, path in files.items()})))
    return _told_apart(names, identities)


def model_names(patients: Sequence[str]) -> list[str]:
    """The prefix keeps a patient named CON or NUL from being a device on Windows."""
    return _told_apart([f"patient_{_safe(patient)}" for patient in patients], patients)


def _from(folder: Path, path: Path) -> Path:
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _safe(text: str) -> str:
    words = re.sub(r"\W+", "-", unicodedata.normalize("NFKC", text))
    encoding = sys.getfilesystemencoding()
    return words.encode(encoding, "ignore")[:MOST_PART_BYTES].decode(encoding, "ignore").strip("-")


def _told_apart(names: Sequence[str], identities: Sequence[str]) -> list[str]:
    """Windows and macOS ignore case, so names that differ only in it clash too."""
    owners = Counter(name for name, _ in {(n.upper().casefold(), i) for n, i in zip(names, identities, strict=True)})
    return [
        name if owners[name.upper().casefold()] == 1 else f"{name}_{hashlib.sha256(identity.encode()).hexdigest()[:10]}"
        for name, identity in zip(names, identities, strict=True)
    ]

"""A daily batch's rows as days of each patient's course."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shapecontour import distmatch
from shapecontour.core.progress import Steps
from shapecontour.course.filing import Filed, file_rows
from shapecontour.distmatch.summary import WAYS, signed_shift
from shapecontour.errors import InputError
from shapecontour.io.cases import Reading
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.images import read_image
from shapecontour.io.output import file_digest
from shapecontour.io.structure_file import open_structures
from shapecontour.study.batching import Outcome
from shapecontour.study.ledger import Record

Figures = dict[str, dict[str, Any]]
VOLUME = " volume (cc)"


def as_columns(figures: Figures) -> dict[str, float]:
    columns = {}
    for structure, found in figures.items():
        columns[structure + VOLUME] = found["volume_cc"]
        columns |= {f"{structure} shift {way} (mm)": mm for way, mm in found.get("shift_mm", {}).items()}
    return columns


def _from_columns(columns: Mapping[str, float]) -> Figures:
    figures: Figures = {}
    for name in (column.removesuffix(VOLUME) for column in columns if column.endswith(VOLUME)):
        shift = {way: mm for way in WAYS if (mm := columns.get(f"{name} shift {way} (mm)")) is not None}
        figures[name] = {"volume_cc": columns[name + VOLUME], **({"shift_mm": shift} if shift else {})}
    return figures


def scan_date(scan: Path | None) -> str:
    """Empty unless the scan is DICOM and can be read."""
    try:
        return read_image(scan, pixels=False).source.iso_date if scan and (scan.is_dir() or is_dicom(scan)) else ""
    except (InputError, OSError):
        return ""


def learned_figures(model_file: Path) -> list[tuple[str, Figures]]:
    """The fingerprint, volumes and shifts of each day that a model learned from."""
    model = distmatch.load_model(model_file)
    return [
        (
            day.fingerprint,
            {
                name: {"volume_cc": float(volume), "shift_mm": signed_shift(shift)}
                for name, volume, shift in zip(
                    model.names, day.volumes, day.centroids - model.planning.centroids, strict=True
                )
            },
        )
        for day in model.days
    ]


def file_course(model_file: Path, days: Sequence[tuple[Outcome, Path | None, str]], reading: Reading) -> Steps[None]:
    """Each day is its outcome, any reviewed contours and any fingerprint. The planning day comes first."""
    rows = []
    for outcome, contours, fingerprint in days:
        assert outcome.row.ct
        path = contours or model_file.parent / outcome.outputs[0]
        digest = (
            file_digest(open_structures(path).path if path.is_dir() else path) if contours else Record.of(path).written
        )
        known = (outcome.date, _from_columns(outcome.figures), digest, bool(contours), fingerprint)
        rows.append(Filed(outcome.row.ct, path, *known, tuple(outcome.flags), list(outcome.notes)))
    yield from file_rows(model_file.with_suffix(""), model_file, rows[0], rows[1:], reading)

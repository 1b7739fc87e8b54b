"""`shapecontour inspect`."""

from __future__ import annotations

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from shapecontour.cli.options import Commands, add_command, add_labels
from shapecontour.cli.report import Report, remarks, table

LONGEST_DETAIL = 200
FIELDS = {
    "number": "Series number",
    "modality": "Modality",
    "description": "Description",
    "date": "Date",
    "patient_id": "Patient ID",
    "manufacturer": "Written by",
    "uid": "UID",
    "slices": "Slices",
    "size": "Voxels",
    "spacing_mm": "Spacing (mm)",
    "origin_mm": "Origin (LPS mm)",
    "directions": "Directions",
    "range": "Value range",
    "method": "Method",
    "format_version": "Format version",
    "unplaced": "Unplaced points",
    "other_dicom": "Other DICOM files",
    "other_files": "Other files",
}


def register(commands: Commands) -> None:
    parser = add_command(commands, "inspect", "List what a folder or file holds.", _inspect)
    parser.add_argument(
        "path", type=Path, metavar="PATH", help="a folder, scan, structure set, point list, cohort table or model"
    )
    add_labels(parser)


def structure_table(structures: list[dict[str, Any]]) -> str:
    rows = [[one["name"], one["organ"] or "", one["type"], _size(one)] for one in structures]
    return table([["Structure", "Organ", "Type", "Volume (cc)"], *rows])


def _inspect(arguments: argparse.Namespace) -> Report:
    from shapecontour.io.inspection import inspect

    facts = inspect(arguments.path, arguments.labels)
    parts = [facts, *facts.get("series", []), *facts.get("structure_sets", [])]
    return Report(facts, "\n\n".join(map(_paragraph, parts)))


def _paragraph(facts: dict[str, Any]) -> str:
    rows = [[title, _compact(facts[key], key)] for key, title in FIELDS.items() if facts.get(key)]
    details = facts.get("details", {})
    records = {key: value for key, value in details.items() if _is_records(value)}
    rows += [[key, _compact(value)] for key, value in details.items() if key not in records]
    rows += [[point["label"], _compact(point["lps_mm"]) + " (LPS mm)"] for point in facts.get("points", [])]
    rows += [[row["patient"], ", ".join(list(row)[1:])] for row in facts.get("rows", [])]
    lines = [table(rows)] if rows else []
    for listed in records.values():
        columns = [column for column in listed[0] if column != "fingerprint"]
        lines.append(
            table([columns, *([_compact(record.get(column) or "") for column in columns] for record in listed)])
        )
    if "structures" in facts:
        lines.append(structure_table(facts["structures"]))
    notes = [note for one in (facts, *facts.get("structures", [])) for note in one.get("notes", [])]
    lines += remarks(notes, facts.get("flags", []))
    lines += [f"PROBLEM: {problem}" for problem in (facts.get("problem"), *facts.get("problems", [])) if problem]
    title = f"{facts['kind'][0].upper()}{facts['kind'][1:]} {facts.get('path', '')}"
    return "\n".join([title.strip(), *(textwrap.indent(line, "  ") for line in lines)])


def _is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(record, dict) for record in value)


def _compact(value: object, key: str = "") -> str:
    if isinstance(value, list) and key in ("size", "spacing_mm"):
        return " x ".join(f"{number:g}" for number in value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_DETAIL else f"{text[:LONGEST_DETAIL]}... (whole with --json)"


def _size(structure: dict[str, Any]) -> str:
    if "points_lps_mm" in structure:
        return f"{len(structure['points_lps_mm'])} point(s)"
    return "empty" if structure["empty"] else f"{structure['volume_cc']:.2f}"

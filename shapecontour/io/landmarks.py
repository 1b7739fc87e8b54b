"""Slicer's point lists: .mrk.json and .fcsv."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from shapecontour.errors import InputError
from shapecontour.io.limits import FARTHEST_MM
from shapecontour.io.text import read_text

WANTED = "a point list that Slicer saved as .mrk.json or .fcsv"
# Older .fcsv files number the coordinate system.
TO_LPS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}
MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1000.0}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
FCSV_DEFINED = "2"
Given = TypeVar("Given")
ListedPoints = list[tuple[str, list[float] | None]]


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: np.ndarray
    labels: tuple[str, ...]
    unplaced: tuple[int, ...] = ()
    """Where the file lists a point that has no position, counted from 0. Such points are left out."""


def both_or_neither(on_mri: Given | None, on_ct: Given | None) -> tuple[Given, Given] | None:
    """A case's two point lists, whatever form they take."""
    if bool(on_mri) != bool(on_ct):
        raise InputError("Landmarks are given on one scan only.", "Give them on both, or on neither.")
    return (on_mri, on_ct) if on_mri and on_ct else None


PointList: TypeAlias = "str | Path | Landmarks"


def read_landmark_pair(pair: Sequence[PointList] | None) -> tuple[Landmarks, Landmarks] | None:
    return (read_landmarks(pair[0]), read_landmarks(pair[1])) if pair else None


def read_landmarks(path: PointList) -> Landmarks:
    if isinstance(path, Landmarks):
        return path
    text = read_text(path := Path(path), WANTED)
    try:
        listed, system, unit = (_parse_json if path.suffix.lower() == ".json" else _parse_fcsv)(text, path)
        placed = [(label, position) for label, position in listed if position is not None]
        points = np.array([position for _, position in placed], float).reshape(len(placed), 3)
    except KeyError as error:
        raise InputError(f"{path} is damaged or is not a point list: it lacks {error}.", f"Give {WANTED}.") from error
    except (IndexError, TypeError, ValueError, AttributeError, RecursionError, csv.Error) as error:
        raise InputError(f"{path} is damaged or is not a point list ({error}).", f"Give {WANTED}.") from error
    if not placed:
        raise InputError(f"{path} holds no placed points.", "Place them in Slicer and save the list again.")
    if system not in TO_LPS:
        raise InputError(f"{path} does not say whether its points are LPS or RAS.", f"Give {WANTED}.")
    if unit not in MILLIMETRES:
        raise InputError(f"{path} has coordinates in {unit}.", "Save them in millimetres.")
    points = points * TO_LPS[system] * MILLIMETRES[unit]
    if not (np.abs(points) < FARTHEST_MM).all():
        raise InputError(f"{path} has a coordinate that is not a number or is over 10 m.", "Place that point again.")
    unplaced = tuple(index for index, (_, position) in enumerate(listed) if position is None)
    return Landmarks(points, tuple(label for label, _ in placed), unplaced)


def _parse_json(text: str, path: Path) -> tuple[ListedPoints, str, str]:
    markups = json.loads(text)["markups"]
    filled = [markup for markup in markups if markup.get("controlPoints")] or markups
    if len(filled) > 1:
        raise InputError(f"{path} holds {len(filled)} point lists.", "Save the one that you need by itself.")
    listed: ListedPoints = []
    for point in filled[0].get("controlPoints", []):
        status = (point.get("positionStatus") or "defined").strip().lower()
        if status not in ("defined", "undefined", "preview", "missing"):
            raise ValueError(f"unknown positionStatus {status!r}")
        listed.append((str(point.get("label", "")), point.get("position") if status == "defined" else None))
    unit = filled[0].get("coordinateUnits", "mm")
    system = filled[0].get("coordinateSystem", "LPS").upper()
    return listed, system, str(unit[0] if isinstance(unit, list) else unit)


def _parse_fcsv(text: str, path: Path) -> tuple[ListedPoints, str, str]:
    lines = [line.strip() for line in text.split("\n") if line.strip(',;\t" ')]
    comments = [line.lstrip('"# ').partition("=") for line in lines if line.lstrip('"').startswith("#")]
    settings = {key.strip().casefold(): value.strip(',;\t" ') for key, _, value in comments}
    names = settings.get("columns", FCSV_COLUMNS)
    rows = [line for line in lines if not line.lstrip('"').startswith("#")]
    delimiter = max(",;\t", key=lambda mark: min((row.count(mark) for row in rows), default=0))
    columns = [name.strip('" ').casefold() for name in names.replace(delimiter, ",").split(",")]
    listed: ListedPoints = []
    for cells in csv.reader(rows, delimiter=delimiter, skipinitialspace=True):
        row = dict(zip(columns, (cell.strip() for cell in cells), strict=False))
        # Slicer writes each point's status after the named columns.
        status = "".join(cells[len(columns) : len(columns) + 1]).strip() or FCSV_DEFINED
        coordinates = [row[axis].replace(",", ".") for axis in "xyz"]
        defined = status == FCSV_DEFINED and any(coordinates)
        listed.append((row.get("label", ""), list(map(float, coordinates)) if defined else None))
    return listed, settings.get("coordinatesystem", "").upper(), "mm"

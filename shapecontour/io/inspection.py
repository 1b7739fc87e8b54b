"""What a folder or file holds, as plain data."""

from __future__ import annotations

import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

from shapecontour.core.flags import as_flags, flag_report
from shapecontour.errors import InputError, public
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io import landmarks
from shapecontour.io.cohort import read_cohort
from shapecontour.io.dicom.attributes import damage
from shapecontour.io.dicom.headers import Header, headers_in, is_dicom, read_header
from shapecontour.io.dicom.series import Series, find_series, group_series
from shapecontour.io.dicom.stack import arrange
from shapecontour.io.images import read_series
from shapecontour.io.kinds import ITK_TRANSFORM, MODEL, POINT_LIST, TABLE, Kind, dicom_kind, kind_of
from shapecontour.io.modelfile import read_model_file
from shapecontour.io.picking import Labels
from shapecontour.io.structure_file import LABEL_MAP, StructureFile, open_structures
from shapecontour.io.structures import describe_structure
from shapecontour.io.text import require_file
from shapecontour.io.transforms import read_itk_transform
from shapecontour.io.voxel_files import first_bytes

Facts = dict[str, Any]
LISTED_ENDINGS = (
    ".nrrd",
    ".nhdr",
    ".nii",
    ".nii.gz",
    ".mha",
    ".mhd",
    ".mrk.json",
    ".fcsv",
    ".csv",
    ".h5",
    ".tfm",
    ".model",
)
TABLE_ENDINGS = (".csv", ".tsv", ".txt")


@public
def inspect(path: str | Path, labels: Labels = None) -> Facts:
    """A description whose `kind` says which other keys it has."""
    if (path := Path(path)).is_dir():
        return _folder(path)
    require_file(path, "a folder, scan, structure set, point list, cohort table or model")
    if is_dicom(path) or (path.suffix.lower() == ".dcm" and not kind_of(path)):
        return _dicom_file(path)
    kind = kind_of(path)
    if kind == POINT_LIST or path.name.lower().endswith((".mrk.json", ".fcsv")):
        return _landmarks(path)
    if path.suffix.lower() in TABLE_ENDINGS and kind in (None, TABLE):
        return _cohort(path)
    if kind == ITK_TRANSFORM:
        return _transform(path)
    if kind and kind != MODEL:
        return _named(kind, path)
    if first_bytes(path, 2) == b"PK" or zipfile.is_zipfile(path):
        return _model(path)
    file = open_structures(path)
    if file.format == LABEL_MAP and file.voxels and file.voxels.values.ndim > 3:
        is_field = file.voxels.values.shape[3] == 3 and file.voxels.values.dtype.kind == "f"
        name = "displacement field" if is_field else "image with several values for each voxel"
        return {"kind": name, "path": str(path), **_geometry(file.voxels.grid)}
    try:
        return _structures(file, None, labels)
    except InputError:
        if file.format != LABEL_MAP or not file.voxels:
            raise
        extremes = [float(file.voxels.values.min()), float(file.voxels.values.max())]
        return {
            "kind": "image",
            "path": str(path),
            **_geometry(file.voxels.grid),
            "range": list(map(_finite, extremes)),
        }


def _finite(value: float) -> float | None:
    return value if value - value == 0 else None


def _folder(folder: Path) -> Facts:
    headers = headers_in(folder)
    series = group_series(headers, str(folder))
    sets, problems = [], [str(damage(header.path)) for header in headers if header.damaged]
    for header in headers:
        if header.modality == "RTSTRUCT":
            try:
                file = open_structures(header.path)
                sets.append(_structures(file, _own_slices(file, series), None))
            except InputError as error:
                problems.append(str(error))
    others = Counter(
        header.modality or "DICOMDIR"
        for header in headers
        if not (header.size or header.damaged or header.modality == "RTSTRUCT")
    )
    files = sorted(path.name for path in folder.iterdir() if path.name.lower().endswith(LISTED_ENDINGS))
    if not (headers or files):
        raise InputError(f"{folder} holds no DICOM files, images or structures.", "Choose another folder.")
    return {
        "kind": "folder",
        "path": str(folder),
        "series": [_series(one) for one in series],
        "structure_sets": sets,
        "other_dicom": dict(others),
        "other_files": files,
        "problems": problems,
    }


def _own_slices(file: StructureFile, series: list[Series]) -> Image | None:
    """The geometry of the series that a set was drawn on, without reading its pixels."""
    own = [one for one in series if one.first.series_uid in file.references]
    own = own or [one for one in series if one.first.frame_of_reference in file.references]
    try:
        return read_series(own[0], pixels=False) if len(own) == 1 else None
    except InputError:
        return None


def _dicom_file(path: Path) -> Facts:
    header = read_header(path) or Header(path, damaged=True)
    if header.damaged:
        raise damage(path)
    if header.modality == "RTSTRUCT":
        return _structures(open_structures(path), None, None)
    if header.size and (header.placements or not header.is_auxiliary):
        return {"path": str(path), **_series(find_series(path))}
    return {**_named(dicom_kind(header), path), "modality": header.modality, "patient_id": header.patient_id}


def _named(kind: Kind, path: Path) -> Facts:
    return {"kind": kind.name.partition(" ")[2], "path": str(path), "notes": [kind.advice] if kind.advice else []}


def _transform(path: Path) -> Facts:
    facts = _named(ITK_TRANSFORM, path)
    try:
        return facts | {"description": "linear" if read_itk_transform(path).IsLinear() else "deformable"}
    except InputError as error:
        return facts | {"problem": str(error)}


def _series(series: Series) -> Facts:
    first = series.first
    facts: Facts = {
        "kind": "series",
        "number": first.series_number,
        "modality": first.modality,
        "description": first.description,
        "date": first.date,
        "patient_id": first.patient_id,
        "uid": first.series_uid,
        "frame_of_reference": first.frame_of_reference,
        "slices": sum(file.size[0] for file in series.files),
    }
    try:
        stack = arrange(series)
    except InputError as error:
        return {**facts, "problem": str(error)}
    resampled = [] if stack.is_even else ["Its slices are uneven or tilted, so they are resampled onto this grid."]
    return {**facts, "slices": len(stack.frames), **_geometry(stack.grid), "notes": [*stack.source.notes, *resampled]}


def _geometry(grid: Grid) -> Facts:
    """In the order column, row, slice, as other imaging programs give it."""
    return {
        "size": list(grid.shape[::-1]),
        "spacing_mm": grid.spacing[::-1].round(4).tolist(),
        "origin_mm": grid.origin.round(4).tolist(),
        "directions": (grid.directions[::-1].round(4) + 0.0).tolist(),
    }


def _structures(file: StructureFile, image: Image | None, labels: Labels) -> Facts:
    structures = file.structures(image, labels)
    flags = as_flags(file.flags, *(structure.flags for structure in structures))
    facts: Facts = {"kind": file.format, "path": str(file.path)}
    if file.contours:
        facts |= {"patient_id": file.contours.patient_id, "manufacturer": file.contours.manufacturer}
    if file.voxels:
        facts |= _geometry(file.voxels.grid)
    return facts | {"structures": list(map(describe_structure, structures)), **flag_report(flags)}


def _landmarks(path: Path) -> Facts:
    read = landmarks.read_landmarks(path)
    points = [
        {"label": label, "lps_mm": point}
        for label, point in zip(read.labels, (read.points.round(4) + 0.0).tolist(), strict=True)
    ]
    return {"kind": "landmarks", "path": str(path), "points": points, "unplaced": len(read.unplaced)}


def _cohort(path: Path) -> Facts:
    rows = read_cohort(path)
    return {
        "kind": "cohort",
        "path": str(path),
        "rows": [{"patient": row.patient, **{column: str(file) for column, file in row.files.items()}} for row in rows],
        "problems": [
            f"Line {row.line}: {file} does not exist."
            for row in rows
            for file in row.files.values()
            if not file.exists()
        ],
    }


def _model(path: Path) -> Facts:
    model = read_model_file(path)
    return {
        "kind": "model",
        "path": str(path),
        "method": model.method,
        "format_version": model.version,
        "details": model.details,
        "arrays": {name: list(array.shape) for name, array in model.arrays.items()},
    }

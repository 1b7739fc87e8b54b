"""A model is one zip file of `model.json` and `.npy` arrays. Loading one never runs code."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from shapecontour.errors import InputError
from shapecontour.io.kinds import ARRAYS, MODEL, VOLUME_ENDINGS, ZIP_ARCHIVE, Kind, kind_of
from shapecontour.io.limits import MOST_TEXT_BYTES
from shapecontour.io.model_layout import require_types
from shapecontour.io.output import atomic_write, check_output

FORMAT = "shapecontour-model"
FORMAT_VERSION = 1
MOST_UNPACKED_BYTES = 2**30
ALWAYS_UNPACKED_BYTES, MOST_PACKING = 2**25, 10
"""Real models pack to a third of their size at best. One that is large only when unpacked was made to fill memory."""


@dataclass(frozen=True, eq=False)
class ModelFile:
    method: str
    """Either `distmatch` or `lssm`."""
    details: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    version: int = FORMAT_VERSION
    """The format of the file that it was read from."""


def check_model_output(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """A model does not know every file that its cases were read from, so it never replaces one that may be such."""
    check_output(path, True, inputs)
    if path.is_file() and (kind := _other_kind(path)):
        raise InputError(f"{path} is {kind.name}, and may be one of the inputs.", "Choose another name.")
    check_output(path, overwrite)


def write_model_file(model: ModelFile, path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    check_model_output(path, overwrite, inputs)
    header = {"format": FORMAT, "version": FORMAT_VERSION, "method": model.method, "details": model.details}
    with atomic_write(path, overwrite) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A zip file's directory has no checksum, so only this list can show that an array has gone missing.
        archive.writestr(_entry("model.json"), json.dumps({**header, "arrays": list(model.arrays)}, indent=1))
        for name, array in model.arrays.items():
            with archive.open(_entry(f"{name}.npy"), "w") as stream:
                np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)
        _require_within_limit(archive, path, "Train it on fewer scans or structures.")


def read_model_file(path: Path, method: str | None = None) -> ModelFile:
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give the model file that training wrote.")
    if kind := _other_kind(path):
        raise InputError(f"{path} is {kind.name}, not a model.", "Give the model file that training wrote.")
    with refusing_damage(path), zipfile.ZipFile(path) as archive:
        _require_within_limit(archive, path, "Choose another model.")
        unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > ALWAYS_UNPACKED_BYTES + MOST_PACKING * path.stat().st_size:
            raise ValueError("it packs too well")
        if archive.getinfo("model.json").file_size > MOST_TEXT_BYTES:
            raise ValueError("its text is too long")
        header = json.loads(archive.read("model.json"))
        if header["format"] != FORMAT:
            raise ValueError("another format")
        if header["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} was saved by a newer release (format {header['version']}).", "Update ShapeContour."
            )
        if method not in (None, header["method"]):
            raise InputError(
                f"{path} is a model for `{header['method']}`.", f"Choose one trained with `{method} train`."
            )
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        if not set(header.get("arrays", ())) <= set(arrays):
            raise ValueError("an array is missing")
        require_types(header, method=str, version=int, details=dict)
        return ModelFile(header["method"], dict(header["details"]), arrays, header["version"])


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn the failures of unpacking a model into a refusal."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        TypeError,
        EOFError,
        OSError,
        MemoryError,
        RuntimeError,
        AttributeError,
        ArithmeticError,
        SyntaxError,
        TokenError,
    ) as error:
        raise InputError(
            f"{path} is damaged or is not a ShapeContour model.", "Restore it from a copy, or train it again."
        ) from error


def _other_kind(path: Path) -> Kind | None:
    """What a file is, if it is plainly no model. A model that has lost an entry is still a zip archive."""
    kind = kind_of(path) or (Kind("an image") if path.name.lower().endswith(VOLUME_ENDINGS) else None)
    return None if kind in (MODEL, ZIP_ARCHIVE, ARRAYS) else kind


def _require_within_limit(archive: zipfile.ZipFile, path: Path, way_out: str) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than 1 GiB, the limit for a model.", way_out)


def _entry(name: str) -> zipfile.ZipInfo:
    """An entry without a time stamp, so that the same model gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry

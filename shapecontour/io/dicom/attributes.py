"""Opening a DICOM file, and reading single attributes as scanners really write them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.datadict import keyword_dict
from pydicom.dataset import Dataset

from shapecontour.errors import InputError

ESCAPE = b"\x1b"


def damage(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged.", "Export or copy it again.")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Refuse a file that pydicom fails on, in any of its many ways, and keep quiet about mere nonconformance."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise damage(path) from error


def read_dataset(path: Path, stop_before_pixels: bool = False) -> Dataset:
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    dataset.file_meta.TransferSyntaxUID = transfer_syntax(dataset)
    return dataset


def read_attributes(path: Path) -> Dataset:
    """All but the pixels."""
    with parsing(path):
        return read_dataset(path, stop_before_pixels=True)


def text(dataset: Dataset, keyword: str) -> str:
    value = _stored(dataset, keyword)
    if isinstance(value, bytes) and value.isascii() and ESCAPE not in value:
        return value.decode().strip(" \0")
    return "" if value is None or (decoded := optional(dataset, keyword)) is None else str(decoded).strip()


def _stored(dataset: Dataset, keyword: str) -> Any:
    """A value's bytes, unless pydicom has converted it. Parsing those is many times faster than its conversion."""
    element = dataset.get_item(keyword_dict[keyword], keep_deferred=True)
    return None if element is None else element.value


def numbers(dataset: Dataset, keyword: str) -> np.ndarray:
    """A value that is not made of numbers gives one NaN, so that it matters only to a job that needs it."""
    return parsed_numbers(_stored(dataset, keyword))


def parsed_numbers(value: Any) -> np.ndarray:
    if isinstance(value, bytes):
        # Only a backslash separates values, so a comma is some locale's decimal point.
        value = stripped.replace(b",", b".").split(b"\\") if (stripped := value.strip(b" \0\\")) else None
    try:
        return np.array([] if value is None else value, float).ravel()
    except (ValueError, TypeError):
        return np.array([np.nan])


def optional(dataset: Dataset, keyword: str) -> Any:
    """The value of an attribute that a job can do without; None if it is absent or malformed."""
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom fails in many ways.
        return None


def transfer_syntax(dataset: Dataset) -> uid.UID:
    implied = uid.ImplicitVRLittleEndian if dataset.original_encoding[0] else uid.ExplicitVRLittleEndian
    return uid.UID(text(dataset.file_meta, "TransferSyntaxUID") or implied)

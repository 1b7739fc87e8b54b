"""Decoding slices to the scanner's own units."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset

from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import Frame, Header, parsing, read_dataset

AIR_HU = -1000
TISSUE_HU = (-1024, 3000)


def read_frames(frames: Sequence[Frame]) -> np.ndarray:
    """The frames' rescaled values, as 16-bit integers where those hold them exactly."""
    volume = np.empty((len(frames), *frames[0].file.size[1:]), np.int16)
    places: dict[Header, list[int]] = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.file].append(place)
    for file, wanted in places.items():
        with parsing(file.path):
            dataset = read_dataset(file.path)
            stored = _stored_values(dataset, file).reshape(file.size)
            for place in wanted:
                values = _rescaled(stored[frames[place].index], frames[place], dataset)
                if volume.dtype == np.int16 and not _fits_int16(values):
                    volume = volume.astype(np.float32)
                volume[place] = values
    return volume


def _fits_int16(values: np.ndarray) -> bool:
    return values.dtype.kind == "i" and values.min() >= -(2**15) and values.max() < 2**15


def _stored_values(dataset: Dataset, file: Header) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_compressed:
        return dataset.pixel_array
    if "PixelData" not in dataset:
        raise EOFError
    try:
        values = sitk.GetArrayFromImage(sitk.ReadImage(str(file.path), imageIO="GDCMImageIO"))
    except RuntimeError as error:
        raise InputError(
            f"{file.path} is damaged, or its compression ({syntax.name}) cannot be decoded.", "Export it uncompressed."
        ) from error
    # GDCM applies the first frame's rescale to them all.
    first = file.frames[0]
    return np.rint((values - first.intercept) / first.slope).astype(np.int32)


def _rescaled(stored: np.ndarray, frame: Frame, dataset: Dataset) -> np.ndarray:
    if frame.slope.is_integer() and frame.intercept.is_integer() and stored.dtype.kind in "iu":
        values: np.ndarray = stored.astype(np.int32 if stored.itemsize <= 2 else np.int64)
        if frame.slope != 1:
            values *= int(frame.slope)
        values += int(frame.intercept)
    else:
        values = (stored * frame.slope + frame.intercept).astype(np.float32)
    if isinstance(padding := dataset.get("PixelPaddingValue"), int):
        limit = dataset.get("PixelPaddingRangeLimit")
        ends = np.array([padding, limit if isinstance(limit, int) else padding])
        # Writers confuse the signed and unsigned forms of these values; the bits are the same.
        low, high = np.sort(ends.astype(np.int16 if dataset.PixelRepresentation else np.uint16))
        is_padding = (stored >= low) & (stored <= high)
        if frame.file.modality == "CT":
            # Some files declare a value that tissue has too, such as 0.
            values[is_padding & ((values < TISSUE_HU[0]) | (values > TISSUE_HU[1]))] = AIR_HU
        else:
            values[is_padding] = 0
    return values

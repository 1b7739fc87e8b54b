"""Decoding slices to the scanner's own units."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import Frame, Header, optional, parsing, read_dataset
from shapecontour.io.itk_paths import scratch_file

AIR_HU = -1000
TISSUE_HU = (-1024, 3000)
PIXEL_ATTRIBUTES = ("Rows", "Columns", "BitsAllocated", "BitsStored", "PixelRepresentation", "PixelData")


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
    if "PixelData" not in dataset:
        raise EOFError
    if not syntax.is_transfer_syntax:
        raise InputError(f"{file.path} has a maker's own encoding ({syntax}).", "Export it uncompressed.")
    # A decoder gets only what it needs. GDCM would invert MONOCHROME1 and give all frames the first one's rescale,
    # and both stumble on malformed attributes.
    bare = Dataset({Tag(keyword): dataset[keyword] for keyword in PIXEL_ATTRIBUTES})
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "2.25.1"
    bare.PhotometricInterpretation, bare.SamplesPerPixel, bare.NumberOfFrames = "MONOCHROME2", 1, file.size[0]
    bare.HighBit, bare.file_meta = dataset.BitsStored - 1, FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_compressed:
        return bare.pixel_array
    try:
        with scratch_file(".dcm") as path:
            bare.save_as(path, enforce_file_format=True)
            values = sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except (RuntimeError, OSError) as error:
        raise InputError(
            f"{file.path} is damaged, or its compression ({syntax.name}) cannot be decoded.", "Export it uncompressed."
        ) from error
    unused = 8 * values.itemsize - dataset.BitsStored
    return np.asarray(values << unused >> unused)


def _rescaled(stored: np.ndarray, frame: Frame, dataset: Dataset) -> np.ndarray:
    if frame.slope.is_integer() and frame.intercept.is_integer() and stored.dtype.kind in "iu":
        values: np.ndarray = stored.astype(np.int32 if stored.itemsize <= 2 else np.int64)
        if frame.slope != 1:
            values *= int(frame.slope)
        values += int(frame.intercept)
    else:
        values = (stored * frame.slope + frame.intercept).astype(np.float32)
    if isinstance(padding := optional(dataset, "PixelPaddingValue"), int):
        limit = optional(dataset, "PixelPaddingRangeLimit")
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

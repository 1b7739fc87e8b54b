"""Decoding slices to the scanner's own units."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from shapecontour.errors import InputError
from shapecontour.io.dicom.attributes import damage, parsing, read_dataset
from shapecontour.io.dicom.headers import Frame, Header, Storage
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
        assert file.storage
        with parsing(file.path):
            stored = _stored_values(file, file.storage).reshape(file.size)
            for place in wanted:
                values = _rescaled(stored[frames[place].index], frames[place], file.storage)
                if volume.dtype == np.int16 and not _fits_int16(values):
                    volume = volume.astype(np.float32)
                volume[place] = values
    return volume


def _fits_int16(values: np.ndarray) -> bool:
    return values.dtype == np.int16 or (values.dtype.kind == "i" and -(2**15) <= values.min() <= values.max() < 2**15)


def _stored_values(file: Header, storage: Storage) -> np.ndarray:
    syntax = storage.syntax
    if not syntax.is_transfer_syntax:
        raise InputError(f"{file.path} has a maker's own encoding ({syntax}).", "Export it uncompressed.")
    if syntax.is_compressed or syntax.is_deflated:
        values = _decompressed(file, syntax)
    else:
        kind = np.dtype(f"{'i' if storage.is_signed else 'u'}{storage.bits_allocated // 8}")
        if (count := math.prod(file.size)) * kind.itemsize > storage.length:
            raise damage(file.path)
        values = np.fromfile(
            file.path, kind.newbyteorder("<" if syntax.is_little_endian else ">"), count, offset=storage.offset
        )
    unused = 8 * values.itemsize - storage.bits_stored
    return np.asarray(values << unused >> unused) if unused > 0 else values


def _decompressed(file: Header, syntax: uid.UID) -> np.ndarray:
    # GDCM gets only what it needs. It would invert MONOCHROME1, give all frames the first one's rescale, and stumble on
    # malformed attributes.
    dataset = read_dataset(file.path)
    bare = Dataset({Tag(keyword): dataset[keyword] for keyword in PIXEL_ATTRIBUTES})
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "2.25.1"
    bare.PhotometricInterpretation, bare.SamplesPerPixel, bare.NumberOfFrames = "MONOCHROME2", 1, file.size[0]
    bare.HighBit, bare.file_meta = dataset.BitsStored - 1, FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_deflated else syntax
    try:
        with scratch_file(".dcm") as path:
            bare.save_as(path, enforce_file_format=True)
            return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except (RuntimeError, OSError) as error:
        raise InputError(
            f"{file.path} is damaged, or its compression ({syntax.name}) cannot be decoded.", "Export it uncompressed."
        ) from error


def _rescaled(stored: np.ndarray, frame: Frame, storage: Storage) -> np.ndarray:
    least, greatest = int(stored.min()), int(stored.max())
    if frame.slope.is_integer() and frame.intercept.is_integer():
        largest = max(abs(least), abs(greatest), 1) * abs(frame.slope) + abs(frame.intercept)
        values: np.ndarray = stored.astype(np.int16 if largest < 2**15 else np.int64)
        if frame.slope != 1:
            values *= int(frame.slope)
        values += int(frame.intercept)
    else:
        values = (stored * frame.slope + frame.intercept).astype(np.float32)
    # Writers confuse the signed and unsigned forms of these values; the bits are the same.
    ends = np.array(storage.padding, int).astype(np.int16 if storage.is_signed else np.uint16).tolist()
    if ends and min(ends) <= greatest and max(ends) >= least:
        is_padding = (stored >= min(ends)) & (stored <= max(ends))
        if frame.file.modality == "CT":
            # Some files declare a value that tissue has too, such as 0.
            values[is_padding & ((values < TISSUE_HU[0]) | (values > TISSUE_HU[1]))] = AIR_HU
        else:
            values[is_padding] = 0
    return values

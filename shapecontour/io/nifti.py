"""Reading NIfTI, and the comment that holds our fields in it.

ITK's reader will not do. It drops a sheared sform for the qform, takes voxel sizes from `pixdim` whatever the sform
says, checks no checksum, fills the missing end of a file with zeros, and does not know NIfTI-2.
"""

from __future__ import annotations

import gzip
import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import numpy as np
import scipy

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.io.limits import MOST_TEXT_BYTES
from shapecontour.io.voxel_files import data_files, header_file, is_gzip

HEADER_BYTES, VOX_OFFSET_AT, COMMENT_EXTENSION = 348, 108, 6
OUR_EXTENSION = b"ShapeContour\n"
NOTES_FIELD = "ITK_FileNotes"
"""ITK's name for the header's 80 characters of description."""
LAYOUTS = {
    # For each size of header, NIfTI-1's and NIfTI-2's: the offset and struct format of the fields that are used.
    348: {
        **{"dim": (40, "8h"), "datatype": (70, "h"), "pixdim": (76, "8f"), "vox_offset": (VOX_OFFSET_AT, "f")},
        **{"scaling": (112, "2f"), "units": (123, "B"), "descrip": (148, "80s"), "codes": (252, "2h")},
        **{"qform": (256, "6f"), "sform": (280, "12f"), "magic": (344, "3s"), "intent": (68, "h")},
    },
    540: {
        **{"dim": (16, "8q"), "datatype": (12, "h"), "pixdim": (104, "8d"), "vox_offset": (168, "q")},
        **{"scaling": (176, "2d"), "units": (500, "i"), "descrip": (240, "80s"), "codes": (344, "2i")},
        **{"qform": (352, "6d"), "sform": (400, "12d"), "magic": (4, "3s"), "intent": (504, "i")},
    },
}
MAGIC = (b"n+1", b"ni1", b"n+2", b"ni2")
TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
COLOUR_AND_COMPLEX_TYPES = (32, 128, 1792, 2048, 2304)
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
RAS_TO_LPS = np.array([[-1.0], [-1.0], [1.0]])
RAS_DISPLACEMENTS = 1006
COARSEST_LABEL_STEP = 0.9


@dataclass(frozen=True, eq=False)
class Nifti:
    """The header of a NIfTI file, or of an Analyze file, which is laid out alike but has no position."""

    path: Path
    byte_order: str
    size: int
    header: Mapping[str, tuple]

    @classmethod
    def at(cls, path: Path) -> Nifti | None:
        """None for a file of any other format."""
        with _opened(header_file(path)) as stream:
            start = stream.read(max(LAYOUTS))
        for size, layout in LAYOUTS.items():
            for order in "<>":
                if len(start) >= size and start[:4] == struct.pack(f"{order}i", size):
                    header = {name: struct.unpack_from(order + form, start, at) for name, (at, form) in layout.items()}
                    if header["magic"][0] in MAGIC or data_files(path):
                        return cls(path, order, size, header)
        return None

    @property
    def sizes(self) -> tuple[int, ...]:
        """Columns, rows, slices, times and then components, as far as the file has them."""
        count, *sizes = self.header["dim"]
        if not 0 < count <= len(sizes) or min(sizes[: min(count, 3)]) < 1:
            raise ValueError("impossible dimensions")
        return tuple(max(size, 1) for size in sizes[:count])

    @property
    def grid(self) -> Grid | None:
        """By the sform or, failing that, the qform. None if the header has neither."""
        has_qform, has_sform = (code > 0 and self.header["magic"][0] in MAGIC for code in self.header["codes"])
        matrix = np.reshape(self.header["sform"], (3, 4))
        if not (has_sform and matrix[:, :3].any()):
            if not has_qform:
                return None
            matrix = self._qform()
        matrix = matrix * RAS_TO_LPS * MM_PER_UNIT.get(self.header["units"][0] & 7, 1.0) + 0.0
        return Grid(self.sizes[2::-1], matrix[:, 3], matrix[:, 2::-1].T)

    def read(self) -> tuple[np.ndarray, dict[str, str]]:
        """The scaled values, with any components on a last axis, and the header's fields."""
        if (datatype := self.header["datatype"][0]) in COLOUR_AND_COMPLEX_TYPES:
            raise InputError(f"{self.path} holds colours or complex numbers.", "Choose a single grey-scale volume.")
        stored = np.empty((math.prod(self.sizes[3:]), *self.sizes[2::-1]), self.byte_order + TYPES[datatype])
        is_attached = self.header["magic"][0].startswith(b"n+")
        offset = max(int(self.header["vox_offset"][0]), self.size + 4 if is_attached else 0)
        with _opened(self.path if is_attached else data_files(self.path)[-1]) as stream:
            extensions = stream.read(min(offset, MOST_TEXT_BYTES))
            stream.seek(offset)
            if stream.readinto(stored.data.cast("B")) < stored.nbytes:
                raise EOFError
            while stream.read(2**20):  # gzip checks its checksum on reaching the end.
                pass
        values = self._scaled(stored.astype(stored.dtype.newbyteorder("="), copy=False))
        if self.header["intent"][0] == RAS_DISPLACEMENTS and len(values) == 3:
            values[:2] *= -1
        fields = {NOTES_FIELD: self.header["descrip"][0].partition(b"\0")[0].decode(errors="replace")}
        if comment := extensions.partition(OUR_EXTENSION)[2]:
            fields |= json.JSONDecoder().raw_decode(comment.decode("latin-1"))[0]
        return values[0] if len(values) == 1 else np.moveaxis(values, 0, -1), fields

    def _qform(self) -> np.ndarray:
        vector, offset = np.reshape(self.header["qform"], (2, 3))
        # A half turn has no real part, and rounding must not give it one.
        real = math.sqrt(rest) if (rest := 1 - vector @ vector) > 1e-7 else 0.0
        rotation = scipy.spatial.transform.Rotation.from_quat([*vector, real]).as_matrix()
        handedness, *spacing = self.header["pixdim"][:4]
        return np.column_stack([rotation * np.abs(spacing) * [1, 1, -1 if handedness < 0 else 1], offset])

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        if stored.dtype.kind == "f":
            stored[~np.isfinite(stored)] = 0  # SPM and others mark the background so.
        slope, intercept = (number if math.isfinite(number) else 0.0 for number in self.header["scaling"])
        if not slope or (slope, intercept) == (1, 0):
            return stored
        values: np.ndarray = stored.astype(np.float64 if stored.dtype == np.float64 else np.float32)
        values *= slope
        values += intercept
        # nibabel spreads labels over the stored type's whole range, so they come back up to half a step off.
        if stored.dtype.kind != "f" and abs(slope) < COARSEST_LABEL_STEP:
            whole = np.rint(values)
            return whole if np.abs(values - whole).max() < 0.51 * abs(slope) + 1e-4 else values
        return values


def with_extension(content: bytes, fields: Mapping[str, str]) -> bytes:
    """A file as ITK writes it, with `fields` in a comment, since the header has room for only 80 characters."""
    if not fields:
        return content
    comment = OUR_EXTENSION + json.dumps(dict(fields)).encode()
    comment += b" " * (-(len(comment) + 8) % 16)
    extension = b"\1\0\0\0" + struct.pack("=ii", len(comment) + 8, COMMENT_EXTENSION) + comment
    header = bytearray(content[:HEADER_BYTES])
    struct.pack_into("=f", header, VOX_OFFSET_AT, HEADER_BYTES + len(extension))
    return b"".join([header, extension, memoryview(content)[HEADER_BYTES + 4 :]])


def _opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if is_gzip(path) else path.open("rb")

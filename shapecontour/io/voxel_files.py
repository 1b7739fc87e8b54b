"""Where a volume's voxels are stored, and whether they are all there. For several formats ITK does not ask."""

from __future__ import annotations

import os
import re
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np

from shapecontour.io.limits import MOST_FOLDER_FILES

GZIP_MAGIC = b"\x1f\x8b"
LONGEST_HEADER = 2**22
DETACHED_ENDINGS = (".mhd", ".mha", ".nhdr", ".nrrd")
FIXED_HEADER_BYTES = {"GiplImageIO": 256, "MRCImageIO": 1024, "BioRadImageIO": 76}
_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.*?)\s*?(?:\n|\Z)", re.MULTILINE | re.IGNORECASE)
_PAIRED = re.compile(r"(.*)\.(hdr|img)(\.gz)?", re.IGNORECASE)
_HEADER_ENDS = {
    "NrrdImageIO": re.compile(rb"\n\r?\n"),
    "MetaImageIO": _DATA_FILE,
    "VTKImageIO": re.compile(
        rb"^(?:SCALARS.*\n\s*LOOKUP_TABLE|SCALARS|COLOR_SCALARS|VECTORS|TENSORS).*\n", re.M | re.I
    ),
}


def is_gzip(path: Path) -> bool:
    return first_bytes(path, 3) == GZIP_MAGIC + b"\x08"


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(count)


def header_file(path: Path) -> Path:
    """The `.hdr` of an `.img`; any other file is its own."""
    return _partner(path, "hdr") if _PAIRED.fullmatch(path.name) else path


def data_files(path: Path) -> list[Path]:
    """The files that hold the voxels of a detached header, whether they exist or not. A pair's `.img` comes last."""
    if _PAIRED.fullmatch(path.name):
        return [_partner(path, "hdr"), _partner(path, "img")]
    if path.suffix.lower() == ".spr":
        return [path.with_suffix(".sdt")]
    if path.suffix.lower() not in DETACHED_ENDINGS or not path.is_file():
        return []
    header = first_bytes(path, LONGEST_HEADER)
    header = _HEADER_ENDS["NrrdImageIO"].split(header, 1)[0] if header.startswith(b"NRRD") else header
    if not (found := _DATA_FILE.search(header)) or found[1].upper() == b"LOCAL":
        return []
    names = [found[1]]
    if found[1].split()[:1] == [b"LIST"]:
        names = header[found.end() :].splitlines()
    elif numbered := re.fullmatch(rb"([^%]*%\d{0,2}d[^%]*?) +(-?\d+) +(-?\d+) +(-?[1-9]\d*)( +\d)?", found[1]):
        first, last, step = map(int, numbered.groups()[1:4])
        names = [numbered[1] % n for n in range(first, last + (1 if step > 0 else -1), step)[:MOST_FOLDER_FILES]]
    return [path.parent / name.strip().decode(errors="replace") for name in names if name.strip() and b"\0" not in name]


def require_whole(path: Path, image_io: str, values: np.ndarray) -> None:
    """Raise EOFError or zlib.error unless the file that ITK read `values` from is complete and passes its checksum."""
    if image_io == "TIFFImageIO":
        return _require_pages(path, len(values))
    if image_io not in (*_HEADER_ENDS, *FIXED_HEADER_BYTES):
        return None
    header = first_bytes(path, LONGEST_HEADER)
    end = _HEADER_ENDS[image_io].search(header) if image_io in _HEADER_ENDS else None
    header = header[: end.end()] if end else header
    if image_io in ("NrrdImageIO", "MetaImageIO"):
        if re.search(rb"^(encoding: *gz|CompressedData *= *true)", header, re.MULTILINE | re.IGNORECASE):
            for file in (detached := data_files(path)) or [path]:
                _require_checksum(file, 0 if detached else len(header), values)
        return None
    if image_io == "VTKImageIO" and re.search(rb"^ASCII\s*$", header, re.MULTILINE | re.IGNORECASE):
        is_whole = len(path.read_bytes()[len(header) :].split()) >= values.size
    else:
        size = _unpacked_size(path.read_bytes()) if is_gzip(path) else path.stat().st_size
        is_whole = size >= FIXED_HEADER_BYTES.get(image_io, len(header)) + values.nbytes
    if not is_whole:
        raise EOFError
    return None


def _partner(path: Path, ending: str) -> Path:
    paired = _PAIRED.fullmatch(path.name)
    assert paired
    if paired[2].lower() == ending:
        return path
    names = [f"{paired[1]}.{one}" for one in (ending, f"{ending}.gz", ending.upper(), f"{ending}.gz".upper())]
    return next(filter(Path.is_file, map(path.with_name, names)), path.with_name(names[0]))


def _require_checksum(path: Path, start: int, values: np.ndarray) -> None:
    """A stream ends with the checksum of what it holds. Only if that is not `values` need it be unpacked again."""
    with path.open("rb") as stream:
        stream.seek(-8, os.SEEK_END)
        ending = stream.read()
        stream.seek(start)
        magic = stream.peek(2)[:2]
        if magic == GZIP_MAGIC:
            is_checked = ending == struct.pack("<II", zlib.crc32(values.data), values.nbytes % 2**32)
        else:
            is_checked = magic[:1] != b"\x78" or ending[4:] == struct.pack(">I", zlib.adler32(values.data))
        if not is_checked:
            _unpacked_size(stream.read())


def _unpacked_size(packed: bytes) -> int:
    """Of a gzip or zlib stream, which is never held whole."""
    unpacker, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    for start in range(0, len(packed), 2**16):
        size += len(unpacker.decompress(packed[start : start + 2**16]))
    if not unpacker.eof:
        raise EOFError
    return size


def _require_pages(path: Path, count: int) -> None:
    from PIL.TiffImagePlugin import TiffImageFile

    try:
        with warnings.catch_warnings(action="error"), TiffImageFile(path) as pages:
            pages.seek(max(count, pages.n_frames) - 1)
            pages.load()
    except (Warning, SyntaxError, TypeError) as error:
        raise EOFError from error

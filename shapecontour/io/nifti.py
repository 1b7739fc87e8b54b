"""NIfTI headers, for what ITK leaves out."""

from __future__ import annotations

import gzip
import json
import struct
from collections.abc import Mapping
from pathlib import Path

HEADER_BYTES, VOX_OFFSET_AT, COMMENT_EXTENSION = 348, 108, 6
OUR_EXTENSION = b"ShapeContour\n"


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


def extension_fields(path: Path) -> dict[str, str]:
    with gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb") as stream:
        start = stream.read(2**16)
    if OUR_EXTENSION not in start:
        return {}
    return dict(json.JSONDecoder().raw_decode(start.partition(OUR_EXTENSION)[2].decode("latin-1"))[0])

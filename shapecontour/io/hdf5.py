"""As much of HDF5 as the transform files of ITK 5 use. SimpleITK cannot open those that hold Slicer's own kinds."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

import numpy as np

SIGNATURE = b"\x89HDF\r\n\x1a\n"
DATASPACE, LINK_INFO, DATATYPE, LINK, LAYOUT, FILTERS, CONTINUATION = 1, 2, 3, 6, 8, 11, 16
CONTIGUOUS = 1
UNDEFINED = 2**64 - 1
MOST_BLOCKS = 1000
MOST_NUMBERS = 300_000_000


class Node:
    """A group or a one-dimensional dataset. Whatever is damaged or out of scope raises ValueError or struct.error."""

    def __init__(self, content: bytes, address: int | None = None) -> None:
        """Without an `address`, the root group."""
        if content[:11] not in (SIGNATURE + bytes([version, 8, 8]) for version in (2, 3)):
            raise ValueError("another version of HDF5")
        self._content = content
        self._messages = list(self._header(self._at("Q", 36)[0] if address is None else address))

    def members(self) -> dict[str, Node]:
        if struct.unpack("<Q", self._message(LINK_INFO)[-16:-8])[0] != UNDEFINED:
            raise ValueError("a group of more than eight members")
        members = {}
        for body in (body for kind, body in self._messages if kind == LINK):
            start = 3 + (body[1] >> 4 & 1)
            name, address = struct.unpack_from(f"<{body[start - 1]}sQ", body, start)
            members[name.decode()] = Node(self._content, address)
        return members

    def text(self) -> str:
        """A string, which lies in a heap that the dataset points to."""
        length, place, wanted = self._at("IQI", struct.unpack_from("<Q", self._message(LAYOUT), 2)[0])
        place += 16
        while (entry := self._at("H6xQ", place))[0] != wanted:
            place += 16 + -(-entry[1] // 8) * 8
        return self._content[place + 16 : place + 16 + length].decode()

    def numbers(self) -> np.ndarray:
        layout, (count,) = self._message(LAYOUT), struct.unpack_from("<Q", self._message(DATASPACE), 4)
        kind = np.dtype(f"<f{self._message(DATATYPE)[4]}")
        if count > MOST_NUMBERS:
            raise ValueError("too many numbers")
        if count == 0:
            return np.empty(0)
        if layout[1] == CONTIGUOUS:
            return np.frombuffer(self._content, kind, count, struct.unpack_from("<Q", layout, 2)[0]).astype(float)
        chunks = self._chunks(struct.unpack_from("<Q", layout, 3)[0])
        is_packed = any(kind == FILTERS for kind, _ in self._messages)
        return np.frombuffer(b"".join(map(zlib.decompress, chunks) if is_packed else chunks), kind, count).astype(float)

    def _chunks(self, tree: int) -> Iterator[bytes]:
        level, count = self._at("5xBH", tree)
        for entry in range(count):
            size, child = self._at("I20xQ", tree + 24 + 32 * entry)
            yield from self._chunks(child) if level else [self._content[child : child + size]]

    def _header(self, address: int) -> Iterator[tuple[int, bytes]]:
        signature, flags = self._at("4sxB", address)
        if signature != b"OHDR":
            raise ValueError("no object header")
        start, width = address + 6 + (16 if flags & 32 else 0) + (4 if flags & 16 else 0), 1 << (flags & 3)
        blocks, prefix = [(start + width, self._at("BHIQ"[flags & 3], start)[0])], 6 if flags & 4 else 4
        for place, length in blocks:
            end = place + length
            while place + prefix <= end and len(blocks) < MOST_BLOCKS:
                kind, size = self._at("BH", place)
                if kind == CONTINUATION:
                    further, further_length = self._at("QQ", place + prefix)
                    blocks.append((further + 4, further_length - 8))
                yield kind, self._content[place + prefix : place + prefix + size]
                place += prefix + size

    def _message(self, kind: int) -> bytes:
        return dict(self._messages)[kind]

    def _at(self, layout: str, address: int) -> tuple:
        return struct.unpack_from(f"<{layout}", self._content, address)

"""The node's limits, AE titles, addresses and TLS, checked before it starts."""

from __future__ import annotations

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shapecontour.errors import InputError, Option
from shapecontour.io.text import require_file

OWN_TITLE = "SHAPECONTOUR"
HIGHEST_PORT = 65535


@dataclass(frozen=True)
class Limits:
    """What senders may ask of the node."""

    object_bytes: int = 2**29
    series_files: int = 4096
    entries: int = 10_000
    """Series and other objects that wait in the inbox."""
    objects_per_second: float = 500.0
    """From all senders together. Faster ones are slowed, and not refused."""
    associations: int = 32
    silent_seconds: float = 60.0
    """An association that says nothing for this long is aborted."""
    free_bytes: int = 2**30
    """Left on the disk for contouring what has been taken in. On a small disk it is a twentieth of the whole."""


class Destination(NamedTuple):
    title: str
    host: str
    port: int


def checked_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise InputError(f"{title!r} is not an AE title.", "Give 1 to 16 ASCII characters, with no backslash.")
    return title


def checked_port(port: int) -> int:
    if not 0 <= port <= HIGHEST_PORT:
        raise InputError(f"{port} is not a port.", f"Give one up to {HIGHEST_PORT}.")
    return port


def parse_destination(text: str) -> Destination:
    """From AE_TITLE@HOST:PORT, where an IPv6 address stands in square brackets."""
    found = re.fullmatch(r"(.+)@(\w[\w.-]*|\[[0-9a-fA-F:]+\]):([1-9][0-9]*)", text.strip(), re.ASCII)
    if not found:
        raise InputError(f"{text!r} is not a DICOM destination.", "Write it like PLANNING@tps.example:104.")
    return Destination(checked_title(found[1]), found[2].strip("[]"), checked_port(int(found[3])))


def tls_contexts(
    certificate: str | Path | None, key: str | Path | None, trust: str | Path | None
) -> tuple[ssl.SSLContext, ssl.SSLContext] | tuple[None, None]:
    """For listening and for sending. With `trust`, each peer must show a certificate that it vouches for."""
    files = [Path(each) for each in (certificate, key, trust) if each]
    if not files:
        return None, None
    if not certificate:
        raise InputError("TLS needs the node's own certificate.", "", Option("tls_certificate", "give it", "node.pem"))
    for file in files:
        require_file(file, "a PEM file")
    try:
        listening = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=trust)
        sending = ssl.create_default_context(ssl.Purpose.SERVER_AUTH, cafile=trust)
        for context in (listening, sending):
            context.minimum_version = ssl.TLSVersion.TLSv1_2
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"TLS cannot be set up from {' and '.join(map(str, files))}: {error.strerror}.",
            "Give PEM files, and the certificate's own key without a pass phrase.",
        ) from error
    listening.verify_mode = ssl.CERT_REQUIRED if trust else ssl.CERT_NONE
    return listening, sending

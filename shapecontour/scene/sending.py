"""Sending an exported RTSTRUCT as Slicer's DICOM module does: with its storescu and its TLS settings.

DICOMLib's `DICOMSender` runs the same command, but it cannot name the caller, and it reports success if storescu does
not start or is still waiting after 30 s.
"""

from __future__ import annotations

import shutil
import socket
import tempfile
from functools import partial
from pathlib import Path

from shapecontour.course.node.settings import OWN_TITLE, Destination
from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import read_header
from shapecontour.scene.jobs import compute

CONNECTING_SECONDS = 5.0
TIMEOUTS = ("--timeout", "5", "--acse-timeout", "5", "--dimse-timeout", "15")


async def send_structures(path: Path, destination: Destination) -> None:
    from DICOMLib import DICOMCommand, DICOMProcess

    title, host, port = destination
    if not (header := read_header(path)) or header.modality != "RTSTRUCT":
        raise InputError(f"{path} is not an RTSTRUCT.", "Export it again.")
    if not shutil.which("storescu", path=DICOMProcess.getDCMTKToolsPath()):
        raise InputError("This Slicer has no storescu to send with.", "Import the exported file instead.")
    await compute(partial(_require_reachable, destination), f"Connecting to {title}")
    with tempfile.TemporaryDirectory() as folder:
        # Slicer logs the path, and an exported file is named after its patient.
        copy = shutil.copyfile(path, Path(folder, "structures.dcm"))
        sender = DICOMCommand("storescu", [*TIMEOUTS, "-aet", OWN_TITLE, "-aec", title, host, str(port), str(copy)])
        sender.tlsSettingsKeyPrefix = "Client"
        try:
            sender.start()
        except UserWarning as error:
            remedy = f"Check its AE title, and that it takes structure sets from {OWN_TITLE} on this computer."
            raise InputError(f"{title} did not take the structure set.", remedy) from error
        is_finished = sender.process.state() == sender.process.NotRunning
        sender.stop()
    if not is_finished:
        raise InputError(f"{title} did not answer in time.", "Look whether the structure set came, or send it again.")


def _require_reachable(destination: Destination) -> None:
    """The sender holds up the window while it waits, so a host that is down is found out first, on another thread."""
    try:
        socket.create_connection((destination.host, destination.port), CONNECTING_SECONDS).close()
    except OSError as error:
        cause = f"{destination.host} port {destination.port} cannot be reached: {error.strerror or error}."
        raise InputError(cause, "Check the address, and that the destination is running.") from error

"""Phantom patients as DICOM files, and DCMTK's programs as the node's peers on the loopback address."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pydicom
from pydicom import uid

LOOPBACK = "127.0.0.1"
CHECKOUT = Path(__file__).resolve().parents[1]
INETD = """
import socket, subprocess, sys
listening = socket.socket(fileno=0)
while True:
    with listening.accept()[0] as peer:
        subprocess.run(sys.argv[1:], stdin=peer, stdout=peer, stderr=subprocess.DEVNULL)
"""


def dcmtk(name):
    """The program's path, or None. pynetdicom installs scripts of the same names, which come with `qrscp`."""
    folders = [Path(each) for each in os.get_exec_path()]
    found = (each / name for each in folders if (each / "dcmdump").exists() and not (each / "qrscp").exists())
    return next((str(path) for path in found if path.exists()), None)


def eventually(condition, seconds=100):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


@contextlib.contextmanager
def reserved_port():
    """A port that no other program is given meanwhile, and on which nothing listens until a test's own server does."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


def run_scu(name, port, *arguments, calling="LINAC", called="SHAPECONTOUR"):
    """Whether DCMTK's client reported success."""
    command = [dcmtk(name), "-aet", calling, "-aec", called, LOOPBACK, port, *arguments]
    run = subprocess.run(list(map(str, command)), capture_output=True, env={**os.environ, "TCP_NODELAY": "1"})
    return run.returncode == 0 and not re.search(rb"^[EF]: ", run.stderr, re.MULTILINE)


def store(port, *arguments, **titles):
    return run_scu("storescu", port, "--required", *arguments, **titles)


@contextlib.contextmanager
def storescp(port, folder, *options):
    """Keeps each object as a file of its own, even a repeated one.

    By itself storescp listens on every address, so it is handed each connection to a loopback port, as by inetd.
    """
    folder.mkdir(exist_ok=True)
    command = [dcmtk("storescp"), "--inetd", "--unique-filenames", "--output-directory", folder, *options]

    with socket.create_server((LOOPBACK, port)) as listening:
        process = subprocess.Popen([sys.executable, "-c", INETD, *command], stdin=listening)
    try:
        yield folder
    finally:
        process.kill()
        process.wait()


def start_command(log, courses, *options):
    """`shapecontour serve` in a process of its own, once it listens."""
    started = log.read_text("utf-8").count("Listening") if log.exists() else 0
    command = [sys.executable, "-m", "shapecontour", "serve", courses, "--accept", "LINAC", *options]
    with log.open("ab") as stream:
        process = subprocess.Popen(list(map(str, command)), stdout=stream, stderr=stream, cwd=CHECKOUT)
    eventually(lambda: log.read_text("utf-8").count("Listening") > started or process.poll() is not None)
    assert process.poll() is None, log.read_text("utf-8")
    return process


def rewritten(files, folder, salt="", **attributes):
    """Copies with other attributes. `salt` gives them other UIDs, with the references between them kept."""

    def renew(_, element):
        if salt and element.VR == "UI" and element.value.is_private:
            element.value = uid.generate_uid(entropy_srcs=[salt, element.value])

    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        dataset = pydicom.dcmread(file)
        _walk_uids(dataset, renew)
        dataset.update(attributes)
        dataset.save_as(folder / file.name, enforce_file_format=True)
    return [folder / file.name for file in files]


def _walk_uids(dataset, visit):
    """Unlike `Dataset.walk`, this leaves the contours' numbers unparsed."""
    for tag in list(dataset.keys()):
        keyword = pydicom.datadict.keyword_for_tag(tag)
        if keyword.endswith("UID"):
            visit(dataset, dataset[tag])
        elif keyword.endswith("Sequence"):
            for item in dataset[tag].value:
                _walk_uids(item, visit)


def referenced_slices(rtstruct):
    [frame] = pydicom.dcmread(rtstruct).ReferencedFrameOfReferenceSequence
    [series] = frame.RTReferencedStudySequence[0].RTReferencedSeriesSequence
    return {item.ReferencedSOPInstanceUID for item in series.ContourImageSequence}


def instance_uids(files):
    return {pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID for file in files}

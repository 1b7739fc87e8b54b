"""Starting the Slicer that the SLICER variable names, with this checkout's modules."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
MODULES = [CHECKOUT / "DistMatchSeg", CHECKOUT / "LinkedSSM"]


def run_slicer(script, *arguments, options=()):
    has_no_display = sys.platform == "linux" and not os.environ.get("DISPLAY") and shutil.which("xvfb-run")
    display = ["xvfb-run", "-a", "-s", "-screen 0 1920x1080x24"] if has_no_display else []
    slicer = os.path.abspath(shutil.which(os.environ["SLICER"]) or os.environ["SLICER"])
    command = [*display, slicer, "--no-splash", "--testing", *options, "--additional-module-paths", *MODULES]
    # Without settings, Slicer makes a DICOM database in its working folder.
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            list(map(str, [*command, "--python-script", script, *arguments])),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=3600,
        )

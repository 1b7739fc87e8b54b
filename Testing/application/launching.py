"""Starting the Slicer that the SLICER variable names, with this checkout's modules."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
MODULES = [CHECKOUT / "DistMatchSeg", CHECKOUT / "LinkedSSM"]


def run_slicer(script, *arguments, options=()):
    has_no_display = sys.platform == "linux" and not os.environ.get("DISPLAY") and shutil.which("xvfb-run")
    display = ["xvfb-run", "-a", "-s", "-screen 0 1500x950x24"] if has_no_display else []
    command = [
        *display,
        os.environ["SLICER"],
        "--no-splash",
        "--testing",
        *options,
        "--additional-module-paths",
        *MODULES,
    ]
    return subprocess.run(
        [*map(str, command), "--python-script", str(script), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=3600,
    )

"""What the benchmarks share."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data"


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", type=Path, required=True, help="the folder that caches simulated cases")
    return parser


def print_table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


def as_written(region, grid, scan):
    """A region's mask on `grid` without what lies off the scan, which no file keeps."""
    mask = region.mask(grid)
    mask[mask] = scan.grid.contains(grid.to_points(np.argwhere(mask)))
    return mask


def run(*arguments):
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True, text=True).stdout


def peer_python(folder, module, *installs):
    """The Python of a peer's own environment, made by `pip install` with each of `installs` if it lacks `module`."""
    python = folder / "bin" / "python"
    if not python.exists() or subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode:
        run(sys.executable, "-m", "venv", folder)
        for install in installs:
            run(python, "-m", "pip", "install", *install.split())
    return python

"""Print every table of figures in the docs. Each benchmark also runs alone, as `python -m Testing.benchmarks.NAME`."""

import os
import subprocess
import sys

from Testing.benchmarks.common import parser_for

BENCHMARKS = [
    "daily",
    "daily_doubt",
    "tissue",
    "dvh",
    "course",
    "serve",
    "mri",
    "fusion",
    "hard_fusion",
    "linked",
    "files",
    "speed",
]

work = parser_for(__doc__).parse_args().work
for name in BENCHMARKS + ["slicer"] * ("SLICER" in os.environ):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"Testing.benchmarks.{name}", "--work", work], check=True)

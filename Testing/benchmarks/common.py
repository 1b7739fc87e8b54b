"""What the benchmarks share."""

import argparse
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", type=Path, required=True, help="the folder that caches simulated cases")
    return parser


def print_table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)

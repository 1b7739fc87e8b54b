"""Parse the command line, run one command and print its report."""

from __future__ import annotations

import argparse
import gc
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from shapecontour import __version__
from shapecontour.cli.report import progress_bar
from shapecontour.errors import InputError

# Each has `register(commands)`, and imports the numerical libraries only inside its handlers so that --help is instant.
COMMAND_MODULES = (
    "demo",
    "inspect",
    "convert",
    "compare",
    "distmatch",
    "dvh",
    "course",
    "serve",
    "fuse",
    "lssm",
    "batch",
    "evaluate",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shapecontour",
        description="Contour the prostate, rectum and bladder with statistical shape models.",
        epilog="Research software, not a medical device. Review every contour.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMAND_MODULES:
        import_module(f"shapecontour.cli.{name}").register(commands)
    return parser


def launch() -> NoReturn:
    """The whole process. Left alone, the garbage collector spends a tenth of a run on the libraries' own objects."""
    gc.set_threshold(20_000)
    # Jobs compute on one of OpenBLAS's threads, and starting the others only delays the imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_code = main()
    gc.freeze()
    sys.exit(exit_code)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with progress_bar() as arguments.progress:
            report = arguments.handler(arguments)
    except (InputError, OSError) as error:
        message = error.worded(arguments.wording) if isinstance(error, InputError) else str(error)
        print(f"shapecontour: {message}", file=sys.stderr)
        if arguments.json:
            _show(json.dumps({"error": message}))
        return 1
    except KeyboardInterrupt:
        print("shapecontour: stopped.", file=sys.stderr)
        return 130
    _show(json.dumps(report.data, indent=1) if arguments.json else report.text)
    return report.exit_code


def _show(text: str) -> None:
    """Print, even where the console lacks a name's letters or the reader has gone, as `head` does."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

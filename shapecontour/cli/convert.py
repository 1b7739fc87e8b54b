"""`shapecontour convert`."""

from __future__ import annotations

import argparse
from pathlib import Path

from shapecontour.cli import options
from shapecontour.cli.inspect import structure_table
from shapecontour.cli.report import Report, remarks
from shapecontour.core.flags import flag_report


def register(commands: options.Commands) -> None:
    summary = "Convert structures between RTSTRUCT, .seg.nrrd and plain label maps."
    parser = options.add_command(commands, "convert", summary, _convert)
    parser.add_argument("structures", type=Path, metavar="STRUCTURES", help="an RTSTRUCT, .seg.nrrd or label map")
    parser.add_argument("--image", type=Path, required=True, help="the scan that they belong to")
    parser.add_argument("--out", type=Path, required=True, help="ends with .dcm, .seg.nrrd, .nrrd or .nii.gz")
    options.add_labels(parser)
    options.add_roi(parser)
    options.add_series(parser)
    options.add_overwrite(parser)
    options.add_patient_override(parser)


def _convert(arguments: argparse.Namespace) -> Report:
    from shapecontour.io.conversion import convert
    from shapecontour.io.structures import describe_structure

    paths = arguments.structures, arguments.image
    done = convert(*paths, **options.as_keywords(arguments, "structures", "image", "progress"))
    structures = list(map(describe_structure, done.structures))
    lines = [f"Wrote {arguments.out}", structure_table(structures)]
    if done.labels:
        lines.append("Values: " + ",".join(f"{name}={value}" for name, value in done.labels.items()))
    if done.left_out:
        lines.append("Left out: " + ", ".join(done.left_out))
    lines += remarks(done.notes, done.flags)
    data = {"out": str(arguments.out), "structures": structures, "labels": done.labels, "left_out": done.left_out}
    return Report({**data, "notes": done.notes, **flag_report(done.flags)}, "\n".join(lines))

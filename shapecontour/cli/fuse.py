"""`shapecontour fuse`: register an MRI to a CT, and carry its structures over."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from shapecontour.cli import options
from shapecontour.cli.inspect import structure_table
from shapecontour.cli.report import Report, flag_lines, remarks, table


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "fuse", "Register an MRI to a CT, and carry its structures over.", _fuse)
    parser.add_argument("--mri", type=Path, required=True, metavar="IMAGE", help="the T2-weighted MRI")
    parser.add_argument("--planning-mri", type=Path, metavar="IMAGE", help="a wider MRI of the same session")
    parser.add_argument("--ct", type=Path, required=True, metavar="IMAGE", help="the planning CT")
    parser.add_argument(
        "--landmarks",
        type=Path,
        nargs=2,
        metavar=("MRI_POINTS", "CT_POINTS"),
        help=".mrk.json or .fcsv, on the planning MRI if one is given; without them the fusion is automatic",
    )
    parser.add_argument("--structures", type=Path, help="structures on --mri to carry onto the CT")
    parser.add_argument("--out", type=Path, help="the carried structures: .dcm, .seg.nrrd, .nrrd or .nii.gz")
    parser.add_argument("--rigid", action="store_true", help="give the best rigid match at the gland")
    parser.add_argument(
        "--transform", type=Path, metavar="FILE", help="from CT to MRI points: .dcm, .nrrd (a field), .h5 or .tfm"
    )
    parser.add_argument(
        "--resampled", type=Path, metavar="IMAGE", help="the MRI on the CT's grid: a folder for DICOM, .nrrd or .nii.gz"
    )
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="a checkerboard, bone edges and the figures")
    parser.add_argument(
        "--spline", choices=("3d", "2d"), default="3d", help="2d: the published splines on matched slices, unrefined"
    )
    parser.add_argument(
        "--no-refine", dest="refine", action="store_false", help="use the landmarks alone, without the images"
    )
    parser.add_argument("--click-error", type=float, default=1.0, metavar="MM", help="of a landmark, per axis (1)")
    for scan in ("mri", "planning-mri", "ct"):
        options.add_series(parser, f"--{scan}-series")
    for add in (options.add_labels, options.add_roi, options.add_overwrite, options.add_patient_override):
        add(parser)


def _fuse(arguments: argparse.Namespace) -> Report:
    from shapecontour import fusion

    report = fusion.fuse_files(**options.as_keywords(arguments))
    lines = [f"Fused in {report['seconds']:.1f} s.", *report["record"]]
    if report["landmarks"]:
        header = ["Pair", "Residual (mm)", "Leave-one-out (mm)", "Left out as"]
        lines.append(table([header, *map(_pair_row, report["landmarks"])]))
    if report["structures"]:
        lines.append(structure_table(report["structures"]))
    lines += [f"Wrote {report[name]}" for name in ("out", "transform", "resampled", "picture") if report[name]]
    lines += remarks(report["notes"])
    return Report(report, "\n".join([*lines, flag_lines(report["flags"])]))


def _pair_row(pair: dict[str, Any]) -> list[str]:
    left_out = "-" if pair["leave_one_out_mm"] is None else f"{pair['leave_one_out_mm']:.1f}"
    return [pair["label"], f"{pair['residual_mm']:.1f}", left_out, pair["problem"]]

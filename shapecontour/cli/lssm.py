"""`lssm train` and `lssm segment`."""

from __future__ import annotations

import argparse
from pathlib import Path

from shapecontour.cli import options
from shapecontour.cli.report import Report, flag_lines, remarks
from shapecontour.core.flags import flag_report


def register(commands: options.Commands) -> None:
    summary = "the prostate on MRI and CT, by a linked shape model"
    jobs = options.add_group(commands, "lssm", summary)
    _add_train(options.add_command(jobs, "train", "train a model from a cohort table", _train))
    _add_segment(
        options.add_command(jobs, "segment", "contour the prostate on an MRI, and on the same patient's CT", _segment)
    )


def _add_train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT.csv")
    parser.add_argument(
        "--kind",
        required=True,
        choices=("fused", "expert", "ct", "mri"),
        help="fused: MRI outlines, carried onto the CTs; expert: outlines on both; ct or mri: one modality",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL")
    parser.add_argument(
        "--appearance",
        choices=("auto", "shipped", "adapted", "own"),
        default="auto",
        help="the shipped networks as they are, those adapted to the cohort, or new ones (default: adapted from 20 "
        "scans up)",
    )
    parser.add_argument("--zones", action="store_true", help="learn Prostate_PZ and Prostate_TZ as drawn on each MRI")
    options.add_roi(parser)
    options.add_flag_override(parser)
    _add_shared(parser)


def _add_segment(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mri", type=Path, metavar="IMAGE", help="a T2-weighted MRI")
    parser.add_argument("--out", type=Path, help="the contour on the MRI")
    parser.add_argument("--zones", action="store_true", help="give the peripheral and transition zones too")
    parser.add_argument("--ct", type=Path, metavar="IMAGE")
    parser.add_argument("--ct-out", type=Path, metavar="OUT", help="the contour on the CT")
    parser.add_argument("--model", type=Path, help="default: the shipped MRI model")
    parser.add_argument("--method", choices=("learned", "intensity"), default="learned", help="default: learned")
    parser.add_argument("--planning-mri", type=Path, metavar="IMAGE", help="a wide MRI to fuse through")
    placing = parser.add_mutually_exclusive_group()
    placing.add_argument("--landmarks", type=Path, nargs=2, metavar=("MRI_POINTS", "CT_POINTS"))
    placing.add_argument("--transform", type=Path, metavar="FILE", help="a fusion: .h5, .tfm, .nrrd or DICOM")
    for scan in ("mri", "ct"):
        parser.add_argument(
            f"--{scan}-centre", type=float, nargs=3, metavar=("X", "Y", "Z"), help="the gland's centre in LPS mm"
        )
    parser.add_argument(
        "--route",
        choices=("carried", "linked", "unchanged"),
        help="the CT's shape: the MRI's carried by fusion (default), the model's linked one, or the MRI's unchanged",
    )
    for scan in ("mri", "ct", "planning-mri"):
        options.add_series(parser, f"--{scan}-series")
    _add_shared(parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    options.add_labels(parser)
    options.add_patient_override(parser)
    options.add_overwrite(parser)


def _train(arguments: argparse.Namespace) -> Report:
    from shapecontour import linked
    from shapecontour.io.cohort import read_cohort
    from shapecontour.io.modelfile import check_model_output

    rows = read_cohort(arguments.cohort, linked.REQUIRED_COLUMNS[arguments.kind])
    files = [path for row in rows for path in row.files.values()]
    check_model_output(arguments.out, arguments.overwrite, [arguments.cohort, linked.SHIPPED_MODEL, *files])
    model = linked.train(rows, **options.as_keywords(arguments, "cohort", "out", "overwrite"))
    model.save(arguments.out, arguments.overwrite)
    lines = [
        *model.notes,
        f"Trained a model of the kind {model.kind} on {', '.join(model.structure_names)} in {len(rows)} cases: "
        f"{len(model.explained)} modes, {model.seconds:.0f} s.",
        *(["Its MRI appearance is the shipped model's."] if model.borrowed_appearance else []),
        f"Wrote {arguments.out}",
        *([flag_lines(model.flags)] if model.flags else []),
    ]
    data = {"out": str(arguments.out), **model.summary(), "structures": model.structure_names, "notes": model.notes}
    return Report({**data, "seconds": model.seconds, **flag_report(model.flags)}, "\n".join(lines))


def _segment(arguments: argparse.Namespace) -> Report:
    from shapecontour import linked

    report = linked.segment_files(**options.as_keywords(arguments))
    lines = []
    for name in ("mri", "ct"):
        if found := report.get(name):
            written = f", written to {found['out']}" if "out" in found else ""
            lines.append(f"Prostate on the {name.upper()}: {found['volume_cc']:.1f} cc{written}")
            lines += [f"  {zone}: {volume:.1f} cc" for zone, volume in found["zones_cc"].items()]
    lines += remarks(report["notes"])
    return Report(report, "\n".join([*lines, f"Computed in {report['seconds']:.1f} s.", flag_lines(report["flags"])]))

"""`shapecontour distmatch`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapecontour.cli import options
from shapecontour.cli.report import Report, flag_lines, remarks, table
from shapecontour.core.flags import flag_report

if TYPE_CHECKING:
    from shapecontour.distmatch import Model


def register(commands: options.Commands) -> None:
    summary = "Contour each day's CT with the patient's own model."
    jobs = options.add_group(commands, "distmatch", summary)

    train = options.add_command(jobs, "train", "Train a model on contoured scans, the planning CT first.", _train)
    train.add_argument(
        "--case", nargs=2, type=Path, action="append", required=True, metavar=("IMAGE", "STRUCTURES"), help="repeatable"
    )
    train.add_argument("--add-to", type=Path, metavar="MODEL", help="start from this model's days")
    train.add_argument("--population", action="store_true", help="train across patients")
    options.add_roi(train)
    options.add_rule(train)
    options.add_flag_override(train)

    segment = options.add_command(jobs, "segment", "Contour a CT.", _segment)
    segment.add_argument("image", type=Path, metavar="IMAGE", help="a DICOM folder or a 3D image file")
    segment.add_argument("--model", type=Path, required=True)
    segment.add_argument("--out", type=Path, required=True, help="ends in .dcm, .seg.nrrd, .nrrd or .nii.gz")
    segment.add_argument(
        "--method",
        choices=("regional", "global", "mean"),
        default="regional",
        help="global is the published method, mean the unfitted shape (default: %(default)s)",
    )
    segment.add_argument("--modes", type=int, default=10, help="of the global method (default: %(default)s)")
    segment.add_argument("--picture", type=Path, metavar="FILE.png", help="also draw the contours on three cuts")
    segment.add_argument(
        "--transform", type=Path, metavar="FILE", help="also write the deformation to planning: .h5, .nrrd or .dcm"
    )
    options.add_series(segment)

    remove = options.add_command(jobs, "remove", "Take a day out of a model. `inspect` lists the days.", _remove)
    remove.add_argument("model", type=Path, metavar="MODEL")
    remove.add_argument("--day", type=int, required=True, metavar="NUMBER", help="counting from 1")

    for parser in (train, remove):
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    for parser in (train, segment):
        options.add_labels(parser)
        options.add_patient_override(parser)
    for parser in (train, segment, remove):
        options.add_overwrite(parser)


def _train(arguments: argparse.Namespace) -> Report:
    from shapecontour import distmatch
    from shapecontour.io.modelfile import check_model_output

    inputs = [arguments.add_to, *(path for case in arguments.case for path in case)]
    check_model_output(arguments.out, arguments.overwrite, filter(None, inputs))
    arguments.rules = dict(arguments.rules or ())
    model = distmatch.train(arguments.case, **options.as_keywords(arguments, "case", "out", "overwrite"))
    return _saved(model, arguments)


def _remove(arguments: argparse.Namespace) -> Report:
    from shapecontour import distmatch
    from shapecontour.io.modelfile import check_model_output

    check_model_output(arguments.out, arguments.overwrite, [arguments.model])
    return _saved(distmatch.load_model(arguments.model).without_day(arguments.day), arguments)


def _saved(model: Model, arguments: argparse.Namespace) -> Report:
    model.save(arguments.out, arguments.overwrite)
    rows = [["Day", "Scan", *(f"{name} (cc)" for name in model.names)]]
    rows += [[str(n), day.label, *(f"{cc:.1f}" for cc in day.volumes)] for n, day in enumerate(model.days, 1)]
    notes = [f"Note on day {n}: {note}" for n, day in enumerate(model.days, 1) for note in day.notes]
    lines = [rule_table(model), "", table(rows), *notes, *remarks((), model.flags), f"Wrote {arguments.out}"]
    return Report({"out": str(arguments.out), **model.summary(), **flag_report(model.flags)}, "\n".join(lines))


def rule_table(model: Model) -> str:
    rules = [["Structure", "Rule", "How"]]
    for name, organ in zip(model.names, model.template.organs, strict=True):
        rules.append([name, "fit", "" if organ.name == name else f"as {organ.name}"])
    rules += [[each.structure.name, each.rule, each.how] for each in model.plan]
    return table(rules)


def _segment(arguments: argparse.Namespace) -> Report:
    from shapecontour import distmatch

    report = distmatch.segment_files(**options.as_keywords(arguments))
    rows = [["Structure", "Volume (cc)", "Shift from planning" if "shift_note" in report else ""]]
    rows += [
        [name, "point" if "points_lps_mm" in row else f"{row['volume_cc']:.1f}", row.get("shift", "")]
        for name, row in report["structures"].items()
    ]
    legend = ", ".join(f"{name}={value}" for name, value in report["labels"].items())
    lines = [
        table(rows),
        report.get("shift_note"),
        *remarks(report["notes"]),
        flag_lines(report["flags"]),
        _transform_line(report["transform"]) if "transform" in report else "",
        f"Wrote {arguments.out}{f' ({legend})' if legend else ''}; computing took {report['seconds']:.1f} s.",
    ]
    return Report(report, "\n".join(filter(None, lines)))


def _transform_line(transform: dict[str, Any]) -> str:
    least, greatest = transform["jacobian_range"]
    return (
        f"Wrote {transform['file']}. Its Jacobian runs from {least:.2f} to {greatest:.2f}, and it is inverse "
        f"consistent to {transform['inverse_consistency_mm']:.2f} mm."
    )

"""`lssm train` and `lssm segment`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from shapecontour.cli import options
from shapecontour.cli.report import Report, flag_lines, run_with_bar
from shapecontour.errors import InputError


def register(commands: options.Commands) -> None:
    summary = "the prostate on MRI and CT, by a linked shape model"
    jobs = commands.add_parser("lssm", help=summary, description=summary).add_subparsers(required=True, metavar="JOB")
    _add_train(options.add_command(jobs, "train", "train a model from a cohort table", _train))
    _add_segment(
        options.add_command(jobs, "segment", "contour the prostate on an MRI, and on the same man's CT", _segment)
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
        choices=("auto", "shipped", "own"),
        default="auto",
        help="learn the MRI appearance from the cohort, or take the shipped model's (default: own from 20 scans up)",
    )
    options.add_roi(parser)
    _add_shared(parser)


def _add_segment(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mri", type=Path, metavar="IMAGE", help="a T2-weighted MRI")
    parser.add_argument("--out", type=Path, help="the contour on the MRI")
    parser.add_argument("--ct", type=Path, metavar="IMAGE")
    parser.add_argument("--ct-out", type=Path, metavar="OUT", help="the contour on the CT")
    parser.add_argument("--model", type=Path, help="default: the shipped MRI model")
    parser.add_argument("--method", choices=("learned", "intensity"), default="learned", help="default: learned")
    parser.add_argument("--planning-mri", type=Path, metavar="IMAGE", help="a wide MRI to fuse through")
    placing = parser.add_mutually_exclusive_group()
    placing.add_argument("--landmarks", type=Path, nargs=2, metavar=("MRI_POINTS", "CT_POINTS"))
    placing.add_argument("--transform", type=Path, metavar="FILE.h5", help="maps CT points to MRI points")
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
    from shapecontour.io.output import check_output
    from shapecontour.shape.progress import timed

    kind, allowed = arguments.kind, arguments.allow_different_patient
    rows = read_cohort(arguments.cohort, linked.REQUIRED_COLUMNS[kind])
    files = [value for row in rows for value in vars(row).values() if isinstance(value, Path)]
    check_output(arguments.out, arguments.overwrite, [arguments.cohort, linked.SHIPPED_MODEL, *files])
    cases = [linked.read_case(row, kind, arguments.labels, arguments.roi, allowed) for row in rows]
    steps = linked.train(cases, kind, appearance=arguments.appearance, allow_different_patient=allowed)
    model, seconds = run_with_bar(timed(steps))
    linked.save_model(model, arguments.out, arguments.overwrite)
    glands = [(case.name, gland) for case in cases for gland in (case.mri_gland, case.ct_gland) if gland]
    names = sorted({gland.name for _, gland in glands})
    notes = [f"Case {name}: {note}" for name, gland in glands for note in gland.notes]
    lines = [
        *notes,
        f"Trained a model of the kind {kind} on {', '.join(names)} in {len(cases)} cases: "
        f"{len(model.explained)} modes, {seconds:.0f} s.",
        *(["Its MRI appearance is the shipped model's."] if model.borrowed_appearance else []),
        f"Wrote {arguments.out}",
        *([flag_lines(model.flags)] if model.flags else []),
    ]
    data = {"out": str(arguments.out), **model.summary(), "structures": names, "notes": notes, "seconds": seconds}
    return Report(data | {"flags": list(model.flags)}, "\n".join(lines))


def _segment(arguments: argparse.Namespace) -> Report:
    from shapecontour import fusion, linked
    from shapecontour.io.images import read_image
    from shapecontour.io.landmarks import read_landmarks
    from shapecontour.io.structures import check_structures_output, write_structures, written_labels

    _require_outputs(arguments)
    model = linked.load_model(arguments.model)
    scans = (
        (arguments.mri, arguments.mri_series),
        (arguments.ct, arguments.ct_series),
        (arguments.planning_mri, arguments.planning_mri_series),
    )
    mri, ct, planning_mri = (read_image(path, series) if path else None for path, series in scans)
    inputs = [path for path in (arguments.model, arguments.transform, *(arguments.landmarks or ())) if path]
    inputs += [path for scan in (mri, ct, planning_mri) if scan for path in scan.source.files]
    for scan, out in ((mri, arguments.out), (ct, arguments.ct_out)):
        if scan and out:
            check_structures_output(out, scan, arguments.overwrite, inputs)
    landmarks = arguments.landmarks and tuple(map(read_landmarks, arguments.landmarks))
    steps = linked.segment(
        mri,
        ct,
        model,
        arguments.method,
        planning_mri=planning_mri,
        landmarks=landmarks,
        transform=fusion.read_transform(arguments.transform, mri, ct) if arguments.transform and mri and ct else None,
        mri_centre=arguments.mri_centre,
        ct_centre=arguments.ct_centre,
        route=arguments.route,
        allow_different_patient=arguments.allow_different_patient,
    )
    result = run_with_bar(steps)

    data: dict[str, Any] = {"method": arguments.method, "route": result.route}
    lines = []
    for name, scan, gland, out, flags in (
        ("mri", mri, result.mri, arguments.out, result.mri_flags),
        ("ct", ct, result.ct, arguments.ct_out, result.flags),
    ):
        if not (scan and gland):
            continue
        data[name] = {"volume_cc": gland.region.volume_cc, "centre": gland.region.centroid.tolist()}
        lines.append(f"{gland.name} on the {name.upper()}: {gland.region.volume_cc:.1f} cc")
        if out:
            write_structures([gland], scan, out, labels=arguments.labels, flags=flags, overwrite=arguments.overwrite)
            data[name] |= {"out": str(out), "labels": written_labels([gland], out, arguments.labels)}
            lines.append(f"Wrote {out}")
    data |= {"weights": result.weights.tolist(), "seconds": result.seconds, "flags": list(result.flags)}
    return Report(data, "\n".join([*lines, f"Computed in {result.seconds:.1f} s.", flag_lines(result.flags)]))


def _require_outputs(arguments: argparse.Namespace) -> None:
    mistakes = {
        "Give --mri with --out, or --mri and --ct with --ct-out.": not (arguments.out or arguments.ct_out),
        "--out is the contour on the MRI. Give --mri, or use --ct-out for the CT.": arguments.out and not arguments.mri,
        "--ct and --ct-out go together. Give both.": bool(arguments.ct) != bool(arguments.ct_out),
        "--transform needs both --mri and --ct. Give both.": arguments.transform
        and not (arguments.mri and arguments.ct),
        "--out and --ct-out name the same file. Give each its own.": arguments.out
        and arguments.ct_out
        and arguments.out.resolve() == arguments.ct_out.resolve(),
    }
    for message, made in mistakes.items():
        if made:
            raise InputError(message)

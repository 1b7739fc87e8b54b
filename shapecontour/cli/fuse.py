"""`shapecontour fuse`: register an MRI to a CT, and carry its structures over."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from shapecontour.cli.options import (
    Commands,
    add_command,
    add_labels,
    add_overwrite,
    add_patient_override,
    add_roi,
    add_series,
)
from shapecontour.cli.report import Report, flag_lines, run_with_bar, table
from shapecontour.errors import InputError

if TYPE_CHECKING:
    from shapecontour.fusion import Fusion
    from shapecontour.geometry.image import Image
    from shapecontour.geometry.structure import Structure
    from shapecontour.shape.contouring import Contouring


def register(commands: Commands) -> None:
    parser = add_command(commands, "fuse", "Register an MRI to a CT, and carry its structures over.", run)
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
    parser.add_argument("--transform", type=Path, metavar="FILE.h5", help="write the transform from CT to MRI points")
    parser.add_argument(
        "--spline", choices=("3d", "2d"), default="3d", help="2d: the published splines on matched slices, unrefined"
    )
    parser.add_argument("--no-refine", action="store_true", help="use the landmarks alone, without the images")
    parser.add_argument("--click-error", type=float, default=1.0, metavar="MM", help="of a landmark, per axis (1)")
    for scan in ("mri", "planning-mri", "ct"):
        add_series(parser, f"--{scan}-series")
    for add in (add_labels, add_roi, add_overwrite, add_patient_override):
        add(parser)


def run(arguments: argparse.Namespace) -> Report:
    from shapecontour import fusion
    from shapecontour.io.images import read_image
    from shapecontour.io.landmarks import read_landmarks
    from shapecontour.io.structures import check_structures_output, write_structures, written_labels

    if bool(arguments.structures) != bool(arguments.out):
        raise InputError("--structures and --out go together. Give both, or neither.")
    inputs = (arguments.mri, arguments.planning_mri, arguments.ct, arguments.structures, *(arguments.landmarks or ()))
    inputs = tuple(filter(None, inputs))
    if arguments.transform:
        fusion.check_transform_output(arguments.transform, arguments.overwrite, inputs)
    landmarks = arguments.landmarks and tuple(map(read_landmarks, arguments.landmarks))
    mri, structures, doubts = _read_mri(arguments)
    planning_mri = arguments.planning_mri and read_image(arguments.planning_mri, arguments.planning_mri_series)
    ct = read_image(arguments.ct, arguments.ct_series)
    labels = {}
    if arguments.out:
        check_structures_output(arguments.out, ct, arguments.overwrite, (*inputs, *mri.source.files))
        labels = written_labels(structures, arguments.out, arguments.labels)
    fused = run_with_bar(
        fusion.fuse(
            mri,
            ct,
            planning_mri=planning_mri,
            landmarks=landmarks,
            gland=fusion.find_gland(structures),
            spline=arguments.spline,
            refine=not arguments.no_refine,
            click_error=arguments.click_error,
            allow_different_patient=arguments.allow_different_patient,
        )
    )
    carried = fusion.carry_structures(structures, fused, mri, ct, doubts)
    notes = [note for structure in structures for note in structure.notes]
    if arguments.out:
        notes += write_structures(
            carried.structures,
            ct,
            arguments.out,
            labels=arguments.labels,
            flags=carried.flags,
            overwrite=arguments.overwrite,
        )
    if arguments.transform:
        fusion.write_transform(fused.transform, arguments.transform, arguments.overwrite)
    return _report(arguments, fused, carried, labels, notes)


def _read_mri(arguments: argparse.Namespace) -> tuple[Image, list[Structure], tuple[str, ...]]:
    """The MRI, its structures (those of --roi, or else all) and their flags. A lone unnamed label is the prostate."""
    from shapecontour.io.images import read_image
    from shapecontour.io.names import is_unnamed, pick_structures
    from shapecontour.io.structures import open_structures

    if not arguments.structures:
        return read_image(arguments.mri, arguments.mri_series), [], ()
    file = open_structures(arguments.structures)
    mri = read_image(arguments.mri, arguments.mri_series, preferred=file.references)
    structures = file.structures(mri, arguments.labels, arguments.allow_different_patient)
    rois = arguments.roi
    if len(structures) == 1 and is_unnamed(structures) and len(rois) <= 1:
        rois = [(rois[0][0] if rois else "Prostate", structures[0].name)]
    if rois:
        structures = list(pick_structures(structures, rois, str(arguments.structures)).values())
    contoured = [structure for structure in structures if not structure.region.is_empty]
    if not contoured:
        raise InputError(f"{arguments.structures} holds no contours to carry. Choose the structures of the MRI.")
    return mri, contoured, file.flags


def _report(
    arguments: argparse.Namespace, fused: Fusion, carried: Contouring, labels: dict[str, int], notes: list[str]
) -> Report:
    from shapecontour.cli.inspect import structure_table
    from shapecontour.io.inspection import describe_structure

    structures = list(map(describe_structure, carried.structures))
    written = {name: getattr(arguments, name) and str(getattr(arguments, name)) for name in ("out", "transform")}
    data = {
        **written,
        "structures": structures,
        "labels": labels,
        "landmarks": list(map(asdict, fused.pairs)),
        "jacobian_range": fused.jacobian_range,
        "notes": notes,
        "flags": carried.flags,
        "seconds": carried.seconds,
    }
    lines = [
        "Fused in {:.1f} s. The Jacobian runs from {:.2f} to {:.2f}.".format(carried.seconds, *fused.jacobian_range)
    ]
    if fused.pairs:
        rows = [
            (
                pair.label,
                f"{pair.residual_mm:.1f}",
                "-" if pair.leave_one_out_mm is None else f"{pair.leave_one_out_mm:.1f}",
                pair.problem,
            )
            for pair in fused.pairs
        ]
        lines.append(table([("Pair", "Residual (mm)", "Leave-one-out (mm)", "Left out as"), *rows]))
    if structures:
        lines.append(structure_table(structures))
    lines += [f"Wrote {path}" for path in written.values() if path]
    return Report(data, "\n".join([*lines, *(f"Note: {note}" for note in notes), flag_lines(carried.flags)]))

"""The whole job from files to files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shapecontour.core.progress import Steps
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.fusion.pipeline import carry_structures, find_gland, fuse
from shapecontour.fusion.splines import CLICK_ERROR_MM
from shapecontour.fusion.transforms import check_transform_output, write_transform
from shapecontour.io.images import read_image
from shapecontour.io.inspection import describe_structure
from shapecontour.io.landmarks import read_landmark_pair
from shapecontour.io.picking import is_unnamed, pick_structures
from shapecontour.io.structures import (
    Labels,
    check_structures_output,
    open_structures,
    write_structures,
    written_labels,
)


def fuse_files(
    *,
    mri: Path,
    ct: Path,
    planning_mri: Path | None = None,
    landmarks: tuple[Path, Path] | None = None,
    structures: Path | None = None,
    out: Path | None = None,
    transform: Path | None = None,
    spline: str = "3d",
    refine: bool = True,
    click_error: float = CLICK_ERROR_MM,
    mri_series: str | None = None,
    ct_series: str | None = None,
    planning_mri_series: str | None = None,
    labels: Labels = None,
    rois: Sequence[tuple[str, str]] = (),
    allow_different_patient: bool = False,
    overwrite: bool = False,
) -> Steps[dict[str, Any]]:
    """`fuse` the scans, carry the MRI's `structures` to `out`, and write the `transform`.

    Returns what `fuse --json` prints.
    """
    if bool(structures) != bool(out):
        raise InputError("--structures and --out go together. Give both, or neither.")
    inputs = tuple(filter(None, (mri, planning_mri, ct, structures, *(landmarks or ()))))
    if transform:
        check_transform_output(transform, overwrite, inputs)
    pairs, file = read_landmark_pair(landmarks), open_structures(structures) if structures else None
    mri_scan = read_image(mri, mri_series, preferred=file.references if file else ())
    drawn = _to_carry(file.structures(mri_scan, labels, allow_different_patient), rois, str(structures)) if file else []
    planning_scan = read_image(planning_mri, planning_mri_series) if planning_mri else None
    ct_scan, values = read_image(ct, ct_series), {}
    if out and file:
        slices = [path for scan in (mri_scan, planning_scan) if scan for path in scan.source.files]
        check_structures_output(out, ct_scan, overwrite, [*inputs, *slices, file.path])
        values = written_labels(drawn, out, labels)
    fused = yield from fuse(
        mri_scan,
        ct_scan,
        planning_mri=planning_scan,
        landmarks=pairs,
        gland=find_gland(drawn),
        spline=spline,
        refine=refine,
        click_error=click_error,
        allow_different_patient=allow_different_patient,
    )
    carried = carry_structures(drawn, fused, mri_scan, ct_scan, file.flags if file else ())
    notes = [note for structure in drawn for note in structure.notes]
    if out:
        notes += write_structures(
            carried.structures, ct_scan, out, labels=labels, flags=carried.flags, overwrite=overwrite
        )
    if transform:
        write_transform(fused.transform, transform, overwrite)
    return {
        "out": out and str(out),
        "transform": transform and str(transform),
        "structures": list(map(describe_structure, carried.structures)),
        "labels": values,
        "landmarks": list(map(asdict, fused.pairs)),
        "jacobian_range": fused.jacobian_range,
        "notes": notes,
        "flags": carried.flags,
        "seconds": carried.seconds,
    }


def _to_carry(structures: list[Structure], rois: Sequence[tuple[str, str]], where: str) -> list[Structure]:
    """The `rois`, or else all that have contours. A lone unnamed label is the prostate."""
    if len(structures) == 1 and is_unnamed(structures) and len(rois) <= 1:
        rois = [(rois[0][0] if rois else "Prostate", structures[0].name)]
    if rois:
        structures = list(pick_structures(structures, rois, where).values())
    contoured = [structure for structure in structures if not structure.region.is_empty]
    if not contoured:
        raise InputError(f"{where} holds no contours to carry. Choose the structures of the MRI.")
    return contoured

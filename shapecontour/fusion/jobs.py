"""The fusion jobs. Each reads its inputs, applies the guards and runs the algorithm, for every front end."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

import SimpleITK as sitk

from shapecontour.core.checks import require_on_image, require_scan, share_outside
from shapecontour.core.flags import Flag, as_flags, flag_report
from shapecontour.core.organs import PROSTATE
from shapecontour.core.patient import check_patient
from shapecontour.core.progress import Steps, blocking, portion, timed
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, known_as
from shapecontour.fusion import pipeline
from shapecontour.fusion.carrying import carry_all
from shapecontour.fusion.gland import located
from shapecontour.fusion.result import Fusion
from shapecontour.fusion.splines import CLICK_ERROR_MM, fit_spline
from shapecontour.fusion.transforms import read_transform
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.io.contouring import Contouring
from shapecontour.io.images import Scan, read_image, read_optional
from shapecontour.io.landmarks import PointList, read_landmark_pair
from shapecontour.io.output import check_outputs
from shapecontour.io.picking import Labels, Rois, candidates, pick_structures, with_name
from shapecontour.io.resampled import check_resampled_output, is_volume
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import check_structures_output, describe_structure, read_case, written_labels
from shapecontour.io.transforms import check_transform_output
from shapecontour.io.zones import gland_of, zones_among


@blocking
def fuse(
    mri: Scan,
    ct: Scan,
    *,
    planning_mri: Scan | None = None,
    landmarks: tuple[PointList, PointList] | None = None,
    gland: Structure | Region | None = None,
    rigid: bool = False,
    spline: str = "3d",
    refine: bool = True,
    click_error: float = CLICK_ERROR_MM,
    allow_different_patient: bool = False,
) -> Steps[Fusion]:
    """Register an MRI to a CT.

    Args:
        mri, ct: DICOM folders, image files, or images in memory.
        planning_mri: A wider MRI of the same session to fuse through.
        landmarks: The points on the MRI (the planning MRI if there is one) and those on the CT, as files or in memory.
            Without them the fusion is automatic.
        gland: The prostate on `mri`, where the match is made finest. By default the shipped networks look for it.
        rigid: Whether to give the rigid motion that best fits the deformable match at the gland.
        spline: "3d", or "2d" for the published splines on matched slices, which are never refined.
        refine: Whether the images refine a 3D spline.
        click_error: A landmark's standard deviation along each axis, in millimetres.
        allow_different_patient: Whether to flag, and not refuse, DICOM patient IDs that differ.
    """
    pairs, region = read_landmark_pair(landmarks), gland.region if isinstance(gland, Structure) else gland
    mri, ct, planning = read_image(mri), read_image(ct), read_optional(planning_mri)
    flags = check_scans(mri, ct, planning, region, allow_different_patient)
    if pairs is None and (spline != "3d" or not refine):
        raise InputError("A spline alone needs landmarks.", "Give them, or keep the defaults for automatic fusion.")
    fit = fit_spline(*pairs, spline, click_error, ct.grid.directions) if pairs else None
    fusing = partial(pipeline.fused, mri, ct, planning, fit, refine=refine and spline == "3d", rigid=rigid)
    fused, seconds = yield from timed(_at_gland(fusing, mri, region))
    return replace(fused, flags=as_flags(flags, fused.flags), seconds=seconds)


@blocking
def review_transform(
    transform: sitk.Transform | str | Path,
    mri: Scan,
    ct: Scan,
    *,
    gland: Region | None = None,
    allow_different_patient: bool = False,
) -> Steps[Fusion]:
    """A transform from CT points to MRI points, unchanged, with the refusals and flags that `fuse` would give it."""
    mri, ct = read_image(mri), read_image(ct)
    flags = check_scans(mri, ct, None, gland, allow_different_patient)
    reviewing = partial(pipeline.reviewed, read_transform(transform, mri, ct), mri, ct)
    fused, seconds = yield from timed(_at_gland(reviewing, mri, gland))
    return replace(fused, flags=as_flags(flags, fused.flags), seconds=seconds)


def carry_structures(structures: Sequence[Structure], fusion: Fusion, mri: Image, ct: Image) -> Contouring:
    """The MRI's structures on the CT, with the flags that they had and those of the fusion."""
    started, flags = time.perf_counter(), [*(flag for each in structures for flag in each.flags), *fusion.flags]
    for structure in structures:
        outside = 0.0 if structure.region.is_empty else share_outside(structure.region, mri.grid)
        if outside > 0.99:
            require_on_image(structure, mri)
        if outside > 0.5:
            sentence = f"{structure.name} lies mostly outside the MRI, where the fusion is a guess."
            flags.append(Flag("outside-mri", sentence, structure.name))
    carried = carry_all(structures, fusion.transform, ct)
    return Contouring(carried, ct, as_flags(flags), fusion.seconds + time.perf_counter() - started)


class FuseOptions(TypedDict, total=False):
    landmarks: tuple[PointList, PointList] | None
    rigid: bool
    spline: str
    refine: bool
    click_error: float


@blocking
def fuse_files(
    *,
    mri: str | Path,
    ct: str | Path,
    planning_mri: str | Path | None = None,
    structures: str | Path | None = None,
    out: str | Path | None = None,
    transform: str | Path | None = None,
    resampled: str | Path | None = None,
    picture: str | Path | None = None,
    mri_series: str | None = None,
    ct_series: str | None = None,
    planning_mri_series: str | None = None,
    labels: Labels = None,
    rois: Rois = (),
    allow_different_patient: bool = False,
    overwrite: bool = False,
    **options: Unpack[FuseOptions],
) -> Steps[dict[str, Any]]:
    """`fuse` the scans, carry the MRI's `structures` to `out`, and write the `transform`, the `resampled` MRI and a
    `picture`. Returns what `fuse --json` prints.
    """
    if bool(structures) != bool(out):
        raise InputError("Structures to carry and a file to write them to go together.", "Give both, or neither.")
    file = open_structures(structures) if structures else None
    with known_as("series", "mri_series"):
        on_mri, found = read_case(
            mri, file or (), labels, series=mri_series, allow_different_patient=allow_different_patient
        )
    drawn = _to_carry(found, rois, file.source.name) if file else []
    on_ct, planning = (
        read_optional(ct, ct_series, "ct"),
        read_optional(planning_mri, planning_mri_series, "planning_mri"),
    )
    assert on_ct
    if transform:
        check_transform_output(Path(transform), on_ct.source, on_mri.source)
    if out:
        check_structures_output(Path(out), on_ct)
    inputs = [path for read in (on_mri, on_ct, planning, file) if read for path in read.source.files]
    volume = resampled if resampled and is_volume(Path(resampled)) else None
    check_outputs([out, transform, picture, volume], overwrite, [*inputs, *(options.get("landmarks") or ())])
    if resampled:
        check_resampled_output(Path(resampled), on_mri.source, on_ct.source, overwrite)
    values = written_labels(drawn, Path(out), labels) if out else {}
    fused = yield from fuse.steps(
        on_mri,
        on_ct,
        planning_mri=planning,
        gland=find_gland(drawn),
        allow_different_patient=allow_different_patient,
        **options,
    )
    carried = carry_structures(drawn, fused, on_mri, on_ct)
    notes = [note for structure in drawn for note in structure.notes]
    fused.save_all(transform, resampled, picture, overwrite)
    if out:
        notes += carried.save(out, labels=labels, overwrite=overwrite)
    written = {"out": out, "transform": transform, "resampled": resampled, "picture": picture}
    return {
        **{name: path and str(path) for name, path in written.items()},
        "structures": list(map(describe_structure, carried)),
        "labels": values,
        **fused.figures(),
        "record": fused.record(),
        "notes": notes,
        **flag_report(carried.flags),
        "seconds": carried.seconds,
    }


def find_gland(structures: Sequence[Structure]) -> Region | None:
    """The prostate, if it is among the structures by name, or else its zones together."""
    named = [found.region for found in candidates(structures, PROSTATE.name) if not found.region.is_empty]
    if not named and (zones := zones_among(structures)):
        return gland_of(zones).region
    return named[0] if named else None


def check_scans(
    mri: Image | None, ct: Image | None, planning_mri: Image | None, gland: Region | None, any_patient: bool
) -> tuple[Flag, ...]:
    """The guards of every job on one patient's MRI and CT."""
    given = [(scan, modality) for scan, modality in ((mri, "MR"), (planning_mri, "MR"), (ct, "CT")) if scan]
    for scan, modality in given:
        require_scan(scan, modality)
    flags = check_patient([scan.source for scan, _ in given], any_patient)
    if mri and gland:
        require_on_image(Structure("The gland", gland), mri)
    return flags


def _at_gland(job: Callable[[Region | None], Steps[Fusion]], mri: Image, gland: Region | None) -> Steps[Fusion]:
    gland = gland or (yield from portion(located(mri), 0.0, 0.2))
    return (yield from portion(job(gland), 0.2, 1.0))


def _to_carry(structures: list[Structure], rois: Rois, where: str) -> list[Structure]:
    """The `rois`, or else all that have contours."""
    if len(rois) == 1 or len(structures) == 1:
        structures = with_name(structures, rois[0][1] if rois else PROSTATE.name, where)
    if rois:
        structures = list(pick_structures(structures, rois, where).values())
    contoured = [structure for structure in structures if not structure.region.is_empty]
    if not contoured:
        raise InputError(f"{where} holds no contours to carry.", "Choose the structures of the MRI.")
    return contoured

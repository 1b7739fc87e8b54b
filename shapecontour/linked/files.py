"""The whole job from files to files, for the command and for batches."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from shapecontour import fusion
from shapecontour.core.progress import Steps
from shapecontour.errors import InputError
from shapecontour.io.images import read_image
from shapecontour.io.landmarks import read_landmark_pair
from shapecontour.io.structures import check_structures_output, write_structures, written_labels
from shapecontour.linked.model import load_model
from shapecontour.linked.segmenting import segment


def segment_files(
    *,
    mri: Path | None = None,
    out: Path | None = None,
    ct: Path | None = None,
    ct_out: Path | None = None,
    model: Path | None = None,
    method: str = "learned",
    planning_mri: Path | None = None,
    landmarks: tuple[Path, Path] | None = None,
    transform: Path | None = None,
    mri_centre: ArrayLike | None = None,
    ct_centre: ArrayLike | None = None,
    route: str | None = None,
    mri_series: str | None = None,
    ct_series: str | None = None,
    planning_mri_series: str | None = None,
    labels: Mapping[str, int] | None = None,
    allow_different_patient: bool = False,
    overwrite: bool = False,
) -> Steps[dict[str, Any]]:
    """Read the scans, `segment` them and write the contours. Returns what `lssm segment --json` prints."""
    _require_outputs(mri, out, ct, ct_out, transform)
    loaded = load_model(model)
    chosen = ((mri, mri_series), (ct, ct_series), (planning_mri, planning_mri_series))
    mri_scan, ct_scan, planning_scan = scans = [read_image(path, series) if path else None for path, series in chosen]
    inputs = [Path(path) for path in (model, transform, *(landmarks or ())) if path]
    inputs += [path for scan in scans if scan for path in scan.source.files]
    for scan, path in ((mri_scan, out), (ct_scan, ct_out)):
        if scan and path:
            check_structures_output(Path(path), scan, overwrite, inputs)
    result = yield from segment(
        mri_scan,
        ct_scan,
        loaded,
        method,
        planning_mri=planning_scan,
        landmarks=read_landmark_pair(landmarks),
        transform=fusion.read_transform(transform, mri_scan, ct_scan) if transform and mri_scan and ct_scan else None,
        mri_centre=mri_centre,
        ct_centre=ct_centre,
        route=route,
        allow_different_patient=allow_different_patient,
    )
    report: dict[str, Any] = {"method": method, "route": result.route, "notes": []}
    sides = (("mri", mri_scan, result.mri, out, result.mri_flags), ("ct", ct_scan, result.ct, ct_out, result.flags))
    for name, scan, gland, path, flags in sides:
        if gland:
            report[name] = {"volume_cc": gland.region.volume_cc, "centre": gland.region.centroid.tolist()}
        if gland and scan and path:
            report["notes"] += write_structures([gland], scan, path, labels=labels, flags=flags, overwrite=overwrite)
            report[name] |= {"out": str(path), "labels": written_labels([gland], Path(path), labels)}
    return report | {"weights": result.weights.tolist(), "seconds": result.seconds, "flags": list(result.flags)}


def _require_outputs(
    mri: Path | None, out: Path | None, ct: Path | None, ct_out: Path | None, transform: Path | None
) -> None:
    if not (out or ct_out):
        raise InputError("Give --mri with --out, or --mri and --ct with --ct-out.")
    if out and not mri:
        raise InputError("--out is the contour on the MRI. Give --mri, or use --ct-out for the CT.")
    if bool(ct) != bool(ct_out):
        raise InputError("--ct and --ct-out go together. Give both.")
    if transform and not (mri and ct):
        raise InputError("--transform needs both --mri and --ct. Give both.")
    if out and ct_out and Path(out).resolve() == Path(ct_out).resolve():
        raise InputError("--out and --ct-out name the same file. Give each its own.")

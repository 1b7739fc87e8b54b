"""Reasons to refuse or doubt a fusion. Each check returns its flags."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from shapecontour.core.checks import share_outside
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.metal import shows_implant
from shapecontour.errors import InputError
from shapecontour.fusion.gland import AtGland
from shapecontour.fusion.pairs import Pairs
from shapecontour.fusion.registration import CLOSE_MM, Match
from shapecontour.fusion.scans import Scans
from shapecontour.fusion.splines import PairError
from shapecontour.fusion.transforms import jacobian_range
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import degrees_turned

LEAST_EXPLAINED = 0.22
LEAST_EXPLAINED_AT_BONE = 0.10
MOST_BONE_BENDING_MM = 2.9
LEAST_MRI_CORRELATION = 0.6
MOST_MRI_STRETCH = 0.1
MOST_TURN_DEGREES = 50.0
MOST_DISAGREEMENT_MM = 4.0
PLAUSIBLE_JACOBIANS = (0.55, 1.8)
PLAUSIBLE_GLAND_VOLUMES = (0.8, 1.25)
MOST_RIGID_RESIDUAL_MM = 2.0
PELVIS_MM = 120.0


def require_on_scans(pairs: Pairs, mri: Image, ct: Image) -> None:
    for points, scan in ((pairs.mri, mri), (pairs.ct, ct)):
        off = ~scan.grid.padded(2).contains(points)
        if off.mean() > 0.5:
            raise InputError(
                f"{off.sum()} of {len(pairs)} landmarks lie outside {scan.source.name}.",
                "Give the MRI's landmarks first and the CT's second, and place the MRI's on the planning MRI if "
                "there is one.",
            )


def two_mris(matrix: np.ndarray, correlation: float) -> list[Flag]:
    stretch = np.abs(np.linalg.svd(matrix[:3, :3], compute_uv=False) - 1).max()
    if correlation >= LEAST_MRI_CORRELATION and stretch <= MOST_MRI_STRETCH:
        return []
    return [
        Flag(
            "mris-differ",
            "The two MRIs match poorly. Check that they are of one session, or fuse without the planning MRI.",
        )
    ]


def images(match: Match, scans: Scans) -> list[Flag]:
    rigid, flags = match.deformation.rigid, []
    if match.explained_if_mirrored > max(1.1 * match.explained, LEAST_EXPLAINED):
        flags.append(
            Flag(
                "mirrored",
                "The scans match better with left and right exchanged. One may be mirrored or stacked in reverse.",
            )
        )
    if match.explained < LEAST_EXPLAINED:
        flags.append(
            Flag(
                "fusion-poor-match",
                f"The MRI matches the CT poorly ({match.explained:.0%} of its detail is explained). "
                "The fusion may have failed, or the scans may be of different patients.",
            )
        )
    elif match.explained_at_bone < LEAST_EXPLAINED_AT_BONE:
        flags.append(
            Flag(
                "bones-differ",
                "The bones of the MRI do not fit those of the CT. The scans may be of different patients.",
            )
        )
    elif (degrees := degrees_turned(rigid)) > MOST_TURN_DEGREES:
        flags.append(
            Flag(
                "pelvis-turned",
                f"The MRI had to be turned by {degrees:.0f} degrees. Check the patient position of both scans.",
            )
        )
    elif match.bone_bending_mm > MOST_BONE_BENDING_MM:
        # A turned leg bends the match as much as another man's pelvis does, so this says nothing of who it is.
        flags.append(
            Flag(
                "pose-differs",
                f"The fusion has to bend bone by {match.bone_bending_mm:.0f} mm, as when a leg is posed "
                "otherwise. Check that the bones of the pelvis meet.",
            )
        )
    near = scans.ct.grid.box_around(apply_affine(np.linalg.inv(rigid), scans.focus), CLOSE_MM / 2 + 20)
    if shows_implant(scans.ct.crop(near)):
        flags.append(Flag("metal", "Metal near the gland, such as a hip implant, streaks the CT and distorts the MRI."))
    return flags


def second_opinion(residuals: np.ndarray) -> list[Flag]:
    """On a transform that the images had no part in, given its distances from the one that they lead to."""
    if (gap := residuals.mean()) <= MOST_DISAGREEMENT_MM:
        return []
    return [Flag("fusion-disagrees", f"Matching the images puts the gland {gap:.0f} mm from where this fusion does.")]


def rigid_match(gland: AtGland) -> list[Flag]:
    flags = []
    if not gland.is_outlined:
        sentence = "No prostate was found on the MRI, so the rigid match is the best one at the MRI's middle."
        flags.append(Flag("gland-not-found", sentence))
    if (gap := gland.rigid_residuals.mean()) > MOST_RIGID_RESIDUAL_MM:
        sentence = f"The anatomy has changed shape: the best rigid match leaves {gap:.1f} mm at {gland.name}."
        flags.append(Flag("not-rigid", sentence))
    return flags


def landmarks(pairs: Sequence[PairError], variance: float) -> list[Flag]:
    limit = 4.5 * np.sqrt(variance + 0.5)
    return [
        Flag(
            "landmark-apart",
            f"Landmark pair {pair.label} ends {pair.residual_mm:.0f} mm apart. Check it, and the fusion near it.",
        )
        for pair in pairs
        if not pair.problem and pair.residual_mm > limit
    ]


def outcome(transform: sitk.Transform, mri: Image, ct: Image, gland: AtGland) -> list[Flag]:
    flags = list(as_flags(mri.source.notes, ct.source.notes))
    part, on_ct, ratio = gland.name, gland.on_ct, gland.volume_ratio
    outside = share_outside(on_ct, ct.grid)
    if gland.is_outlined and outside > 0.9:
        raise InputError(
            f"The fusion puts the gland of {mri.source.name} outside {ct.source.name}.",
            "Choose this patient's CT of the prostate, or give landmarks.",
        )
    if outside > 0.02:
        flags.append(Flag("cut-by-scan", f"The edge of the CT cuts {part}."))
    # Farther out, skin and buttocks rightly change shape from one couch to another.
    pelvis = on_ct.centroid + np.array([[-PELVIS_MM], [PELVIS_MM]]) / 2
    least, greatest = jacobian_range(transform, pelvis, 6.0, ct.grid)
    if least < PLAUSIBLE_JACOBIANS[0] or greatest > PLAUSIBLE_JACOBIANS[1]:
        flags.append(
            Flag(
                "fusion-implausible",
                f"The fusion deforms tissue near {part} implausibly (Jacobian {least:.2f} to {greatest:.2f}).",
            )
        )
    if not PLAUSIBLE_GLAND_VOLUMES[0] <= ratio <= PLAUSIBLE_GLAND_VOLUMES[1]:
        flags.append(
            Flag(
                "fusion-implausible",
                f"The fusion changes the volume of {part} by {ratio - 1:+.0%}. Check that the scans are one patient's.",
            )
        )
    return flags

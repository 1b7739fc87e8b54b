"""What a fusion returns, and the ways in which it leaves the program."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from PIL import Image as Pillow

from shapecontour.core.flags import Flag
from shapecontour.errors import public
from shapecontour.fusion.gland import AtGland
from shapecontour.fusion.picture import draw_fusion
from shapecontour.fusion.splines import PairError
from shapecontour.fusion.transforms import shared_points
from shapecontour.geometry.image import Image
from shapecontour.io.output import check_outputs
from shapecontour.io.pictures import write_picture
from shapecontour.io.resampled import write_resampled
from shapecontour.io.transforms import write_transform

SHARED_MARGIN_MM = 40.0


@dataclass(frozen=True, eq=False, repr=False)
class Fusion:
    transform: sitk.Transform
    """From points of the CT to points of the MRI."""
    jacobian_range: tuple[float, float]
    """The least and greatest ratio of MRI volume to CT volume where both scans show the patient."""
    flags: tuple[Flag, ...]
    """Reasons to check the result, in plain words; empty when there are none."""
    mri: Image
    ct: Image
    gland: AtGland
    residuals: np.ndarray
    """For each vertex of the gland, how many millimetres this fusion lies from the deformable match of the images."""
    explained: float
    """The share of the MRI's detail near the gland that the CT explains in that match."""
    pairs: tuple[PairError, ...] = ()
    """Residuals are those of `transform`; leave-one-out errors are those of the spline before any refinement."""
    seconds: float = 0.0

    def __repr__(self) -> str:
        codes = ", ".join(flag.code for flag in self.flags) or "none"
        return f"<Fusion: Jacobian {self.jacobian_range[0]:.2f} to {self.jacobian_range[1]:.2f}; flags: {codes}>"

    def figures(self) -> dict[str, Any]:
        """The residuals and Jacobians for the record, as `fuse --json` has them."""
        return {
            "rigid": self.transform.IsLinear(),
            "jacobian_range": self.jacobian_range,
            "gland": {
                "found": self.gland.is_outlined,
                "jacobian_range": self.gland.jacobian_range,
                "volume_ratio": self.gland.volume_ratio,
                "residual_mm": _mean_and_most(self.residuals),
                "beyond_rigid_mm": _mean_and_most(self.gland.rigid_residuals),
            },
            "explained": self.explained,
            "landmarks": list(map(asdict, self.pairs)),
        }

    def record(self) -> list[str]:
        """The same in sentences."""
        gland, lines = self.gland, []
        if self.transform.IsLinear():
            lines.append(f"The fusion is linear, with a Jacobian of {self.jacobian_range[0]:.2f} everywhere.")
        else:
            whole, near = (f"{least:.2f} to {most:.2f}" for least, most in (self.jacobian_range, gland.jacobian_range))
            lines.append(f"The Jacobian runs from {whole}, and around {gland.name} from {near}.")
            lines.append(
                f"The fusion changes the volume of {gland.name} by {gland.volume_ratio - 1:+.0%}. "
                f"A rigid motion would leave a residual of {_in_words(gland.rigid_residuals)} there."
            )
        if self.residuals.any():
            lines.append(f"At {gland.name}, the residual against the deformable match is {_in_words(self.residuals)}.")
        if used := [pair for pair in self.pairs if not pair.problem]:
            residuals = np.array([pair.residual_mm for pair in used])
            lines.append(f"At the {len(used)} landmark pairs, the residual is {_in_words(residuals)}.")
            if left_out := [pair.leave_one_out_mm for pair in used if pair.leave_one_out_mm is not None]:
                lines.append(f"Their leave-one-out error is {_in_words(np.array(left_out))}.")
        return [*lines, f"The CT explains {self.explained:.0%} of the MRI's detail near {gland.name}."]

    def resampled(self) -> Image:
        """The MRI on the CT's grid, interpolated linearly. It is 0 where the MRI shows nothing."""
        grid, values = self.ct.grid, np.zeros(self.ct.grid.shape, np.float32)
        box = grid.box_around(shared_points(self.transform, self.mri, self.ct), SHARED_MARGIN_MM)
        values[box] = self.mri.resampled(grid.crop(box), self.transform, outside=0).values
        return Image(values, grid, self.mri.source)

    def picture(self) -> Pillow.Image:
        """A checkerboard and the CT's bone edges on three cuts through the gland, with the record and the flags."""
        dates = [
            f"{name} of {scan.source.iso_date}."
            for name, scan in (("MRI", self.mri), ("CT", self.ct))
            if scan.source.iso_date
        ]
        lines = [" ".join(dates), *self.record(), *([f"CHECK: {flag}" for flag in self.flags] or ["No flags."])]
        return draw_fusion(self.transform, self.mri, self.ct, self.gland, lines)

    @public
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the transform as `.h5` or `.tfm` for ITK and Slicer, a `.nrrd` field or a `.dcm` registration."""
        check_outputs([path], overwrite, [self.mri, self.ct])
        write_transform(self.transform, Path(path), self.ct, self.mri.source, overwrite, self.flags)

    def save_all(
        self, transform: str | Path | None, resampled: str | Path | None, picture: str | Path | None, overwrite: bool
    ) -> None:
        for path, save in ((resampled, self.save_resampled), (transform, self.save), (picture, self.save_picture)):
            if path:
                save(path, overwrite)

    @public
    def save_resampled(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the MRI on the CT's grid as `.nrrd`, `.nii.gz` or `.nii`, or into a folder as a new DICOM series."""
        write_resampled(self.resampled(), self.ct.source, Path(path), self.transform.IsLinear(), self.flags, overwrite)

    @public
    def save_picture(self, path: str | Path, overwrite: bool = False) -> None:
        """Write `picture()` as a PNG."""
        check_outputs([path], overwrite, [self.mri, self.ct])
        write_picture(self.picture(), Path(path), overwrite)


def _mean_and_most(distances: np.ndarray) -> dict[str, float]:
    return {"mean": float(distances.mean()), "most": float(distances.max())}


def _in_words(distances: np.ndarray) -> str:
    return f"{distances.mean():.1f} mm (at most {distances.max():.1f})"

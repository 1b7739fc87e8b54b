"""Hard and corrupted versions of a simulated pair, on which the fusion's flags are measured."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.images import read_image
from shapecontour.io.landmarks import read_landmarks


class Pair:
    def __init__(self, folder: Path):
        self.folder = folder

    def __getattr__(self, name):
        """The image or point list of that name in the pair's folder, read once."""
        image = self.folder / f"{name}.nii.gz"
        value = read_image(image) if image.exists() else read_landmarks(self.folder / f"{name}.mrk.json")
        setattr(self, name, value)
        return value

    @cached_property
    def centre(self):
        return self.ct_targets.points.mean(0)


@dataclass(frozen=True)
class Trial:
    mri: Image
    mask: Image
    ct: Image
    truth: Image | None
    """None when no result can be right."""
    options: dict = field(default_factory=dict)
    transform: object = None

    @property
    def gland(self):
        return Voxels(self.mask.values > 0, self.mask.grid)


def moved(image, linear, pivot, shift=0.0):
    grid = image.grid
    return replace(image, grid=Grid(grid.shape, (grid.origin - pivot) @ linear.T + pivot + shift, grid.axes @ linear.T))


def turn(*degrees):
    return Rotation.from_rotvec(degrees, degrees=True).as_matrix()


def smooth_noise(rng, image, mm):
    noise = ndimage.gaussian_filter(rng.standard_normal(image.grid.shape, np.float32), mm / image.grid.spacing)
    return noise / noise.std()


def roughened(mri, rng, texture=0.2, noise=0.1):
    """Another contrast curve, a coil that shades it fivefold, and texture and noise that the CT does not share."""
    values = (mri.values / np.percentile(mri.values, 90)).astype(np.float32) ** rng.uniform(0.6, 1.5)
    shading = 0.4 + 2 * np.exp(-np.linalg.norm(mri.grid.points() - mri.grid.centre - (0, 30, 0), axis=-1) / 30)
    values = values * shading * np.exp(texture * smooth_noise(rng, mri, 2.0))
    return mri.with_values(500 * np.abs(values + noise * rng.standard_normal(values.shape)).astype(np.float32))


def with_implant(ct, centre, rng):
    x, y, z = np.moveaxis(ct.grid.points().astype(np.float32) - (centre + np.array([85, -10, 20])), -1, 0)
    radius = np.hypot(x, y)
    streaks = np.interp(np.arctan2(y, x) % np.pi, np.linspace(0, np.pi, 90), rng.normal(0, 250, 90))
    values = ct.values + streaks * np.minimum(30 / (radius + 1), 1) * (z < 22)
    return ct.with_values(np.where(np.hypot(radius, z) < 22, 3071, values).astype(np.float32))


def slab(image, low, high):
    heights = image.grid.slice_heights
    kept = np.flatnonzero((heights > low) & (heights < high))
    return image.crop((slice(kept[0], kept[-1] + 1), slice(None), slice(None)))


def trials(pair, other_pelvis, same_pelvis, real_mri, rng):
    """Yields (name, Trial). The other two pairs and `real_mri`, a folder, stand for other patients."""
    mri, mask, ct, centre = pair.diagnostic_mri, pair.diagnostic_mask, pair.ct, pair.centre
    plain = Trial(mri, mask, ct, pair.ct_truth)
    middle = plain.gland.centroid

    def ct_moved(linear, shift=0.0):
        return replace(plain, **{name: moved(getattr(plain, name), linear, centre, shift) for name in ("ct", "truth")})

    def mri_changed(change):
        return replace(plain, mri=change(mri), mask=change(mask))

    marks = (pair.planning_landmarks, pair.ct_landmarks)
    yield "As simulated", plain
    yield "Both MRIs", replace(plain, options={"planning_mri": pair.planning_mri})
    yield "Both MRIs and landmarks", replace(plain, options={"planning_mri": pair.planning_mri, "landmarks": marks})
    yield "Other contrast, strong shading, noise", replace(plain, mri=roughened(mri, rng))
    yield "Dark fat (contrast inverted)", replace(plain, mri=mri.with_values(mri.values.max() - mri.values))
    yield "CT pitched 20 degrees, 1 m away", ct_moved(turn(rng.choice((-20, 20)), 4, -5), rng.normal(0, 600, 3))
    thick = ct.smoothed((1.7, 0, 0)).crop((slice(None, None, 3), slice(None), slice(None)))
    shaded = thick.values + 40 * smooth_noise(rng, thick, 30) + rng.normal(0, 25, thick.grid.shape) - 30
    yield "CT with 4.5 mm slices, shading, noise", replace(plain, ct=thick.with_values(shaded.astype(np.float32)))
    yield "MRI only 56 mm long", replace(plain, mri=slab(mri, middle[2] - 28, middle[2] + 28))
    yield "Hip implant with streaks", replace(plain, ct=with_implant(ct, centre, rng))
    yield "Prone CT labelled supine", ct_moved(turn(0, 0, 180))
    yield "CT ends inside the gland", replace(plain, ct=slab(ct, centre[2] - 5, np.inf))
    yield "CT lies above the gland", replace(plain, ct=slab(ct, centre[2] + 40, np.inf), truth=None)
    yield "MRI drowned in noise", replace(plain, mri=roughened(mri, rng, texture=1.0, noise=1.0))
    yield "MRI pixel size 30% too large", mri_changed(lambda image: moved(image, np.diag([1.3, 1.3, 1]), middle))
    yield (
        "MRI slices in reverse order",
        replace(mri_changed(lambda image: image.with_values(image.values[::-1])), truth=None),
    )
    yield "CT mirrored", replace(ct_moved(np.diag([-1, 1, 1])), truth=None)
    yield "CT of the other pelvis", replace(plain, ct=other_pelvis.ct, truth=None)
    yield "CT of the same pelvis with another gland", replace(plain, ct=same_pelvis.ct, truth=same_pelvis.ct_truth)
    real = [read_image(real_mri / f"{name}.nii.gz") for name in ("t2", "mask")]
    yield "Real MRI of another patient", Trial(*real, ct, None)
    slip = np.eye(4)
    slip[:3, 3] = Rotation.random(rng=rng).apply((rng.uniform(0, 14), 0, 0))
    brought = slip @ rigid_fit(pair.ct_targets.points, pair.diagnostic_targets.points)
    yield "User's rigid transform, 0 to 14 mm off", replace(plain, transform=affine_transform(brought))
    slipped = replace(pair.planning_landmarks, points=apply_affine(slip, pair.planning_landmarks.points))
    options = {"planning_mri": pair.planning_mri, "landmarks": (slipped, pair.ct_landmarks), "refine": False}
    yield "Spline alone, every landmark 0 to 14 mm off", replace(plain, options=options)

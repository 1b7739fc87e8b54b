"""Simulated MRI-CT pairs in which the MRI is not a function of the CT.

The CT is a real one, untouched. The MRI is painted on its anatomy, with textures that the CT does not share, and seen
through another day's bladder, rectum and legs, another couch, and the scanner's distortion.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from shapecontour.geometry.dense_transform import Field
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.mesh import apply_affine, lengths
from shapecontour.geometry.rigid import rigid_matrix
from shapecontour.io.images import read_image
from shapecontour.io.volumes import write_volume
from Testing.benchmarks.common import DATA, parser_for
from Testing.benchmarks.pairs import TEST_CASES

PROSTATE, RECTUM, BLADDER, FEMURS = 1, 2, 3, (4, 5)
FIRST_TEST_SEED = 900
MOTION_STEPS = 6
# Each MRI's size and voxels in millimetres, as (slice, row, column).
SCANS = {"wide": ((170, 240, 320), (5.0, 1.2, 1.2)), "narrow": ((90, 170, 170), (3.5, 0.8, 0.8))}


class Pelvis:
    def __init__(self, name):
        self.ct, labels = (read_image(DATA / "pelvis_whole" / name / f"{part}.nii.gz") for part in ("ct", "labels"))
        self.labels, self.grid = labels.values, labels.grid
        self.hounsfield = self.ct.smoothed((0, 0.8, 0.8)).values
        parts, _ = ndimage.label(
            ndimage.binary_closing((self.hounsfield > 160) & (self.labels == 0), np.ones((1, 5, 5)))
        )
        ring = (parts > 0) & (np.bincount(parts.ravel())[parts] > 1500)
        femurs = np.isin(self.labels, FEMURS)
        self.bone = np.array([ndimage.binary_fill_holes(plane) for plane in ring | femurs])
        soft = (self.hounsfield > -20) & ~self.bone
        self.muscle = ndimage.binary_dilation(ndimage.binary_opening(soft, np.ones((1, 7, 7))), np.ones((1, 3, 3)))
        self.nodes = Grid.covering(self.grid.corners(), 4.0)
        self.gap = {label: self._gap(self.labels == label) for label in (PROSTATE, RECTUM, BLADDER, *FEMURS)}
        self.gap_to_ring = self._gap(ring & ~ndimage.binary_dilation(femurs, np.ones((3, 7, 7))))
        self.points = {label: self.grid.to_points(np.argwhere(self.labels == label)) for label in self.gap}
        self.centre = self.points[PROSTATE].mean(0)

    def _gap(self, mask):
        inside = Image(mask.astype(np.float32), self.grid).resampled(self.nodes).values > 0.5
        return ndimage.distance_transform_edt(~inside, 4.0)[..., None]

    def noise(self, rng, mm, grid=None):
        """Of unit variance, and smooth over `mm`."""
        grid = grid or self.grid
        coarse = Grid.covering(grid.corners(), np.maximum(np.broadcast_to(mm, 3), grid.spacing))
        values = Image(rng.standard_normal(coarse.shape, np.float32), coarse).smoothed(mm).resampled(grid).values
        return values / values.std()


pelvis_named = cache(Pelvis)


def near(gap, mm):
    return np.exp(-((gap / mm) ** 2))


def motion(pelvis, rng):
    """A velocity field that takes the MRI day's tissue to where it lay on the CT's."""
    nodes, gap, centre = pelvis.nodes.points(), pelvis.gap, pelvis.centre
    neck = np.array([*centre[:2], pelvis.points[PROSTATE][:, 2].max()])
    filling = rng.choice([-1, 1]) * rng.uniform(0.4, 0.9) * np.array([0.2, 0.35, 0.45])
    velocity = near(gap[BLADDER], 20) * (1 - near(gap[PROSTATE], 10)) * (nodes - neck) * filling
    weight = near(gap[RECTUM], 2) + 1e-9
    axis = ((nodes * weight).sum((1, 2)) / weight.sum((1, 2)))[:, None, None]
    swelling = rng.choice([-1, 1]) * rng.uniform(0.2, 0.4) + 0.15 * pelvis.noise(rng, 20, pelvis.nodes)[..., None]
    velocity += near(gap[RECTUM], 10) * (1 - near(gap[PROSTATE], 5)) * swelling * (nodes - axis) * (1, 1, 0)
    gland = rigid_matrix(rng.normal(0, (0.8, 2.5, 2.0, 0.07, 0.02, 0.02)), centre)
    velocity += near(gap[PROSTATE], 15) * (apply_affine(gland, nodes) - nodes)
    bowel = near(gap[BLADDER], 45) * np.clip((nodes[..., 2:] - neck[2] - 10) / 20, 0, 1)
    velocity += (1.0 + 5 * bowel) * np.stack([pelvis.noise(rng, 12, pelvis.nodes) for _ in range(3)], -1)
    # A curved couch and a coil's straps squeeze the buttocks and the belly.
    outward = nodes - centre
    velocity += (
        np.clip((lengths(outward[..., :2])[..., None] - 80) / 60, 0, 1) * outward * rng.normal(0, (0.03, 0.06, 0))
    )
    velocity *= (1 - near(pelvis.gap_to_ring, 8)) * (1 - near(np.minimum(*(gap[femur] for femur in FEMURS)), 8))
    flexion = rng.normal(0, 8)
    for femur in FEMURS:
        bone = pelvis.points[femur]
        top = bone[bone[:, 2] > bone[:, 2].max() - 20]
        head = np.array([*top[np.abs(top[:, 0] - centre[0]) < np.abs(top[:, 0] - centre[0]).min() + 45, :2].mean(0), 0])
        head[2] = bone[:, 2].max() - 23
        turn = np.radians([flexion, rng.normal(0, 5), rng.choice([-1, 1]) * rng.uniform(8, 22)])
        share = pelvis.gap_to_ring**2 / (pelvis.gap_to_ring**2 + gap[femur] ** 2 + 1e-6) * near(gap[femur], 55)
        velocity += share * np.cross(turn, nodes - head)
    return Field(velocity.astype(np.float32), pelvis.nodes)


def painted(pelvis, case, rng):
    """The T2 signal of water and of fat, on the CT's grid."""
    hounsfield, labels = pelvis.hounsfield, pelvis.labels

    def noise(mm):
        return pelvis.noise(rng, mm)

    def strands(mm, width):
        return near(noise(mm), width)

    fat = np.interp(hounsfield, (-400, -150, -75, 10), (0, 1, 1, 0)).astype(np.float32)
    water = np.interp(hounsfield, (-400, -200), (0, 1)).astype(np.float32) - fat.clip(0, 1)
    # Vessels, nodes, bowel and ligaments are alike on CT, and anything from black to white on T2.
    varied = ~pelvis.muscle
    varied[pelvis.grid.box_around(pelvis.centre + np.array([[-45, -70, 30], [45, 50, 300]]))] = True
    water = water.clip(0) * np.where(varied, np.clip(0.55 + 0.4 * noise(5), 0.05, 1.3), 0.22 * np.exp(0.2 * noise(10)))
    marbling = strands((15, 3, 3), 0.3) * np.clip(0.35 + 0.25 * noise(15), 0, 0.8) * pelvis.muscle
    fat = (fat + (1 - fat) * marbling) * (1 - 0.55 * strands(4, 0.2)) * np.exp(0.12 * noise(3))
    marrow = ndimage.binary_erosion(pelvis.bone, np.ones((1, 3, 3))) & (hounsfield < 650)
    fat = np.where(pelvis.bone, marrow * np.clip(0.65 + 0.22 * noise(6) + 0.1 * noise(2), 0.1, 1.1), fat)
    water[pelvis.bone] = 0.05
    for label, wall, inside in (
        (BLADDER, 0.25, rng.uniform(1.0, 1.6) * np.exp(0.08 * noise(6))),
        (RECTUM, 0.28, np.clip(0.3 + 0.25 * noise(4), 0, 1) * (noise(9) < 0.4)),
    ):
        organ = labels == label
        lumen = ndimage.binary_erosion(organ, np.ones((1, 7, 7)))
        water, fat = np.where(lumen, inside, np.where(organ, wall, water)), np.where(organ, 0, fat)
    gland = Image((labels == PROSTATE).astype(np.float32), pelvis.grid).smoothed(1.5).values
    share = np.clip(3 * gland, 0, 1)
    water = water + share * (donor_gland(pelvis, case) - water)
    return (Image(part.astype(np.float32), pelvis.grid) for part in (water, fat * (1 - share)))


def donor_gland(pelvis, case):
    """A real gland's T2 texture, stretched to the size of the pelvis's own."""
    t2, mask = (read_image(DATA / "mri" / case / f"{part}.nii.gz") for part in ("t2", "mask"))
    own, donor = pelvis.points[PROSTATE], mask.grid.to_points(np.argwhere(mask.values))
    matrix = np.diag([*own.std(0) / donor.std(0), 1])
    matrix[:3, 3] = own.mean(0) - matrix[:3, :3] @ donor.mean(0)
    box, values = pelvis.grid.box_around(own, 8), np.zeros(pelvis.grid.shape, np.float32)
    values[box] = t2.sample(apply_affine(np.linalg.inv(matrix), pelvis.grid.crop(box).points()))
    return 0.55 * values / np.median(t2.values[mask.values > 0])


def make_pair(name, case, seed, folder):
    """Writes each MRI and its gland, and 200 points in and around the gland as rows of (on the MRI, on the CT)."""
    pelvis, rng = pelvis_named(name), np.random.default_rng(seed)
    velocity, (water, fat) = motion(pelvis, rng), painted(pelvis, case, rng)
    pose = rigid_matrix(rng.normal(0, (0, 0, 0, 0.08, 0.025, 0.025)), np.zeros(3))
    pose[:3, 3] = pelvis.centre
    isocentre, readout = rng.normal(0, 15, 3), np.eye(3)[rng.integers(2)] * rng.choice([-1, 1])
    nodes = Grid.covering(np.zeros(3), 4.0, (120, 150, 190))
    points = nodes.points()
    # What correction leaves of the gradients' nonlinearity, up to 3 mm at 150 mm, and the field's own unevenness.
    radial = (points - isocentre) * lengths(points - isocentre)[..., None] ** 2 * rng.uniform(-3, 3, 3) / 150**3
    on_ct = apply_affine(pose, points + radial + 0.5 * pelvis.noise(rng, 25, nodes)[..., None] * readout)
    for _ in range(MOTION_STEPS):
        on_ct += velocity.at(on_ct) / MOTION_STEPS
    to_ct = Field((on_ct - points).astype(np.float32), nodes)
    chemical_shift = rng.uniform(0.6, 1.5) * readout
    gland = Voxels(pelvis.labels == PROSTATE, pelvis.grid).field.smoothed(1.0)

    for scan, (size, spacing) in SCANS.items():
        middle = rng.normal((0, 0, 15 if scan == "wide" else 0), 6)
        grid = Grid.covering(middle, spacing, np.divide(size, 2))
        points = grid.points().astype(np.float32)
        sources = points + to_ct.at(points)
        signal = np.mean(
            [
                water.sample(sources + through) + fat.sample(sources + through + chemical_shift)
                for through in np.outer((-0.33, 0, 0.33), grid.axes[0])
            ],
            0,
        )
        coils = sum(np.exp(-lengths(points - (0, side, 0)) / 70) for side in (-110, 110))
        real, imaginary = rng.normal(0, 0.03, (2, *grid.shape))
        values = 600 * np.hypot(signal * (0.4 + 1.5 * coils) + real, imaginary)
        write_volume(values.astype(np.int16), grid, folder / f"{scan}_mri.nii.gz", overwrite=True)
        inside = (gland.sample(sources) < 0) & gland.grid.contains(sources)
        write_volume(inside.astype(np.uint8), grid, folder / f"{scan}_mask.nii.gz", overwrite=True)
    around = ndimage.binary_dilation(inside, np.ones((3, 7, 7)))
    np.savetxt(folder / "targets.txt", rng.permutation(np.hstack([points[around], sources[around]]))[:200])


class HardPair:
    def __init__(self, work, number, case, first_seed=FIRST_TEST_SEED):
        self.pelvis = ("002", "003")[number % 2]
        self.folder = Path(work) / f"hard_pair_{first_seed + number}"
        if not (self.folder / "targets.txt").exists():
            make_pair(self.pelvis, f"nci{case:02d}", first_seed + number, self.folder)
        self.on_mri, self.on_ct = np.hsplit(np.loadtxt(self.folder / "targets.txt"), 2)

    @property
    def ct(self):
        return read_image(DATA / "pelvis_whole" / self.pelvis / "ct.nii.gz")

    def mri(self, scan):
        return read_image(self.folder / f"{scan}_mri.nii.gz")

    def gland(self, scan):
        mask = read_image(self.folder / f"{scan}_mask.nii.gz")
        return Voxels(mask.values > 0, mask.grid)


def held_out_hard_pairs(work):
    return [HardPair(work, number, case) for number, case in enumerate(TEST_CASES[:10])]


def main(argv=None):
    print(*(pair.folder for pair in held_out_hard_pairs(parser_for(__doc__).parse_args(argv).work)), sep="\n")


if __name__ == "__main__":
    main()

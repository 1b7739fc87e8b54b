"""ITK transforms from CT points to MRI points: building, applying, and checking them."""

from __future__ import annotations

import operator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from shapecontour.errors import InputError
from shapecontour.geometry.dense_transform import Field, affine_transform, chained
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io import transforms as transform_files

CONTINUED_MM = 25.0
MOST_CHECKED_POINTS = 400_000
INVERSE_TOLERANCE_MM = 0.01


def followed_by(transform: sitk.Transform, matrix: np.ndarray) -> sitk.Transform:
    return chained(affine_transform(matrix), transform)


def to_mri(points: ArrayLike, transform: sitk.Transform) -> np.ndarray:
    """CT points as points of the MRI."""
    given = np.asarray(points, float)
    return np.reshape([transform.TransformPoint(point) for point in given.reshape(-1, 3).tolist()], given.shape)


def to_ct(points: ArrayLike, transform: sitk.Transform, ct: Image) -> np.ndarray:
    """MRI points as points of the CT, by Newton's method, since a spline has no inverse in closed form."""
    wanted = np.asarray(points, float).reshape(-1, 3)
    starts = _lattice(ct.grid, 2000)
    found = starts.points().reshape(-1, 3)[KDTree(_mapped(starts, transform).reshape(-1, 3)).query(wanted)[1]]
    open_points = np.arange(len(wanted))
    for step in range(40):
        reached = to_mri(found[open_points], transform)
        still_open = np.linalg.norm(wanted[open_points] - reached, axis=1) > INVERSE_TOLERANCE_MM
        open_points, reached = open_points[still_open], reached[still_open]
        if not len(open_points):
            return found.reshape(np.shape(points))
        slopes = (to_mri(found[open_points, None] + 0.5 * np.eye(3), transform) - reached[:, None]) / 0.5
        correction = np.einsum("ni,nij->nj", wanted[open_points] - reached, np.linalg.pinv(slopes))
        found[open_points] += correction * (1.0 if step < 8 else 0.5)
    raise InputError("The transform folds or tears where the structure lies, so it cannot be undone.", "Fuse again.")


def shared_points(transform: sitk.Transform, mri: Image, ct: Image) -> np.ndarray:
    """Evenly spread points of the CT that the MRI shows too."""
    lattice = _lattice(ct.grid, 30_000)
    return np.asarray(lattice.points()[mri.grid.padded(1).contains(_mapped(lattice, transform))])


def jacobian_range(
    transform: sitk.Transform, over: np.ndarray, spacing: float = 5.0, ct: Grid | None = None
) -> tuple[float, float]:
    """The least and greatest ratio of MRI volume to CT volume in the box around the CT points `over`.

    Given the `ct`, only what lies on it counts, since another program's transform may end at its edge.
    """
    least_spacing = (np.prod(np.ptp(over, axis=0)) / MOST_CHECKED_POINTS) ** (1 / 3)
    lattice = Grid.covering(over, max(spacing, least_spacing), margin=0.1)
    return jacobian_range_of(_mapped(lattice, transform), lattice, ct)


def jacobian_range_of(mapped: np.ndarray, lattice: Grid, ct: Grid | None = None) -> tuple[float, float]:
    """The same, from where each point of `lattice` goes."""
    corner = mapped[:-1, :-1, :-1]
    a, b, c = mapped[1:, :-1, :-1] - corner, mapped[:-1, 1:, :-1] - corner, mapped[:-1, :-1, 1:] - corner
    ratios = np.einsum("...i,...i", a, np.cross(b, c)) / np.linalg.det(lattice.axes)
    if ct:
        on_ct = ct.padded(-1).contains(lattice.points())
        on_ct = on_ct[:-1, :-1, :-1] & on_ct[1:, :-1, :-1] & on_ct[:-1, 1:, :-1] & on_ct[:-1, :-1, 1:]
        ratios = ratios[on_ct] if on_ct.any() else ratios
    return float(ratios.min()), float(ratios.max())


def require_usable(
    transform: sitk.Transform, mri: Image, ct: Image, name: str, spacing: float = 2.0
) -> tuple[float, float]:
    """Refuse a transform from elsewhere that folds, mirrors or misses the MRI; otherwise give its Jacobian range."""
    if transform.GetDimension() != 3:
        raise InputError(f"{name} is not a 3D transform.", "Choose one that maps CT points to MRI points.")
    shared = shared_points(transform, mri, ct)
    if len(shared) < 8:
        raise InputError(
            f"{name} maps {ct.source.name} off {mri.source.name}. It must map points of this CT to points of this MRI; "
            "check that it belongs to these scans and is not inverted."
        )
    least, greatest = jacobian_range(transform, shared, spacing, ct.grid)
    if not least > 0:
        raise InputError(f"{name} folds or mirrors the anatomy (its Jacobian falls to {least:.2f}).", "Fuse again.")
    return least, greatest


def read_transform(path: str | Path | sitk.Transform, mri: Image, ct: Image) -> sitk.Transform:
    """A transform from points of `ct` to points of `mri`, refused if it folds or misses the MRI."""
    if isinstance(path, sitk.Transform):
        return _continued(path)
    transform = _continued(transform_files.read_transform(Path(path), ct.source, mri.source))
    require_usable(transform, mri, ct, str(path))
    return transform


def _continued(transform: sitk.Transform) -> sitk.Transform:
    """ITK moves nothing past the edge of a displacement field, which would tear a structure that reaches it."""
    if transform.GetTransformEnum() == sitk.sitkComposite:
        whole = sitk.CompositeTransform(transform)
        parts = [whole.GetNthTransform(number) for number in range(whole.GetNumberOfTransforms())]
        continued = list(map(_continued, parts))
        return sitk.CompositeTransform(continued) if any(map(operator.is_not, continued, parts)) else transform
    if transform.GetTransformEnum() != sitk.sitkDisplacementField or transform.GetDimension() != 3:
        return transform
    field = Image.from_sitk(sitk.DisplacementFieldTransform(transform).GetDisplacementField())
    nodes = np.ceil(CONTINUED_MM / field.grid.spacing).astype(int)
    vectors = np.pad(field.values, [*zip(nodes, nodes, strict=True), (0, 0)], "edge")
    grid = Grid(vectors.shape[:3], field.grid.to_points(-nodes), field.grid.axes)
    return sitk.DisplacementFieldTransform(Field(vectors, grid).to_sitk())


def _lattice(like: Grid, count: int) -> Grid:
    extent = np.array(like.shape) * like.spacing
    return Grid.covering(like.corners(), (extent.prod() / count) ** (1 / 3), directions=like.directions)


def _mapped(grid: Grid, transform: sitk.Transform) -> np.ndarray:
    return np.asarray(grid.points() + Field.of(transform, grid, sitk.sitkVectorFloat64).vectors)

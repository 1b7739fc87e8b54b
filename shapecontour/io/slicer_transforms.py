"""Transform files with Slicer's own kinds of part, which SimpleITK lacks: thin-plate splines, and inverses."""

from __future__ import annotations

import re
import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import SimpleITK as sitk

from shapecontour.errors import InputError
from shapecontour.geometry.bspline import deformable_transform
from shapecontour.geometry.dense_transform import chained
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import apply_affine
from shapecontour.io import hdf5

if TYPE_CHECKING:
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonTransforms import vtkAbstractTransform

OWN_KINDS = re.compile(rb"(ThinPlateSplineKernel|Inverse[A-Za-z]+)Transform_(double|float)_3_3")
THIN_PLATE, FIELD, B_SPLINE = "ThinPlateSplineKernelTransform", "DisplacementFieldTransform", "BSplineTransform"
LANDMARK_REACH_MM = 150.0
MOST_NODES = 500_000
FINEST_NODES_MM = 2.0


class Stored(NamedTuple):
    kind: str
    parameters: np.ndarray
    fixed: np.ndarray


def holds_slicers_own(content: bytes) -> bool:
    return OWN_KINDS.search(content) is not None


def read_slicer_transform(content: bytes, path: Path) -> sitk.Transform:
    """Each part that SimpleITK lacks is computed by VTK, as in Slicer, and sampled into a B-spline."""
    try:
        stored = _in_hdf5(content) if content.startswith(hdf5.SIGNATURE) else _in_text(content.decode())
        return chained(*(_as_itk(part) for part in stored if part.kind != "CompositeTransform"))
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, struct.error, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or holds a kind of Slicer transform that cannot be read.",
            "In Slicer, save it as a .tfm, or convert it to a displacement field and save that as .nrrd.",
        ) from error


def _in_hdf5(content: bytes) -> list[Stored]:
    groups = hdf5.Node(content).members()["TransformGroup"].members()
    parts = [groups[str(number)].members() for number in range(len(groups))]
    kinds = [part["TransformType"].text().partition("_")[0] for part in parts]
    return [
        Stored(kind, part["TransformParameters"].numbers(), part["TransformFixedParameters"].numbers())
        for kind, part in zip(kinds, parts, strict=True)
        if kind != "CompositeTransform"
    ]


def _in_text(text: str) -> list[Stored]:
    parts = re.findall(r"^Transform: ([A-Za-z0-9]+)_\S+\s+Parameters:(.*)\s+FixedParameters:(.*)\n", text, re.MULTILINE)
    if len(parts) != len(re.findall(r"^Transform: (?!Composite)", text, re.MULTILINE)):
        raise ValueError("a part without its parameters")
    return [Stored(kind, *(np.array(line.split(), float) for line in lines)) for kind, *lines in parts]


def _as_itk(part: Stored) -> sitk.Transform:
    kind = part.kind.removeprefix("Inverse")
    np.asarray_chkfinite(np.concatenate([part.parameters, part.fixed]))
    if kind == THIN_PLATE:
        return _thin_plate(part.parameters.reshape(-1, 3), part.fixed.reshape(-1, 3), kind != part.kind)
    if kind != part.kind:
        return _inverse_of_lattice(part._replace(kind=kind))
    transform = getattr(sitk, kind)(
        *([3] if kind in (FIELD, B_SPLINE, "AffineTransform", "TranslationTransform") else [])
    )
    transform.SetFixedParameters(part.fixed.tolist())
    transform.SetParameters(part.parameters.tolist())
    return transform


def vtk_thin_plate(source: np.ndarray, target: np.ndarray) -> vtkAbstractTransform:
    """Slicer's 3D spline from the `source` points to the `target` points."""
    from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform

    spline = vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(_as_vtk(source))
    spline.SetTargetLandmarks(_as_vtk(target))
    return spline


def _thin_plate(source: np.ndarray, target: np.ndarray, is_inverted: bool) -> sitk.Transform:
    if source.shape != target.shape:
        raise ValueError("landmarks without partners")
    spline = vtk_thin_plate(source, target)
    if is_inverted:
        spline.Inverse()
    given = target if is_inverted else source
    return _sampled(spline, np.array([given.min(0) - LANDMARK_REACH_MM, given.max(0) + LANDMARK_REACH_MM]))


def _inverse_of_lattice(part: Stored) -> sitk.Transform:
    """VTK's lattices are not oriented, so the points are turned into the lattice's axes and back."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
    from vtkmodules.vtkFiltersHybrid import vtkBSplineTransform, vtkGridTransform

    size, origin, spacing, *rows = part.fixed.reshape(6, 3)
    placing = np.vstack([np.column_stack([rows, origin]), (0, 0, 0, 1)])
    count = int(size.prod())
    vectors = {FIELD: part.parameters.reshape(count, 3), B_SPLINE: part.parameters.reshape(3, count).T}[part.kind]
    image = vtkImageData()
    image.SetDimensions(*size.astype(int).tolist())
    image.SetSpacing(*spacing)
    image.GetPointData().SetScalars(numpy_to_vtk(vectors @ np.array(rows), deep=True))
    if part.kind == FIELD:
        lattice, inset = vtkGridTransform(), 0
        lattice.SetDisplacementGridData(image)
    else:
        lattice, inset = vtkBSplineTransform(), 1
        lattice.SetCoefficientData(image)
    whole = vtkGeneralTransform()
    whole.Concatenate(placing.ravel())
    whole.Concatenate(lattice)
    whole.Concatenate(np.linalg.inv(placing).ravel())
    inner = Grid(tuple(size.astype(int)), origin, (np.array(rows) * spacing).T).padded(-inset)
    reached = _applied(whole, inner.corners())
    whole.Inverse()
    return _sampled(whole, reached)


def _sampled(transform: vtkAbstractTransform, over: np.ndarray) -> sitk.Transform:
    """A B-spline that follows the transform in the box around the points `over`. Past that it turns linear."""
    volume = np.prod(np.ptp(over, axis=0))
    domain = Grid.covering(over, max((volume / MOST_NODES) ** (1 / 3), FINEST_NODES_MM))
    probes = domain.crop((slice(None, None, 4),) * 3).points().reshape(-1, 3)
    fitted = np.linalg.lstsq(np.column_stack([probes, np.ones(len(probes))]), _applied(transform, probes))[0]
    matrix = np.vstack([fitted.T, (0, 0, 0, 1)])

    def shift_on(grid: Grid) -> np.ndarray:
        return np.asarray(apply_affine(np.linalg.inv(matrix), _applied(transform, grid.points())) - grid.points())

    return deformable_transform(matrix, shift_on, domain)


def _applied(transform: vtkAbstractTransform, points: np.ndarray) -> np.ndarray:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    moved = _as_vtk(np.empty((0, 3)))
    transform.TransformPoints(_as_vtk(points.reshape(-1, 3)), moved)
    return np.array(vtk_to_numpy(moved.GetData())).reshape(points.shape)


def _as_vtk(places: np.ndarray) -> vtkPoints:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints

    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.ascontiguousarray(places, float), deep=True))
    return points

"""Run inside 3D Slicer to make the files in this folder: each kind of transform, and where Slicer says points go."""

import json
from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

FOLDER = Path(__file__).parent
TO_RAS = np.array([-1, -1, 1])
rng = np.random.default_rng(0)


def linear():
    transform = vtk.vtkTransform()
    transform.Translate(4, -3, 6)
    transform.RotateWXYZ(9, 1, 2, 3)
    return transform


def thin_plate():
    transform, source = vtk.vtkThinPlateSplineTransform(), rng.uniform(-50, 50, (9, 3))
    lists = [vtk.vtkPoints(), vtk.vtkPoints()]
    for points, places in zip(lists, (source, source + rng.normal((5, -8, 3), 2, source.shape)), strict=True):
        points.SetData(numpy_to_vtk(places, deep=True))
    transform.SetBasisToR()
    transform.SetSourceLandmarks(lists[0])
    transform.SetTargetLandmarks(lists[1])
    return transform


def vectors(size, spacing):
    image = vtk.vtkImageData()
    image.SetDimensions(size, size, size)
    image.SetSpacing([spacing] * 3)
    image.SetOrigin([-spacing * (size - 1) / 2] * 3)
    image.GetPointData().SetScalars(numpy_to_vtk(rng.normal((2, -1, 1), 1.5, (size**3, 3)).round(1), deep=True))
    return image


def grid():
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(vectors(4, 60))
    transform.SetInterpolationModeToLinear()
    return transform


def b_spline():
    transform = slicer.vtkOrientedBSplineTransform()
    transform.SetCoefficientData(vectors(5, 90))
    transform.SetBorderModeToZero()
    return transform


def hardened():
    transform = vtk.vtkGeneralTransform()
    for part in (thin_plate(), linear(), b_spline().GetInverse()):
        transform.Concatenate(part)
    return transform


points, expected = rng.uniform(-30, 30, (12, 3)).round(1), {}
for make in (linear, thin_plate, grid, b_spline, hardened):
    for is_inverted in (False, True):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
        node.SetAndObserveTransformFromParent(make())
        if is_inverted:
            node.Inverse()
        name = f"{make.__name__}_inverted" if is_inverted else make.__name__
        moved = [node.GetTransformFromParent().TransformPoint(point) for point in (points * TO_RAS).tolist()]
        expected[name] = (moved * TO_RAS).round(3).tolist()
        for ending in (".h5", ".tfm"):
            slicer.util.saveNode(node, str(FOLDER / f"{name}{ending}"))
(FOLDER / "points.json").write_text(json.dumps({"points": points.tolist(), "moved": expected}) + "\n")
slicer.util.exit()

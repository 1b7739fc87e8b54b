"""Volume nodes and images."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import slicer
import vtk
from scipy.spatial.distance import cdist

from shapecontour.core.flags import Flag, as_flags
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import CT_WINDOW, Image, in_hounsfield_units, thinned
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.dicom.series import series_of_files
from shapecontour.io.dicom.stack import arrange
from shapecontour.io.images import read_series
from shapecontour.io.limits import require_voxel_count
from shapecontour.scene import space
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, Scene, new_node, nodes_of, recall, remember, require_node

VOLUME = "vtkMRMLScalarVolumeNode"
SAME_PLACE_MM = 0.3
UNEVEN = "Its DICOM slices are uneven or tilted, and Slicer may have misplaced them. Load the folder from this panel."


def scans_in(scene: Scene) -> list[Node]:
    return [
        node
        for node in nodes_of(scene, VOLUME)
        if node.GetClassName() == VOLUME and node.GetImageData() and node.GetImageData().GetPointData().GetScalars()
        if node.GetImageData().GetNumberOfScalarComponents() == 1
    ]


async def add_volume(scene: Scene, image: Image, name: str) -> Node:
    """A volume that remembers its DICOM files and its patient."""
    voxels, window = await compute(lambda: (image_data(image.values), _window(image.values)))
    volume = new_node(scene, VOLUME, name)
    volume.SetIJKToRASMatrix(space.index_to_ras(image.grid))
    volume.SetAndObserveImageData(voxels)
    _remember_source(volume, image.source)
    remember(volume, "ReadHere", True)
    display = slicer.vtkMRMLScalarVolumeDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(*window)
    scene.AddNode(display).SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
    volume.SetAndObserveDisplayNodeID(display.GetID())
    return scene.AddNode(volume)


async def scan_of(volume: Node) -> Image:
    """The volume in its own coordinates. It keeps its DICOM files only while it lies where they do."""
    require_node(volume, VOLUME, "a scan")
    if volume not in scans_in(volume.GetScene()):
        raise InputError(f"{volume.GetName()} is empty, a label map or a colour image.", "Choose a grey-scale scan.")
    image = Image(space.voxels_of(volume.GetImageData()), grid_of(volume), source_of(volume))
    require_voxel_count(image.grid.shape, image.source.name)
    files, is_warped = files_of(volume), space.has_acquisition_transform(volume)
    is_ours = recall(volume, "ReadHere", False)
    scan = await compute(lambda: _with_dicom(image, files, is_warped, is_ours), inputs=(volume,))
    if scan.source.series_uid and not image.source.series_uid:
        # Saving the scene points the storage node at another file, and the patient would be forgotten.
        _remember_source(volume, scan.source)
    return scan


def grid_of(volume: Node) -> Grid:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return space.grid_of(volume.GetImageData(), matrix)


def source_of(volume: Node) -> Source:
    """Whose scan it is and of what kind, as far as the scene itself says."""
    if stored := recall(volume, "Source"):
        return Source(**{**stored, "name": volume.GetName(), "files": (), "notes": as_flags(stored["notes"])})
    hierarchy = volume.GetScene().GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    if not (item and volume.GetAttribute("DICOM.instanceUIDs")):
        return Source(volume.GetName())
    return Source(
        volume.GetName(),
        modality=hierarchy.GetItemAttribute(item, "DICOM.Modality"),
        patient_id=hierarchy.GetAttributeFromItemAncestor(item, "DICOM.PatientID"),
        date=hierarchy.GetAttributeFromItemAncestor(item, "DICOM.StudyDate").replace("-", ""),
        series_uid=hierarchy.GetItemUID(item, "DICOM"),
    )


def modality_of(volume: Node) -> str:
    """DICOM's word for it or, without that, "CT" for what looks like Hounsfield units and "MR" for the rest."""
    return source_of(volume).modality or ("CT" if in_hounsfield_units(space.voxels_of(volume.GetImageData())) else "MR")


def came_from_dicom(volume: Node) -> bool:
    storage = volume.GetStorageNode()
    first = Path(storage.GetFileName() or "") if storage else Path()
    return bool(source_of(volume).series_uid) or (first.is_file() and is_dicom(first))


def files_of(volume: Node) -> list[Path]:
    if stored := recall(volume, "Source"):
        return list(map(Path, stored["files"]))
    database, instances = getattr(slicer, "dicomDatabase", None), volume.GetAttribute("DICOM.instanceUIDs")
    if database and instances:
        return [Path(database.fileForInstance(instance)) for instance in instances.split()]
    if not (storage := volume.GetStorageNode()):
        return []
    names = [storage.GetFileName(), *map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))]
    return [Path(name) for name in names if name]


def _remember_source(volume: Node, source: Source) -> None:
    files = [str(file.absolute()) for file in source.files] if source.series_uid else []
    notes = [flag.stored for flag in as_flags(source.notes)]
    remember(volume, "Source", {**asdict(source), "name": "", "files": files, "notes": notes})


def _with_dicom(image: Image, files: list[Path], is_warped: bool, is_ours: bool) -> Image:
    name = image.source.name
    if not (files and all(map(Path.is_file, files)) and is_dicom(files[0])):
        if is_warped:
            raise InputError(f"{name} has uneven slices and its DICOM files are gone.", "Load the series again.")
        return image
    series = series_of_files(files, name)
    stack = arrange(series)
    if image.source.series_uid not in ("", stack.source.series_uid):
        return image
    source = replace(stack.source, name=name)
    in_place = cdist(image.grid.corners(), stack.grid.corners()).min(1).max() < SAME_PLACE_MM
    if in_place and (stack.is_even or is_ours):
        return replace(image, source=source)
    if is_warped:
        return replace(read_series(series), source=source)
    doubt = () if stack.is_even or is_ours else (Flag("uneven-slices", f"{name}: {UNEVEN}"),)
    return replace(image, source=replace(source, files=(), notes=source.notes + doubt))


def image_data(values: np.ndarray) -> vtk.vtkImageData:
    voxels = vtk.vtkImageData()
    voxels.SetDimensions(*values.shape[::-1])
    space.fill(voxels, values)
    return voxels


def _window(values: np.ndarray) -> tuple[float, ...]:
    return CT_WINDOW if in_hounsfield_units(values) else tuple(np.nanpercentile(thinned(values), [0.5, 99.5]).tolist())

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
from shapecontour.geometry.image import Image, ct_window, in_hounsfield_units, thinned
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import is_dicom, read_header
from shapecontour.io.dicom.series import series_of_files
from shapecontour.io.dicom.stack import arrange
from shapecontour.io.images import read_series
from shapecontour.io.limits import require_voxel_count
from shapecontour.scene import hierarchy, space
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
    voxels, window = await compute(lambda: (image_data(image.values), _window(image)))
    instance_uids = await compute(lambda: _instance_uids(image.source))
    volume = new_node(scene, VOLUME, name)
    volume.SetIJKToRASMatrix(space.index_to_ras(image.grid))
    volume.SetAndObserveImageData(voxels)
    remember_source(volume, image.source)
    remember(volume, "ReadHere", True)
    display = slicer.vtkMRMLScalarVolumeDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(*window)
    scene.AddNode(display).SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
    volume.SetAndObserveDisplayNodeID(display.GetID())
    hierarchy.file_scan(scene.AddNode(volume), image.source, instance_uids)
    return volume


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
    if scan.source is not image.source and scan.source.files:
        # Saving the scene points the storage node at another file, and the next session may have another database.
        remember_source(volume, scan.source)
    return scan


def grid_of(volume: Node) -> Grid:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return space.grid_of(volume.GetImageData(), matrix)


def source_of(volume: Node) -> Source:
    """Whose scan it is and of what kind, as far as the scene itself says."""
    if stored := recall(volume, "Source"):
        return Source(**{**stored, "name": volume.GetName(), "files": (), "notes": as_flags(stored["notes"])})
    return hierarchy.source_in_tree(volume)


def of_different_patients(first: Node, second: Node) -> bool:
    return len({source_of(first).patient_id, source_of(second).patient_id} - {""}) > 1


def modality_of(volume: Node) -> str:
    """DICOM's word for it or, without that, "CT" for what looks like Hounsfield units and "MR" for the rest."""
    return source_of(volume).modality or ("CT" if in_hounsfield_units(space.voxels_of(volume.GetImageData())) else "MR")


def came_from_dicom(volume: Node) -> bool:
    return bool(source_of(volume).series_uid) or has_files(volume)


def files_of(volume: Node) -> list[Path]:
    """If a series' own files are gone, those of a copy in the scene or in Slicer's DICOM database stand for them."""
    if has_files(volume) or not (series_uid := source_of(volume).series_uid):
        return _own_files(volume)
    if copy := next(filter(has_files, copies_of(source_of(volume), grid_of(volume), volume.GetScene())), None):
        return _own_files(copy)
    database = getattr(slicer, "dicomDatabase", None)
    return list(map(Path, database.filesForSeries(series_uid))) if database and database.isOpen else []


def has_files(volume: Node) -> bool:
    """Whether its DICOM files are still where they were."""
    return any(first.is_file() and is_dicom(first) for first in _own_files(volume)[:1])


def copies_of(source: Source, grid: Grid, scene: Scene) -> list[Node]:
    """The volumes that hold this DICOM series in this place, oldest first."""
    return [
        scan
        for scan in scans_in(scene)
        if source.series_uid and source_of(scan).series_uid == source.series_uid
        if in_same_place(grid_of(scan).corners(), grid.corners())
    ]


def in_same_place(corners: np.ndarray, others: np.ndarray) -> bool:
    """In whichever order the corners of the two grids come."""
    return bool(cdist(corners, others).min(1).max() < SAME_PLACE_MM)


def _own_files(volume: Node) -> list[Path]:
    if stored := recall(volume, "Source"):
        return list(map(Path, stored["files"]))
    database, instances = getattr(slicer, "dicomDatabase", None), volume.GetAttribute("DICOM.instanceUIDs")
    if database and database.isOpen and instances:
        return [Path(database.fileForInstance(instance)) for instance in instances.split()]
    if not (storage := volume.GetStorageNode()):
        return []
    names = [storage.GetFileName(), *map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))]
    return [Path(name) for name in names if name]


def remember_source(volume: Node, source: Source) -> None:
    files = [str(file.absolute()) for file in source.files] if source.series_uid else []
    notes = [flag.stored for flag in as_flags(source.notes)]
    remember(volume, "Source", {**asdict(source), "name": "", "files": files, "notes": notes})


def _instance_uids(source: Source) -> list[str]:
    return [header.sop_instance for file in source.files if source.series_uid and (header := read_header(file))]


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
    in_place = in_same_place(image.grid.corners(), stack.grid.corners())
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


def _window(image: Image) -> tuple[float, ...]:
    if image.source.modality == "CT" or in_hounsfield_units(image.values):
        return ct_window(image.values)
    return tuple(np.nanpercentile(thinned(image.values), [0.5, 99.5]).tolist())

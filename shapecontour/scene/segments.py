"""One segment and one structure.

A segment's source is a label map on the scan's grid, which the Segment Editor can change. A result also keeps its
exact surface, and that stands for the segment for as long as the voxels are those that it gave.
"""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapecontour.core.flags import Flag
from shapecontour.core.organs import colour_of
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry import contours_stacking as stacking
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.partition import Part
from shapecontour.geometry.region import Region
from shapecontour.io.labelmaps import filled_box
from shapecontour.io.provenance import CORRECTED_TAG, FLAGS_TAG, TAGS, flags_in_tags, with_tags
from shapecontour.io.segnrrd import KIND_TAG, segment_tags
from shapecontour.scene import space
from shapecontour.scene.nodes import Node, as_bytes, as_text

LABELMAP, SURFACE, PLANAR = "Binary labelmap", "Closed surface", "Planar contour"
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Drawn:
    """A structure as a segment holds it. Making one takes time and touches no node."""

    structure: Structure
    labelmap: slicer.vtkOrientedImageData
    surface: vtk.vtkPolyData | None
    exact: Arrays
    tags: Mapping[str, str]

    @classmethod
    def of(cls, structure: Structure, grid: Grid, keep_surface: bool) -> Drawn:
        box, mask = filled_box(structure, grid, Path("the segmentation"))
        labelmap = slicer.vtkOrientedImageData()
        labelmap.SetImageToWorldMatrix(space.index_to_ras(grid))
        labelmap.SetExtent(*(end for cut in box[::-1] for end in (cut.start, cut.stop - 1)))
        space.fill(labelmap, mask.view(np.uint8))
        tags = segment_tags(structure, mask, grid.crop(box))
        if not (keep_surface and mask.any()):
            return cls(structure, labelmap, vtk.vtkPolyData() if keep_surface else None, {}, tags)
        mesh = structure.region.surface()
        exact = _arrays_of(mesh)
        if isinstance(part := structure.region, Part):
            exact |= _arrays_of(part.whole, "whole_") | _arrays_of(part.divider, "divider_")
            exact["is_inside"] = np.array(part.is_inside)
        if structure.uncertainty is not None:
            exact["uncertainty"] = structure.uncertainty.astype(np.float32)
        return cls(
            structure, labelmap, space.polydata_of(mesh), exact | _fingerprint(Voxels(mask, grid.crop(box))), tags
        )

    def segment(self, position: int) -> slicer.vtkSegment:
        segment = slicer.vtkSegment()
        segment.SetName(self.structure.name)
        segment.SetColor(np.divide(colour_of(self.structure, position), 255))
        for name, value in self.tags.items():
            segment.SetTag(name, value)
        segment.SetLabelValue(1)
        segment.AddRepresentation(LABELMAP, self.labelmap)
        if self.surface is not None:
            segment.AddRepresentation(SURFACE, self.surface)
        return segment


def pack(exact: Mapping[str, Arrays]) -> str:
    """The exact surfaces of a segmentation, by segment ID."""
    stream = io.BytesIO()
    named = {f"{key}.{name}": array for key, arrays in exact.items() for name, array in arrays.items()}
    np.savez(stream, allow_pickle=False, **named)
    return as_text(stream.getvalue()).replace("\n", "")


def unpack(text: str) -> dict[str, dict[str, np.ndarray]]:
    exact: dict[str, dict[str, np.ndarray]] = {}
    for path, array in np.load(io.BytesIO(as_bytes(text))).items() if text else ():
        key, _, name = path.rpartition(".")
        exact.setdefault(key, {})[name] = array
    return exact


def _arrays_of(mesh: Mesh, prefix: str = "") -> dict[str, np.ndarray]:
    triangles = mesh.triangles.astype(np.min_scalar_type(len(mesh.vertices)))
    return {f"{prefix}vertices": mesh.vertices, f"{prefix}triangles": triangles}


def mesh_in(exact: Arrays, prefix: str = "") -> Mesh:
    return Mesh(exact[f"{prefix}vertices"], exact[f"{prefix}triangles"].astype(int))


def _region_in(exact: Arrays) -> Region:
    if "is_inside" in exact:
        return Part(mesh_in(exact, "whole_"), mesh_in(exact, "divider_"), bool(exact["is_inside"]))
    return mesh_in(exact)


def taken(segmentation: Node, segment_id: str, grid: Grid) -> Callable[[Arrays | None], Structure]:
    """Notes what the segment holds now. The function that comes back, given its exact surface, runs on any thread."""
    segments = segmentation.GetSegmentation()
    segment, source = segments.GetSegment(segment_id), segments.GetSourceRepresentationName()
    tags = {name: _tag(segment, name) for name in (KIND_TAG, *TAGS) if segment.HasTag(name)}
    red, green, blue = (round(255 * part) for part in segment.GetColor())
    style = Structure(
        segment.GetName(), Contours.empty(), (red, green, blue), unquote(tags.get(KIND_TAG, "")), CORRECTED_TAG in tags
    )
    content = segment.GetRepresentation(source)
    if content is None or content.GetNumberOfPoints() == 0:
        return lambda exact: replace(style, fitted=True, corrected=True) if exact else style
    if source == LABELMAP:
        matrix, value = vtk.vtkMatrix4x4(), segment.GetLabelValue()
        content.GetImageToWorldMatrix(matrix)
        values, own_grid = space.voxels_of(content), space.grid_of(content, matrix)
        return lambda exact: _exact_or_edited(style, Voxels(values == value, own_grid), exact, tags)
    if source not in (SURFACE, PLANAR):
        raise InputError(
            f"{segmentation.GetName()} is stored as a {source}.",
            f"In the Segmentations module, make {LABELMAP} its source representation.",
        )
    copy = vtk.vtkPolyData()
    copy.DeepCopy(content)
    return lambda exact: replace(style, region=_mesh(copy)) if source == SURFACE else _from_loops(style, copy, grid)


def flags_in(segmentation: Node, segment_id: str) -> tuple[Flag, ...]:
    return flags_in_tags({FLAGS_TAG: _tag(segmentation.GetSegmentation().GetSegment(segment_id), FLAGS_TAG)})


def _tag(segment: slicer.vtkSegment, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return str(value)


def _exact_or_edited(style: Structure, voxels: Voxels, exact: Arrays | None, tags: Mapping[str, str]) -> Structure:
    if not exact:
        return with_tags(replace(style, region=voxels), tags, voxels)
    style = replace(style, fitted=True)
    now = _fingerprint(voxels)
    is_same = exact and np.array_equal(now["digest"], exact["digest"])
    if is_same and np.allclose(now["corners"], exact["corners"], atol=0.01):
        return replace(style, region=_region_in(exact), uncertainty=exact.get("uncertainty"))
    return replace(style, region=voxels, corrected=True)


def _fingerprint(voxels: Voxels) -> dict[str, np.ndarray]:
    """The same however Slicer pads, layers and numbers the label map, as it does in saving."""
    digest = hashlib.sha256(np.packbits(voxels.field.values < 0).tobytes()).digest()
    return {"digest": np.frombuffer(digest, np.uint8), "corners": voxels.field.grid.corners()}


def _mesh(polydata: vtk.vtkPolyData) -> Region:
    merged, triangles, oriented = vtk.vtkCleanPolyData(), vtk.vtkTriangleFilter(), vtk.vtkPolyDataNormals()
    oriented.SplittingOff()
    mesh = Mesh.from_polydata((merged >> triangles >> oriented)(polydata)).transformed(space.FLIP)
    return mesh if mesh.volume_cc >= 0 else Mesh(mesh.vertices, mesh.triangles[:, ::-1])


def _from_loops(style: Structure, polydata: vtk.vtkPolyData, grid: Grid) -> Structure:
    """SlicerRT keeps an RTSTRUCT's contours as lines that end at their first point."""
    points, lines = space.flipped(vtk_to_numpy(polydata.GetPoints().GetData())), polydata.GetLines()
    cells = np.split(vtk_to_numpy(lines.GetConnectivityArray()), vtk_to_numpy(lines.GetOffsetsArray())[1:-1])
    loops = [points[cell[:-1] if cell[0] == cell[-1] else cell] for cell in cells if len(set(cell.tolist())) >= 3]
    if not loops:
        return style
    slices = stacking.Slices(grid.directions[0], grid.slice_heights)
    if not (drawing := stacking.group_on_planes(loops, slices)):
        return replace(style, notes=(f"{style.name}: is not drawn on parallel planes, and was left empty.",))
    region, notes = stacking.stack(drawing, slices, stacking.own_spacing([drawing]) or grid.spacing[0])
    return replace(style, region=region, notes=tuple(f"{style.name}: {note}." for note in notes))

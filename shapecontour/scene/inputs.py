"""What a result or a fusion was made from, and whether that has changed since.

A node records a fingerprint of each input, geometry included. Nothing has to be told of a change: whoever shows or
uses the node compares the fingerprints, so a change counts whether it came from a panel, another module or a script.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import slicer

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError, Option
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.scene import segments, space
from shapecontour.scene.markups import POINT_LIST, points_on
from shapecontour.scene.nodes import Node, link, linked_node, recall, remember
from shapecontour.scene.point_structures import lattice_of
from shapecontour.scene.segmentations import SEGMENTATION, segment_names, stamp_of, volume_of
from shapecontour.scene.volumes import VOLUME, grid_of, in_same_place

OUT_OF_DATE = "out-of-date"
SAME_MM = 0.05
PROBES_ALONG_AXIS = 6
SAMPLED_EVERY = 5
MOST_KEPT = 64
UNKNOWN: dict[str, Any] = {"content": [], "points": []}
"""The fingerprint of no scan or fusion."""
_kept: dict[object, Any] = {}


class Placed(NamedTuple):
    """An input that counts by where it lies on a scan: a point list, a segmentation, or a fusion on its CT."""

    node: Node
    scan: Node


Snapshot: TypeAlias = dict[str, tuple[Node, Node | None, dict[str, Any]]]


def snapshot(**inputs: Node | Placed | None) -> Snapshot:
    """The inputs by role, before the work starts, since a user can change them meanwhile. Only nodes count."""
    placed = {role: each if isinstance(each, Placed) else Placed(each, None) for role, each in inputs.items()}
    return {
        role: (node, scan, fingerprint(node, scan))
        for role, (node, scan) in placed.items()
        if isinstance(node, slicer.vtkMRMLNode)
    }


def record(node: Node, made_from: Snapshot) -> None:
    for role, (source, scan, _) in made_from.items():
        link(node, f"Input.{role}", source)
        link(node, f"Input.{role}.Scan", scan)
    remember(node, "Inputs", {role: state for role, (_, _, state) in made_from.items()})


def inputs_of(node: Node) -> dict[str, Node]:
    """Those that are still in the scene. Deleting an input does not make a result wrong."""
    return {role: source for role in recall(node, "Inputs", {}) if (source := linked_node(node, f"Input.{role}"))}


def has_changed(node: Node, role: str) -> bool:
    source, scan = linked_node(node, f"Input.{role}"), linked_node(node, f"Input.{role}.Scan")
    if not source or not (scan or source.IsA(VOLUME)):
        return False
    return not is_same(recall(node, "Inputs")[role], fingerprint(source, scan))


def changes(node: Node) -> list[str]:
    """A sentence for each input that has changed since `node` was made, and for each of that input's own."""
    found = []
    for role, source in inputs_of(node).items():
        if has_changed(node, role):
            found.append(f"{source.GetName()} has been moved or changed since {node.GetName()} was made.")
        elif not source.IsA(VOLUME):
            found += changes(source)
    if not found and node.IsA(SEGMENTATION) and (scan := volume_of(node)) and _is_left_behind(node, scan):
        found.append(f"{scan.GetName()} has been moved or resampled without {node.GetName()}.")
    return list(dict.fromkeys(found))


def out_of_date(sentences: list[str]) -> list[Flag]:
    return [Flag("out-of-date", f"Out of date: {sentence}") for sentence in sentences]


def require_current(flags: Sequence[Flag], remedy: str, option: Option | None = None) -> None:
    if stale := [flag for flag in flags if flag.code == OUT_OF_DATE]:
        raise InputError(" ".join(stale), remedy, option)


def fingerprint(node: Node, scan: Node | None = None) -> dict[str, Any]:
    """Some `content` that must be equal, and some `points` in millimetres that must be near. Saving keeps both."""
    if node.IsA(VOLUME):
        return _of_volume(node)
    space.follow_scan(node)
    content: list[int] = []
    if node.IsA(POINT_LIST):
        points = points_on(node, scan)
    elif node.IsA(SEGMENTATION):
        content, centroids = _remembered((node.GetID(), *stamp_of(node)), lambda: _of_segments(node, grid_of(scan)))
        points = space.Move(node.GetParentTransformNode(), space.frame_of(scan)).points(centroids)
    else:
        grid, steps = grid_of(scan), (np.indices((PROBES_ALONG_AXIS,) * 3).reshape(3, -1).T + 0.5) / PROBES_ALONG_AXIS
        low, high = grid.corners().min(0), grid.corners().max(0)
        points = space.Move(space.frame_of(scan), node).points(low + steps * (high - low))
    return {"content": content, "points": points.round(3).tolist()}


def is_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    if first["content"] != second["content"] or len(first["points"]) != len(second["points"]):
        return False
    return bool(np.allclose(first["points"], second["points"], rtol=0, atol=SAME_MM))


def _of_volume(volume: Node) -> dict[str, Any]:
    """Upright, since Slicer may reverse the order of the slices when it opens a scene."""
    voxels = volume.GetImageData()
    if not (voxels and voxels.GetPointData().GetScalars() and voxels.GetNumberOfScalarComponents() == 1):
        return UNKNOWN
    image = Image(space.voxels_of(voxels), grid_of(volume)).upright()
    sample = image.values[:, ::SAMPLED_EVERY, ::SAMPLED_EVERY]
    key = (voxels.GetMTime(), voxels.GetPointData().GetScalars().GetMTime(), sample.strides)
    checksum = _remembered(key, lambda: zlib.crc32(np.ascontiguousarray(sample).data))
    return {"content": [*image.grid.shape, checksum], "points": image.grid.corners().round(3).tolist()}


def _of_segments(segmentation: Node, grid: Grid) -> tuple[list[int], np.ndarray]:
    regions = [segments.taken(segmentation, key, grid)(None).region for key in segment_names(segmentation)]
    filled = [region for region in regions if not region.is_empty]
    return [round(1000 * region.volume_cc) for region in filled], np.reshape(
        [each.centroid for each in filled], (-1, 3)
    )


def _remembered(key: object, make: Any) -> Any:
    """A panel asks at every refresh. The keys hold VTK's modification times, which no two changes share."""
    if key not in _kept:
        if len(_kept) >= MOST_KEPT:
            del _kept[next(iter(_kept))]
        _kept[key] = make()
    return _kept[key]


def _is_left_behind(segmentation: Node, volume: Node) -> bool:
    """Whether a transform was hardened on the scan alone. Hardening a segmentation moves its reference geometry too."""
    if not (volume.GetImageData() and (own := lattice_of(segmentation))) or space.has_acquisition_transform(volume):
        return False
    space.follow_scan(segmentation)
    scan = grid_of(volume)
    move = space.Move(segmentation.GetParentTransformNode(), space.frame_of(volume))
    if linked_node(segmentation, "Anchor"):
        has_moved = space.is_hardened(segmentation)
    else:
        has_moved = move.stays and own.shape == scan.shape
    return has_moved and not in_same_place(move.points(own.corners()), scan.corners())

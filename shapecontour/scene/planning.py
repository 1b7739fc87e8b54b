"""The planning day, or any other, on today's scan: aligned on bone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from shapecontour import distmatch
from shapecontour.distmatch.day import fingerprint
from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.io.structure_file import StructureFile
from shapecontour.scene.jobs import Work, compute
from shapecontour.scene.nodes import Node, recall
from shapecontour.scene.segmentations import segment_id
from shapecontour.scene.volumes import scan_of, scans_in, source_of


@dataclass(frozen=True, eq=False)
class Planning:
    surfaces: dict[str, Mesh]
    """By the model's names, in the own coordinates of today's scan, aligned on bone."""
    scan: Image
    """In its own coordinates."""
    to_planning: sitk.Transform
    """From the points of today's scan to its own."""
    is_coarse: bool
    """Whether the planning CT is not in the scene, so that `scan` is the model's coarse copy of its middle."""


def planning_record(fitted: distmatch.DailyResult) -> dict[str, Any]:
    """What a result keeps in order to give its shifts and changes of volume after any edit."""
    to_model, planned = np.linalg.inv(fitted.fit.to_scan), _planned_surfaces(fitted.fit.model)
    known = {segment_id(n): each for n, each in enumerate(fitted.structures) if each.name in fitted.shifts}
    return {
        "to_model": to_model.tolist(),
        "centroids": {
            key: (apply_affine(to_model, each.centroid) - fitted.shifts[each.name]).tolist()
            for key, each in known.items()
        },
        "volumes": {key: planned[each.name].volume_cc for key, each in known.items()},
    }


async def planning_on(result: Node, model: distmatch.Model) -> Planning:
    to_scan, image = _to_scan(result), model.reference.image
    for scan in scans_in(result.GetScene()):
        source = source_of(scan)
        if source.iso_date in ("", model.planning.label) and source.patient_id in ("", model.patient_id):
            candidate = await scan_of(scan)
            image = candidate if await _fingerprint(candidate) == model.planning.fingerprint else image
    surfaces = await compute(
        lambda: {name: each.transformed(to_scan) for name, each in _planned_surfaces(model).items()}
    )
    return Planning(surfaces, image, affine_transform(np.linalg.inv(to_scan)), image is model.reference.image)


class Aligner:
    """Keeps the last alignment, since a panel reviews a result again after every correction."""

    def __init__(self) -> None:
        self._scans, self._to_model = ("", ""), np.eye(4)

    async def onto(self, result: Node, drawn: StructureFile, scan: Node, model: distmatch.Model) -> StructureFile:
        """The structures of another `scan`, in the own coordinates of the result's."""
        image = await scan_of(scan)
        if (scans := (await _fingerprint(image), model.planning.fingerprint)) != self._scans:
            to_model = np.eye(4)
            if scans[0] != scans[1]:
                # Whose structures they are is checked when they are read.
                nameless = replace(image, source=replace(image.source, patient_id=""))
                aligned = await Work(distmatch.segment.steps(nameless, replace(model, plan=()), "mean"))
                to_model = np.linalg.inv(aligned.fit.to_scan)
            self._scans, self._to_model = scans, to_model
        move, source = _to_scan(result) @ self._to_model, replace(image.source, frame_of_reference="", series_uid="")
        filled = [structure for structure in drawn.held if not structure.region.is_empty]
        held = await compute(
            lambda: [replace(each, region=each.region.surface().transformed(move), scan=source) for each in filled]
        )
        return replace(drawn, held=held)


async def _fingerprint(image: Image) -> str:
    return await compute(lambda: fingerprint(image))


def _to_scan(result: Node) -> np.ndarray:
    return np.linalg.inv(recall(result, "Planning")["to_model"])


def _planned_surfaces(model: distmatch.Model) -> dict[str, Mesh]:
    return dict(zip(model.names, model.planning_surfaces, strict=True))

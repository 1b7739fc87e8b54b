"""The plan's other structures on a day's scan, each by its rule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from shapecontour.core.anatomy import values_inside
from shapecontour.core.checks import share_outside
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.distmatch.body import body_outline
from shapecontour.distmatch.deformation import DayDeformation, deformation_of
from shapecontour.distmatch.margins import derived
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.plan import Carried
from shapecontour.distmatch.rules import BODY, FOLLOW, MARGIN, SKIP, is_target
from shapecontour.distmatch.segmenting import DailyContouring
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.region import Region

CUT_SHARE, MOSTLY_OUTSIDE = 0.01, 0.3


@dataclass(frozen=True, eq=False)
class Frame:
    """What a day's scan gives whatever its organs' contours are, and so is kept from one correction to the next."""

    model: Model
    scan: Image
    to_scan: np.ndarray
    """The pelvis's rigid matrix from planning to the scan."""

    @cached_property
    def own_alignments(self) -> dict[Carried, np.ndarray | None]:
        return {each: each.probes.align(self.scan, self.to_scan) for each in self.model.plan if each.probes}

    @cached_property
    def bones(self) -> list[tuple[Mesh, np.ndarray]]:
        """Each bone that was found by itself, as it lies today, with its matrix."""
        found = [(each, own) for each, own in self.own_alignments.items() if own is not None]
        return [(each.structure.region.surface().transformed(own), own) for each, own in found]

    @cached_property
    def body(self) -> Region:
        organs = np.concatenate([mesh.vertices[::20] for mesh in self.model.mean_surfaces])
        return body_outline(self.scan, apply_affine(self.to_scan, organs))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DailyResult(DailyContouring):
    """A day's structures: the fitted ones, and then the plan's others."""

    frame: Frame
    deform: Callable[[], DayDeformation]

    @property
    def organs(self) -> tuple[Structure, ...]:
        """The fitted structures."""
        return self.structures[: len(self.frame.model.structures)]

    @property
    def deformation(self) -> DayDeformation:
        """From the day's points to planning and back. It is worked out when it is first needed."""
        return self.deform()

    @property
    def planning_outlines(self) -> list[Structure]:
        """The fitted structures as they were planned, aligned on bone with this scan."""
        model = self.frame.model
        planned = zip(model.structures, model.planning_surfaces, strict=True)
        return [replace(style, region=mesh.transformed(self.frame.to_scan)) for style, mesh in planned]

    def for_label_map(self) -> tuple[Structure, ...]:
        return self.organs


def whole_result(organs: DailyContouring, frame: Frame) -> DailyResult:
    model, fitted = frame.model, organs.structures[: len(frame.model.structures)]

    @cache
    def deform() -> DayDeformation:
        final = [organ.region.surface() for organ in fitted]
        return deformation_of(model, frame.scan, frame.to_scan, organs.fit.meshes, final, frame.bones)

    regions = {name: organ.region for name, organ in zip(model.names, fitted, strict=True)}
    structures, flags = list(fitted), [flag for flag in organs.flags if flag.structure in ("", *model.names)]
    for carried in (each for each in model.plan if each.rule != SKIP):
        structure = _placed(carried, frame, regions, deform)
        regions[structure.name] = structure.region
        if carried.rule != BODY and not structure.region.is_empty:
            outside = share_outside(structure.region, frame.scan.grid)
            if outside > CUT_SHARE and is_target(structure):
                flags.append(Flag("cut-by-scan", f"{structure.name} is cut by the edge of the scan.", structure.name))
            if outside > MOSTLY_OUTSIDE and not values_inside(structure, frame.scan).size:
                note = f"{structure.name}: lies outside the scan, and is empty."
                structure = replace(structure, region=Contours.empty(), notes=(note,))
        structures.append(structure)
    return DailyResult(
        tuple(structures),
        organs.image,
        as_flags(flags),
        inputs=model.inputs,
        shifts=organs.shifts,
        fit=organs.fit,
        frame=frame,
        deform=deform,
    )


def _placed(
    carried: Carried, frame: Frame, regions: dict[str, Region], deformation: Callable[[], DayDeformation]
) -> Structure:
    planned = carried.structure
    if carried.rule == BODY:
        return replace(planned, region=frame.body)
    if carried.rule == MARGIN:
        region = derived(carried.terms, regions, frame.scan.grid, frame.to_scan)
        return replace(planned, region=region) if region else planned
    own = frame.own_alignments.get(carried)
    if carried.probes and own is None:
        planned = replace(planned, notes=(f"{planned.name}: was not found by itself, so it moves with the pelvis.",))

    def moved(points: np.ndarray) -> np.ndarray:
        return (
            deformation().to_day(points)
            if carried.rule == FOLLOW
            else apply_affine(frame.to_scan if own is None else own, points)
        )

    if planned.points is not None:
        return replace(planned, points=moved(planned.points))
    mesh = planned.region.surface()
    return replace(planned, region=mesh.with_vertices(moved(mesh.vertices)))

"""A result as it is on screen, in numbers, and its surface's error or uncertainty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import PROSTATE, same_name
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.measures import Agreement
from shapecontour.geometry.mesh import Mesh
from shapecontour.io.comparison import compare_structures
from shapecontour.io.picking import closest_named, is_unnamed, one_structure
from shapecontour.scene.nodes import Node, recall, remember

SLICES_APART = 3


@dataclass(frozen=True, eq=False)
class Finding:
    structure: Structure
    volume_cc: float
    reference: Structure | None = None
    agreement: Agreement | None = None
    shift: np.ndarray | None = None
    """The centroid's move from the planning day relative to bone, in LPS."""
    planned_cc: float | None = None
    """Its volume on the planning day."""
    is_reviewed: bool = False
    """Whether a user has marked it so, and it has not changed since."""
    is_derived: bool = False
    """Whether it was not fitted, but brought along by a rule."""

    @property
    def place(self) -> np.ndarray | None:
        """Its centroid, or the mean of its points. An empty structure has none."""
        points = self.structure.points
        return self.structure.centroid if self.volume_cc else None if points is None else points.mean(0)

    @property
    def state(self) -> str:
        """Any edit changes this, and saving the scene does not."""
        place = np.zeros(0) if self.place is None else self.place.round(2) + 0.0
        return f"{self.structure.name} {self.volume_cc:.3f} {place.tolist()}"

    def uncertain_places(self, scan: Grid) -> list[tuple[float, np.ndarray]]:
        """For the scan's slices, worst first and no two side by side: the mean expected error, and its worst point."""
        if (errors := self.structure.uncertainty) is None:
            return []
        vertices = self.structure.region.surface().vertices
        upward = scan.upward_axis
        slices = np.rint(scan.to_indices(vertices)[:, upward]).astype(int)
        means = {number: errors[slices == number].mean() for number in set(slices) & set(range(scan.shape[upward]))}
        chosen: list[int] = []
        for number in sorted(means, key=means.__getitem__, reverse=True):
            if all(abs(number - other) >= SLICES_APART for other in chosen):
                chosen.append(number)
        return [(float(means[each]), vertices[np.where(slices == each, errors, -1).argmax()]) for each in chosen]

    def errors(self) -> np.ndarray | None:
        """Millimetres from each vertex of the surface to the reference's."""
        if not self.reference or self.reference.region.is_empty or self.structure.region.is_empty:
            return None
        distances = vtk.vtkDistancePolyDataFilter()
        distances.SetInputData(0, self.structure.region.surface().to_polydata())
        distances.SetInputData(1, self.reference.region.surface().to_polydata())
        distances.SignedDistanceOff()
        distances.ComputeSecondDistanceOff()
        distances.ComputeCellCenterDistanceOff()
        distances.Update()
        return np.array(vtk_to_numpy(distances.GetOutput().GetPointData().GetArray("Distance")))

    @property
    def is_exact(self) -> bool:
        """Whether this is still the surface that a job gave, and not voxels that a user has edited."""
        return isinstance(self.structure.region, Mesh)


@dataclass(frozen=True, eq=False)
class Review:
    findings: dict[str, Finding]
    """By segment ID."""
    flags: Sequence[Flag]
    notes: Sequence[str] = ()

    exported: Path | None = None
    """The file that it was last written to."""
    is_exported: bool = False
    """Whether that file holds the contours and flags as they are now."""
    lags: bool = False
    """Whether margins and the like have yet to follow an edit."""

    def __getitem__(self, name: str) -> Finding:
        """By its name or a synonym."""
        findings = {finding.structure: finding for finding in self.findings.values()}
        if len(found := closest_named(list(findings), name)) != 1:
            raise KeyError(f"{name} is not one of {', '.join(structure.name for structure in findings)}")
        return findings[found[0]]

    def flags_on(self, keys: Sequence[str] | None) -> list[Flag]:
        """The flags that concern these segments, or all of them."""
        names = [finding.structure.name for key, finding in self.findings.items() if keys is None or key in keys]
        return [flag for flag in self.flags if keys is None or any(map(flag.concerns, names))]

    def state_of(self, keys: Sequence[str] | None) -> list[str]:
        """What a file of these segments, or of all, would hold."""
        states = [finding.state for key, finding in self.findings.items() if keys is None or key in keys]
        return [*states, *(flag.tag for flag in self.flags_on(keys))]


def mark_reviewed(result: Node, key: str, finding: Finding | None) -> None:
    """The mark is for the structure as `finding` has it. None takes it away."""
    remember(result, "Reviewed", {**recall(result, "Reviewed", {}), key: finding and finding.state})


def findings_of(
    structures: Mapping[str, Structure], marks: Mapping[str, str | None], derived: Sequence[str]
) -> dict[str, Finding]:
    findings = {
        key: Finding(each, each.region.volume_cc, is_derived=key in derived) for key, each in structures.items()
    }
    return {key: replace(each, is_reviewed=marks.get(key) == each.state) for key, each in findings.items()}


def compared(
    findings: Mapping[str, Finding], references: Sequence[Structure], grid: Grid, where: tuple[str, str]
) -> tuple[dict[str, Finding], list[str]]:
    """The findings, the fitted ones with their references and measures, and notes on the comparison."""
    results = [finding.structure for finding in findings.values() if not finding.is_derived]
    is_gland = len(results) == 1 and same_name(results[0].name, PROSTATE.name)
    if is_gland and references and (len(references) == 1 or is_unnamed(references)):
        references = [one_structure(references, where[1])]
    comparison = compare_structures(results, references, grid, where=where)
    scores: dict[Structure, dict[str, Any]] = {
        score.result: {"reference": score.reference, "agreement": score.agreement} for score in comparison.scores
    }
    measured = {key: replace(each, **scores.get(each.structure, {})) for key, each in findings.items()}
    missing = [f"{where[1]} has no {' or '.join(comparison.only_in_result)}."] if comparison.only_in_result else []
    doubts = [f"{where[1]} is flagged: {flag}" for flag in as_flags(*(each.flags for each in references))]
    return measured, [*missing, *doubts, *comparison.notes]

"""A result as it is on screen, in numbers, and its surface's error or uncertainty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapecontour.core.flags import Flag
from shapecontour.core.organs import PROSTATE, same_name
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.measures import Agreement
from shapecontour.geometry.mesh import Mesh
from shapecontour.io.comparison import compare_structures
from shapecontour.io.picking import is_unnamed, one_structure


@dataclass(frozen=True, eq=False)
class Finding:
    structure: Structure
    volume_cc: float
    reference: Structure | None = None
    agreement: Agreement | None = None
    shift: np.ndarray | None = None
    """The centroid's move from the planning day relative to bone, in LPS."""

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

    def __getitem__(self, name: str) -> Finding:
        return {finding.structure.name: finding for finding in self.findings.values()}[name]


def compared(
    structures: dict[str, Structure], references: Sequence[Structure], grid: Grid, where: tuple[str, str]
) -> tuple[dict[str, Finding], list[str]]:
    """Each structure's finding, and notes on the comparison."""
    results = list(structures.values())
    is_gland = len(results) == 1 and same_name(results[0].name, PROSTATE.name)
    if is_gland and references and (len(references) == 1 or is_unnamed(references)):
        references = [one_structure(references, where[1])]
    comparison = compare_structures(results, references, grid, where=where)
    partners = {score.result: (score.reference, score.agreement) for score in comparison.scores}
    findings = {
        key: Finding(each, each.region.volume_cc, *partners.get(each, (None, None))) for key, each in structures.items()
    }
    missing = [f"{where[1]} has no {name}." for name in comparison.only_in_result]
    return findings, [*missing, *comparison.notes]

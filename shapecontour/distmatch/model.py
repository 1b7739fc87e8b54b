"""A daily-CT model: a template, and one record for each contoured day."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.structure import Structure
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.patches import Expectation
from shapecontour.distmatch.template import Template
from shapecontour.errors import InputError
from shapecontour.geometry.components import Components, principal_components
from shapecontour.geometry.contacts import Contact, lasting_contacts
from shapecontour.geometry.mesh import Mesh, dots


@dataclass(frozen=True, eq=False)
class Day:
    """What one scan taught, in the model's frame. Rows for structures follow the model's order."""

    label: str
    fingerprint: str
    notes: tuple[str, ...]
    weights: np.ndarray
    """The deformation that carries the template's tissue onto this scan's."""
    offsets: np.ndarray
    """From each carried vertex to the drawn outline. Observers' slips land here, and average out over days."""
    observations: tuple[np.ndarray, ...]
    volumes: np.ndarray
    centroids: np.ndarray
    shares_inside: np.ndarray
    gas_overhang: np.ndarray
    rings: np.ndarray
    histograms: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    structures: tuple[Structure, ...]
    """Names, colours and types for results, each with the template's surface."""
    reference: Reference
    template: Template
    days: tuple[Day, ...]
    population: bool = False
    patient_id: str = ""

    @property
    def names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    def without_day(self, number: int) -> Model:
        """Days count from 1, and the first is the planning day."""
        if not 1 <= number <= len(self.days):
            raise InputError(f"The model has no day {number}. Choose one from 1 to {len(self.days)}.")
        if len(self.days) == 1:
            raise InputError("The model has only this day. Add another first, or train a new model.")
        return replace(self, days=self.days[: number - 1] + self.days[number:])

    @cached_property
    def expectations(self) -> list[Expectation]:
        return [Expectation.of(scale) for scale in zip(*(day.observations for day in self.days), strict=True)]

    @cached_property
    def learned(self) -> Components:
        """The principal components of the days' deformations."""
        return principal_components(np.array([day.weights for day in self.days]))

    @cached_property
    def mean_offsets(self) -> np.ndarray:
        return np.asarray(np.mean([day.offsets for day in self.days], 0, np.float32))

    @cached_property
    def mean_surfaces(self) -> list[Mesh]:
        return self.surfaces(self.learned.mean)

    @cached_property
    def drawing_scatter(self) -> np.ndarray:
        """At each vertex, the summed squares of how far the days' outlines lay from their mean."""
        normals = np.concatenate([mesh.normals for mesh in self.mean_surfaces])
        return np.asarray(sum(dots(day.offsets - self.mean_offsets, normals) ** 2 for day in self.days))

    @cached_property
    def contacts(self) -> list[Contact]:
        return lasting_contacts(np.array([day.shares_inside for day in self.days]))

    def surfaces(self, weights: np.ndarray) -> list[Mesh]:
        return self.template.deformed(weights, self.mean_offsets)

    def shape(self, deviations: ArrayLike = ()) -> dict[str, Mesh]:
        """The mean surfaces moved along the learned modes, by so many standard deviations each."""
        along = np.asarray(deviations, np.float32)[: len(self.learned.modes)]
        return dict(zip(self.names, self.surfaces(self.learned.instance(along)), strict=True))

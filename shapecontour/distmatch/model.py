"""A daily-CT model: a template, and one record for each contoured day."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.flags import Flag
from shapecontour.core.organs import BONE, standard_name
from shapecontour.core.patient import MIXED_PATIENTS
from shapecontour.core.structure import Structure
from shapecontour.distmatch import plan as plans
from shapecontour.distmatch import storage
from shapecontour.distmatch.appearance import Expectation, day_shares, expectation
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.consensus import consensus
from shapecontour.distmatch.day import Day, Planning
from shapecontour.distmatch.prior import prior_precision
from shapecontour.distmatch.template import Template
from shapecontour.distmatch.validation import require_sound
from shapecontour.errors import InputError, public
from shapecontour.geometry.components import Components, principal_components
from shapecontour.geometry.contacts import Contact, lasting_contacts
from shapecontour.geometry.mesh import Mesh, dots
from shapecontour.geometry.source import Source
from shapecontour.io.modelfile import ModelFile, read_model_file, refusing_damage, write_model_file

METHOD = "distmatch"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    structures: tuple[Structure, ...]
    """Names, colours and types for results, each with the template's surface."""
    reference: Reference
    template: Template
    planning: Planning
    days: tuple[Day, ...]
    population: bool = False
    patient_id: str = ""
    plan: tuple[plans.Carried, ...] = ()
    """The plan's other structures, each with the rule that carries it."""
    frame_of_reference: str = ""
    """The planning scan's, which a DICOM registration must name."""
    inputs: tuple[Path, ...] = ()
    """The files that it was just trained from, which saving it or its results never replaces. They are not saved."""

    @property
    def names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    @property
    def source(self) -> Source:
        return Source("the model", patient_id=self.patient_id, frame_of_reference=self.frame_of_reference)

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The reasons to check each of its results."""
        return (MIXED_PATIENTS,) if any(day.other_patient for day in self.days) else ()

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.names)} from {len(self.days)} scan(s)>"

    def summary(self) -> dict[str, Any]:
        """What the model's file says of it in JSON."""
        return {
            "population": self.population,
            "patient_id": self.patient_id,
            "structures": [
                {"name": structure.name, "colour": structure.colour, "type": structure.kind, "role": organ.name}
                for structure, organ in zip(self.structures, self.template.organs, strict=True)
            ],
            "carried": plans.described(self.plan),
            "frame_of_reference": self.frame_of_reference,
            "settings": storage.SETTINGS,
            "planning": {"label": self.planning.label, "fingerprint": self.planning.fingerprint},
            "days": [
                {"day": number, "label": day.label, "fingerprint": day.fingerprint, "notes": day.notes}
                | ({"other_patient": True} if day.other_patient else {})
                for number, day in enumerate(self.days, 1)
            ],
        }

    @public
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model as one file. A patient's own model is patient data."""
        arrays = storage.packed(self.reference.image, self.template, self.planning, self.days)
        arrays |= plans.packed(self.plan)
        write_model_file(ModelFile(METHOD, self.summary(), arrays), Path(path), overwrite, self.inputs)

    def with_day(self, day: Day) -> Model:
        """A scan that the model has keeps its place, and the planning scan always comes first."""
        days = {each.fingerprint: each for each in (*self.days, day)}
        if day.fingerprint != self.planning.fingerprint:
            return replace(self, days=tuple(days.values()))
        return replace(self, planning=Planning.of(day), days=(days.pop(day.fingerprint), *days.values()))

    def without_day(self, number: int) -> Model:
        """Days count from 1. Shifts are still measured from the planning day if that is taken out."""
        if not 1 <= number <= len(self.days):
            raise InputError(f"The model has no day {number}.", f"Choose one from 1 to {len(self.days)}.")
        if len(self.days) == 1:
            raise InputError("The model has only this day.", "Add another first, or train a new model.")
        return replace(self, days=self.days[: number - 1] + self.days[number:])

    @cached_property
    def expectations(self) -> list[Expectation]:
        shares = day_shares([day.observations[-1] for day in self.days])
        by_scale = enumerate(zip(*(day.observations for day in self.days), strict=True))
        return [expectation(self.template, self.reference, *scale, shares) for scale in by_scale]

    @cached_property
    def prior_precisions(self) -> list[np.ndarray]:
        """Of the weights that each scale fits."""
        counts = [patches.modes.shape[1] for patches in self.template.patches]
        return [prior_precision(self.template, self.learned.modes, len(self.days), self.population, n) for n in counts]

    @cached_property
    def learned(self) -> Components:
        """The principal components of the days' deformations."""
        return principal_components(np.array([day.weights for day in self.days]))

    @cached_property
    def mean_offsets(self) -> np.ndarray:
        """From the tissue to the outlines, on the whole. The planning outlines count for more if they are better."""
        offsets = np.array([day.offsets for day in self.days], np.float32)
        if self.population or len(offsets) < 3 or self.days[0].fingerprint != self.planning.fingerprint:
            return np.asarray(offsets.mean(0))
        by_structure = np.split(offsets, self.template.first_vertices[1:], 1)
        return np.concatenate([consensus(each[0], each[1:]) for each in by_structure])

    @cached_property
    def planning_surfaces(self) -> list[Mesh]:
        """The planning day's outlines, with the template's vertices."""
        offsets = [day.offsets for day in self.days if day.fingerprint == self.planning.fingerprint]
        return self.template.deformed(self.template.at_rest, offsets[0] if offsets else 0.0)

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

    def shifts_to(self, centroids: np.ndarray) -> dict[str, np.ndarray]:
        """Each structure's move since planning. A population model has no planning day, and gives none."""
        return {} if self.population else dict(zip(self.names, centroids - self.planning.centroids, strict=True))

    def surfaces(self, weights: np.ndarray) -> list[Mesh]:
        return self.template.deformed(weights, self.mean_offsets)

    def shape(self, deviations: ArrayLike = ()) -> dict[str, Mesh]:
        """The mean surfaces moved along the learned modes, by so many standard deviations each."""
        along = np.asarray(deviations, np.float32)[: len(self.learned.modes)]
        return dict(zip(self.names, self.surfaces(self.learned.instance(along)), strict=True))


save_model = Model.save


def load_model(path: str | Path | Model) -> Model:
    """The model in a file. One that is in memory already is given back."""
    if isinstance(path, Model):
        return path
    file = read_model_file(Path(path), METHOD)
    with refusing_damage(Path(path)):
        if file.details.get("settings", storage.SETTINGS) != storage.SETTINGS:
            raise InputError(f"{path} was saved by a newer release, with other settings.", "Update ShapeContour.")
        require_sound(file.details, file.arrays)
        reference, template, planning, days = storage.unpacked(file.details, file.arrays)
        structures = tuple(
            Structure(
                each["name"],
                mesh,
                each["colour"] and tuple(each["colour"]),
                each["type"],
                fitted=True,
                organ=_stands_for(each),
            )
            for each, mesh in zip(file.details["structures"], template.meshes, strict=True)
        )
        model = Model(
            structures, reference, template, planning, days, file.details["population"], file.details["patient_id"]
        )
        plan = plans.unpacked(file.details.get("carried", ()), file.arrays, model.names)
        model = replace(model, plan=plan, frame_of_reference=str(file.details.get("frame_of_reference", "")))
        model.shape()
        return model


def _stands_for(listed: dict[str, Any]) -> str:
    return "" if listed["role"] in (BONE.name, standard_name(listed["name"])) else str(listed["role"])

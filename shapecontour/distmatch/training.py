"""Training a daily-CT model, one contoured scan after another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from shapecontour.core.organs import organ_of
from shapecontour.core.progress import Progress, Steps
from shapecontour.core.structure import Structure
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.day import Day, Planning, fingerprint
from shapecontour.distmatch.gas import gas_overhang
from shapecontour.distmatch.guides import OUTLINE_STIFFNESS, SLIPPING_STIFFNESS, offsets_to, toward_outlines
from shapecontour.distmatch.histograms import binned_intensities, histogram_inside
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.overview import overview_of
from shapecontour.distmatch.preparation import AlignedScan, aligned_scan, first_scan
from shapecontour.distmatch.regional import fit_regionally, resting_state
from shapecontour.distmatch.review import OTHER_BONES
from shapecontour.distmatch.rings import corresponding_rings
from shapecontour.distmatch.template import build_template
from shapecontour.distmatch.tissue import SoftTissue, soft_tissue
from shapecontour.errors import InputError, Option
from shapecontour.geometry.contacts import shares_inside
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.remeshing import even_surface


@dataclass(frozen=True, eq=False)
class Observed:
    """A contoured scan, with all that can be learned from it before the template is matched to its outlines."""

    day: Day
    """Without its weights, offsets and patches."""
    outlines: Sequence[Mesh]
    tissue: SoftTissue
    patient_id: str


def first_day(ct: Image, structures: Sequence[Structure], population: bool) -> Steps[Model]:
    """A model of the planning day, whose outlines become the template."""
    outlines = yield from _outlines(structures, ct)
    organs = [organ_of(structure) for structure in structures]
    hollow = [mesh for mesh, organ in zip(outlines, organs, strict=True) if organ.is_hollow]
    reference = Reference.around(outlines, hollow, overview_of(ct))
    if not reference.shows_bone:
        raise InputError(f"{ct.source.name} shows no bone near its structures to align on.", "Choose a wider scan.")
    yield Progress("Placing patches", 0.4)
    template = build_template(outlines, organs, reference)
    styles = tuple(
        Structure(structure.name, mesh, structure.colour, structure.kind, fitted=True, organ=structure.organ)
        for structure, mesh in zip(structures, outlines, strict=True)
    )
    planning = Planning("", fingerprint(ct), np.empty((0, 3)))
    model = Model(styles, reference, template, planning, (), population, "" if population else ct.source.patient_id)
    yield Progress("Learning appearance", 0.7)
    return _recorded_at_rest(model, ct, structures, outlines)


def with_planning_day(model: Model, ct: Image, structures: Sequence[Structure]) -> Steps[Model]:
    """With the planning contours replaced. If there is no other day to keep, the template is made anew."""
    if all(day.fingerprint == model.planning.fingerprint for day in model.days):
        return (yield from first_day(ct, structures, model.population))
    return _recorded_at_rest(model, ct, structures, (yield from _outlines(structures, ct)))


def _recorded_at_rest(model: Model, ct: Image, structures: Sequence[Structure], outlines: Sequence[Mesh]) -> Model:
    """On the planning scan no tissue has moved, whatever its outlines are."""
    return _recorded(model, _observed(model, ct, structures, first_scan(ct), outlines), model.template.at_rest)


def observe_day(model: Model, ct: Image, structures: Sequence[Structure], any_patient: bool) -> Steps[Observed]:
    """This uses none of the model's days, so many scans can be observed at once. `structures` are in its order."""
    aligned = aligned_scan(ct, model.reference, not model.population)
    if aligned.alignment.correlation < OTHER_BONES and not any_patient:
        raise InputError(
            f"The bones of {ct.source.name} do not match those of the model's first scan.",
            "Check that it is the same patient.",
            Option("population", "train across patients"),
        )
    outlines = [mesh.transformed(aligned.alignment.to_model) for mesh in (yield from _outlines(structures, ct))]
    return _observed(model, ct, structures, aligned, outlines)


def with_day(model: Model, observed: Observed) -> Steps[Model]:
    """The model with one more day or, for a scan that it has, with that day's contours replaced."""
    # The outlines find the organs. The image then has the last word on the tissue, so that slips land in the offsets.
    state, last = resting_state(model), OUTLINE_STIFFNESS if model.population else SLIPPING_STIFFNESS
    for stiffness, scales in ((OUTLINE_STIFFNESS, (0, 1)), (last, (2,))):
        guide = toward_outlines(model.template, observed.outlines, stiffness)
        steps = fit_regionally(model, observed.tissue, state, [guide], scales)
        for state in steps:
            yield Progress("Matching the template to the outlines", 0.6, state.cost)
    if not model.population:
        model = replace(model, patient_id=model.patient_id or observed.patient_id)
    return _recorded(model, observed, state.weights)


def _outlines(structures: Iterable[Structure], ct: Image) -> Steps[list[Mesh]]:
    outlines = []
    for structure in structures:
        yield Progress(f"Meshing {structure.name}", 0.1)
        outlines.append(even_surface(structure.region))
        if outlines[-1].volume_cc < 0.6 * structure.region.volume_cc or not structure.region.mask(ct.grid).any():
            raise InputError(f"{structure.name} on {ct.source.name} is too small or thin to model.", "Leave it out.")
    return outlines


def _observed(
    model: Model, ct: Image, structures: Sequence[Structure], aligned: AlignedScan, outlines: Sequence[Mesh]
) -> Observed:
    part, to_model = aligned.near(outlines), aligned.alignment.to_model
    bins = binned_intensities(part)
    day = Day(
        label="case" if model.population else ct.source.iso_date or ct.source.name,
        fingerprint=fingerprint(ct),
        notes=() if model.population else _notes(structures, outlines),
        weights=np.empty(0),
        offsets=np.empty(0),
        observations=(),
        volumes=np.array([mesh.volume_cc for mesh in outlines]),
        centroids=np.array([mesh.centroid for mesh in outlines]),
        shares_inside=shares_inside(outlines),
        gas_overhang=np.array(gas_overhang(part, outlines, model.template.organs)),
        rings=apply_affine(to_model, np.array([corresponding_rings(each.region, ct.grid) for each in structures])),
        histograms=np.array([histogram_inside(bins, mesh) for mesh in outlines]),
    )
    around, bladder = aligned.near([*outlines, *model.template.meshes]), model.template.bladder_among(outlines)
    tissue = soft_tissue(around, aligned, model.reference.bone_distance, bladder)
    return Observed(day, outlines, tissue, ct.source.patient_id)


def _recorded(model: Model, observed: Observed, weights: np.ndarray) -> Model:
    offsets = np.concatenate(list(map(offsets_to, observed.outlines, model.template.deformed(weights))))
    observations = tuple(
        patches.observe(image, weights, observed.tissue.covers)
        for patches, image in zip(model.template.patches, observed.tissue.pyramid, strict=True)
    )
    day = replace(observed.day, weights=weights, offsets=offsets.astype(np.float16), observations=observations)
    return model.with_day(day)


def _notes(structures: Sequence[Structure], outlines: Sequence[Mesh]) -> tuple[str, ...]:
    notes = [note for structure in structures for note in structure.notes]
    for structure, outline in zip(structures, outlines, strict=True):
        if (count := connected_components(outline.neighbour_mean)[0]) > 1:
            notes.append(
                f"{structure.name} has {count} separate surfaces. The regional method keeps the pieces of the first "
                "day; the global method keeps the largest loop of each slice."
            )
    return tuple(notes)

"""Training a model of any kind from a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapecontour import fusion
from shapecontour.core.checks import require_choice
from shapecontour.core.flags import Flag
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.errors import InputError, within
from shapecontour.fusion.pipeline import fused_by_default
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.linked.cases import LinkedCase
from shapecontour.linked.intensity import Densities, Neighbourhood
from shapecontour.linked.model import MODALITIES, LinkedModel, load_model
from shapecontour.linked.shapes import Aligned, ShapeModel
from shapecontour.unet.training import Recipe, learn_networks

FEWEST_SCANS_TO_ADAPT = 20
WHEN_LEARNED = f"That takes {FEWEST_SCANS_TO_ADAPT} scans or more, or the appearance 'adapted'."
APPEARANCES = ("auto", "shipped", "adapted", "own")


def trained(
    cases: Sequence[LinkedCase], kind: str, appearance: str | LinkedModel, recipe: Recipe | None
) -> Steps[LinkedModel]:
    fitted_on = MODALITIES[kind][0]
    scans = [(scan, gland.region) for scan, gland in (case.outlined(fitted_on) for case in cases) if scan and gland]
    if not scans:
        raise InputError("No case has an MRI, only outlines.", "Add the scans that they were drawn on.")
    source, learns = (None, False) if kind == "ct" else _appearance_source(appearance, len(scans))
    shapes_end = 0.05 if learns else 0.9
    shapes, flags = yield from portion(_shape_model(cases, kind), 0.0, shapes_end)
    yield Progress("Learning the intensities", shapes_end)
    densities = _densities(scans, fitted_on)
    networks = source.networks if source else None
    if learns:
        zoned = [
            (case.mri, case.mri_gland.region, case.transition_zone.region if case.transition_zone else None)
            for case in cases
            if case.mri and case.mri_gland
        ]
        networks = yield from portion(learn_networks(zoned, recipe, networks), shapes_end, 1.0)
    is_borrowed = source is not None and not learns
    return LinkedModel(kind, shapes, densities, networks, len(cases), len(scans), is_borrowed, flags)


def fused_case(case: LinkedCase) -> Steps[tuple[LinkedCase, tuple[Flag, ...]]]:
    """The case with its MRI outline carried onto its CT, and the reasons to check that fusion."""
    assert case.mri and case.ct and case.mri_gland
    with within(f"Case {case.name}:"):
        fused = yield from fused_by_default(case.mri, case.ct, case.planning_mri, case.landmarks, case.mri_gland.region)
        on_ct = fusion.carry_structure(case.mri_gland, fused.transform, case.ct)
    return replace(case, ct_gland=on_ct), tuple(flag.reworded(f"Case {case.name}: {flag}") for flag in fused.flags)


def _appearance_source(appearance: str | LinkedModel, scan_count: int) -> tuple[LinkedModel | None, bool]:
    """The model whose networks are the start, and whether they learn from the cohort."""
    if isinstance(appearance, LinkedModel):
        if appearance.networks is None:
            raise InputError("A model of the kind ct has no MRI appearance to build on.", "Choose another model.")
        return appearance, False
    require_choice(appearance, APPEARANCES, "source of appearance")
    if appearance == "auto":
        appearance = "shipped" if scan_count < FEWEST_SCANS_TO_ADAPT else "adapted"
    return None if appearance == "own" else load_model(), appearance != "shipped"


def _shape_model(cases: Sequence[LinkedCase], kind: str) -> Steps[tuple[ShapeModel, tuple[Flag, ...]]]:
    outlines: dict[str, list[Aligned]] = {modality: [] for modality in MODALITIES[kind]}
    flags: list[Flag] = []
    for done, case in enumerate(cases):
        start, end = done / len(cases), (done + 1) / len(cases)
        yield Progress("Aligning the outlines", start)
        if kind == "fused":
            case, fusion_flags = yield from portion(fused_case(case), start, end)
            flags += fusion_flags
        for modality, column in outlines.items():
            if gland := case.outlined(modality)[1]:
                column.append(Aligned.of(gland.region))
    return ShapeModel.of(outlines), tuple(flags)


def _densities(scans: Sequence[tuple[Image, Region]], modality: str) -> Densities:
    parts = [Neighbourhood.of(scan, outline.centroid, modality) for scan, outline in scans]
    masks = [outline.mask(part.image.grid) for part, (_, outline) in zip(parts, scans, strict=True)]
    return Densities.of(parts, masks, modality)

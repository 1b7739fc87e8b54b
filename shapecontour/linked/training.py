"""Training a model of any kind from a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapecontour import fusion
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.region import Region
from shapecontour.linked.cases import KINDS, LinkedCase, naming, require_usable
from shapecontour.linked.intensity import Densities, Neighbourhood
from shapecontour.linked.model import MODALITIES, LinkedModel, load_model
from shapecontour.linked.shapes import Aligned, ShapeModel
from shapecontour.unet.training import Recipe, learn_networks

FEWEST_CASES = 3
FEWEST_SCANS_FOR_OWN_APPEARANCE = 20
APPEARANCES = ("auto", "shipped", "own")


def train(
    cases: Sequence[LinkedCase],
    kind: str,
    *,
    appearance: str | LinkedModel = "auto",
    recipe: Recipe | None = None,
    allow_different_patient: bool = False,
) -> Steps[LinkedModel]:
    """Train a model of the kind `fused`, `expert`, `ct` or `mri`.

    The MRI appearance is learned from the cases (`own`, which takes minutes), or taken from the shipped model or the
    one given. `auto` learns it from 20 scans or more, and takes the shipped one for fewer.
    """
    _require_cohort(cases, kind, allow_different_patient)
    fitted_on = MODALITIES[kind][0]
    scans = [(scan, gland.region) for scan, gland in (case.outlined(fitted_on) for case in cases) if scan and gland]
    if not scans:
        raise InputError("No case has an MRI, only outlines. Add the scans that they were drawn on.")
    source = None if kind == "ct" else _appearance_source(appearance, len(scans))
    learns = kind != "ct" and source is None
    shapes_end = 0.05 if learns else 0.9
    shapes, flags = yield from portion(_shape_model(cases, kind, allow_different_patient), 0.0, shapes_end)
    yield Progress("Learning the intensities", shapes_end)
    densities = _densities(scans, fitted_on)
    networks = source.networks if source else None
    if learns:
        networks = yield from portion(learn_networks(scans, recipe or Recipe()), shapes_end, 1.0)
    return LinkedModel(kind, shapes, densities, networks, len(cases), len(scans), source is not None, flags)


def fused_case(case: LinkedCase, allow_different_patient: bool = False) -> Steps[tuple[LinkedCase, tuple[str, ...]]]:
    """The case with its MRI outline carried onto its CT, and the reasons to check that fusion."""
    assert case.mri and case.ct and case.mri_gland
    with naming(case.name):
        fused = yield from fusion.fuse(
            case.mri,
            case.ct,
            planning_mri=case.planning_mri,
            landmarks=case.landmarks,
            gland=case.mri_gland.region,
            allow_different_patient=allow_different_patient,
        )
        on_ct = fusion.carry_structure(case.mri_gland, fused.transform, case.ct)
    return replace(case, ct_gland=on_ct), tuple(f"Case {case.name}: {flag}" for flag in fused.flags)


def _require_cohort(cases: Sequence[LinkedCase], kind: str, allow_different_patient: bool) -> None:
    if kind not in KINDS:
        raise InputError(f"{kind} is not a kind of model. Choose one of {', '.join(KINDS)}.")
    for case in cases:
        require_usable(case, kind, allow_different_patient)
    if len(cases) < FEWEST_CASES:
        raise InputError(f"A shape model needs at least {FEWEST_CASES} patients, not {len(cases)}. Add more; 6 work.")


def _appearance_source(appearance: str | LinkedModel, scan_count: int) -> LinkedModel | None:
    if isinstance(appearance, LinkedModel):
        if appearance.networks is None:
            raise InputError("A model of the kind ct has no MRI appearance to build on. Choose another model.")
        return appearance
    if appearance not in APPEARANCES:
        raise InputError(f"{appearance} is not a source of appearance. Choose one of {', '.join(APPEARANCES)}.")
    is_small = scan_count < FEWEST_SCANS_FOR_OWN_APPEARANCE
    return load_model() if appearance == "shipped" or (appearance == "auto" and is_small) else None


def _shape_model(
    cases: Sequence[LinkedCase], kind: str, allow_different_patient: bool
) -> Steps[tuple[ShapeModel, tuple[str, ...]]]:
    outlines: dict[str, list[Aligned]] = {modality: [] for modality in MODALITIES[kind]}
    flags: list[str] = []
    for done, case in enumerate(cases):
        start, end = done / len(cases), (done + 1) / len(cases)
        yield Progress("Aligning the outlines", start)
        if kind == "fused":
            case, fusion_flags = yield from portion(fused_case(case, allow_different_patient), start, end)
            flags += fusion_flags
        for modality, column in outlines.items():
            if gland := case.outlined(modality)[1]:
                column.append(Aligned.of(gland.region))
    return ShapeModel.of(outlines), tuple(flags)


def _densities(scans: Sequence[tuple[Image, Region]], modality: str) -> Densities:
    parts = [Neighbourhood.of(scan, outline.centroid, modality) for scan, outline in scans]
    masks = [outline.mask(part.image.grid) for part, (_, outline) in zip(parts, scans, strict=True)]
    return Densities.of(parts, masks, modality)

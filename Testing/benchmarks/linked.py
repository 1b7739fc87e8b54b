"""The paper's experiment on simulated MRI-CT pairs, leaving one pair out, with each route from the MRI to the CT.

python -m Testing.benchmarks.linked --work DIR

A pair's MRI appearance comes from the fold model that never saw its gland. Results are scored against exact outlines.
"""

from dataclasses import dataclass, replace

from shapecontour import linked
from shapecontour.core.progress import run_steps
from shapecontour.geometry.measures import agreement
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow
from shapecontour.linked import CT, MRI
from shapecontour.linked.intensity import Densities, Neighbourhood
from shapecontour.linked.shapes import Aligned, ShapeModel
from shapecontour.linked.training import fused_case
from Testing.benchmarks.common import parser_for, print_table
from Testing.benchmarks.mri import MEASURES, summary
from Testing.benchmarks.mri_models import fold_model, fold_of
from Testing.benchmarks.pairs import held_out_pairs

FILES = {
    "mri": "diagnostic_mri.nii.gz",
    "mri_structures": "diagnostic_mask.nii.gz",
    "planning_mri": "planning_mri.nii.gz",
    "ct": "ct.nii.gz",
    "mri_landmarks": "planning_landmarks.mrk.json",
    "ct_landmarks": "ct_landmarks.mrk.json",
}


@dataclass
class Pair:
    """A case, with what training makes of it. That is worked out once, and not again for each pair left out."""

    case: linked.LinkedCase
    truth: object
    outlines: dict
    parts: dict

    @classmethod
    def read(cls, folder):
        row = CohortRow(folder.name.rpartition("_")[2], 0, **{column: folder / name for column, name in FILES.items()})
        case = linked.read_case(row, "fused")
        case = replace(case, ct_gland=Reading().gland(case.ct, folder / "ct_mask.nii.gz")[1])
        glands = {MRI: case.mri_gland, "expert": case.ct_gland, "fused": run_steps(fused_case(case))[0].ct_gland}
        parts = {}
        for modality in (MRI, CT):
            scan, gland = case.outlined(modality)
            part = Neighbourhood.of(scan, gland.region.centroid, modality)
            parts[modality] = part, gland.region.mask(part.image.grid)
        truth = Reading().gland(case.ct, folder / "ct_truth.nii.gz")[1].region
        return cls(case, truth, {name: Aligned.of(gland.region) for name, gland in glands.items()}, parts)


def models_from(pairs, appearance):
    def shapes(columns):
        return ShapeModel.of({side: [pair.outlines[name] for pair in pairs] for side, name in columns.items()})

    on_mri, on_ct = (Densities.of(*zip(*(pair.parts[side] for pair in pairs), strict=True), side) for side in (MRI, CT))
    models = {
        kind: replace(appearance, kind=kind, shapes=shapes({MRI: MRI, CT: kind}), densities=on_mri)
        for kind in ("fused", "expert")
    }
    return models | {
        "ct": replace(appearance, kind="ct", shapes=shapes({CT: "expert"}), densities=on_ct, networks=None)
    }


def contours(pair, models):
    """Each row of the table: its name, and its region on the MRI and on the CT."""
    case, centre = pair.case, pair.truth.centroid

    def segment(kind, *arguments, **options):
        return linked.segment(case.mri, case.ct, models[kind], *arguments, **options)

    def by_route(result, route):
        return replace(result.outcome.placement, route=route).on_ct(result.mri.region, result.outcome.fit.shape)

    fused = segment("fused")
    expert = segment("expert", transform=fused.transform)
    if fused.flags:
        print(f"{case.name} is flagged:", *fused.flags)
    yield "MRI result carried by fusion (default)", fused.mri.region, fused.ct.region
    yield "MRI result placed unchanged", None, by_route(fused, "unchanged")
    yield "Fused model, linked shape", fused.mri.region, by_route(fused, "linked")
    yield "Expert model, linked shape", expert.mri.region, by_route(expert, "linked")
    centres = {"mri_centre": case.mri_gland.region.centroid, "ct_centre": centre}
    for kind in ("fused", "expert"):
        published = segment(kind, "intensity", **centres)
        yield f"{kind.title()} model, `intensity`, true centres", published.mri.region, published.ct.region
    yield (
        "CT-only model, true centre",
        None,
        linked.segment(None, case.ct, models["ct"], ct_centre=centre).ct.region,
    )
    mean_shape = models["expert"].mean_shape
    yield "Mean shape, true centres", mean_shape(centres["mri_centre"]), mean_shape(centre, CT)


def report(folders, appearance_for):
    pairs, scores = [Pair.read(folder) for folder in folders], {}
    for pair in pairs:
        case = pair.case
        models = models_from([other for other in pairs if other is not pair], appearance_for(case))
        for name, on_mri, on_ct in contours(pair, models):
            mri_scores, ct_scores = scores.setdefault(name, ([], []))
            ct_scores.append(agreement(on_ct, pair.truth, case.ct.grid))
            mri_scores += [agreement(on_mri, case.mri_gland.region, case.mri.grid)] if on_mri else []
    for side, modality in enumerate((MRI, CT)):
        rows = [(name, *summary(columns[side])) for name, columns in scores.items() if columns[side]]
        print_table(f"On {modality}, {len(pairs)} simulated pairs", ("Contour", *MEASURES), rows)


def main(argv=None):
    parser = parser_for(__doc__)
    parser.add_argument("--thorough", action="store_true", help="train each fold as long as the shipped model")
    arguments = parser.parse_args(argv)
    work, is_thorough = arguments.work, arguments.thorough
    report(held_out_pairs(work), lambda case: fold_model(fold_of(case.name), work, is_thorough))


if __name__ == "__main__":
    main()

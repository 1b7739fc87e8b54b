"""The prostate on MRI: five-fold accuracy beside the baselines, hard and corrupted scans, flags and uncertainty.

python -m Testing.benchmarks.mri --work DIR [--thorough] [accuracy] [doubt]

The five models are trained on the first run and kept in DIR.
"""

import time
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from shapecontour import linked
from shapecontour.core.organs import ZONES
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.measures import agreement, dice
from shapecontour.linked.fitting import likeliest_surface
from Testing.benchmarks.common import parser_for, print_table
from Testing.benchmarks.mri_models import fold_model, fold_of, scans
from Testing.benchmarks.mri_variants import CORRUPTED, HARD

# Flag thresholds and the uncertainty's scale were set on the other folds.
REPORTED_FOLDS = (2, 3, 4)
MEASURES = ("Dice", "Lowest Dice", "HD95 (mm)", "Hausdorff (mm)", "Mean distance (mm)")
THIN_SHARE, POOR_ZONE_DICE = 0.1, 0.65
"""A peripheral zone is thin if it is under this share of its gland."""
UNCERTAINTY_BANDS_MM = (0, 0.75, 1, 1.5, 2.5, np.inf)


def summary(scores):
    overlaps = [score.dice for score in scores]
    distances = np.mean([(score.hd95_mm, score.hausdorff_mm, score.mean_surface_distance_mm) for score in scores], 0)
    return [f"{np.mean(overlaps):.3f} ± {np.std(overlaps, ddof=1):.3f}", f"{min(overlaps):.3f}", *distances.round(1)]


def contour(scan, model, *arguments, **options):
    return linked.segment(scan, None, model, *arguments, **options)


def accuracy(title, cases, model_for):
    """Prints the table, and returns the default method's results."""
    scores, results, seconds = {}, [], []
    for case in cases:
        model, truth = model_for(case), case.mri_gland.region
        started = time.process_time()
        results.append(contour(case.mri, model, zones=True))
        seconds.append(time.process_time() - started)
        found = {
            "`learned`: the networks, with the shape model as their prior": results[-1].mri.region,
            "The networks without that prior": likeliest_surface(results[-1].outcome.fit.prediction.log_odds),
            "The fitted model shape alone": results[-1].outcome.fit.shape,
            "`intensity`, from the true centre": contour(
                case.mri, model, "intensity", mri_centre=truth.centroid
            ).mri.region,
            "Mean shape at the true centre": model.mean_shape(truth.centroid),
        }
        for name, region in found.items():
            scores.setdefault(name, []).append(agreement(region, truth, case.mri.grid))
    print_table(title, ("Method", *MEASURES), [(name, *summary(column)) for name, column in scores.items()])
    each = zip(cases, next(iter(scores.values())), results, strict=True)
    print(
        *(f"{case.name} {score.dice:.3f}{' (flagged)' * bool(result.flags)}" for case, score, result in each), sep=", "
    )
    print(f"CPU seconds a scan: median {np.median(seconds):.2f}, most {max(seconds):.2f}\n")
    return results


def zones(cases, results):
    scores, baseline, flagged, shares = [], [], [], []
    for case, result in zip(cases, results, strict=True):
        grid = case.mri.grid
        gland, transition = (each.region.mask(grid) for each in (case.mri_gland, case.transition_zone))
        truths = [Voxels(gland & ~transition, grid), Voxels(transition, grid)]
        scores.append([agreement(result[name].region, truth, grid) for name, truth in zip(ZONES, truths, strict=True)])
        baseline.append([dice(result.to_numpy("Prostate"), truth.mask(grid)) for truth in truths])
        shares.append(1 - transition.sum() / gland.sum())
        flagged.append([bool(result[name].flags) for name in ZONES])
    columns = zip(ZONES, zip(*scores, strict=True), np.mean(baseline, 0), np.sum(flagged, 0), strict=True)
    rows = [(name, *summary(column), f"{whole:.3f}", count) for name, column, whole, count in columns]
    print_table("Zones", ("Zone", *MEASURES, "Dice of the whole gland in its place", "Flagged"), rows)
    overlaps, is_flagged = np.array([pair[0].dice for pair in scores]), np.array(flagged)[:, 0]
    is_thin, is_poor = np.array(shares) < THIN_SHARE, overlaps < POOR_ZONE_DICE
    groups = {"All": overlaps >= 0, "Thin": is_thin, "Not thin": ~is_thin, "Poor": is_poor, "Not poor": ~is_poor}
    rows = [
        (name, each.sum(), f"{overlaps[each].mean():.3f}", f"{np.median(overlaps[each]):.3f}", is_flagged[each].sum())
        for name, each in groups.items()
        if each.any()
    ]
    print_table("Peripheral zones", ("Zones", "Scans", "Mean Dice", "Median", "Flagged"), rows)


def uncertainty(cases, results):
    predicted = [result.mri.uncertainty for result in results]
    real = [
        KDTree(case.mri_gland.region.surface().vertices).query(result.mri.region.vertices)[0]
        for case, result in zip(cases, results, strict=True)
    ]
    within = np.mean([spearmanr(*pair).statistic for pair in zip(predicted, real, strict=True)])
    predicted, real = np.concatenate(predicted), np.concatenate(real)
    rows = []
    for low, high in pairwise(UNCERTAINTY_BANDS_MM):
        errors = real[(predicted >= low) & (predicted < high)]
        shares = f"{len(errors) / len(real):.0%}", f"{errors.mean():.1f}", f"{np.mean(errors > 3):.0%}"
        rows.append((f"{low} to {high}" if np.isfinite(high) else f"over {low}", *shares))
    print_table(
        "Uncertainty", ("Uncertainty (mm)", "Share of points", "Mean real error (mm)", "Off by over 3 mm"), rows
    )
    print(f"Rank correlation within a scan: {within:.2f}\n")


def trial(case, variant, model):
    """The Dice against the whole gland, and the result. A refusal gives 0 and None."""
    truth = case.mri_gland.region
    scan, outline = variant(case.mri, truth, np.random.default_rng(list(f"{case.name}{variant.__name__}".encode())))
    try:
        result = contour(scan, model)
    except InputError:
        return 0.0, None
    grid = case.mri.grid if outline is truth else scan.grid
    return dice(result.mri.region.mask(grid), outline.mask(grid)), result


def unchanged(scan, gland, rng):
    return scan, gland


def doubt(cases, model_for):
    rows, runs = [], []
    for name, variant in {"As scanned": unchanged, **HARD, **CORRUPTED}.items():
        trials = [trial(case, variant, model_for(case)) for case in cases]
        runs += [(overlap, result is None or bool(result.flags)) for overlap, result in trials]
        done = [(overlap, bool(result.flags)) for overlap, result in trials if result]
        mean = f"{np.mean([overlap for overlap, _ in done]):.3f}" if done else ""
        missed = sum(overlap < 0.75 and not flagged for overlap, flagged in done)
        rows.append((name, mean, len(trials) - len(done), sum(flagged for _, flagged in done), missed))
    print_table(
        "Hard and corrupted scans",
        (f"Scan ({len(cases)} each)", "Dice", "Refused", "Flagged", "Under 0.75, not flagged"),
        rows,
    )
    overlaps, caught = map(np.array, zip(*runs, strict=True))
    bands = {"Under 0.75, or refused": overlaps < 0.75, "0.75 to 0.88": (overlaps >= 0.75) & (overlaps <= 0.88)}
    bands["Over 0.88"] = overlaps > 0.88
    rows = [(name, band.sum(), f"{caught[band].sum()} ({caught[band].mean():.1%})") for name, band in bands.items()]
    print_table("Doubt", ("Dice", "Runs", "Flagged or refused"), rows)


def main(argv=None):
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "doubt"])
    parser.add_argument("--thorough", action="store_true", help="train each fold as long as the shipped model")
    arguments = parser.parse_args(argv)

    def model_for(case):
        return fold_model(fold_of(case.name), arguments.work, arguments.thorough)

    reported = [case for case in scans() if fold_of(case.name) in REPORTED_FOLDS]
    if "accuracy" in arguments.parts:
        results = dict(zip(scans(), accuracy("Five-fold cross-validation", scans(), model_for), strict=True))
        zones(scans(), results.values())
        uncertainty(reported, [results[case] for case in reported])
        accuracy("Endorectal scans of another hospital", scans("mri_endorectal"), lambda case: linked.load_model())
    if "doubt" in arguments.parts:
        doubt(reported, model_for)


if __name__ == "__main__":
    main()

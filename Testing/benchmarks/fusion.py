"""Target error, speed and review flags of MRI to CT fusion, on simulated pairs that nothing was tuned on."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.interpolate import RBFInterpolator

from shapecontour import fusion
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.measures import dice
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.images import read_image
from Testing.benchmarks.common import SHARED, as_written, parser_for, print_table
from Testing.benchmarks.fusion_trials import Pair, trials
from Testing.benchmarks.pairs import held_out_pairs

ELASTIX = {
    "Registration": "MultiResolutionRegistration",
    "Metric": "AdvancedMattesMutualInformation",
    "ImagePyramidSchedule": "4 4 1 2 2 1 1 1 1",
    "GridSpacingSchedule": "4 2 1",
    "AutomaticTransformInitialization": "true",
    "WriteResultImage": "false",
}
FAILED_MM = 5.0
BAD_DICE, GOOD_DICE = 0.75, 0.88
# Here a flag reports a fault of the scan, and is due however good the result.
FAULTY_SCANS = ("Hip implant with streaks", "Prone CT labelled supine", "CT ends inside the gland")


def elastix(moving, fixed):
    """Mutual information, rigid then B-spline, from the scans' centres aligned."""
    import itk

    images = []
    for scan in (fixed, moving):
        images.append(itk.image_from_array(scan.values.astype(np.float32)))
        images[-1].SetSpacing(scan.grid.spacing[::-1].tolist())
        images[-1].SetOrigin(scan.grid.origin.tolist())
    parameters = itk.ParameterObject.New()
    for name in ("rigid", "bspline"):
        stage = parameters.GetDefaultParameterMap(name, 3, 30.0)
        for key, value in ELASTIX.items():
            stage[key] = value.split()
        parameters.AddParameterMap(stage)
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=parameters)
    _, seconds = clocked(method.Update)
    transform = method.GetCombinationTransform()
    return lambda points: np.array([transform.TransformPoint(point) for point in points.tolist()]), seconds, False


def clocked(job):
    started = time.process_time(), time.perf_counter()
    result = job()
    return result, np.subtract((time.process_time(), time.perf_counter()), started)


def fused(mri, ct, **options):
    result, seconds = clocked(lambda: fusion.fuse(mri, ct, **options))
    return lambda points: fusion.to_mri(points, result.transform), seconds, bool(result.flags)


def runs(pair, with_elastix):
    """Yields (method, the MRI's targets, (map of CT points, CPU and wall seconds, whether flagged))."""
    marks, ct = (pair.planning_landmarks, pair.ct_landmarks), pair.ct
    planning, diagnostic = pair.planning_mri, pair.diagnostic_mri
    on_planning, on_diagnostic = pair.planning_targets.points, pair.diagnostic_targets.points
    offset, rigid = planning.grid.centre - ct.grid.centre, rigid_fit(marks[1].points, marks[0].points)
    plain = RBFInterpolator(marks[1].points, marks[0].points, kernel="linear", degree=1)
    yield "Scan centres aligned", on_planning, (lambda points: points + offset, None, False)
    yield "Rigid landmark fit", on_planning, (lambda points: apply_affine(rigid, points), None, False)
    yield "Plain 3D spline", on_planning, (plain, None, False)
    if with_elastix:
        yield "elastix", on_planning, elastix(planning, ct)
    fit, seconds = clocked(lambda: fusion.fit_spline(*marks))
    yield "Landmark drag (`fit_spline`)", on_planning, (fit.to_mri, seconds, bool(fit.flags))
    yield "2D splines", on_planning, fused(planning, ct, landmarks=marks, spline="2d")
    yield "Landmarks, refined", on_planning, fused(planning, ct, landmarks=marks)
    yield "Automatic", on_planning, fused(planning, ct)
    both = {"planning_mri": planning}
    yield "Both MRIs, published chain", on_diagnostic, fused(diagnostic, ct, **both, landmarks=marks, spline="2d")
    yield "Both MRIs, landmarks, refined", on_diagnostic, fused(diagnostic, ct, **both, landmarks=marks)
    yield "Both MRIs, automatic", on_diagnostic, fused(diagnostic, ct, **both)
    yield "Diagnostic MRI alone, automatic", on_diagnostic, fused(diagnostic, ct)


def accuracy(pairs, with_elastix=True):
    results = defaultdict(list)
    for pair in pairs:
        for method, targets, (to_mri, seconds, flagged) in runs(pair, with_elastix):
            results[method].append(
                (np.linalg.norm(to_mri(pair.ct_targets.points) - targets, axis=1).mean(), seconds, flagged)
            )
    rows = []
    for method, found in results.items():
        errors, seconds, flagged = zip(*found, strict=True)
        times = ["", ""] if seconds[0] is None else [f"{median:.3g}" for median in np.median(seconds, 0)]
        summary = [f"{measure(errors):.2f}" for measure in (np.mean, np.median, np.max)]
        rows.append([method, *summary, sum(error > FAILED_MM for error in errors), sum(flagged), *times])
    header = ["Method", "Mean (mm)", "Median", "Worst pair", "Pairs over 5 mm", "Flagged", "CPU s", "Wall s"]
    print_table(f"Target error on {len(pairs)} simulated pairs", header, rows)


def landmark_faults(pairs):
    rng, named = np.random.default_rng(0), defaultdict(list)
    for pair in pairs:
        mri, ct = pair.planning_landmarks, pair.ct_landmarks
        for at in range(len(mri.points)):
            other = (at + rng.integers(1, len(mri.points))) % len(mri.points)
            faults = {"Two pairs swapped": (mri.points[[other, at]], [at, other])}
            for slip in (10, 15, 20):
                direction = rng.normal(size=3)
                faults[f"One point {slip} mm off"] = mri.points[at] + slip * direction / np.linalg.norm(direction), [at]
            for name, (positions, wrong) in faults.items():
                points = mri.points.copy()
                points[wrong] = positions
                errors = fusion.fit_spline(replace(mri, points=points), ct).pairs
                found = {number for number, error in enumerate(errors) if error.problem}
                named[name].append((found >= set(wrong), bool(found - set(wrong))))
    rows = [[name, len(found), *(f"{share:.0%}" for share in np.mean(found, 0))] for name, found in named.items()]
    print_table("Faulty landmarks", ["Fault", "Runs", "Named", "A sound pair blamed"], rows)


def outcome(trial):
    """The Dice of the gland as written on the CT, and whether the user is warned. A refusal counts as Dice 0."""
    gland = trial.gland
    try:
        if trial.transform:
            result = fusion.review_transform(trial.transform, trial.mri, trial.ct, gland=gland)
        else:
            result = fusion.fuse(trial.mri, trial.ct, gland=gland, **trial.options)
    except InputError:
        return 0.0, True
    if trial.truth is None:
        return 0.0, bool(result.flags)
    carried = as_written(fusion.carry_region(gland, result.transform, trial.ct), trial.truth.grid, trial.ct)
    return dice(carried, trial.truth.values > 0), bool(result.flags)


def doubt(pairs):
    results = defaultdict(list)
    for number, pair in enumerate(pairs):
        others = pairs[number - 1], pairs[number - 2]
        for name, trial in trials(pair, *others, real_mri(pair), np.random.default_rng(number)):
            results[name].append(outcome(trial))
    everything = [run for found in results.values() for run in found]
    sound = [run for name, found in results.items() for run in found if name not in FAULTY_SCANS]
    rows = []
    for name, found in (results | {"All": everything, "All but implant, wrong header, cut gland": sound}).items():
        scores, flagged = map(np.array, zip(*found, strict=True))
        groups = (scores >= 0, scores < BAD_DICE, scores > GOOD_DICE)
        counts = [f"{flagged[group].sum()} of {group.sum()}" if group.any() else "" for group in groups]
        rows.append([name, f"{scores.mean():.3f}" if name in results and scores.any() else "", *counts])
    header = ["Case", "Mean Dice", "Flagged or refused", "Of those under 0.75", "Of those over 0.88"]
    print_table("Flags on simulated cases", header, rows)


def real_mri(pair):
    return SHARED / "data/mri" / pair.folder.name.rpartition("_")[2]


def real_scans(pairs):
    """No real pair is at hand, but another man's MRI should still land on the prostate of a whole CT, flagged."""
    ct, labels = (read_image(SHARED / "data" / name) for name in ("dicom/pelvis003", "pelvis/003/labels.nii.gz"))
    prostate, found = Voxels(labels.values == 1, labels.grid).centroid, []
    for folder in map(real_mri, pairs):
        mask = read_image(folder / "mask.nii.gz")
        to_mri, seconds, flagged = fused(read_image(folder / "t2.nii.gz"), ct)
        found.append(
            (np.linalg.norm(to_mri(prostate) - Voxels(mask.values > 0, mask.grid).centroid), seconds[0], flagged)
        )
    gaps, seconds, flagged = np.transpose(found)
    row = [len(found), f"{np.median(gaps):.0f}", f"{gaps.max():.0f}", int(flagged.sum()), f"{np.median(seconds):.1f}"]
    header = ["MRIs", "Median gap between glands (mm)", "Largest", "Flagged", "CPU s"]
    print_table("Real MRIs of other patients on a real 512 x 512 x 145 CT", header, [row])


def main(argv=None):
    parts = {part.__name__: part for part in (accuracy, landmark_faults, doubt, real_scans)}
    parser = parser_for(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--no-elastix", action="store_true", help="leave out the peer, which needs itk-elastix")
    arguments = parser.parse_args(argv)
    parts["accuracy"] = lambda pairs: accuracy(pairs, not arguments.no_elastix)
    pairs = [Pair(folder) for folder in held_out_pairs(arguments.work)]
    for name in arguments.parts:
        parts[name](pairs)


if __name__ == "__main__":
    main()

"""Hard and corrupted daily scans, simulated: accuracy, flags, and whether uncertainty follows error."""

from collections import defaultdict

import numpy as np
from scipy.stats import spearmanr

from shapecontour import distmatch
from shapecontour.errors import InputError
from shapecontour.geometry.measures import dice
from shapecontour.geometry.remeshing import even_surface
from Testing.benchmarks.common import as_written, parser_for, print_table
from Testing.benchmarks.courses import add_tuning_switch, treatments
from Testing.benchmarks.daily_variants import CORRUPTED, HARD, reconstructed_implant

BAD, GOOD = 0.8, 0.9
# Here a flag reports metal, a cut organ, a mirrored scan or an impossible organ, and is due however good the result.
FAULTY_SCANS = ("implant", "Short scan", "Mirrored", "shrunk", "aside", "Another")
ORDINARY = "Ordinary day"
BOX_MM = np.array([150, 115, 200])
"""Changed scans are first cut to this far around the prostate, which makes changing them quick."""


def trials(course, model, other_patient):
    """(Kind, scan, case, model). Each change is made to a CT of one pelvis and a cone-beam scan of the other."""
    scans = ("ct", "cbct") if course.grade == "typical" else ("cbct",)
    days = {(day, scan): course.exact(day, scan) for day in course.test_days for scan in scans}
    for (_, scan), case in days.items():
        yield ORDINARY, scan, case, model
    if course.grade != "typical":
        return
    rng = np.random.default_rng(course.seed)
    for number, (kind, make) in enumerate({**HARD, **CORRUPTED}.items()):
        day, scan = course.test_days[number // 2 % len(course.test_days)], scans[(number + int(course.pelvis)) % 2]
        yield kind, scan, make(boxed(days[day, scan]), rng, model.days[0].volumes[2]), model
    yield "Another patient", scan, other_patient.exact(day, scan), model
    planning, today = (reconstructed_implant(boxed(case), rng) for case in (course.drawn([0])[0], days[day, scan]))
    yield "Hip implant on the planning scan too", scan, today, distmatch.train([planning])


def boxed(case):
    corners = case.structures[0].region.centroid + np.array([-BOX_MM, BOX_MM])
    return distmatch.Case(case.image.crop(case.image.grid.box_around(corners)), case.structures)


def scored(case, model):
    """The result, or None if refused, and the Dice of each contour as it is written, against the whole organ."""
    try:
        result = distmatch.segment(case.image, model)
    except InputError:
        return None, [0.0] * len(case.structures)
    grids = [exact.region.field.grid.padded(30) for exact in case.structures]
    return result, [
        dice(as_written(found.region, grid, case.image), exact.region.mask(grid))
        for found, exact, grid in zip(result.structures, case.structures, grids, strict=True)
    ]


def point_errors(result, case):
    for found, exact in zip(result.structures, case.structures, strict=True):
        errors = np.abs(even_surface(exact.region).signed_distance(found.region.vertices[::10]))
        yield from zip(found.uncertainty[::10], errors, strict=True)


def main(argv=None):
    parser = parser_for(__doc__)
    add_tuning_switch(parser)
    every = treatments(parser.parse_args(argv))
    runs, points, models = defaultdict(list), defaultdict(list), {}
    for course in every:
        other = next(other for other in every if other.pelvis != course.pelvis)
        if course.pelvis not in models:
            models[course.pelvis] = distmatch.train(course.drawn([0]))
        for kind, scan, case, model in trials(course, models[course.pelvis], other):
            result, scores = scored(case, model)
            runs[kind].append((scan == "cbct", result is None or bool(result.flags), *scores))
            if kind == ORDINARY:
                points[scan] += point_errors(result, case)

    rows = []
    for kind, table in ((kind, np.array(listed)) for kind, listed in runs.items()):
        by_scan = [table[table[:, 0] == cone_beam, 2:] for cone_beam in (False, True)]
        means = [" / ".join(f"{mean:.2f}" for mean in own.mean(0)) if len(own) else "" for own in by_scan]
        unflagged = table[table[:, 1] == 0, 2:]
        lowest = f"{unflagged.min():.2f}" if len(unflagged) else ""
        rows.append([kind, *means, f"{table[:, 1].sum():.0f} of {len(table)}", lowest])
    header = ["Scan", "CT", "Cone-beam", "Flagged or refused", "Lowest Dice without a flag"]
    print_table("Mean Dice: prostate / rectum / bladder; a refusal counts as 0", header, rows)

    sound = [listed for kind, listed in runs.items() if not any(fault in kind for fault in FAULTY_SCANS)]
    columns = []
    for table in (np.concatenate(list(runs.values())), np.concatenate(sound)):
        doubted, lowest = table[:, 1], table[:, 2:].min(1)
        bands = (lowest < BAD, (lowest >= BAD) & (lowest <= GOOD), lowest > GOOD)
        columns.append([f"{doubted[band].sum():.0f} of {band.sum()}" for band in bands])
    header = ["Lowest Dice of the run", "Flagged or refused", "Without the scans that are flagged on purpose"]
    print_table("Doubt", header, zip((f"under {BAD}", "between", f"over {GOOD}"), *columns, strict=True))

    rows = []
    for scan, (stated, real) in ((scan, np.array(pairs).T) for scan, pairs in points.items()):
        fifths = np.array_split(np.argsort(stated), 5)
        cells = [" / ".join(f"{np.sqrt(np.mean(mm[fifth] ** 2)):.2f}" for mm in (stated, real)) for fifth in fifths]
        rows.append([scan, *cells, f"{spearmanr(stated, real)[0]:.2f}"])
    header = ["Scan", "Surest", "2", "3", "4", "Least sure", "Rank correlation"]
    print_table("Stated / real RMS error (mm) on ordinary days, by fifths", header, rows)


if __name__ == "__main__":
    main()

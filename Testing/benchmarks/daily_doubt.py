"""Hard and corrupted daily scans, simulated: accuracy, flags, and whether uncertainty follows error."""

from collections import defaultdict

import numpy as np
from scipy.stats import spearmanr

from shapecontour import distmatch
from shapecontour.errors import InputError
from shapecontour.geometry.measures import dice
from shapecontour.geometry.remeshing import even_surface
from Testing.benchmarks.common import as_written, parser_for, print_table
from Testing.benchmarks.courses import TEST_DAYS, add_tuning_switch, courses
from Testing.benchmarks.daily_variants import CORRUPTED, HARD, reconstructed_implant

ORDINARY = "Ordinary day"
BAD, GOOD = 0.75, 0.88
# Here a flag reports metal, a cut organ, a mirrored scan or an impossible organ, and is due however good the result.
FAULTY_SCANS = ("implant", "Short scan", "Mirrored", "shrunk")


def trials(course, other_patient):
    """(Kind, case, the models that have not seen it by their number of scans)."""
    rng, models = np.random.default_rng(course.seed), course.models()
    days = {day: course.exact(day) for day in range(1, 15)}
    for day, case in days.items():
        yield ORDINARY, case, models if day in TEST_DAYS else {1: models[1]}
    for number, (kind, make) in enumerate({**HARD, **CORRUPTED}.items()):
        yield kind, make(days[TEST_DAYS[(number + course.seed) % 5]], rng, models[1].days[0].volumes[2]), models
    last = TEST_DAYS[course.seed % 5]
    yield "Another patient", other_patient.exact(last), models
    planning, today = (reconstructed_implant(case, rng) for case in (course.drawn([0])[0], days[last]))
    yield "Hip implant on the planning scan too", today, {1: distmatch.train([planning])}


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
    every = courses(parser.parse_args(argv))
    runs, points = defaultdict(list), []
    for course in every:
        other = next(other for other in every if other.pelvis != course.pelvis)
        for kind, case, models in trials(course, other):
            for size, model in models.items():
                result, scores = scored(case, model)
                runs[kind].append((size, result is None or bool(result.flags), *scores))
                if kind == ORDINARY and len(models) == 2:
                    points += point_errors(result, case)

    rows = []
    for kind, table in ((kind, np.array(listed)) for kind, listed in runs.items()):
        by_size = [table[table[:, 0] == size, 2:] for size in (1, 10)]
        means = [" / ".join(f"{mean:.2f}" for mean in own.mean(0)) if len(own) else "" for own in by_size]
        unflagged = table[table[:, 1] == 0, 2:]
        rows.append(
            [
                kind,
                *means,
                f"{table[:, 1].sum():.0f} of {len(table)}",
                f"{unflagged.min():.2f}" if len(unflagged) else "",
            ]
        )
    header = ["Scan", "One scan", "Ten scans", "Flagged or refused", "Lowest Dice without a flag"]
    print_table("Mean Dice: prostate / rectum / bladder; a refusal counts as 0", header, rows)

    sound = [listed for kind, listed in runs.items() if not any(fault in kind for fault in FAULTY_SCANS)]
    columns = []
    for table in (np.concatenate(list(runs.values())), np.concatenate(sound)):
        doubted, lowest = table[:, 1], table[:, 2:].min(1)
        bands = (lowest < BAD, (lowest >= BAD) & (lowest <= GOOD), lowest > GOOD)
        columns.append([f"{doubted[band].sum():.0f} of {band.sum()} ({doubted[band].mean():.0%})" for band in bands])
    header = ["Lowest Dice of the run", "Flagged or refused", "Without implants, short, mirrored and shrunk"]
    print_table("Doubt", header, zip((f"under {BAD}", "between", f"over {GOOD}"), *columns, strict=True))

    stated, real = np.array(points).T
    fifths = np.array_split(np.argsort(stated), 5)
    rows = [
        [name, *(f"{np.sqrt(np.mean(mm[fifth] ** 2)):.2f}" for fifth in fifths)]
        for name, mm in (("Stated", stated), ("Real", real))
    ]
    title = f"Uncertainty on ordinary days, by fifths (rank correlation {spearmanr(stated, real)[0]:.2f})"
    print_table(title, ["RMS error (mm)", "Surest", "2", "3", "4", "Least sure"], rows)


if __name__ == "__main__":
    main()

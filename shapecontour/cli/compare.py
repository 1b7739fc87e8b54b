"""`shapecontour compare`."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from shapecontour.cli import options
from shapecontour.cli.report import Report, remarks, table

MEASURES = {
    "dice": ("Dice", 3),
    "surface_dice": ("Surface Dice", 3),
    "detection": ("Detection", 3),
    "false_alarm": ("False alarm", 3),
    "mean_surface_distance_mm": ("Mean surface distance (mm)", 2),
    "hd95_mm": ("HD95 (mm)", 2),
    "hausdorff_mm": ("Hausdorff (mm)", 2),
    "centroid_distance_mm": ("Centroid distance (mm)", 2),
    "median_ray_distance_mm": ("Median ray distance (mm)", 2),
    "volume_cc": ("Volume (cc)", 1),
    "reference_volume_cc": ("Reference volume (cc)", 1),
}
STRUCTURES_PER_TABLE = 4


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "compare", "Score structures against a reference, matched by name.", _compare
    )
    parser.add_argument("result", type=Path, metavar="RESULT", help="an RTSTRUCT, .seg.nrrd or label map")
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the structures to score against")
    parser.add_argument("--image", type=Path, help="measure on this scan's voxels")
    parser.add_argument(
        "--tolerance", type=_millimetres, default=2.0, metavar="MM", help="of the surface Dice (default: %(default)s)"
    )
    options.add_labels(parser)
    options.add_roi(parser)
    options.add_series(parser)
    options.add_patient_override(parser)


def _millimetres(text: str) -> float:
    if not 0 <= float(text) < 1000:
        raise argparse.ArgumentTypeError(f"{text} is not a distance from 0 to 1000 mm")
    return float(text)


def _compare(arguments: argparse.Namespace) -> Report:
    from shapecontour.io.comparison import compare_files

    paths = arguments.result, arguments.reference, arguments.image
    comparison = compare_files(*paths, **options.as_keywords(arguments, "result", "reference", "image", "progress"))
    scores = {
        score.name: {
            "result_name": score.result.name,
            "reference_name": score.reference.name,
            **asdict(score.agreement),
        }
        for score in comparison.scores
    }
    paragraphs = []
    for start in range(0, len(scores), STRUCTURES_PER_TABLE):
        shown = list(scores.values())[start : start + STRUCTURES_PER_TABLE]
        rows = [[side.title(), *(score[f"{side}_name"] for score in shown)] for side in ("result", "reference")]
        rows += [
            [title, *("-" if score[key] is None else f"{score[key]:.{digits}f}" for score in shown)]
            for key, (title, digits) in MEASURES.items()
        ]
        paragraphs.append(table(rows))
    unmatched = {"only_in_result": comparison.only_in_result, "only_in_reference": comparison.only_in_reference}
    lines = [f"{key.replace('_', ' ').capitalize()}: {', '.join(names)}" for key, names in unmatched.items() if names]
    lines += remarks(comparison.notes)
    data = {"structures": scores, **unmatched, "tolerance_mm": arguments.tolerance, "notes": comparison.notes}
    return Report(data, "\n\n".join(filter(None, [*paragraphs, "\n".join(lines)])))

"""Scoring one set of structures against another, matched by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapecontour.core.organs import PROSTATE, plain, standard_name
from shapecontour.core.patient import check_patient
from shapecontour.core.structure import Structure
from shapecontour.core.threads import computed_ahead
from shapecontour.errors import InputError, public
from shapecontour.geometry.contours import Contours, bounding_points, plane_directions
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.measures import SURFACE_DICE_TOLERANCE, Agreement, agreement
from shapecontour.geometry.region import Region
from shapecontour.io.images import Scan, read_image
from shapecontour.io.limits import require_voxel_count
from shapecontour.io.picking import (
    UNNAMED_PREFIX,
    Labels,
    Rois,
    closest_named,
    is_unnamed,
    not_found,
    one_structure,
    pick_structures,
)
from shapecontour.io.structure_file import LABEL_MAP, Outlines, StructureFile, open_structures
from shapecontour.io.structures import read_structures

FINEST_PIXEL_MM = 0.5
MOST_PIXELS_ACROSS = 400


@dataclass(frozen=True)
class Score:
    name: str
    result: Structure
    reference: Structure
    agreement: Agreement


@dataclass(frozen=True)
class Comparison:
    scores: tuple[Score, ...]
    only_in_result: tuple[str, ...]
    only_in_reference: tuple[str, ...]
    notes: tuple[str, ...] = ()


def match_structures(
    results: Sequence[Structure],
    references: Sequence[Structure],
    rois: Rois = (),
    where: tuple[str, str] = ("The result", "The reference"),
) -> dict[str, tuple[Structure, Structure]]:
    """Pairs by exact name, then in any case or spacing, then by synonym.

    Each of `rois` asks for one pair instead, as its two names in either order.
    """
    if rois:
        return {
            name: (_picked(results, (name, other), where[0]), _picked(references, (other, name), where[1]))
            for name, other in rois
        }
    pairs: dict[Structure, Structure] = {}
    for key in (str.strip, plain, lambda name: plain(standard_name(name))):
        free = [reference for reference in references if reference not in pairs.values()]
        for result in [result for result in results if result not in pairs]:
            found = [reference for reference in free if key(reference.name) == key(result.name)]
            if found:
                reference = _picked(found, (result.name,), where[1])
                rivals = [other for other in results if other not in pairs and key(other.name) == key(result.name)]
                if rivals and result is _picked(rivals, (reference.name,), where[0]):
                    pairs[result] = reference
                    free.remove(reference)
    filled = [
        result
        for result in results
        if result in pairs and not (result.region.is_empty and pairs[result].region.is_empty)
    ]
    standard = [standard_name(result.name) for result in filled]
    return {
        name if standard.count(name) == 1 else result.name: (result, pairs[result])
        for name, result in zip(standard, filled, strict=True)
    }


@public
def compare_structures(
    results: Iterable[Structure],
    references: Iterable[Structure],
    grid: Grid | None = None,
    rois: Rois = (),
    tolerance: float = SURFACE_DICE_TOLERANCE,
    where: tuple[str, str] = ("The result", "The reference"),
) -> Comparison:
    """Every measure for each matched pair, on `grid` or, without one, on voxels that suit the pair."""
    results, references = list(results), list(references)
    pairs = match_structures(results, references, rois, where)
    if not pairs:
        side = 0 if is_unnamed(results) else 1
        cause = f"{where[0]} and {where[1]} have no structure name in common. Look at {where[side]}."
        raise not_found(cause, (results, references)[side], results[0].name if side and results else PROSTATE.name)
    scores = list(computed_ahead(lambda name: _score(name, *pairs[name], grid, tolerance, where), pairs))
    notes = [note for score in scores for note in _notes_on(score, is_on_image=grid is not None)]
    used = {structure for pair in pairs.values() for structure in pair}
    left = [tuple(s.name for s in side if s not in used and not s.region.is_empty) for side in (results, references)]
    return Comparison(tuple(scores), left[0], left[1], tuple(dict.fromkeys(notes)))


@public
def compare_files(
    result_path: Outlines,
    reference_path: Outlines,
    image_path: Scan | None = None,
    *,
    labels: Labels = None,
    rois: Rois = (),
    series: str | None = None,
    tolerance: float = SURFACE_DICE_TOLERANCE,
    allow_different_patient: bool = False,
) -> Comparison:
    """Score two sets of structures, as `compare_structures` does. `tolerance` is the surface Dice's, in millimetres."""
    result, reference = open_structures(result_path), open_structures(reference_path)
    where = (result.source.name, reference.source.name)
    check_patient([result.source, reference.source], allow_different_patient)
    frames = [file.contours.frames_of_reference if file.contours else set() for file in (result, reference)]
    if all(frames) and frames[0].isdisjoint(frames[1]):
        raise InputError(
            f"{where[0]} has another frame of reference than {where[1]}.", "Choose two sets drawn on one scan."
        )
    drawn_on = reference.references or result.references
    image = read_image(image_path, series, preferred=drawn_on, pixels=False) if image_path is not None else None
    slices = image or reference.voxels or result.voxels
    results, references = (
        read_structures(file, slices, labels, allow_different_patient=allow_different_patient)
        for file in (result, reference)
    )
    notes: list[str] = []
    if not labels and not any(name.startswith(UNNAMED_PREFIX) for roi in rois for name in roi):
        by_value = is_unnamed(results) and any(s.name == results[0].name != f"{UNNAMED_PREFIX}1" for s in references)
        if not by_value:
            references = _as_one_structure(reference, references, results, rois, notes)
        if not is_unnamed(references):
            results = _as_one_structure(result, results, references, rois, notes)
    comparison = compare_structures(results, references, image.grid if image else None, rois, tolerance, where)
    return replace(comparison, notes=(*notes, *comparison.notes))


def _score(
    name: str, result: Structure, reference: Structure, grid: Grid | None, tolerance: float, where: tuple[str, str]
) -> Score:
    regions = [region for region in (reference.region, result.region) if not region.is_empty]
    if not regions:
        raise InputError(f"{name} is empty in both {where[0]} and {where[1]}.", "Pick another structure.")
    points = np.concatenate([bounding_points(region) for region in regions])
    voxels = grid.crop(grid.box_around(points)) if grid else _own_grid(regions, points, name)
    measured = agreement(result.region, reference.region, voxels, tolerance) if min(voxels.shape) else None
    if not measured or not (measured.volume_cc or measured.reference_volume_cc):
        raise InputError(f"{name} covers no voxel of the image.", "Choose the scan that it was drawn on.")
    return Score(name, result, reference, measured)


def _notes_on(score: Score, is_on_image: bool) -> Iterator[str]:
    measured_cc = score.agreement.volume_cc + score.agreement.reference_volume_cc
    if is_on_image and measured_cc < 0.95 * (score.result.volume_cc + score.reference.volume_cc):
        yield f"{score.name}: only the part that the image's voxels cover was compared."
    if score.reference.is_unedited:
        yield f"{score.name}: the reference is an unedited result of ShapeContour, so this is not accuracy."
    yield from (*score.result.notes, *score.reference.notes)


def _as_one_structure(
    file: StructureFile, own: list[Structure], others: Sequence[Structure], rois: Rois, notes: list[str]
) -> list[Structure]:
    """If the comparison is about one structure, every non-zero value of a plain label map belongs to it."""
    names = [name for name, _ in rois] or [other.name for other in others if not other.region.is_empty]
    if file.format != LABEL_MAP or len(names) != 1:
        return own
    if len(own) > 1:
        notes.append(f"All {len(own)} values of {file.path} count as one structure, since none is named.")
    return [
        replace(one_structure(own, file.source.name), name=names[0]) if own else Structure(names[0], Contours.empty())
    ]


def _picked(structures: Sequence[Structure], names: Sequence[str], where: str) -> Structure:
    """The one structure that goes by the first of `names` that any has: exactly if possible, else loosely."""
    own = {structure.name for structure in structures}
    present = [name for name in names if name in own] + [name for name in names if closest_named(structures, name)]
    name = (present or names)[0]
    return pick_structures(structures, [(name.strip(), name)], where)[name.strip()]


def _own_grid(regions: Sequence[Region], points: np.ndarray, name: str) -> Grid:
    """A label map's own voxels, else fine pixels on the drawn planes, continued until they cover both regions."""
    lattices = [region.field.grid for region in regions if isinstance(region, LevelSet)]
    pixel = max(FINEST_PIXEL_MM, np.ptp(points, axis=0).max() / MOST_PIXELS_ACROSS)
    for region in regions:
        if isinstance(region, Contours):
            steps = np.array([[np.diff(region.bounds).min()], [pixel], [pixel]])
            # Off round numbers, where drawn contours often run exactly through the voxel centres.
            directions = plane_directions(region.normal)
            origin = np.array([region.heights[0], 0.137, 0.137]) @ directions
            lattices.append(Grid((1, 1, 1), origin, directions * steps))
    grid = (lattices[0] if lattices else Grid.covering(points, pixel)).spanning(points)
    require_voxel_count(grid.shape, f"The box around both outlines of {name}")
    return grid

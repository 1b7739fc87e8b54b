from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from shapecontour import distmatch
from shapecontour.core.structure import Structure
from shapecontour.distmatch.summary import shift_in_words
from shapecontour.geometry.crossing import crossing_triangles
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, Voxels, distance_map
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid


def contoured(image, model):
    return distmatch.segment(image, model)


def fine_masks(structures):
    grid = Grid.covering(np.concatenate([each.region.surface().vertices for each in structures]), 0.7)
    return [each.region.mask(grid) for each in structures]


def test_a_new_day_is_contoured_far_better_than_by_the_mean_shape(today, model, result, scores):
    assert min(scores(result)) > 0.96
    assert min(scores(distmatch.segment(today.image, model, "mean"))) < 0.88
    assert result.flags == ()


def test_the_planning_scan_alone_is_enough(today, planning_model, scores):
    assert min(scores(contoured(today.image, planning_model))) > 0.94


def test_the_same_input_gives_the_same_output(today, model, result):
    for first, second in zip(result.structures, contoured(today.image, model).structures, strict=True):
        assert np.array_equal(first.region.vertices, second.region.vertices)


def test_organs_stay_apart_and_no_surface_crosses_itself(result):
    assert not any((first & second).any() for first, second in combinations(fine_masks(result.structures), 2))
    assert not any(len(crossing_triangles(each.region)) for each in result.structures)


def test_every_step_can_be_drawn_where_the_organs_are(today, model, result):
    steps = []
    distmatch.segment(today.image, model, progress=steps.append)
    assert [step.fraction for step in steps] == sorted(step.fraction for step in steps)
    assert np.allclose(steps[-1].surfaces["Bladder"].centroid, result.structures[2].region.centroid, atol=0.3)


def test_the_order_of_the_voxels_does_not_matter(today, model, scores):
    turned = today.image.crop((slice(None, None, -1), slice(None, None, -1), slice(None)))
    order = [1, 2, 0]
    values = np.ascontiguousarray(turned.values.transpose(order))
    image = Image(values, Grid(values.shape, turned.grid.origin, turned.grid.axes[order]))
    assert min(scores(contoured(image, model))) > 0.96


def test_shifts_are_relative_to_bone_and_in_anatomical_words(days, today, model, result):
    to_model = np.linalg.inv(result.fit.to_scan)
    for planned, exact in zip(days[0].structures, today.structures, strict=True):
        moved = exact.region.surface().transformed(to_model).centroid - planned.region.centroid
        # Along its length the rectum is placed by its flat ends alone, which are known to half a slice.
        assert np.allclose(result.shifts[exact.name], moved, atol=(0.8, 0.8, 1.5 if exact.name == "Rectum" else 0.8))
    assert shift_in_words(np.array([1.0, -2, 3])) == "1.0 mm left, 2.0 mm anterior, 3.0 mm superior"
    assert "not a couch correction" in distmatch.summarise(result)["shift_note"]


def test_moving_the_whole_patient_is_no_shift(days, planning_model):
    image = days[0].image
    moved = replace(image, grid=replace(image.grid, origin=image.grid.origin + np.array([40, -25, 300])))
    assert np.abs(list(contoured(moved, planning_model).shifts.values())).max() < 0.4


def test_margins_stay_nested_and_paired_or_bony_structures_follow_their_tissue(days, today):
    def with_more(case):
        image, gland = case.image, case.structures[0].region
        distance = distance_map(gland.mask(image.grid), image.grid.spacing)
        margins = [Structure(name, LevelSet(Image(distance - mm, image.grid))) for name, mm in (("CTV", 1), ("PTV", 7))]
        lobes = [
            ellipsoid(gland.centroid + np.array([side * 17, 20, 16]), (7, 5, 6)).mask(image.grid) for side in (-1, 1)
        ]
        vesicles = lobes[0] | lobes[1]
        pieces, _ = ndimage.label(image.values > 130)
        sacrum = pieces == image.with_values(pieces).sample(gland.centroid + np.array([0, 70, 42]), order=0)
        painted = image.with_values(np.where(vesicles, np.int16(45), image.values))
        others = [
            Structure("Seminal vesicles", Voxels(vesicles, image.grid)),
            Structure("Sacrum", Voxels(sacrum, image.grid)),
        ]
        return distmatch.Case(painted, [case.structures[0], *margins, *others])

    image, exact = with_more(today)
    found = contoured(image, distmatch.train([with_more(days[0])])).structures
    prostate, ctv, ptv = fine_masks(found[:3])
    assert not (prostate & ~ctv).any()
    assert not (ctv & ~ptv).any()
    overlaps = [dice(a.region.mask(image.grid), b.region.mask(image.grid)) for a, b in zip(found, exact, strict=True)]
    assert (np.array(overlaps) > [0.94, 0.94, 0.94, 0.75, 0.92]).all(), overlaps


@pytest.mark.parametrize(("organ", "hounsfield"), [(2, 350), (1, -950)], ids=["contrast", "gas"])
def test_an_organs_contents_may_change(organ, hounsfield, today, model, scores):
    inside = ndimage.binary_erosion(today.structures[organ].region.mask(today.image.grid), np.ones((1, 3, 3)), 2)
    image = today.image.with_values(np.where(inside, hounsfield, today.image.values))
    assert min(scores(contoured(image, model))) > 0.93


def test_contrast_on_the_planning_scan_alone_does_no_harm(days, today, scores):
    image, structures = days[0]
    inside = ndimage.binary_erosion(structures[2].region.mask(image.grid), np.ones((1, 3, 3)), 2)
    model = distmatch.train([distmatch.Case(image.with_values(np.where(inside, 400, image.values)), structures)])
    found = contoured(today.image, model)
    assert min(scores(found)) > 0.92
    assert found.flags == ()


def test_shading_and_shifted_intensities_do_no_harm(today, model, scores):
    x, y, _ = np.moveaxis(today.image.grid.points() - today.image.grid.centre, -1, 0)
    shaded = today.image.with_values(0.85 * today.image.values - 70 + 0.3 * x + (x**2 + y**2) / 200)
    assert min(scores(contoured(shaded, model))) > 0.95


def test_a_correction_passes_through_the_points_and_can_be_undone(result):
    gland = result.structures[0].region
    chosen = [gland.vertices[:, 0].argmax(), gland.vertices[:, 2].argmax()]
    points = gland.vertices[chosen] + gland.normals[chosen] * [[5], [3]]
    corrected = distmatch.correct(result, {"Prostate": points})
    assert np.abs(corrected.structures[0].region.signed_distance(points)).max() < 0.6
    assert [each.corrected for each in corrected.structures] == [True, False, False]
    assert not any((first & second).any() for first, second in combinations(fine_masks(corrected.structures), 2))
    undone = distmatch.correct(corrected, {})
    assert np.array_equal(undone.structures[0].region.vertices, gland.vertices)


@pytest.mark.parametrize("off_surface", [0, 4])
def test_a_correction_is_local(off_surface, result):
    gland = result.structures[0].region
    chosen = gland.vertices[:, 0].argmax()
    point = gland.vertices[chosen] + off_surface * gland.normals[chosen]
    corrected = distmatch.correct(result, {"Prostate": [point]})
    for before, after in zip(result.structures, corrected.structures, strict=True):
        moves = np.linalg.norm(after.region.vertices - before.region.vertices, axis=1)
        assert moves[np.linalg.norm(before.region.vertices - point, axis=1) > 8 * off_surface].max() < 0.05


def test_uncertainty_is_highest_where_the_edge_was_erased(today, model):
    gland = today.structures[0].region
    side = gland.centroid + np.array([23, 0, 0])
    erased = ellipsoid(side, 14).mask(today.image.grid)
    found = contoured(today.image.with_values(np.where(erased, 50, today.image.values)), model).structures[0]
    there = np.linalg.norm(found.region.vertices - side, axis=1) < 8
    assert found.uncertainty[there].mean() > 2 * np.median(found.uncertainty)


def test_the_rectum_takes_in_gas_that_presses_into_the_prostate(today, model):
    gland, grid = today.structures[0].region, today.image.grid
    pocket = ellipsoid(gland.centroid + np.array([0, 24, 0]), (9, 13, 10)).mask(grid)
    found = contoured(today.image.with_values(np.where(pocket, -950, today.image.values)), model)
    assert found.structures[1].region.mask(grid)[pocket].mean() > 0.95
    assert found.structures[0].region.mask(grid)[pocket].sum() < gland.mask(grid)[pocket].sum() / 4

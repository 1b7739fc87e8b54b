import inspect

import numpy as np
import pytest
import SimpleITK as sitk

import shapecontour as sc
from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.structure_file import open_structures
from shapecontour.phantom.course import phantom_day
from shapecontour.phantom.pair import PhantomPair


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    days = [tuple(map(str, write_phantom_day(day, folder))) for day in (0, 1)]
    sc.distmatch.train(days[:1]).save(str(folder / "patient.model"))
    return days[1][0], str(folder / "patient.model")


@pytest.fixture(scope="module")
def result(files):
    return sc.distmatch.segment(*files)


def test_a_path_and_a_simpleitk_image_give_the_same_result(files, result):
    stages = []
    other = sc.distmatch.segment(sc.read_image(files[0]).to_sitk(), files[1], progress=stages.append)
    assert np.array_equal(other.to_numpy(), result.to_numpy())
    assert str(stages[0]) == "  0% Aligning on bone"


def test_a_result_is_indexed_by_synonym_and_prints_briefly(result):
    assert result["prostata"] is result.structures[0]
    assert result["Prostate"].volume_cc == pytest.approx(phantom_day(1).structures[0].volume_cc, rel=0.05)
    assert "Femur" not in result
    assert max(len(repr(each)) for each in (result, result["Rectum"], result.image, result.fit.model)) < 100


def test_masks_lie_on_the_scan(result):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(result.to_sitk(labels={"Bladder": 7}))
    assert shapes.GetCentroid(7) == pytest.approx(result["Bladder"].centroid, abs=0.3)
    assert np.array_equal(sitk.GetArrayFromImage(result.to_sitk("Rectum")), result.to_numpy("Rectum"))


def test_flags_are_written_without_being_asked_for(files, tmp_path):
    unfitted = sc.distmatch.segment(*files, "mean")
    unfitted.save(tmp_path / "a.dcm")
    sc.write_structures([unfitted["Rectum"]], unfitted.image, tmp_path / "b.dcm")
    for name in ("a.dcm", "b.dcm"):
        assert [flag.code for flag in open_structures(tmp_path / name).flags] == ["not-fitted"]


def test_a_model_learns_from_simpleitk_images(result):
    labels = {"Prostate": 1, "Rectum": 2, "Bladder": 3}
    assert sc.distmatch.train([(result.image.to_sitk(), result.to_sitk())], labels=labels).names == list(labels)


def test_the_mri_job_takes_simpleitk_images_too(tmp_path):
    pair = PhantomPair()
    gland = sc.linked.segment(mri=pair.mri.to_sitk(), ct=pair.ct.to_sitk())
    assert gland["Prostate"].centroid == pytest.approx(pair.ct_gland.centroid, abs=2.5)
    assert gland.on_mri["Prostate"].centroid == pytest.approx(pair.mri_gland.centroid, abs=2.5)
    gland.save(tmp_path / "ct.nrrd")
    assert sitk.ReadImage(str(tmp_path / "ct.nrrd")).GetSize() == pair.ct.grid.shape[::-1]


def test_every_job_documents_itself_and_takes_progress():
    jobs = (sc.distmatch.train, sc.distmatch.correct, sc.linked.correct, sc.fusion.fuse_files, sc.study.batch)
    assert all(job.__doc__ and "progress" in inspect.signature(job).parameters for job in jobs)


def test_saving_never_replaces_what_a_model_was_trained_from(files, result, tmp_path):
    result.save(drawn := tmp_path / "drawn.seg.nrrd")
    model = sc.distmatch.train([(files[0], drawn)], add_to=files[1], allow_flagged=True)
    again = sc.distmatch.segment(result.image, model, "mean")
    for save, path in ((model.save, files[1]), (model.save, drawn), (again.save, drawn)):
        with pytest.raises(sc.InputError, match="one of the inputs"):
            save(path, overwrite=True)

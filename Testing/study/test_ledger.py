import shutil

import pytest
import SimpleITK as sitk

from shapecontour.core.progress import Progress, run_steps
from shapecontour.errors import InputError
from shapecontour.study.ledger import Item, write_beside


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source.txt").write_text("first")
    return tmp_path / "source.txt"


def copying(source, outputs=("a",), watched=None):
    def make(folder):
        yield Progress("Copying", 0.5)
        for name in outputs:
            shutil.copy(source, folder / name)
        return {"flags": ["look"]}

    return Item(source.parent, outputs, {"source": watched or source}, "", make)


def status(job, overwrite=False):
    return run_steps(job.run(overwrite))[0]


def test_a_kept_result_keeps_its_flags(source):
    assert [run_steps(copying(source).run(False)) for _ in range(2)][1] == ("unchanged", {"flags": ["look"]})


def test_an_edit_is_kept_while_a_lost_output_is_made_again(source, tmp_path):
    job = copying(source, ("a", "b"))
    status(job)
    (tmp_path / "a").write_text("edited")
    (tmp_path / "b").unlink()
    assert status(job) == "edited"
    assert [(tmp_path / name).read_text("utf-8") for name in "ab"] == ["edited", "first"]


def test_an_edit_of_an_outdated_result_gives_way_only_to_overwrite(source, tmp_path):
    status(copying(source))
    (tmp_path / "a").write_text("edited")
    source.write_text("second")
    with pytest.raises(InputError, match="has been edited"):
        status(copying(source))
    assert (tmp_path / "a").read_text("utf-8") == "edited"
    assert status(copying(source), overwrite=True) == "done"
    assert (tmp_path / "a").read_text("utf-8") == "second"


def test_an_edit_made_while_the_job_runs_is_kept(source, tmp_path):
    status(copying(source))
    source.write_text("second")
    with pytest.raises(InputError, match="has been edited"):
        run_steps(copying(source).run(False), lambda step: step.fraction and (tmp_path / "a").write_text("edited"))
    assert (tmp_path / "a").read_text("utf-8") == "edited"


def test_a_file_without_a_sound_record_is_not_ours(source, tmp_path):
    status(copying(source))
    (tmp_path / ".shapecontour/a.json").write_text("{")
    with pytest.raises(InputError, match="was not written by batch"):
        status(copying(source))


def test_a_crash_between_record_and_output_is_not_taken_for_done(source, tmp_path):
    status(copying(source))
    source.write_text("second")
    status(copying(source))
    (tmp_path / "a").write_text("first")
    assert status(copying(source)) == "done"
    assert (tmp_path / "a").read_text("utf-8") == "second"


@pytest.mark.parametrize("by_one_slice", [False, True])
def test_a_series_that_loses_a_slice_has_changed(source, days, tmp_path, by_one_slice):
    series = shutil.copytree(days[3]["ct"], tmp_path / "series")
    first, *_, last = sorted(series.iterdir())
    job = copying(source, watched=first if by_one_slice else series)
    assert [status(job), status(job)] == ["done", "unchanged"]
    last.unlink()
    assert status(job) == "done"


def test_a_header_whose_voxel_file_changes_has_changed(source, tmp_path):
    job = copying(source, watched=tmp_path / "scan.mhd")
    for value in (1, 2):
        sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkInt16) + value, tmp_path / "scan.mhd")
        assert [status(job), status(job)] == ["done", "unchanged"]


def test_an_edited_summary_is_left_and_the_next_name_is_reused(tmp_path):
    path = tmp_path / "summary.csv"
    assert [write_beside(content, path, False, ()) for content in (b"1", b"2")] == [path, path]
    path.write_text("my remarks")
    assert [write_beside(content, path, False, ()).name for content in (b"3", b"4")] == ["summary-2.csv"] * 2
    assert write_beside(b"5", path, True, [path.resolve()]).name == "summary-2.csv"
    assert path.read_text("utf-8") == "my remarks"

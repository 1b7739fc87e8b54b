import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapecontour as sc
from shapecontour.core.flags import Flag, as_flags
from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.structure_file import open_structures
from shapecontour.phantom.course import phantom_day

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    return write_phantom_day(0, tmp_path_factory.mktemp("clinic"))


def parts(flags):
    return [(flag.code, flag.structure) for flag in flags]


@given(st.text(min_size=1), st.text())
def test_a_flag_survives_its_stored_text_and_a_worker_process(sentence, structure):
    flag = Flag("poor-match", sentence, structure)
    for back in (*as_flags([flag.stored]), pickle.loads(pickle.dumps(flag))):
        assert (back, back.code, back.structure) == (sentence, "poor-match", structure)


def test_a_sentence_from_an_earlier_release_is_still_a_flag():
    assert parts(as_flags(["Rectum matches the scan poorly."])) == [("unspecified", "")]


@pytest.mark.parametrize("ending", [".dcm", ".seg.nrrd", ".nrrd"])
def test_every_code_survives_a_file_however_long_the_sentences(clinic, tmp_path, ending):
    flags = [Flag(f"code-{n}", f"CHECK: number {n} | {'long ' * 40}.", "Rectum" if n % 2 else "") for n in range(12)]
    sc.write_structures(phantom_day(0).structures, sc.read_image(clinic[0]), tmp_path / f"a{ending}", flags=flags)
    assert parts(open_structures(tmp_path / f"a{ending}").flags) == parts(flags)


def test_the_manual_explains_every_code():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "shapecontour").rglob("*.py"))
    codes, manual = set(re.findall(r'Flag\(\s*"([a-z0-9-]+)"', source)), (ROOT / "docs/flags.md").read_text("utf-8")
    assert len(codes) > 20
    assert [code for code in codes if f"`{code}`" not in manual] == []


def test_a_refusal_names_an_option_only_where_it_exists(command, tmp_path):
    for day in (0, 1):
        write_phantom_day(day, tmp_path / "two")
    out = ("--out", tmp_path / "out.nrrd")
    assert "give --mri-series 1." in command("lssm", "segment", "--mri", tmp_path / "two", *out)["error"]
    sc.convert(tmp_path / "two/day0/contours.dcm", tmp_path / "two", tmp_path / "a.seg.nrrd")
    case = (tmp_path / "two", tmp_path / "a.seg.nrrd")
    refusal = command("distmatch", "train", "--case", *case, *out)["error"]
    assert refusal.endswith("Put the one that you need in a folder of its own.")
    with pytest.raises(sc.InputError, match=r"of its own\.$"):
        sc.distmatch.train([case])
    with pytest.raises(sc.InputError, match=r"pass series='1'\.$"):
        sc.read_image(tmp_path / "two")


def test_only_the_command_speaks_of_its_options():
    files = [path for path in (ROOT / "shapecontour").rglob("*.py") if "cli" not in path.parts]
    files.remove(ROOT / "shapecontour/scene/sending.py")  # Its options are storescu's.
    options = {found for path in files for found in re.findall(r"(?<!-)--[a-z][a-z-]+", path.read_text("utf-8"))}
    assert options <= {"--json", "--help"}

import json
import re

import pytest
from cmake_lists import CHECKOUT, FOLDERS, up_to_date
from PIL import Image


@pytest.mark.parametrize("name", FOLDERS)
def test_cmake_lists_every_file_of_the_extension_and_no_other(name):
    written = (CHECKOUT / name / "CMakeLists.txt").read_text("utf-8")
    assert written == up_to_date(CHECKOUT / name), "run: python Testing/cmake_lists.py"
    assert f"add_subdirectory({name})" in (CHECKOUT / "CMakeLists.txt").read_text("utf-8")


def test_the_catalogue_entry_has_its_fields_icon_and_screenshot():
    assert {"$schema", "category", "scm_url"} <= set(
        json.loads((CHECKOUT / "Resources/ShapeContour.json").read_text("utf-8"))
    )
    named = dict(
        re.findall(r'set\(EXTENSION_(\w+) ".*?(Resources/\S+)"\)', (CHECKOUT / "CMakeLists.txt").read_text("utf-8"))
    )
    assert Image.open(CHECKOUT / named["ICONURL"]).size == (128, 128)
    assert Image.open(CHECKOUT / named["SCREENSHOTURLS"]).width > 800

"""The file lists of the extension's CMakeLists.txt. `python Testing/cmake_lists.py` brings them up to date."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDERS = ("shapecontour", "DistMatchSeg", "LinkedSSM")


def up_to_date(folder: Path) -> str:
    """The folder's CMakeLists.txt, with every file that is there now in its lists."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.name != "CMakeLists.txt")
    files = sorted(path.as_posix() for path in found if not any(part.startswith((".", "__pyc")) for part in path.parts))
    text = (folder / "CMakeLists.txt").read_text("utf-8")
    for variable, is_script in (("MODULE_PYTHON_SCRIPTS", True), ("MODULE_PYTHON_RESOURCES", False)):
        listed = "".join(f"  {file}\n" for file in files if file.endswith(".py") == is_script)
        text, count = re.subn(rf"set\({variable}\n[^)]*\)", f"set({variable}\n{listed}  )", text)
        assert count == 1, f"{folder} does not set {variable}"
    return text


if __name__ == "__main__":
    for name in FOLDERS:
        (CHECKOUT / name / "CMakeLists.txt").write_text(up_to_date(CHECKOUT / name))

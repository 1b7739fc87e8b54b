import json
import locale
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from shapecontour.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")
STARTING_LOCALE = locale.setlocale(locale.LC_CTYPE)


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans and simulators that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the scans in ../shared")
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds an installed program by name, or skips the test."""
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name} on the PATH")


@pytest.fixture
def command(capsys):
    """Runs `shapecontour ... --json` and returns its object, which is {"error": message} for a refusal."""

    def run(*arguments):
        capsys.readouterr()
        exit_code = main([*map(str, arguments), "--json"])
        printed = json.loads(capsys.readouterr().out)
        assert exit_code != 0 or "error" not in printed
        return printed

    return run


@pytest.fixture(autouse=True)
def same_locale():
    """Native libraries may switch the process to the C locale, which would make later tests depend on their order."""
    locale.setlocale(locale.LC_CTYPE, STARTING_LOCALE)

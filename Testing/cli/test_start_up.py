import subprocess
import sys


def test_help_imports_no_numerical_library():
    script = "import sys; from shapecontour.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "scipy", "SimpleITK", "pydicom", "vtkmodules"} & set(loaded)


def test_a_refusal_is_one_line_and_a_failing_exit_code(tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "shapecontour", "inspect", tmp_path / "gone"], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (1, "", 1)
    assert "gone" in run.stderr

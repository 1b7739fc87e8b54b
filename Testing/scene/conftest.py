import numpy as np
import pytest


@pytest.fixture(scope="session")
def slicer():
    return pytest.importorskip("slicer_core", reason="needs slicer-core") and pytest.importorskip("slicer")


@pytest.fixture
def new_scene(slicer, tmp_path):
    """Makes a scene with the logic that the application would give it."""
    kept = []

    def make():
        scene, application, remote = (
            slicer.vtkMRMLScene(),
            slicer.vtkSlicerApplicationLogic(),
            slicer.vtkMRMLRemoteIOLogic(),
        )
        application.SetMRMLScene(scene)
        remote.SetMRMLScene(scene)
        remote.GetCacheManager().SetRemoteCacheDirectory(str(tmp_path / "cache"))
        remote.AddDataIOToScene()
        kept.extend([application, remote])
        for name in ("Colors", "Markups", "Segmentations"):
            classes = {"Colors": "vtkSlicerColorLogic", "Markups": "vtkSlicerMarkupsLogic"}
            logic = getattr(slicer, classes.get(name, "vtkSlicerSegmentationsModuleLogic"))()
            logic.SetMRMLApplicationLogic(application)
            logic.SetMRMLScene(scene)
            application.SetModuleLogic(name, logic)
            kept.append(logic)
        return scene

    return make


@pytest.fixture
def scene(new_scene):
    return new_scene()


@pytest.fixture
def reopened(new_scene, tmp_path):
    """Saves a scene as .mrb and opens it as a new one."""

    def reopen(scene):
        assert scene.WriteToMRB(str(tmp_path / "scene.mrb"))
        opened = new_scene()
        assert opened.ReadFromMRB(str(tmp_path / "scene.mrb"))
        return opened

    return reopen


@pytest.fixture
def turned(scene, slicer):
    """A transform node that turns by 30 degrees and shifts, and its matrix in RAS."""
    import vtk

    motion = vtk.vtkTransform()
    motion.Translate(40, -25, 70)
    motion.RotateWXYZ(30, 1, 2, 3)
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(motion.GetMatrix())
    return node, np.array([[motion.GetMatrix().GetElement(row, column) for column in range(4)] for row in range(4)])


@pytest.fixture(scope="session")
def course(tmp_path_factory):
    """Two phantom days as DICOM, each as (series, RTSTRUCT), and a model of the first."""
    from shapecontour import distmatch
    from shapecontour.distmatch.demo import write_phantom_day

    folder = tmp_path_factory.mktemp("course")
    days = [write_phantom_day(day, folder) for day in range(2)]
    distmatch.save_model(distmatch.train(distmatch.CaseFiles(days[:1])), folder / "first.model")
    return days, folder / "first.model"

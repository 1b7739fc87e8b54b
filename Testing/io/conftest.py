import pytest
from dicom_cases import ct_slices, rtstruct, save, save_series

from shapecontour.io.images import read_image


@pytest.fixture(scope="session")
def ct(tmp_path_factory):
    """A folder of 14 axial slices, 3 mm apart. Tests leave it as it is."""
    return save_series(ct_slices(), tmp_path_factory.mktemp("ct"))


@pytest.fixture(scope="session")
def image(ct):
    return read_image(ct)


@pytest.fixture
def drawn(tmp_path):
    """Saves an RTSTRUCT of the given ROIs."""
    return lambda rois, name="rs.dcm", **options: save(rtstruct(rois, **options), tmp_path / name)

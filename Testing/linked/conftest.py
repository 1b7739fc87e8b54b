from functools import cache

import pytest

from shapecontour import linked
from shapecontour.phantom.pair import PhantomPair


@pytest.fixture(scope="session")
def phantom():
    return cache(PhantomPair)


@pytest.fixture(scope="session")
def patient(phantom):
    """One that no model here was trained on."""
    return phantom(0)


@pytest.fixture(scope="session")
def cases(phantom):
    return [
        linked.LinkedCase(f"Müller-{pair.seed}", pair.mri, pair.mri_gland, pair.ct, pair.ct_gland)
        for pair in map(phantom, range(1, 7))
    ]


@pytest.fixture(scope="session")
def expert_model(cases):
    return linked.train(cases, "expert")


@pytest.fixture(scope="session")
def shipped():
    return linked.load_model()


@pytest.fixture(scope="session")
def overlap():
    from shapecontour.geometry.measures import dice

    return lambda found, true, scan: dice(found.region.mask(scan.grid), true.region.mask(scan.grid))

import pytest

from shapecontour import distmatch
from shapecontour.geometry.measures import dice
from shapecontour.phantom.course import phantom_day


@pytest.fixture(scope="session")
def days():
    return [phantom_day(day) for day in range(5)]


@pytest.fixture(scope="session")
def today(days):
    return days[4]


@pytest.fixture(scope="session")
def planning_model(days):
    return distmatch.train(days[:1])


@pytest.fixture(scope="session")
def model(days, planning_model):
    return distmatch.train(days[1:4], planning_model)


@pytest.fixture(scope="session")
def result(today, model):
    return distmatch.segment(today.image, model)


@pytest.fixture(scope="session")
def scores(today):
    """Each structure's Dice against today's exact contours."""
    grid = today.image.grid
    exact = {structure.name: structure.region.mask(grid) for structure in today.structures}
    return lambda found: [dice(each.region.mask(grid), exact[each.name]) for each in found.structures]

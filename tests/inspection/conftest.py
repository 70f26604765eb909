import pytest

from tests.inspection.tables import make_planted_frame
from tests.tables import fit_local


@pytest.fixture(scope="module")
def training_frame():
    return make_planted_frame(3000)


@pytest.fixture(scope="module")
def model(training_frame):
    return fit_local(training_frame, k=3)

import pytest

from tests.dashboard.toy import finished_toy
from tests.export.studies import SMALL


@pytest.fixture(scope="package")
def toy(tmp_path_factory):
    return finished_toy(tmp_path_factory.mktemp("toy"), **SMALL)

import pytest

from tests.support.lineal_cli import Lineal


@pytest.fixture
def lineal(tmp_path):
    cli = Lineal(tmp_path)
    yield cli
    cli.close()

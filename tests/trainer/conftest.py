import pytest

from tests.trainer.scripted_worker import ScriptedWorker


@pytest.fixture
def trainer(tmp_path):
    """Starts a lineal-trainer with the given settings."""
    started = []

    def start(*args, **settings):
        started.append(ScriptedWorker(tmp_path, *args, **settings))
        return started[-1]

    yield start
    for worker in started:
        worker.close()

import os

import pytest

from tests.dashboard.browser import MISSING, PATH, VIEWPORT, chromium
from tests.dashboard.toy import Site, finished_toy, toy_job


@pytest.fixture(scope="package")
def toy(tmp_path_factory):
    """A data folder with the finished studies `toy`, under pbt, and `wide`, a funnel."""
    lineal = finished_toy(tmp_path_factory.mktemp("toy"), env={"PASSWORD": "hunter2"})
    wide = {"algorithm": "funnel", "population": 80, "perturbation_interval": None, "steps": 200}
    lineal("run", toy_job(lineal, name="wide", **wide), "--no-dashboard")
    yield lineal
    lineal.close()


@pytest.fixture(scope="package")
def site(toy):
    return Site.serve(toy)


@pytest.fixture(scope="module")
def browser():
    if not PATH and not os.environ.get("CI"):
        pytest.skip(MISSING)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A page that fails its test if a script throws, opens a dialog or breaks the page's policy."""
    opened = browser.new_page(viewport=VIEWPORT)
    problems = []
    for event in "pageerror", "dialog":
        opened.on(event, lambda problem: problems.append(problem))
    opened.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
    yield opened
    opened.close()
    assert not problems

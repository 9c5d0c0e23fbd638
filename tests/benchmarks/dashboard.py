"""How soon the dashboard shows a large study, and what watching one costs."""

import functools
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import psutil

from tests.benchmarks import installs
from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import SLOTS, Scratch, pbt_job
from tests.dashboard.browser import VIEWPORT, chromium, wait_until_drawn
from tests.dashboard.toy import Site
from tests.support.lineal_cli import Lineal, wait_for

TRIALS, STEPS = 64, 100_000
SPACE = {"learning_rate": {"loguniform": [1e-5, 1e-2]}}
JOB = pbt_job("python noisy_lineal.py", TRIALS, STEPS, STEPS // 10, SPACE)
LOSS_CHART = f'.plot[aria-label^="loss: {TRIALS + 1} curves"]'
BYTES = "bytes of the largest chart"
LOADED = "seconds until its server had the data"


@functools.cache
def finished_study():
    """A folder with the study's data in `home`, and its export in `runs`."""
    folder = tempfile.TemporaryDirectory()
    scratch = Scratch(Path(folder.name))
    scratch.lineal(JOB)
    scratch.timed("lineal", "export", JOB["name"], "--tensorboard", "runs")
    os.sync()
    return folder


def cold(name):
    """The folder of this name, with none of its files in the page cache."""
    folder = Path(finished_study().name, name)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return folder


def open_lineal(_):
    """Until the browser has drawn every chart."""
    with chromium() as browser, closing(Lineal(cold("home").parent)) as lineal:
        page = browser.new_page(viewport=VIEWPORT)
        start = time.perf_counter()
        page.goto(Site.serve(lineal, JOB["name"]).link)
        page.wait_for_selector(LOSS_CHART)
        wait_until_drawn(page)
        seconds = time.perf_counter() - start
        answers = page.evaluate("performance.getEntriesByType('resource').map(e => e.toJSON())")
    loss = [answer["decodedBodySize"] for answer in answers if "metric=loss" in answer["name"]]
    return Run(seconds, {BYTES: sum(loss)})


def has_last_step(root, run):
    try:
        with urllib.request.urlopen(f"{root}data/plugin/scalars/scalars?tag=loss&run={run}") as got:
            return json.load(got)[-1][1] == STEPS
    except (OSError, IndexError):
        return False


def open_tensorboard(scratch):
    """Until the browser has the loss curves, without the time to draw them.

    The page opens once the server has read the files, since it would wait 30 s to look again.
    """
    python = installs.newest("tensorboard")
    runs = cold("runs") / JOB["name"]
    command = [python, "-m", "tensorboard.main", "--logdir", runs, "--load_fast", "true"]
    log = scratch.path / "tensorboard.log"
    with chromium() as browser, log.open("w") as output:
        page = browser.new_page(viewport=VIEWPORT)
        start = time.perf_counter()
        server = subprocess.Popen([*command, "--host=127.0.0.1", "--port=0"], stderr=output)
        try:
            wait_for(lambda: "CTRL+C" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            root = re.search(r"http://127.0.0.1:\d+/", log.read_text())[0]
            for run in sorted(path.name for path in runs.glob("[bt]*")):
                while not has_last_step(root, run):
                    time.sleep(0.1)
            loaded = time.perf_counter() - start
            with page.expect_response("**/timeSeries*", timeout=300_000) as curves:
                page.goto(f"{root}?tagFilter=^loss$#timeseries", wait_until="commit")
            body = curves.value.body()
            seconds = time.perf_counter() - start
        finally:
            for process in [server, *psutil.Process(server.pid).children(recursive=True)]:
                process.kill()
            server.wait()
    assert len(json.loads(body)[0]["runToSeries"]) == TRIALS + 1
    return Run(seconds, {BYTES: len(body), LOADED: loaded})


def opening():
    def judge(runs):
        ours, theirs = runs["lineal"][0], runs["tensorboard"][0]
        ratio = theirs.seconds / ours.seconds
        return [
            goal(ratio >= 10, f"{ratio:.1f}x sooner than TensorBoard, goal 10x"),
            goal(ours.figures[BYTES] < 1e6, f"{ours.figures[BYTES] / 1e6:.2f} MB, goal under 1 MB"),
        ]

    return Benchmark({"lineal": open_lineal, "tensorboard": open_tensorboard}, judge)


def ingest(scratch, watched):
    """The browser shares the cores with the search, and is running on both sides."""
    with chromium() as browser, closing(Lineal(scratch.path)) as lineal:
        page = browser.new_page(viewport=VIEWPORT)
        job = scratch.write_job(JOB)
        start = time.perf_counter()
        run = lineal.start("run", job, "--slots", SLOTS, "--dashboard", "127.0.0.1:0")
        if watched:
            page.goto(Site(run).link)
        assert run.wait() == 0
        seconds = time.perf_counter() - start
        asked = page.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
    return Run(seconds, {"refreshes": sum("api/study?" in name for name in asked)})


def watching():
    def judge(runs):
        cost = runs["watched"][0].seconds / runs["unwatched"][0].seconds - 1
        return [goal(cost <= 0.1, f"watching takes {cost:+.1%} longer, goal at most 10%")]

    sides = {"unwatched": False, "watched": True}
    return Benchmark({k: functools.partial(ingest, watched=v) for k, v in sides.items()}, judge)

"""One scheduler under the load of synthetic workers."""

import subprocess
import time
from contextlib import closing, contextmanager

from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import pbt_job, peak_mb
from tests.support.lineal_cli import Lineal, wait_for

SPACE = {"learning_rate": {"loguniform": [1e-5, 1e-1]}}
METRICS = 10


@contextmanager
def cluster(scratch, workers, metrics):
    """Yields the CLI and the scheduler's process, once all the workers are connected."""
    with closing(Lineal(scratch.path)) as cli:
        scheduler = cli.start_scheduler()
        command = ["prlimit", "--nofile=4096", "lineal-load", "workers", str(workers), str(metrics)]
        cli.processes.append(subprocess.Popen(command, env=cli.env))
        wait_for(lambda: len(cli.table("workers")) == workers)
        yield cli, scheduler


def search(cli, population, steps, interval, **more):
    """Runs a study to its end, and returns the seconds that it took."""
    job = pbt_job("true", population, steps, interval, SPACE) | more
    start = time.perf_counter()
    cli("submit", cli.job(**job), "--in-place", "--wait")
    seconds = time.perf_counter() - start
    assert cli.status(job["name"])["trained_steps"] == population * steps
    return seconds


def fleet():
    def lineal(scratch):
        with cluster(scratch, 1000, METRICS) as (cli, scheduler):
            seconds = search(cli, 10_000, 300, 100)
            assert "given up" not in scheduler.log.read_text()
            return Run(seconds, {"peak MB": peak_mb(scheduler), "segments/s": 30_000 / seconds})

    def judge(runs):
        size = max(run.figures["peak MB"] for run in runs["lineal"])
        return [goal(size < 500, f"1,000 workers and 10,000 trials take {size:.0f} MB, goal 500")]

    return Benchmark({"lineal": lineal}, judge)


def ingest():
    population, steps = 8, 200_000
    points = population * steps * METRICS

    def lineal(scratch):
        with cluster(scratch, 2, METRICS) as (cli, _):
            seconds = search(cli, population, steps, 10_000)
            size = sum(path.stat().st_size for path in cli.home.glob("lineal.db*"))
        return Run(seconds, {"M points/s": points / seconds / 1e6, "bytes a point": size / points})

    def rows(scratch):
        seconds = scratch.timed("lineal-load", "rows", "rows.db", points)
        size = (scratch.path / "rows.db").stat().st_size
        return Run(seconds, {"M points/s": points / seconds / 1e6, "bytes a point": size / points})

    def judge(runs):
        ratio = runs["rows"][0].seconds / runs["lineal"][0].seconds
        size = max(run.figures["bytes a point"] for run in runs["lineal"])
        return [
            goal(ratio >= 4, f"{ratio:.1f}x the rate of a row for each point, goal 4x"),
            goal(size <= 10, f"{size:.2f} bytes a point, goal 10"),
        ]

    return Benchmark({"lineal": lineal, "rows": rows}, judge)


GROWTHS = {
    "population": lambda n: {"population": 500 * n, "steps": 20, "interval": 10},
    "asynchronous population": lambda n: GROWTHS["population"](n) | {"asynchronous": True},
    "rounds": lambda n: {"population": 8, "steps": 1000 * n, "interval": 10},
    "steps": lambda n: {"population": 2, "steps": 100_000 * n, "interval": 50_000 * n},
}


def scaling():
    def side(factor):
        def run(scratch):
            figures = {}
            with cluster(scratch, 4, METRICS) as (cli, _):
                for index, (name, sizes) in enumerate(GROWTHS.items()):
                    figures[name] = search(cli, name=f"s{index}", **sizes(factor))
                    query = "history", f"s{index}", 0, "--lineage", "--format", "csv"
                    figures[f"{name}, reading"] = scratch.timed("lineal", *query)
            return Run(sum(figures.values()), figures)

        return run

    def judge(runs):
        lines = []
        for name in runs["once"][0].figures:
            small, large = (min(r.figures[name] for r in runs[s]) for s in ("once", "tenfold"))
            text = f"ten times the {name}: {large / small:.1f}x the time, goal about 10x"
            lines.append(goal(large <= 12 * small, text))
        return lines

    return Benchmark({"once": side(1), "tenfold": side(10)}, judge)

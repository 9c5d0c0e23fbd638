"""Checkpoints between real daemons that share no files."""

import os
import shutil
import time
from contextlib import closing
from datetime import datetime

import psutil

from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import peak_mb, sampling
from tests.end_to_end.trials import job, notes
from tests.support.lineal_cli import Lineal, wait_for

SIZE_BYTES = 2 << 30
# Trial 0 wins with a large checkpoint. Its own next segment keeps the first worker busy, so that
# the copy has to go to the second.
WRITE = f"""
if segment.trial == 0:
    result["val_loss"] = -1
    with open(segment.output / "large", "wb") as file:
        for _ in range({SIZE_BYTES >> 20}):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
"""


def start_worker(cli, name):
    return cli.start("worker", "--slots", 1, "--no-links", "--work-dir", cli.folder / name)


def write(path):
    block = os.urandom(1 << 20)
    with open(path, "wb") as file:
        for _ in range(SIZE_BYTES >> 20):
            file.write(block)


def warm_memory(scratch):
    """A virtual machine gets back idle memory page by page, which would outweigh what is timed."""
    os.sync()
    write(scratch.path / "warm")
    (scratch.path / "warm").unlink()


def move(scratch):
    with closing(Lineal(scratch.path)) as cli:
        daemons = [cli.start_scheduler(), start_worker(cli, "a")]
        step = 'if step == 2: note("began", time.time()); hold("held")'
        sizes = {"population": 2, "steps": 2, "perturbation_interval": 1}
        cli("submit", job(cli, start="block = os.urandom(1 << 20)", step=step, end=WRITE, **sizes))
        wait_for(lambda: notes(cli, "began"))
        wait_for(
            lambda: list(cli.home.glob("archive/????????????????????????????????/files/large"))
        )
        warm_memory(scratch)
        daemons.append(start_worker(cli, "b"))
        wait_for(lambda: len(notes(cli, "began")) == 2)
        assert "Cannot fetch" not in daemons[2].log.read_text()
        connected = datetime.fromisoformat(daemons[2].log.read_text().split()[0])
        # A folder gets its manifest once all of it is there and verified.
        [large] = cli.folder.glob("b/*/*/files/large")
        seconds = (large.parents[1] / "manifest").stat().st_mtime - connected.timestamp()
        return Run(seconds, {"largest daemon, MB": max(map(peak_mb, daemons))})


def copy(scratch):
    write(scratch.path / "from")
    warm_memory(scratch)
    start = time.perf_counter()
    shutil.copyfile(scratch.path / "from", scratch.path / "to")
    return Run(time.perf_counter() - start)


def transfer():
    def judge(runs):
        slower = max(("stream", "copy"), key=lambda side: runs[side][0].seconds)
        share = runs[slower][0].seconds / runs["lineal"][0].seconds
        size = max(run.figures["largest daemon, MB"] for run in runs["lineal"])
        return [
            goal(share >= 0.7, f"{share:.0%} of the rate of `{slower}`, goal 70%"),
            goal(size < 200, f"no daemon above {size:.0f} MB, goal 200"),
        ]

    def stream(scratch):
        return Run(scratch.timed("lineal-load", "stream", SIZE_BYTES))

    return Benchmark({"lineal": move, "stream": stream, "copy": copy}, judge)


def exploits():
    """3,000 of them, between two workers. What the daemons hold must not grow with their number."""

    def lineal(scratch):
        with closing(Lineal(scratch.path)) as cli:
            started = cli.start_scheduler(), start_worker(cli, "a"), start_worker(cli, "b")
            daemons = [psutil.Process(process.pid) for process in started]

            def measure():
                return {
                    "MB": sum(daemon.memory_info().rss for daemon in daemons) / 1e6,
                    "open files": sum(daemon.num_fds() for daemon in daemons),
                    "threads": sum(daemon.num_threads() for daemon in daemons),
                    "processes": sum(len(daemon.children(recursive=True)) for daemon in daemons),
                }

            path = job(cli, population=8, steps=751, perturbation_interval=1, pbt={"quantile": 0.5})
            start = time.perf_counter()
            with sampling(measure, 0.25) as samples:
                cli("submit", path, "--wait")
            seconds = time.perf_counter() - start
            assert cli("decisions", "study").stdout.count("copies trial") == 3000
        quarter = len(samples) // 4
        parts = {"early": samples[quarter : 2 * quarter], "late": samples[3 * quarter :]}
        peaks = {
            f"{name}, {when}": max(sample[name] for sample in part)
            for name in samples[0]
            for when, part in parts.items()
        }
        return Run(seconds, peaks)

    def judge(runs):
        figures = runs["lineal"][0].figures
        names = [name.removesuffix(", late") for name in figures if name.endswith("late")]
        growth = max(figures[f"{name}, late"] / figures[f"{name}, early"] for name in names)
        return [goal(growth <= 1.2, f"nothing grows by more than {growth:.2f}x, goal 1.2x")]

    return Benchmark({"lineal": lineal}, judge)

"""Runs and times the commands of a benchmark, each in a scratch folder."""

import json
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks import installs

HERE = Path(__file__).parent
TRIALS = HERE / "trials"
SLOTS = 2


def pbt_job(command, population, steps, interval, space, metric="val_loss"):
    return {
        "name": "bench",
        "command": command,
        "metric": metric,
        "mode": "min",
        "algorithm": "pbt",
        "population": population,
        "steps": steps,
        "perturbation_interval": interval,
        "space": space,
    }


class Scratch:
    """A folder for one run, which holds the job, the trials' code and all that the run writes."""

    def __init__(self, path):
        self.path = path
        self.env = os.environ | {
            "LINEAL_HOME": str(path / "home"),
            "TMPDIR": str(path),
            "OMP_NUM_THREADS": "1",
        }

    def timed(self, *command, env=None):
        """Runs a command to its end and returns its wall time in seconds."""
        log = self.path / "output.log"
        with log.open("w") as output:
            start = time.perf_counter()
            done = subprocess.run(
                list(map(str, command)),
                cwd=self.path,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{log.read_text()[-6000:]}\nFailed: {' '.join(map(str, command))}")
        return seconds

    def write_job(self, job):
        folder = shutil.copytree(TRIALS, self.path / "job", ignore=shutil.ignore_patterns("__*"))
        (folder / "job.json").write_text(json.dumps(job))
        return folder / "job.json"

    def lineal(self, job):
        return self.timed("lineal", "run", self.write_job(job), "--slots", SLOTS)

    def ray(self, script, job, *arguments):
        command = installs.ray_python(), TRIALS / script, self.write_job(job), *arguments
        return self.timed(HERE / "loopback_only", *command, env={"PYTHONPATH": str(TRIALS)})

    def table(self, *arguments):
        command = ["lineal", *map(str, arguments), "--format", "json"]
        return json.loads(subprocess.check_output(command, env=self.env))

    def lineal_outcome(self, job, score_name):
        steps = sum(trial["step"] for trial in self.table("trials", job["name"]))
        return {score_name: self.table("best", job["name"])[0]["score"], "steps trained": steps}

    def ray_outcome(self, job, score_name):
        """From the trials' own record of each round, since Ray's logs lose reports."""
        scores = [float(line) for line in (self.path / "scores.txt").read_text().split()]
        best = {"min": min, "max": max}[job["mode"]](s for s in scores if not math.isnan(s))
        return {score_name: best, "steps trained": len(scores) * job["perturbation_interval"]}

    def count_files(self, name):
        """Hard links count once."""
        inodes = set()
        for folder, _, files in os.walk(self.path):
            if name in files:
                try:
                    inodes.add(os.stat(os.path.join(folder, name)).st_ino)
                except FileNotFoundError:
                    continue
        return len(inodes)


@contextmanager
def sampling(measure, period_seconds=0.05):
    """Yields a list that another thread fills with `measure()` until the block ends."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(period_seconds):
            samples.append(measure())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def peak_mb(process):
    """The most memory that a running process has had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

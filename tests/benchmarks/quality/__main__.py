"""Compares the models that Lineal and its peers find, and the compute that they spend."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import installs
from tests.benchmarks.quality import report, results, tasks
from tests.benchmarks.runs import HERE


def peers_python():
    python = installs.ray_python()
    packages = "optuna", "scikit-learn"  # PB2 needs the second.
    pip = python, "-m", "pip", "--disable-pip-version-check", "install", "--quiet", "--upgrade"
    subprocess.run([*pip, *packages], check=True)
    return python


def run(studies, minutes):
    """Runs one study on each core at a time, and starts none after `minutes`."""
    deadline = time.time() + 60 * minutes
    from tests.benchmarks.quality import data  # Imports PyTorch, which a report does not need.

    data.prepare()
    python = [sys.executable]
    if any(study.method in tasks.PEERS for study in studies):
        python = [HERE / "loopback_only", peers_python()]
    # Ray's sockets lie in here, and a socket's path holds only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="") as shared:
        Path(shared, "plan.json").write_text(json.dumps({"studies": studies, "deadline": deadline}))
        root = HERE.parents[1]
        env = os.environ | {
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": f"{root}:{root / 'client' / 'python'}",
            "TMPDIR": shared,
            "XDG_CACHE_HOME": str(installs.CACHE.parents[1]),
        }
        command = [*python, "-m", f"{__package__}.runner", shared]
        runners = [subprocess.Popen(command, env=env) for _ in os.sched_getaffinity(0)]
        statuses = [runner.wait() for runner in runners]
    if any(statuses):
        sys.exit("A study failed. The finished ones are kept.")


def main():
    studies = tasks.studies()
    methods = list(dict.fromkeys(study.method for study in studies))
    parser = argparse.ArgumentParser(prog="./dev bench quality", description=__doc__)
    parser.add_argument("--task", action="append", choices=tasks.ALL, help="default: all")
    parser.add_argument("--method", action="append", choices=methods, help="default: all")
    parser.add_argument(
        "--minutes",
        type=float,
        default=math.inf,
        help="start no study after this time; run again to go on. 0 only reports",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write the plot, as .svg or .png")
    arguments = parser.parse_args()

    studies = [
        study
        for study in studies
        if study.task in (arguments.task or tasks.ALL)
        and study.method in (arguments.method or methods)
    ]
    if arguments.minutes > 0 and (missing := results.missing(studies)):
        run(missing, arguments.minutes)
    if missing := results.missing(studies):
        print(f"{len(missing)} of {len(studies)} studies are left. Run again to go on.")
        return
    summaries = report.summarize(studies)
    print(report.text(summaries, complete=studies == tasks.studies()))
    if arguments.plot:
        from tests.benchmarks.quality import plot

        plot.write(summaries, arguments.plot)


main()

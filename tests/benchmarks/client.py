"""How soon a long history is a pandas frame: through lineal.Client, and from a CSV file."""

import subprocess
import time

from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import pbt_job

STEPS = 1_000_000
SPACE = {"learning_rate": {"loguniform": [1e-4, 1e-2]}, "weight_decay": {"uniform": [0, 0.1]}}
JOB = pbt_job("python history_lineal.py", 1, STEPS, STEPS // 100, SPACE)
CSV = "seconds for pandas.read_csv"


def frame():
    def lineal(scratch):
        import pandas as pd

        from lineal import Client

        scratch.lineal(JOB)
        path = scratch.path / "history.csv"
        with path.open("w") as file:
            command = "lineal", "history", JOB["name"], "0", "--format", "csv"
            subprocess.run(command, env=scratch.env, stdout=file, check=True)

        start = time.perf_counter()
        ours = Client(scratch.env["LINEAL_HOME"]).history(JOB["name"], 0)
        middle = time.perf_counter()
        theirs = pd.read_csv(path)
        end = time.perf_counter()
        assert len(ours) == STEPS
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
        return Run(middle - start, {CSV: end - middle})

    def judge(runs):
        ratio = min(run.figures[CSV] for run in runs["lineal"]) / runs["lineal"][0].seconds
        return [goal(ratio >= 2, f"{ratio:.2f}x sooner than pandas reads the CSV, goal 2x")]

    return Benchmark({"lineal": lineal}, judge)

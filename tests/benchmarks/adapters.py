"""What the adapters for PyTorch and Hugging Face cost."""

import json
import statistics

from tests.benchmarks.report import Benchmark, Run, faster_or_near_floor, goal
from tests.benchmarks.runs import SLOTS, TRIALS, pbt_job

SHARE = "share of the bare step rate"
LOSS = "best loss"

SEARCH = pbt_job(
    "python huggingface_gpt2.py job.json lineal",
    population=8,
    steps=400,
    interval=50,
    metric="eval_loss",
    space={
        "learning_rate": {"loguniform": [1e-4, 1e-2]},
        "weight_decay": {"uniform": [0, 0.1]},
        "warmup_steps": {"int": [0, 150]},
    },
)


def gpt():
    def lineal(scratch):
        times = scratch.path / "times.json"
        command = f"python gpt_lineal.py {times}"
        job = pbt_job(command, population=1, steps=305, interval=100, space={"learning_rate": 1e-3})
        seconds = scratch.lineal(job)
        step = json.loads(times.read_text())
        figures = {f"ms per {side} step": 1000 * step[side] for side in step}
        return Run(seconds, figures | {SHARE: step["bare"] / step["lineal"]})

    def judge(runs):
        share = statistics.median(run.figures[SHARE] for run in runs["lineal"])
        return [goal(share >= 0.97, f"median {share:.1%} of the bare loop's step rate, goal 97%")]

    return Benchmark({"lineal": lineal}, judge)


def huggingface():
    script = "huggingface_gpt2.py"

    def lineal(scratch):
        seconds = scratch.lineal(SEARCH)
        return Run(seconds, scratch.lineal_outcome(SEARCH, LOSS))

    def ray(scratch):
        seconds = scratch.ray(script, SEARCH, "ray")
        return Run(seconds, scratch.ray_outcome(SEARCH, LOSS))

    def alone(scratch):
        # xargs runs a copy for each slot, all at once.
        copies = f'seq {SLOTS} | xargs -P {SLOTS} -I % "$@"'
        command = "python", TRIALS / script, scratch.write_job(SEARCH), "alone", SLOTS
        return Run(scratch.timed("sh", "-c", copies, "sh", *command))

    sides = {"lineal": lineal, "ray": ray, "alone": alone}
    return Benchmark(sides, lambda runs: faster_or_near_floor(runs, 2, "alone", 1.1))

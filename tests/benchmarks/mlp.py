"""The search of examples/fashion_mlp.yaml."""

import math
import random
import re
import statistics

import yaml

from tests.benchmarks import installs
from tests.benchmarks.report import Benchmark, Run, faster_than_ray, goal
from tests.benchmarks.runs import HERE

ACCURACY = "best accuracy"
# The standard error of an accuracy near 0.88 on 10,000 examples.
ACCURACY_TOLERANCE = 0.003
# One search varies by about 0.004, so this many bring the error to half the tolerance.
SEEDS = 12


def read_job():
    """The example, with a new seed: Ray's draws differ from run to run too."""
    text = (HERE.parents[1] / "examples" / "fashion_mlp.yaml").read_text()
    text = text.replace(str(installs.SYSTEM_FASHION_MNIST), str(installs.fashion_mnist()))
    # PyYAML takes 1e-5 for text.
    job = yaml.safe_load(re.sub(r"\b1e-", "1.0e-", text))
    return job | {"seed": random.randrange(1 << 31)}


def lineal(scratch):
    job = read_job()
    seconds = scratch.lineal(job)
    return Run(seconds, scratch.lineal_outcome(job, ACCURACY))


def ray(scratch):
    job = read_job()
    seconds = scratch.ray("mlp_ray.py", job)
    return Run(seconds, scratch.ray_outcome(job, ACCURACY))


def judge(runs):
    samples = [[run.figures[ACCURACY] for run in runs[side]] for side in ("lineal", "ray")]
    ours, theirs = map(statistics.mean, samples)
    text = f"mean accuracy {ours:.4f} against {theirs:.4f}"
    if len(samples[0]) > 1:
        error = math.sqrt(sum(statistics.variance(sample) / len(sample) for sample in samples))
        text += f" (standard error of the difference {error:.4f})"
    text += f", goal within {ACCURACY_TOLERANCE}"
    return [faster_than_ray(runs, 3), goal(ours >= theirs - ACCURACY_TOLERANCE, text)]


def mlp():
    return Benchmark({"lineal": lineal, "ray": ray}, judge, repeat=SEEDS)

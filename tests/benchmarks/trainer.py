"""The built-in trainer's steps beside PyTorch's, on one thread and in the same precision.

A time is for 1,000 steps of one model. It covers drawing the batch, both passes and fused AdamW,
and for Lineal also the gradient's norm and the default diagnostics.
"""

import functools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from subprocess import PIPE

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from examples import pytorch_models
from tests.benchmarks import installs
from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import HERE, TRIALS
from tests.benchmarks.trials.precision import HAS_BF16
from tests.trainer.scripted_worker import ScriptedWorker

EXAMPLES = 4096
LOW = "bf16" if HAS_BF16 else "fp32"


def mlp(inputs, hidden, batch_size, steps, precision=LOW, members=1):
    shape = {"model": "mlp", "shape": [inputs], "hidden": hidden, "members": members}
    return shape | {"batch_size": batch_size, "steps": steps, "precision": precision}


def gpt(depth, width, heads, context, batch_size, steps):
    shape = {"model": "gpt", "depth": depth, "width": width, "heads": heads, "context": context}
    return shape | {"batch_size": batch_size, "steps": steps, "precision": LOW}


def convnet(image, channels, depth, batch_size, steps):
    shape = {"model": "convnet", "shape": image, "channels": channels, "depth": depth}
    return shape | {"batch_size": batch_size, "steps": steps, "precision": LOW}


# With the goal. The kernels were tuned on the first of each kind.
MODELS = {
    "step-mlp": (mlp(784, [256, 128], 128, 1000), 2),
    "step-mlp-narrow": (mlp(300, [192, 192, 96], 64, 2000), 2),
    "step-mlp-wide": (mlp(1024, [1024, 512], 256, 100), 2),
    "step-gpt": (gpt(4, 128, 4, 64, 12, 100), 2),
    "step-gpt-small": (gpt(2, 96, 3, 48, 16, 200), 2),
    "step-gpt-large": (gpt(3, 256, 4, 256, 4, 30), 2),
    "step-convnet": (convnet([28, 28, 1], [16, 32, 64], 1, 64, 50), 1.5),
    "step-convnet-small": (convnet([16, 16, 3], [16, 32], 1, 32, 200), 1.5),
    "step-convnet-large": (convnet([32, 32, 3], [32, 64, 128], 1, 32, 20), 1.5),
    "step-tiny": (mlp(64, [64, 64], 32, 1000, "fp32", 8), 2),
    "step-tiny-small": (mlp(20, [32, 32], 16, 1000, "fp32", 8), 2),
    "step-tiny-large": (mlp(100, [96, 48], 32, 1000, "fp32", 8), 2),
}


def start_trainer(scratch, settings, **options):
    """On random data, as PyTorch's side has."""
    random = np.random.default_rng(0)
    files = {"data": scratch.path / "inputs.npy"}
    if settings["model"] == "gpt":
        np.save(
            files["data"], random.integers(0, 256, EXAMPLES * settings["context"] + 1, np.uint8)
        )
    else:
        files["labels"] = scratch.path / "labels.npy"
        np.save(files["data"], random.integers(0, 256, (EXAMPLES, *settings["shape"]), np.uint8))
        np.save(files["labels"], np.arange(EXAMPLES) % 10)
    # What is held out leaves only whole batches.
    held_out = EXAMPLES % settings["batch_size"] or settings["batch_size"]
    options |= {"diagnostics": 100, "validation_fraction": held_out / EXAMPLES}
    return closing(ScriptedWorker(scratch.path, **files, **settings, **options))


def step_seconds(worker, settings):
    members = [{"seed": seed} for seed in range(settings.get("members", 1))]
    steps = settings["steps"] + 5
    speeds = worker.train_fused(steps, members, total=steps)[0].series["steps_per_second"][5:]
    return 1 / statistics.harmonic_mean(speeds) / len(members)


def lineal(settings, scratch):
    with start_trainer(scratch, settings) as worker:
        return Run(1000 * step_seconds(worker, settings))


class Peer:
    """A process that has the model ready in PyTorch. It starts on first use."""

    def __init__(self, settings, way):
        self.command = [sys.executable, TRIALS / "step_torch.py", json.dumps(settings), way]

    @functools.cached_property
    def process(self):
        env = os.environ | {
            "PYTHONPATH": str(HERE.parents[1]),
            "TORCHINDUCTOR_CACHE_DIR": str(installs.CACHE / "inductor"),
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            # The trainer's own settings of the allocator.
            "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
            "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        }
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                self.command, env=env, stdin=PIPE, stdout=PIPE, stderr=log, text=True
            )
            if process.stdout.readline() != "ready\n":
                process.communicate()
                log.seek(0)
                sys.exit(log.read())
        return process

    def __call__(self, scratch):
        print(file=self.process.stdin, flush=True)
        return Run(1000 * float(self.process.stdout.readline()))


def step_operations(settings):
    """Of the products and convolutions, as PyTorch counts them."""
    batch = settings["batch_size"]
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        if settings["model"] == "gpt":
            shape = {key: settings[key] for key in ("context", "width", "depth", "heads")}
            outputs = pytorch_models.Gpt(256, **shape)(torch.zeros(batch, shape["context"]).long())
        elif settings["model"] == "mlp":
            model = pytorch_models.mlp([*settings["shape"], *settings["hidden"], 10])
            outputs = model(torch.zeros(batch, *settings["shape"]))
        else:
            *size, inputs = settings["shape"]
            model = pytorch_models.ConvNet(inputs, settings["channels"], settings["depth"], 10)
            outputs = model(torch.zeros(batch, inputs, *size))
        outputs.sum().backward()
    return counter.get_total_flops()


@functools.cache
def peak(precision):
    """Operations per second in a large product of oneDNN's, on one thread."""
    torch.set_num_threads(1)
    factor = torch.rand(1024, 1024).to(torch.bfloat16 if precision == "bf16" else torch.float)
    factor = factor.to_mkldnn()
    times = []
    for _ in range(20):
        start = time.perf_counter()
        torch.nn.functional.linear(factor, factor)
        times.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(times)


def steps(settings, factor):
    ways = ["eager", "compile", "compile-cpp"]
    if settings.get("members", 1) > 1:
        ways = ["eager", "vmap", "vmap-compile", "vmap-compile-cpp"]
    sides = {way: Peer(settings, way) for way in ways}

    def judge(runs):
        for peer in sides.values():
            peer.process.communicate()
        ours = runs["lineal"][0].seconds
        ratios = {way: runs[way][0].seconds / ours for way in ways}
        best = min(ratios, key=ratios.get)
        lines = [goal(ratios[best] >= factor, f"{ratios[best]:.2f}x `{best}`, goal {factor}x")]
        if "vmap" in ways:
            lines.append(goal(ratios["eager"] >= 7, f"{ratios['eager']:.2f}x `eager`, goal 7x"))
        rate, limit = 1000 * step_operations(settings) / ours, peak(settings["precision"])
        share = f"{rate / limit:.0%} of a large product's {limit / 1e9:.0f}"
        return [*lines, f"{rate / 1e9:.0f} GFLOP/s, {share}"]

    return Benchmark({"lineal": functools.partial(lineal, settings)} | sides, judge)


def checkpointing():
    """Memory is the process's peak, less what it held before it built the model."""
    settings = gpt(24, 128, 4, 128, 32, 3)

    def run(on, scratch):
        with start_trainer(scratch, settings, activation_checkpointing=on) as worker:

            def megabytes(name):
                status = Path(f"/proc/{worker.process.pid}/status").read_text()
                return int(re.search(rf"{name}:\s*(\d+)", status)[1]) / 1024

            worker.ready()
            before = megabytes("VmRSS")
            seconds = step_seconds(worker, settings)
            return Run(1000 * seconds, {"MiB": megabytes("VmHWM") - before})

    def judge(runs):
        plain, ours = runs["kept"][0], runs["lineal"][0]
        memory, cost = plain.figures["MiB"] / ours.figures["MiB"], ours.seconds / plain.seconds
        return [
            goal(memory >= 2.5, f"{memory:.2f}x less memory, goal 2.5x"),
            goal(cost <= 1.4, f"{cost:.2f}x the time, goal 1.4x"),
        ]

    sides = {"lineal": functools.partial(run, True), "kept": functools.partial(run, False)}
    return Benchmark(sides, judge)


def benchmarks():
    timed = {name: steps(settings, factor) for name, (settings, factor) in MODELS.items()}
    return timed | {"checkpointing": checkpointing()}

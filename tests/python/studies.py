"""Runs the scripts in trials/ as studies, and by themselves as references."""

import importlib
import json
import os
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]
NEVER_REPLACED = {"pbt": {"burn_in": 10**6}}


def script(framework):
    return importlib.import_module(f"tests.python.trials.{framework}_trial")


def job(lineal, framework, options, *, launcher="python", **spec):
    env = {
        "OPTIONS": json.dumps(options),
        "UPDATES": str(lineal.folder / "updates.jsonl"),
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
    }
    module = script(framework)
    defaults = {"metric": module.METRIC, "space": {"learning_rate": script_rate()}, "seed": 1}
    return lineal.job(command=f"{launcher} -m {module.__name__}", env=env, **defaults | spec)


def script_rate():
    return importlib.import_module("tests.python.trials.probe").RATE


def run(lineal, framework, options, **spec):
    """Runs a study on one slot, and returns the updates that its optimizers made."""
    lineal("run", job(lineal, framework, options, **spec), "--slots", 1)
    return updates(lineal)


def updates(lineal):
    lines = (lineal.folder / "updates.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def run_plain(framework, options, seed):
    """Trains with the framework alone, in this process, and returns its updates."""
    import torch

    torch.set_num_threads(1)
    module = script(framework)
    module.train(options | {"plain": True, "seed": seed})
    return list(module.probe.updates)


def switches(updates):
    """How often an update started from another state than the one before it left."""
    return sum(new["before"] != old["after"] for old, new in pairwise(updates))

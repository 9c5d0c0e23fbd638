"""What is searched, and by which methods."""

import functools
from dataclasses import dataclass, replace
from importlib import import_module
from typing import NamedTuple

# The peers' compute, in full runs, and the computes that Lineal's algorithms are tried at.
PEER_RUNS = 8
RUNS = (2, 3, 8)
# By the peer's name, the module that runs it. Ray is last: a process cannot fork once it runs.
PEERS = {"optuna": "in_optuna", "ray-pbt": "in_ray", "ray-pb2": "in_ray"}


@dataclass(frozen=True)
class Task:
    # The module whose `Training` does the work, and its arguments after `steps`.
    module: str
    arguments: tuple
    steps: int
    seeds: int = 10
    rates: tuple = (1e-5, 1e-1)
    starting_rates: tuple = ()

    def space(self):
        """As in a job file."""
        start = {"start": self.starting_rates} if self.starting_rates else {}
        return {
            "learning_rate": {"loguniform": self.rates, **start},
            "weight_decay": {"loguniform": (1e-3, 1.0)},
            "warmup_steps": {"int": (0, self.steps * 3 // 10)},
        }


TASKS = {
    "mlp": Task("from_scratch", ("mlp", "images", 64), steps=1000),
    "overfit": Task("from_scratch", ("mlp", "images", 64, 1000), steps=1000),
    "transformer": Task("from_scratch", ("Transformer", "characters", 16), steps=600),
    "convnet": Task("from_scratch", ("convnet", "images", 64), steps=600),
    "bert": Task("fine_tuning", (16,), steps=150, seeds=3, rates=(1e-6, 1e-2)),
}
# Where mutation should help.
SITUATIONS = {
    "narrow-start": replace(TASKS["mlp"], starting_rates=(1e-5, 3e-4)),
    "no-decay": replace(TASKS["mlp"], arguments=("mlp", "images", 64, None, False)),
    "overfit": TASKS["overfit"],
}
ALL = TASKS | SITUATIONS


@functools.cache
def training(name):
    task = ALL[name]
    return import_module(f"{__package__}.{task.module}").Training(task.steps, *task.arguments)


def score(name, checkpoint, validation_loss, work):
    """A study's result. This is the only use of the test set."""
    test_loss = training(name).test(checkpoint)
    training(name).meter.take()
    return {"test_loss": test_loss, "validation_loss": validation_loss, **work}


class Study(NamedTuple):
    task: str
    # A peer, an algorithm of Lineal's, or "funnel-fixed", which is funnel without mutation.
    method: str
    runs: int
    seed: int


def studies():
    """Every study of the benchmark, in the order in which they must run."""
    groups = [(TASKS, method, runs) for method in ("funnel", "asha", "random") for runs in RUNS]
    groups += [(SITUATIONS, method, runs) for method in ("funnel", "funnel-fixed") for runs in RUNS]
    groups += [(TASKS, peer, PEER_RUNS) for peer in PEERS]
    found = (
        Study(name, method, runs, seed)
        for tasks, method, runs in groups
        for name, task in tasks.items()
        for seed in range(1, task.seeds + 1)
    )
    return list(dict.fromkeys(found))

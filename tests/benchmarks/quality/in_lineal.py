"""Lineal's algorithms, through `lineal run`.

Importing PyTorch takes longer than most of these studies. So the job's command only hands its
environment to a fork of this process, which then is the trial.
"""

import json
import multiprocessing
import os

from tests.benchmarks.quality import tasks
from tests.benchmarks.runs import Scratch


def job(study, folder):
    task = tasks.ALL[study.task]
    fixed = {"mutable": False} if study.method.endswith("-fixed") else {}
    return {
        "name": "quality",
        # The second pipe is open for as long as the fork lives.
        "command": f"cd '{folder}' && mkdir started && env -0 >environment && cat alive",
        "metric": "eval_loss",
        "mode": "min",
        "algorithm": study.method.removesuffix("-fixed"),
        "population": study.runs,
        "steps": task.steps,
        "seed": study.seed,
        "space": {name: parameter | fixed for name, parameter in task.space().items()},
        "average_weights": True,
        "diagnostics_interval": 0,
    }


def be_trial(training, folder):
    variables = (folder / "environment").read_text().split("\0")[:-1]
    os.environ.update(variable.split("=", 1) for variable in variables)
    os.open(folder / "alive", os.O_WRONLY)
    try:
        training.serve()
    finally:
        (folder / "work.json").write_text(json.dumps(training.meter.take()))


def search(study, folder):
    for pipe in "environment", "alive":
        os.mkfifo(folder / pipe)
    fork = multiprocessing.get_context("fork")
    trial = fork.Process(target=be_trial, args=(tasks.training(study.task), folder), daemon=True)
    trial.start()
    (folder / "job").mkdir()
    (folder / "job" / "job.json").write_text(json.dumps(job(study, folder)))
    scratch = Scratch(folder)
    scratch.timed("lineal", "run", folder / "job" / "job.json", "--slots", 1)
    trial.join()
    assert trial.exitcode == 0
    scratch.timed("lineal", "best", "quality", "--output", folder / "best")
    validation_loss = scratch.table("best", "quality")[0]["score"]
    work = json.loads((folder / "work.json").read_text())
    return tasks.score(study.task, folder / "best", validation_loss, work)

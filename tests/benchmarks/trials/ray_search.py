"""Runs a Lineal job on Ray Tune, with the settings under which Ray was fastest."""

import json
import os
import sys
from pathlib import Path

import ray
from ray import tune
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import PopulationBasedTraining

SLOTS = 2


def start_ray():
    """Returns the job and the scratch folder that the command line names."""
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        RAY_enable_metrics_collection="0",
        RAY_task_events_report_interval_ms="0",
        RAY_memory_monitor_refresh_ms="0",
    )
    ray.init(
        num_cpus=SLOTS,
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=256 << 20,
    )
    path = Path(sys.argv[1])
    return json.loads(path.read_text()), path.parent.parent


def space(job):
    draw = {
        "uniform": tune.uniform,
        "loguniform": tune.loguniform,
        "int": lambda low, high: tune.randint(low, high + 1),
    }
    return {
        name: draw[kind](*bounds)
        for name, parameter in job["space"].items()
        for kind, bounds in parameter.items()
    }


def scheduler(job, reports_per_round):
    return PopulationBasedTraining(
        time_attr="training_iteration",
        metric=job["metric"],
        mode=job["mode"],
        perturbation_interval=reports_per_round,
        hyperparam_mutations=space(job),
        log_config=False,
    )


def search(trainable, job, folder, steps_per_report, arguments):
    """Trains the population. `trainable` is a class, which Ray drives faster than a function."""
    reports_per_round = job["perturbation_interval"] // steps_per_report
    # The reports of a round travel together.
    os.environ["TUNE_RESULT_BUFFER_LENGTH"] = str(reports_per_round)
    os.environ["TUNE_RESULT_BUFFER_MIN_TIME_S"] = "100"
    results = tune.Tuner(
        tune.with_parameters(trainable, **arguments),
        param_space=space(job),
        tune_config=tune.TuneConfig(
            num_samples=job["population"],
            scheduler=scheduler(job, reports_per_round),
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=str(folder / "results"),
            stop={"training_iteration": job["steps"] // steps_per_report},
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[JsonLoggerCallback()],
            verbose=0,
        ),
    ).fit()
    assert not results.errors, results.errors

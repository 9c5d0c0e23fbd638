"""Ray Tune's PBT and PB2, synchronous, so that they compare trials at equal steps."""

import functools
import logging
import math
import os
import random
import warnings

import numpy as np
import ray
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.schedulers.pb2 import PB2
from ray.tune.search import BasicVariantGenerator

from tests.benchmarks.quality import tasks
from tests.benchmarks.quality.rounds import ROUNDS, Rounds


class Trial(tune.Trainable):
    def setup(self, config, rounds):
        self.rounds = rounds
        self.checkpoint = None

    def reset_config(self, config):
        self.checkpoint = None
        return True

    def step(self):
        params = {
            name.removeprefix("log_"): math.exp(value) if name.startswith("log_") else value
            for name, value in self.config.items()
        }
        seed = int(params.pop("seed"))
        trained = self.rounds.train.remote(seed, params, self.iteration, self.checkpoint)
        loss, self.checkpoint = ray.get(trained)
        return {"loss": loss}

    def save_checkpoint(self, folder):
        return {"checkpoint": self.checkpoint}

    def load_checkpoint(self, state):
        self.checkpoint = state["checkpoint"]


class Draws(BasicVariantGenerator):
    """Ray's own draws. Were it to finish at once, Ray would start a new actor for each round."""

    completed = 0

    def on_trial_complete(self, *args, **kwargs):
        super().on_trial_complete(*args, **kwargs)
        self.completed += 1

    def is_finished(self):
        return super().is_finished() and self.completed == self.total_samples


def draw(parameter):
    if "int" in parameter:
        return tune.randint(parameter["int"][0], parameter["int"][1] + 1)
    return tune.loguniform(*parameter["loguniform"])


def pbt(space, **settings):
    draws = {name: draw(parameter) for name, parameter in space.items()}
    factors = (2.0, 0.5)  # Better than the default on a range this wide.
    return draws, PopulationBasedTraining(
        hyperparam_mutations=draws, perturbation_factors=factors, **settings
    )


def pb2(space, **settings):
    """Its model is linear in the values, so it is given their logarithms."""
    draws, bounds = {}, {}
    for name, parameter in space.items():
        if "int" in parameter:
            draws[name], bounds[name] = draw(parameter), list(parameter["int"])
        else:
            logarithms = bounds[f"log_{name}"] = list(map(math.log, parameter["loguniform"]))
            draws[f"log_{name}"] = tune.uniform(*logarithms)
    return draws, PB2(hyperparam_bounds=bounds, **settings)


@functools.cache
def warm_actor():
    """Starts Ray. One actor trains for all studies, so that PyTorch is imported only once."""
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        RAY_enable_metrics_collection="0",
        RAY_task_events_report_interval_ms="0",
    )
    ray.init(
        num_cpus=1, include_dashboard=False, log_to_driver=False, object_store_memory=128 << 20
    )
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # PB2's solver warns at each call.
    return ray.remote(num_cpus=0)(Rounds).remote()


def search(study, folder):
    rounds = warm_actor()
    ray.get(rounds.begin.remote(study.task, folder))
    random.seed(study.seed)
    np.random.seed(study.seed)
    draws, scheduler = {"ray-pbt": pbt, "ray-pb2": pb2}[study.method](
        tasks.ALL[study.task].space(),
        time_attr="training_iteration",
        metric="loss",
        mode="min",
        perturbation_interval=1,
        synch=True,
        log_config=False,
    )
    results = tune.Tuner(
        tune.with_parameters(Trial, rounds=rounds),
        param_space=draws | {"seed": tune.randint(0, 1 << 30)},
        tune_config=tune.TuneConfig(
            num_samples=study.runs,
            search_alg=Draws(random_state=study.seed),
            scheduler=scheduler,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=str(folder / "results"),
            stop={"training_iteration": ROUNDS},
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
    assert not results.errors, results.errors
    return ray.get(rounds.result.remote())

"""Optuna's TPE with its Hyperband pruner."""

import optuna

from tests.benchmarks.quality import tasks
from tests.benchmarks.quality.rounds import ROUNDS, Rounds


def search(study, folder):
    """Starts trials until the compute is spent. The last one may finish, and is charged."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = tasks.ALL[study.task].space()
    rounds = Rounds()
    rounds.begin(study.task, folder)

    def objective(trial):
        params = {
            name: trial.suggest_int(name, *parameter["int"])
            if "int" in parameter
            else trial.suggest_float(name, *parameter["loguniform"], log=True)
            for name, parameter in space.items()
        }
        seed, checkpoint = 1000 * study.seed + trial.number, None
        for index in range(ROUNDS):
            loss, checkpoint = rounds.train(seed, params, index, checkpoint)
            trial.report(loss, index + 1)
            if index + 1 < ROUNDS and trial.should_prune():
                raise optuna.TrialPruned
        return loss

    searcher = optuna.create_study(
        study_name=str(study.seed),  # It decides the trials' brackets.
        sampler=optuna.samplers.TPESampler(seed=study.seed, n_startup_trials=4, multivariate=True),
        pruner=optuna.pruners.HyperbandPruner(1, ROUNDS, reduction_factor=4),
    )
    while rounds.count < study.runs * ROUNDS:
        searcher.optimize(objective, n_trials=1)
    return rounds.result()

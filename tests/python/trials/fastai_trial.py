import torch
from fastai.callback.fp16 import MixedPrecision
from fastai.callback.schedule import combined_cos
from fastai.callback.tracker import EarlyStoppingCallback
from fastai.callback.training import GradientAccumulation, GradientClip
from fastai.data.core import DataLoaders
from fastai.data.load import DataLoader
from fastai.learner import Learner
from fastai.optimizer import Adam, Optimizer
from torch import nn

import lineal.fastai
from tests.python.trials import probe

METRIC = "valid_loss"
RATE_SHARES, DECAY_SHARES = [0.1, 1], [1, 1]


def expected_rate(row, total):
    # fastai moves its schedule with each batch, and the step's last batch counts.
    progress = (row["step"] - 1 / probe.ACCUMULATE) / total
    shape = float(combined_cos(0.25, 1 / 25, 1, 1e-5)(progress))
    return row["learning_rate"] * probe.ramp(row) * shape


def load(folder):
    learn = learner({})
    learn.load(folder / "model", with_opt=False)
    return probe.validation_loss(learn.model), learn.model[-1].bias


class WatchedOptimizer(Optimizer):
    def step(self, closure=None):
        weights = list(self.all_params().itemgot(0))
        probe.before_update(weights, [self.state[weight] for weight in weights])
        super().step(closure)
        rates, decays = ([hypers[key] for hypers in self.hypers] for key in ("lr", "wd"))
        probe.after_update(weights, [self.state[weight] for weight in weights], rates, decays)


def watched_adam(weights, lr):
    adam = Adam(weights, lr)
    return WatchedOptimizer(weights, adam.cbs, **adam.hypers[0])


class CpuMixedPrecision(MixedPrecision):
    """fastai's own scales the loss only on a GPU."""

    def before_fit(self):
        super().before_fit()
        self.learn.scaler = torch.amp.GradScaler("cpu", probe.LOSS_SCALE)


def learner(options):
    train, valid = probe.datasets(options)
    workers = options.get("workers", 0)
    data = DataLoaders(
        DataLoader(train, probe.BATCH, shuffle=True, num_workers=workers),
        DataLoader(valid, probe.BATCH),
    )
    return Learner(
        data,
        probe.network(options),
        loss_func=nn.functional.cross_entropy,
        opt_func=watched_adam,
        splitter=lambda model: [list(model[:-1].parameters()), list(model[-1].parameters())],
        cbs=[
            GradientAccumulation(probe.BATCH * probe.ACCUMULATE),
            GradientClip(probe.clip(options)),
        ],
        wd=probe.DECAY,
    )


def train(options):
    learn = learner(options)
    if options.get("scaler"):
        learn.add_cb(CpuMixedPrecision())
    if "patience" in options:
        learn.add_cb(EarlyStoppingCallback(min_delta=100, patience=options["patience"]))
    epochs = options.get("epochs", 1)
    method, args = "fit_one_cycle", (epochs, slice(probe.RATE))
    if options.get("fine_tune"):
        method, args = "fine_tune", (epochs - 1, probe.RATE)
    with probe.watching(learn.model, options):
        probe.seed(options.get("seed", 0))
        learn.dls.train.rng.seed(options.get("seed", 0))
        if options.get("plain"):
            getattr(learn, method)(*args)
        else:
            getattr(lineal.fastai, method)(learn, *args)


if __name__ == "__main__":
    probe.main(train)

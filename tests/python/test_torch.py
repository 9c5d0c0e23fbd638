"""What is particular to `lineal.torch`, and the refusals that all adapters share."""

import math

import pytest
from pytest import approx

from lineal import Client
from tests.python import studies

GAN = """
import lineal.torch, torch
from torch import nn

torch.manual_seed(0)
models = {"critic": nn.Linear(4, 1), "generator": nn.Sequential(nn.Dropout(), nn.Linear(2, 4))}
optimizers = {name: torch.optim.Adam(model.parameters()) for name, model in models.items()}
critic, generator = models.values()
dropout = {"dropout": lambda p: setattr(generator[0], "p", p)}

for step in lineal.torch.steps(models, optimizers, evaluate=lambda: {"val_loss": 1}, apply=dropout):
    for name, optimizer in optimizers.items():
        def observe(optimizer, *_):
            group = optimizer.param_groups[0]
            step.log(**{f"seen/{name}": group["lr"], f"beta1/{name}": group["betas"][0]})

        fake = critic(generator(torch.randn(8, 2))).mean()
        optimizer.zero_grad()
        if name == "critic":
            step.backward(fake * (float("inf") if step.number == 4 else 1), name)
        else:
            (-fake).backward()
        with optimizer.register_step_pre_hook(observe):
            optimizer.step()
    step.log(p=generator[0].p)
    if step.number == 5:
        step.stop()
"""

LOOP = """
import lineal.torch, torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters())
{before}
for step in lineal.torch.steps(model, optimizer, evaluate=lambda: {{"val_loss": 1}}, {arguments}):
    optimizer.step()
"""

SHARD = """
from torch.distributed.fsdp import fully_shard
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
fully_shard(model)
"""


def test_each_of_several_optimizers_gets_its_own_values(lineal):
    space = {"learning_rate": 0.25, "critic_learning_rate": 0.5, "generator_beta1": 0.3}
    space["dropout"] = {"uniform": [0, 0.4]}
    path = lineal.job(
        GAN, population=2, steps=8, perturbation_interval=2, space=space, diagnostics_interval=2
    )
    lineal("run", path, "--slots", 1)

    history = lineal.table("history", "study", 1)
    assert len(history) == 5, "step.stop() ends the run"
    for row in history:
        assert row["lr"] == row["critic/lr"] == row["seen/critic"] == 0.5
        assert row["generator/lr"] == row["seen/generator"] == 0.25
        assert (row["beta1/critic"], row["beta1/generator"]) == (0.9, 0.3)
        assert row["p"] == row["dropout"]
    assert history[1]["loss"] == history[1]["critic/loss"]
    assert history[1]["generator/grad_norm"] == approx(history[1]["grad_norm/generator.1"])
    assert (history[1]["grad_nonfinite/critic"], history[3]["grad_nonfinite/critic"]) == (0, 5)
    assert history[3]["loss"] in ("Infinity", "-Infinity")


@pytest.mark.parametrize(
    ("source", "space", "expected"),
    [
        ({}, {"dropout": 0.1}, "'dropout' would have no effect"),
        ({}, {"beta2": 0.9}, "beta2 cannot be applied: the optimizer's settings are lr, momentum"),
        (
            {"arguments": "steps=9, state={'s': torch.optim.lr_scheduler.LinearLR(optimizer)}"},
            {"learning_rate": 0.1},
            "the study's run has 4 steps, but the script's scheduler was built for 9",
        ),
        ({"before": SHARD}, {"learning_rate": 0.1}, "FSDP and DeepSpeed are not supported"),
    ],
)
def test_what_cannot_work_fails_the_study_at_once(lineal, source, space, expected):
    script = LOOP.format(**{"before": "", "arguments": ""} | source)
    path = lineal.job(script, population=1, steps=4, space=space)
    assert expected in lineal.refused("run", path)
    assert lineal.status("study")["failed_attempts"] <= 1


def test_lightning_refuses_manual_optimization(lineal):
    path = studies.job(lineal, "lightning", {"manual": True}, population=1, steps=4)
    assert "for several, as in a GAN, use lineal.torch" in lineal.refused("run", path)


def test_the_frameworks_own_sharding_settings_are_recognised():
    from accelerate.utils import DeepSpeedPlugin
    from lightning.pytorch.strategies import DDPStrategy, FSDPStrategy

    from lineal import InvalidJobError
    from lineal._adapter.base import refuse_sharding

    refuse_sharding(DDPStrategy(), None)
    for setting in (FSDPStrategy(), DeepSpeedPlugin()):
        with pytest.raises(InvalidJobError, match=type(setting).__name__):
            refuse_sharding(setting)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("lr", "Did you mean learning_rate"),
        ("weight_decai", "Did you mean weight_decay"),
        ("num_train_epochs", "Did you mean epochs"),
        ("per_device_train_batch_size", "sets the steps per epoch"),
    ],
)
def test_an_unused_hyperparameter_comes_with_advice(name, advice):
    from lineal import InvalidJobError
    from lineal._adapter import hyperparameters, values

    with pytest.raises(InvalidJobError, match=advice):
        hyperparameters.require_applied([name], values.NAMES)


def test_histograms_count_the_finite_gradients_without_the_loss_scale():
    import torch

    from lineal._adapter.statistics import log_layers

    class Log(dict):
        def log(self, step, **metrics):
            self.update(metrics)

        def log_histogram(self, step, name, counts, edges):
            self[name] = (counts, edges)

    model = torch.nn.Sequential(torch.nn.Linear(3, 1))
    model[0].weight.grad = torch.tensor([[-8.0, math.nan, 24.0]])
    model[0].bias.grad = torch.tensor([24.0])
    log_layers(log := Log(), 1, model, model.parameters(), scale=8)

    counts, edges = log["grad_hist/0"]
    assert (edges[0], edges[-1]) == (-1, 3)
    assert (counts[0], counts[-1], sum(counts)) == (1, 2, 3)
    assert log["grad_nonfinite/0"] == 1
    assert sum(log["weight_hist/0"][0]) == 4


@pytest.mark.parametrize("framework", ["torch", "huggingface", "lightning", "fastai"])
def test_outside_a_study_an_adapter_trains_as_its_framework_does(framework):
    script = studies.script(framework)
    plain = studies.run_plain(framework, {"epochs": 2}, seed=42)
    script.train({"epochs": 2, "seed": 42})
    assert len(plain) == 12
    assert [u["after"] for u in script.probe.updates] == [u["after"] for u in plain]


def test_loader_workers_resume_in_the_middle_of_an_epoch_bit_for_bit(lineal):
    options = {"epochs": 2, "workers": 2}
    updates = studies.run(
        lineal,
        "torch",
        options,
        population=3,
        epochs=2,
        perturbation_interval=2 / 3,
        **studies.NEVER_REPLACED,
    )
    plain = studies.run_plain("torch", options, updates[0]["seed"])
    assert studies.switches(updates) >= 5
    assert {update["after"] for update in plain} <= {update["after"] for update in updates}


@pytest.mark.parametrize("interval", [1, 4])
def test_the_average_covers_statistics_and_weights_that_thaw_within_the_segment(lineal, interval):
    source = """
import lineal.torch, torch
model = torch.nn.BatchNorm1d(1, momentum=1).requires_grad_(False)
optimizer = torch.optim.SGD(model.parameters(), lr=1)

def evaluate():
    return {"val_loss": model.running_mean, "weight": model.weight, "bias": model.bias}

for step in lineal.torch.steps(model, optimizer, evaluate=evaluate):
    model(torch.full((2, 1), float(step.number)))
    if step.number == 3:
        step.backward(-4 * model.bias.requires_grad_().sum())
    optimizer.step()
"""
    space = {"learning_rate": 1}
    spec = {"population": 1, "steps": 4, "perturbation_interval": interval, "space": space}
    lineal("run", lineal.job(source, average_weights=True, **spec))

    client = Client(lineal.home)
    segments = client.segments("study", 0)
    assert segments.averaged_score.tolist() == {1: [1, 2, 3, 4], 4: [2.5]}[interval]
    assert segments.score.tolist() == segments.last_step.tolist()
    if interval == 4:
        import torch

        assert client.best("study", lineal.folder / "best").candidate == "averaged"
        best = torch.load(lineal.folder / "best" / "model.pt")
        assert (best["weight"], best["bias"]) == (1, (0 + 0 + 4 + 8) / 4)

"""The trainer's arithmetic, against PyTorch, and its checkpoints."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from tests.trainer.scripted_worker import DIGITS, HAS_GPU, TrainerFailed

TOTAL = 20


def write_examples(path, inputs, targets):
    names = [f"x{i}" for i in range(inputs.shape[1])] + ["y"]
    np.savetxt(path, np.c_[inputs, targets], "%.6g", ",", header=",".join(names), comments="")
    return path


def weights(folder):
    return load_file(folder / "model.safetensors")


class Twin:
    """The same model in PyTorch, from a checkpoint's weights, on all the examples of a file."""

    def __init__(self, start, path):
        state, data = weights(start.folder), start.data()
        layers = []
        for i in range(0, len(state), 2):
            layers += [nn.Linear(*reversed(state[f"{i}.weight"].shape)), nn.ReLU()]
        self.model = nn.Sequential(*layers[:-1])
        self.model.load_state_dict(state)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        self.inputs = torch.tensor((rows[:, :-1] - data["input_mean"]) / data["input_scale"])
        if "classes" in data:
            self.targets = torch.tensor([data["classes"].index(y) for y in rows[:, -1]])
        else:
            self.targets = torch.tensor((rows[:, -1:] - data["target_mean"]) / data["target_scale"])
        self.step = 0

    def outputs(self):
        return self.model(self.inputs.float())

    def loss(self, label_smoothing=0):
        if self.targets.is_floating_point():
            return nn.MSELoss()(self.outputs(), self.targets.float())
        return nn.CrossEntropyLoss(label_smoothing=label_smoothing)(self.outputs(), self.targets)

    def train(
        self,
        steps,
        learning_rate,
        weight_decay,
        warmup_steps=0,
        beta1=0.9,
        max_grad_norm=math.inf,
        **loss_options,
    ):
        series = {"loss": [], "grad_norm": [], "lr": [], "wd": [weight_decay] * steps}
        for _ in range(steps):
            self.step += 1
            decay = (TOTAL - self.step + 1) / TOTAL
            rate = learning_rate * min(1, self.step / max(1, warmup_steps)) * decay
            group = self.optimizer.param_groups[0]
            group.update(lr=rate, weight_decay=weight_decay, betas=(beta1, 0.999))
            loss = self.loss(**loss_options)
            self.optimizer.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), max_grad_norm)
            self.optimizer.step()
            series["grad_norm"].append(norm.item())
            series["loss"].append(loss.item())
            series["lr"].append(rate)
        return series

    def check(self, result, series):
        for name, values in series.items():
            assert result.series[name] == pytest.approx(values, rel=1e-4), name
        torch.testing.assert_close(
            weights(result.folder), dict(self.model.state_dict()), atol=5e-5, rtol=0
        )


@pytest.fixture
def pair(trainer, tmp_path):
    """Starts a trainer whose every batch is the whole file, and its twin."""

    def start(task="classification", hidden=(130, 67), **settings):
        random = np.random.default_rng(0)
        inputs = random.normal(3, 2, (141, 75))
        values = 40 * inputs[:, 0] - 25 * inputs[:, 1] + 1000
        targets = values if task == "regression" else inputs[:, :5].argmax(1) * 3 - 2
        path = write_examples(tmp_path / "examples.csv", inputs, targets)
        worker = trainer(
            path, validation_data=path, batch_size=500, task=task, hidden=hidden, **settings
        )
        return worker, Twin(worker.train(1, learning_rate=0), path)

    return start


# The sizes leave partial tiles. Two threads take oneDNN's products, and five LibTorch's layers.
@pytest.mark.parametrize(
    ("hidden", "threads"), [((130, 67), 1), ((1, 64, 5), 1), ((130, 67), 2), ((130, 67), 5)]
)
def test_classification_agrees_with_pytorch(pair, hidden, threads):
    worker, twin = pair(hidden=hidden, threads=threads)
    params = {
        "learning_rate": 3e-3,
        "weight_decay": 0.5,
        "warmup_steps": 4,
        "beta1": 0.8,
        "label_smoothing": 0.1,
        "max_grad_norm": 0.1,
    }
    result = worker.train(10, total=TOTAL, **params)
    twin.check(result, twin.train(10, **params))
    accuracy = (twin.outputs().argmax(1) == twin.targets).float().mean().item()
    expected = {"val_loss": twin.loss().item(), "val_accuracy": accuracy}
    assert result.scores == {"raw": pytest.approx(expected, rel=1e-4)}


def test_regression_agrees_with_pytorch_and_scores_in_the_unit_of_the_target(pair):
    worker, twin = pair("regression")
    params = {"learning_rate": 3e-3, "weight_decay": 0.1}
    result = worker.train(10, total=TOTAL, **params)
    twin.check(result, twin.train(10, **params))
    errors = (twin.outputs() - twin.targets) * result.data()["target_scale"]
    expected = {
        "val_loss": twin.loss().item(),
        "val_rmse": errors.square().mean().sqrt().item(),
        "val_mae": errors.abs().mean().item(),
    }
    assert result.scores["raw"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits_stay_close_to_fp32(pair, precision):
    worker, twin = pair(precision=precision, loss_scale=1024)
    params = {"learning_rate": 3e-3, "weight_decay": 0.1}
    result = worker.train(10, total=TOTAL, **params)
    expected = twin.train(10, **params)["loss"]
    assert result.execution["precision"] == precision
    assert result.series["loss"] == pytest.approx(expected, rel=0.03)
    assert result.series["loss"] != pytest.approx(expected, rel=1e-6)


def test_passes_of_a_lowered_batch_add_up_to_the_same_steps(pair):
    worker, twin = pair(micro_batch_size=100)
    params = {"learning_rate": 3e-3, "weight_decay": 0.1}
    result = worker.train(5, total=TOTAL, limits=(50, 7), **params)
    twin.check(result, twin.train(5, **params))
    assert result.execution == {"precision": "fp32", "micro_batch_size": 50, "eval_batch_size": 7}
    assert result.scores["raw"]["val_loss"] == pytest.approx(twin.loss().item(), rel=1e-4)


def test_child_updates_with_its_own_values_and_the_moments_of_its_donor(pair):
    worker, twin = pair()
    donor_params = {"learning_rate": 1e-3, "weight_decay": 0.01}
    child_params = {"learning_rate": 1.2e-3, "weight_decay": 0.008}
    donor = worker.train(5, total=TOTAL, **donor_params)
    worker.train(1, seed=8)
    child = worker.train(1, donor, total=TOTAL, **child_params)
    twin.train(5, **donor_params)
    twin.check(child, twin.train(1, **child_params))


def test_dropout_scales_activations_and_gradients_alike(pair):
    """With one example, one step's moment is a tenth of the gradient under that step's mask."""
    worker, twin = pair("regression", hidden=[2000])
    result = worker.train(1, learning_rate=0, batch_size=1, dropout=0.25)
    bias_gradient = 10 * load_file(result.folder / "training_state.safetensors")["exp_avg/0.bias"]
    hidden = twin.model[:2](twin.inputs.float())
    errors = twin.model[2](hidden * (bias_gradient != 0) / 0.75) - twin.targets
    example = (errors.square() - result.series["loss"][0]).abs().argmin()
    assert errors[example].square().item() == pytest.approx(result.series["loss"][0], rel=1e-4)
    assert 0.7 < bias_gradient.count_nonzero() / hidden[example].count_nonzero() < 0.8
    expected = 2 * errors[example].float() * twin.model[2].weight[0] * (bias_gradient != 0) / 0.75
    torch.testing.assert_close(bias_gradient, expected)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_trial_swapped_out_five_times_equals_an_uninterrupted_one(trainer, precision):
    workers = [trainer(precision=precision, hidden=[64], batch_size=100) for _ in range(2)]
    params = {"learning_rate": 0.01, "dropout": 0.2}
    whole = workers[0].train(42, **params)
    part, losses = None, []
    for turn in range(6):
        workers[turn % 2].train(2, seed=turn, dropout=0.5)
        part = workers[turn % 2].train(7, part, **params)
        losses += part.series["loss"]
    assert part.files() == whole.files()
    assert losses == whole.series["loss"]


def test_averaged_candidate_is_the_mean_over_the_segment_and_leaves_training_alone(trainer):
    worker = trainer()
    steps = [worker.train(3, learning_rate=0.05)]
    for _ in range(5):
        steps.append(worker.train(1, steps[-1], learning_rate=0.05))
    averaged = worker.train(4, steps[0], average=True, learning_rate=0.05)
    for name, tensor in weights(averaged.averaged_folder).items():
        mean = sum(weights(step.folder)[name] for step in steps[1:5]) / 4
        torch.testing.assert_close(tensor, mean)
    assert averaged.scores["averaged"] != averaged.scores["raw"] == steps[4].scores["raw"]
    assert worker.train(1, averaged, learning_rate=0.05).files() == steps[5].files()


def test_each_epoch_has_every_example_once_in_a_new_order(trainer):
    worker = trainer(validation_data=DIGITS, batch_size=599)
    result = worker.train(6, learning_rate=0)
    first, second = result.series["loss"][:3], result.series["loss"][3:]
    assert sorted(first) != sorted(second)
    for epoch in first, second:
        assert sum(epoch) / 3 == pytest.approx(result.scores["raw"]["val_loss"], rel=1e-6)


def test_diverged_model_scores_nan_on_every_metric(trainer):
    result = trainer(hidden=[64, 64]).train(20, learning_rate=1e30)
    assert math.isnan(float(result.series["loss"][-1]))
    assert result.scores["raw"] == {"val_loss": "NaN", "val_accuracy": "NaN"}


def members(count):
    return [
        {
            "seed": i,
            "learning_rate": 0.003 * (i + 1),
            "weight_decay": 0.1 * i,
            "warmup_steps": 2 * i,
            "label_smoothing": 0.05 * i,
            "max_grad_norm": 0.3 * i,
        }
        for i in range(count)
    ]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_fused_members_equal_lone_trials_beside_one_that_diverges(trainer, precision):
    fused, alone = (trainer(precision=precision, hidden=[24, 17]) for _ in range(2))
    group = [member | {"dropout": 0.1 * member["seed"]} for member in members(4)]
    group[1]["learning_rate"] = 1e30
    first = fused.train_fused(6, group, average=True)
    assert first[1].scores["raw"]["val_loss"] == "NaN"
    # One stays in its place, one takes over the diverged member's, and two change places.
    parents = [first[0], first[0], first[3], first[2]]
    children = [member | {"parent": parents[i]} for i, member in enumerate(members(4))]
    second = fused.train_fused(6, children, average=True)
    pairs = [*zip(group, first, strict=True), *zip(children, second, strict=True)]
    for member, result in pairs[:1] + pairs[2:]:
        expected = alone.train(6, average=True, **member)
        assert result.files() == expected.files()
        assert result.series["loss"] == expected.series["loss"]
        assert result.scores == expected.scores


def test_fused_members_on_the_layers_of_libtorch_agree_with_lone_trials(trainer):
    alone = trainer()
    for member, result in zip(
        members(3), trainer(threads=5).train_fused(6, members(3)), strict=True
    ):
        expected = alone.train(6, **member)
        torch.testing.assert_close(weights(result.folder), weights(expected.folder))
        assert result.scores["raw"] == pytest.approx(expected.scores["raw"], rel=1e-5)


def test_diagnostics_describe_each_layer_as_pytorch_sees_it(pair):
    worker, twin = pair(diagnostics=1)
    layers = worker.train(1).layers
    twin.loss().backward()
    for name in "0", "2", "4":
        owned = list(twin.model.get_submodule(name).parameters())
        assert layers[f"grad_nonfinite/{name}"] == {1: 0}
        for kind, parts in ("weight", owned), ("grad", [weight.grad for weight in owned]):
            values = nn.utils.parameters_to_vector(parts).detach()
            assert layers[f"{kind}_norm/{name}"][1] == pytest.approx(values.norm().item(), rel=1e-4)
            counts, edges = np.histogram(values.numpy(), 32)
            histogram = layers[f"{kind}_hist/{name}"][1]
            assert histogram["edges"] == pytest.approx(edges, abs=1e-6)
            assert histogram["counts"] == pytest.approx(counts, abs=2)


def test_diagnostics_do_not_change_when_the_loss_scale_doubles(trainer):
    low, high = (
        trainer(precision="fp16", loss_scale=scale, diagnostics=2).train(4)
        for scale in (2048, 4096)
    )
    assert (low.series["loss_scale"], high.series["loss_scale"]) == ([2048] * 4, [4096] * 4)
    assert low.series["grad_norm"] == pytest.approx(high.series["grad_norm"], rel=1e-4)
    for name in "0", "2":
        norms = f"grad_norm/{name}"
        assert low.layers[norms] == pytest.approx(high.layers[norms], rel=1e-4)
        for part in "edges", "counts":
            ours, theirs = (each.layers[f"grad_hist/{name}"][4][part] for each in (low, high))
            assert ours == pytest.approx(theirs, rel=1e-3)


def test_overflow_skips_the_step_names_the_layer_and_lowers_the_saved_scale(trainer, tmp_path):
    start = weights(trainer().train(1, learning_rate=0).folder)
    # Only the last layer's gradient grows with its inputs.
    start["0.bias"] += 100
    start["2.weight"] /= 100
    save_file(start, tmp_path / "start.safetensors")
    settings = {"precision": "fp16", "init_weights": tmp_path / "start.safetensors"}
    skipped = trainer(diagnostics=1000, **settings).train(2)
    assert skipped.series["loss_scale"] == [65536, 32768]
    assert skipped.layers["grad_nonfinite/0"][1] == 0 < skipped.layers["grad_nonfinite/2"][1]
    torch.testing.assert_close(weights(skipped.folder), start, rtol=0, atol=0)

    later = trainer(**settings).train(10, skipped)
    assert later.series["loss_scale"][0] == 16384
    assert math.isfinite(later.series["grad_norm"][-1])
    assert not weights(later.folder)["2.weight"].equal(start["2.weight"])


def test_loss_scale_doubles_after_2000_steps_without_overflow(trainer):
    worker = trainer(precision="fp16", loss_scale=4, hidden=[1], batch_size=1)
    before = worker.train(1999, total=3000)
    worker.train(1)
    assert worker.train(2, before, total=3000).series["loss_scale"] == [4, 8]


def test_fine_tuning_takes_the_weights_that_fit(trainer, tmp_path, capfd):
    path = tmp_path / "start.safetensors"
    start = {"0.weight": torch.randn(16, 64).bfloat16(), "2.weight": torch.randn(3, 16)}
    save_file(start, path)
    result = trainer(init_weights=path).train(1, learning_rate=0)
    assert weights(result.folder)["0.weight"].equal(start["0.weight"].float())
    assert "has no 2.weight of the shape [10, 16]" in capfd.readouterr().err

    with pytest.raises(TrainerFailed, match="nor any other of the model's weights"):
        trainer(init_weights=path, hidden=[20]).train(1)
    assert "20 is no multiple of 8" in capfd.readouterr().err
    with pytest.raises(TrainerFailed, match="is not a safetensors file"):
        trainer(init_weights=DIGITS).train(1)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without CUDA")
def test_gpu_job_without_cuda_is_invalid(trainer):
    with pytest.raises(TrainerFailed, match="no CUDA") as failure:
        trainer(gpus=1).ready()
    assert failure.value.kind == "KIND_INVALID_JOB"

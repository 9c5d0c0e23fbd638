"""The convolutional net and the transformer, against the same models in PyTorch."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import cross_entropy

from examples.pytorch_models import ConvNet, Gpt, ResidualBlock
from tests.trainer.scripted_worker import HAS_GPU, TrainerFailed

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")


def convnet(folder, depth=2, count=13, tint=0, size=(9, 11), channels=(7, 72)):
    """Returns the trainer's settings, the twin, and all the examples, which are each batch."""
    random = np.random.default_rng(0)
    images, labels = (
        random.integers(0, 256 - tint, (count, 3, *size), np.uint8),
        np.arange(count) % 4,
    )
    images += random.integers(0, tint + 1, (4, 3, 1, 1), np.uint8)[labels]
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)
    files = {"data": folder / "images.npy", "labels": folder / "labels.npy"}
    settings = files | {f"validation_{key}": path for key, path in files.items()}
    settings |= {"model": "convnet", "channels": channels, "depth": depth, "batch_size": count}
    return (
        settings,
        ConvNet(3, channels, depth, 4),
        torch.tensor(images) / 255,
        torch.tensor(labels),
    )


def shrinking_convnet(folder):
    """Its images end one pixel high, so that most taps lie beyond their edges."""
    return convnet(folder, depth=1, size=(2, 8), channels=(33, 40, 8))


def tinted_convnet(folder):
    """Each class has a tint.

    Rounding flips the ReLUs that are near zero. On pure noise the examples' gradients all but
    cancel, and the flips are a large part of what is left, in PyTorch's bf16 as in ours.
    """
    return convnet(folder, depth=1, count=61, tint=192)


def rounding_convnet(folder):
    """Its twin rounds to bf16 what the trainer keeps in bf16, and so flips the same ReLUs."""

    def rounded(x):
        return x + (x.bfloat16().float() - x).detach()

    def round_factors(layer, inputs):
        layer.weight.data = rounded(layer.weight.data)
        return rounded(*inputs)

    settings, twin, *examples = tinted_convnet(folder)
    for name, layer in twin.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_pre_hook(round_factors)
        if isinstance(layer, nn.Conv2d | ResidualBlock) or name.endswith(("stem", "shortcut")):
            layer.register_forward_hook(lambda layer, inputs, output: rounded(output))
    return settings, twin, *examples


def gpt(folder, context=75):
    """The default context takes two blocks of queries, of which one is partial."""
    tokens = np.random.default_rng(0).integers(1, 256, 3 * context + 1, np.uint8)
    (folder / "text").write_bytes(tokens.tobytes())
    shape = {"context": context, "width": 42, "depth": 2, "heads": 2}
    settings = {"model": "gpt", "data": folder / "text", "validation_data": folder / "text"}
    tokens = torch.tensor(tokens).long()
    inputs = tokens[:-1].view(3, context)
    return settings | shape | {"batch_size": 3}, Gpt(256, **shape), inputs, tokens[1:]


def short_gpt(folder):
    return gpt(folder, context=20)


def check_against_pytorch(worker, model, inputs, targets, tolerance):
    def loss():
        return cross_entropy(model(inputs).flatten(0, -2), targets)

    # Some steps first, so that no weight has its simple initial value.
    start = worker.train(3, learning_rate=3e-3)
    model.load_state_dict(load_file(start.folder / "model.safetensors"))
    # With beta1 at zero, the first moment is the gradient.
    result = worker.train(1, start, learning_rate=0, beta1=0)
    (expected := loss()).backward()
    assert result.series["loss"] == pytest.approx([expected.item()], rel=tolerance / 10)
    state = load_file(result.folder / "training_state.safetensors")
    for name, weight in model.named_parameters():
        assert (state[f"exp_avg/{name}"] - weight.grad).norm() / weight.grad.norm() < tolerance, (
            name
        )
    for name, value in load_file(result.folder / "model.safetensors").items():
        torch.testing.assert_close(value, model.state_dict()[name], atol=tolerance / 10, rtol=0)
    model.eval()
    assert result.scores["raw"]["val_loss"] == pytest.approx(loss().item(), rel=tolerance / 10)


@pytest.mark.parametrize(
    ("make", "options", "tolerance"),
    [
        (gpt, {}, 1e-4),
        (short_gpt, {}, 1e-4),
        (gpt, {"threads": 2}, 1e-4),
        (gpt, {"threads": 5}, 1e-4),
        (gpt, {"precision": "bf16"}, 0.03),
        (gpt, {"precision": "bf16", "threads": 2}, 0.03),
        (gpt, {"precision": "fp16", "loss_scale": 1024}, 0.01),
        (convnet, {}, 1e-4),
        (shrinking_convnet, {}, 1e-4),
        (convnet, {"threads": 2}, 1e-4),
        (convnet, {"threads": 5}, 1e-4),
        (rounding_convnet, {"precision": "bf16"}, 0.02),
        (rounding_convnet, {"precision": "bf16", "threads": 2}, 0.02),
        pytest.param(gpt, {"gpus": 1}, 0.01, marks=needs_gpu),
        pytest.param(gpt, {"gpus": 1, "precision": "bf16"}, 0.03, marks=needs_gpu),
        pytest.param(tinted_convnet, {"gpus": 1}, 0.1, marks=needs_gpu),
    ],
)
def test_loss_and_gradients_agree_with_pytorch(trainer, tmp_path, make, options, tolerance):
    settings, *twin = make(tmp_path)
    check_against_pytorch(trainer(**settings, **options), *twin, tolerance)


@pytest.mark.parametrize("make", [convnet, gpt])
@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"threads": 5}])
def test_activation_checkpointing_changes_no_bit(trainer, tmp_path, make, options):
    settings = make(tmp_path)[0] | options | {"micro_batch_size": 2}
    plain, checkpointed = (
        trainer(**settings, activation_checkpointing=on).train(2, dropout=0.3)
        for on in (False, True)
    )
    assert plain.files() == checkpointed.files()


def test_model_that_cannot_checkpoint_says_so(trainer):
    with pytest.raises(TrainerFailed, match="the model cannot do that"):
        trainer(activation_checkpointing=True).train(1)


@pytest.mark.parametrize(
    ("sizes", "phase"),
    [
        ({"batch_size": 4000, "eval_batch_size": 1}, "PHASE_TRAIN"),
        ({"batch_size": 1, "eval_batch_size": 4000}, "PHASE_EVALUATE"),
    ],
)
def test_running_out_of_memory_names_the_phase_and_its_batch(trainer, tmp_path, sizes, phase):
    settings = gpt(tmp_path)[0]
    (tmp_path / "text").write_text("abcd" * 100_000)
    worker = trainer(**settings | sizes)
    worker.ready()
    pages = int(Path(f"/proc/{worker.process.pid}/statm").read_text().split()[0])
    limit = pages * os.sysconf("SC_PAGESIZE") + (100 << 20)
    resource.prlimit(worker.process.pid, resource.RLIMIT_AS, (limit, limit))
    with pytest.raises(TrainerFailed) as failed:
        worker.train(1)
    expected = {"kind": "KIND_OUT_OF_MEMORY", "phase": phase, "batch_size": 4000}
    assert failed.value.failure.items() >= expected.items()


@needs_gpu
def test_graph_follows_a_mutation_as_a_new_process_does(trainer, tmp_path):
    settings = gpt(tmp_path)[0] | {"gpus": 1}
    kept = trainer(**settings)
    parent = kept.train(4, learning_rate=1e-3)
    for mutation in {"learning_rate": 1e-2, "label_smoothing": 0}, {"label_smoothing": 0.3}:
        expected = trainer(**settings).train(4, parent, **mutation)
        parent = kept.train(4, parent, **mutation)
        assert parent.series["loss"] == pytest.approx(expected.series["loss"], rel=1e-3)

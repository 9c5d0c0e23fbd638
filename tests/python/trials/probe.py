"""Watches a training script from inside its optimizer, with no help from Lineal.

Each script in this folder has `train(options)`, which a study runs through `main`. With the
option "plain" it uses its framework alone, as the reference for a study.
"""

import hashlib
import json
import os
import random
from contextlib import contextmanager

import numpy as np
import psutil
import torch
from torch import nn
from torch.optim import optimizer as optimizers

import lineal

BATCH, ACCUMULATE, EXAMPLES = 4, 2, 48
STEPS_PER_EPOCH = EXAMPLES // BATCH // ACCUMULATE
RATE, DECAY, CLIP, LOSS_SCALE = 0.01, 0.02, 0.5, 64.0

updates = []
_model = None
_before = None


def rank():
    return int(os.environ.get("RANK", 0))


def seed(value):
    random.seed(value)
    np.random.seed(value)
    torch.manual_seed(value)


def digest(tensors):
    data = b"".join(tensor.detach().float().numpy().tobytes() for tensor in tensors)
    return hashlib.sha1(data).hexdigest()


def _state_digest(weights, states):
    moments = [v for state in states for _, v in sorted(state.items()) if torch.is_tensor(v)]
    return digest([*weights, *moments])


def before_update(weights, states):
    global _before
    _before = _state_digest(weights, states)


def after_update(weights, states, rates, decays):
    gradients = [weight.grad.flatten() for weight in weights if weight.grad is not None]
    step = int(max(state.get("step", 0) for state in states))
    update = {
        "step": step,
        "rates": [float(rate) for rate in rates],
        "decays": decays,
        "grad_norm": torch.cat(gradients).norm().item(),
        "before": _before,
        "after": _state_digest(weights, states),
        "weight": weights[-1].flatten()[0].item(),
        "seed": torch.initial_seed(),
        "pid": os.getpid(),
        "rank": rank(),
    }
    updates.append(update)
    if "UPDATES" in os.environ:
        trial = {"trial": lineal._trial.connect()._segment.trial}  # Only to find its row.
        with open(os.environ["UPDATES"], "a") as file:
            file.write(json.dumps(updates.pop() | _resources() | trial) + "\n")


def _resources():
    process = psutil.Process()
    forward, wrappers = _model.forward, 0
    while forward := getattr(forward, "__wrapped__", None):
        wrappers += 1
    hooks = [v for m in _model.modules() for k, v in vars(m).items() if k.endswith("_hooks")]
    with open(f"/proc/self/task/{process.pid}/children") as children:
        return {
            "hooks": sum(map(len, hooks)) + wrappers,
            "memory": process.memory_info().rss,
            "files": process.num_fds(),
            "children": len(children.read().split()),
        }


@contextmanager
def watching(model, options):
    """Records each update of a PyTorch optimizer, and limits what a forward pass can hold."""
    global _model
    _model = model
    updates.clear()

    def parts(optimizer):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        return weights, [optimizer.state.get(weight, {}) for weight in weights]

    def after(optimizer, *_):
        groups = optimizer.param_groups
        rates, decays = ([group[key] for group in groups] for key in ("lr", "weight_decay"))
        after_update(*parts(optimizer), rates, decays)

    def allocate(_, args, kwargs):
        size = len(args[0] if args else kwargs["input_ids"])
        if size > options.get("fits", size) and rank() == options.get("tight_rank", 0):
            torch.empty(2**58)

    with (
        optimizers.register_optimizer_step_pre_hook(lambda o, *_: before_update(*parts(o))),
        optimizers.register_optimizer_step_post_hook(after),
        model.register_forward_pre_hook(allocate, with_kwargs=True),
    ):
        yield


def noise():
    """Draws from all three global generators."""
    return random.random() + np.random.random() + torch.rand(()).item()


class Points(torch.utils.data.Dataset):
    def __init__(self, size, noisy):
        self.points = torch.randn(size, 6, generator=torch.Generator().manual_seed(size))
        self.noisy = noisy

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        point = self.points[index]
        return point + (0.1 * noise() if self.noisy else 0), int(point[0] > point[1])


def datasets(options):
    return Points(EXAMPLES, noisy=not options.get("splittable")), Points(BATCH, noisy=False)


def loaders(options):
    train, valid = datasets(options)
    workers = options.get("workers", 0)
    return (
        torch.utils.data.DataLoader(train, BATCH, shuffle=True, num_workers=workers),
        torch.utils.data.DataLoader(valid, BATCH),
    )


def network(options):
    """With "splittable", a batch in parts gives the same gradient as the whole."""
    seed(0)
    middle = [] if options.get("splittable") else [nn.BatchNorm1d(8), nn.Dropout(0.2)]
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, 2))


def clip(options):
    """Clipping would hide parts of a batch that have the wrong weight."""
    return 1000 if options.get("splittable") else CLIP


def groups(model):
    """Biases get half the rate and no decay."""
    weights = list(model.parameters())
    return [
        {"params": [w for w in weights if w.ndim == 1], "lr": RATE / 2, "weight_decay": 0},
        {"params": [w for w in weights if w.ndim > 1], "lr": RATE, "weight_decay": DECAY},
    ]


def validation_loss(model):
    inputs, labels = next(iter(loaders({})[1]))
    return nn.functional.cross_entropy(model.eval()(inputs), labels).item()


def ramp(row):
    return min(1, row["step"] / max(1, row["warmup_steps"]))


def main(train):
    train(json.loads(os.environ["OPTIONS"]))
    raise AssertionError("in a study, an adapter ends the process")

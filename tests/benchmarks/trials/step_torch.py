"""Times training steps of a built-in model's twin in PyTorch, on one thread.

The arguments are the model as JSON and the way to run it. Compiling takes far longer than a run, so
the process stays: it answers each line of its input with a run's seconds per step.
"""

import json
import sys
import time

import torch
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.functional import cross_entropy

from examples import pytorch_models

EXAMPLES = 4096
UNTIMED_STEPS = 5

settings, way = json.loads(sys.argv[1]), sys.argv[2]
members = settings["members"] if "vmap" in way else 1
torch.set_num_threads(1)
torch.set_flush_denormal(True)
bf16 = settings["precision"] == "bf16"
targets = torch.randint(10, (EXAMPLES,))
if settings["model"] == "gpt":
    shape = {key: settings[key] for key in ("context", "width", "depth", "heads")}
    model = pytorch_models.Gpt(256, **shape)
    inputs, targets = torch.randint(256, (2, EXAMPLES, settings["context"]))
else:
    inputs = torch.rand(EXAMPLES, *settings["shape"]).to(torch.bfloat16 if bf16 else torch.float)
    if settings["model"] == "mlp":
        sizes = [*settings["shape"], *settings["hidden"], 10]
        model = pytorch_models.mlp(sizes)
    else:
        model = pytorch_models.ConvNet(inputs.shape[3], settings["channels"], settings["depth"], 10)
        model.to(memory_format=torch.channels_last)
        inputs = inputs.permute(0, 3, 1, 2)


def loss(inputs, targets):
    with torch.autocast("cpu", enabled=bf16):
        logits = vmap(member)(weights, inputs) if members > 1 else model(inputs[0])
        return members * cross_entropy(logits.flatten(0, -2), targets.flatten())


def member(weights, inputs):
    return functional_call(model, weights, inputs)


weights = dict(model.named_parameters())
if members > 1:
    weights = stack_module_state([pytorch_models.mlp(sizes) for _ in range(members)])[0]
optimizer = torch.optim.AdamW(weights.values(), fused=True)
if "compile" in way:
    options = {"max_autotune": True, "cpp_wrapper": "cpp" in way}
    loss = torch.compile(loss, dynamic=False, options=options)


def train(steps):
    batches = torch.randint(EXAMPLES, (steps, members, settings["batch_size"]))
    start = time.perf_counter()
    for rows in batches:
        optimizer.zero_grad()
        loss(inputs[rows], targets[rows]).backward()
        optimizer.step()
    return (time.perf_counter() - start) / steps / members


train(UNTIMED_STEPS)
print("ready", flush=True)
for _ in sys.stdin:
    train(UNTIMED_STEPS)
    print(train(settings["steps"]), flush=True)

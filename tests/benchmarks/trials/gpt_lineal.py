"""Trains one GPT through lineal.torch and another in a bare loop, a step of each in turn.

Taking turns cancels the machine's changes of speed, which are larger than what is measured. All
time outside the bare steps counts against Lineal. The argument is a file for the two times.
"""

import json
import sys
import time
from pathlib import Path

import torch
from precision import HAS_BF16
from text import BATCH_SIZE, CONTEXT, HEADS, LAYERS, VOCABULARY, WIDTH, windows
from torch import nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

import lineal.torch

UNTIMED_STEPS = 5


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        heads = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        blocks = (Block() for _ in range(LAYERS))
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, batch):
        with torch.autocast("cpu", enabled=HAS_BF16):
            outputs = self.layers(self.tokens(batch[:, :-1]) + self.positions)
            return cross_entropy(outputs.flatten(0, 1), batch[:, 1:].flatten())


def with_optimizer(model):
    return model, torch.optim.AdamW(model.parameters(), fused=True)


validation, *batches = windows(CONTEXT + 1).split(BATCH_SIZE)[:-1]
model, optimizer = with_optimizer(Gpt())
bare_model, bare_optimizer = with_optimizer(Gpt())

seconds = {"lineal": 0, "bare": 0}
last = time.perf_counter()
for step in lineal.torch.steps(
    model, optimizer, batches, evaluate=lambda: {"val_loss": model(validation).item()}
):
    optimizer.zero_grad()
    step.backward(model(step.batch))
    optimizer.step()

    middle = time.perf_counter()
    bare_optimizer.zero_grad()
    bare_model(batches[step.number % len(batches)]).backward()
    bare_optimizer.step()

    end = time.perf_counter()
    if step.number > UNTIMED_STEPS:
        seconds["lineal"] += middle - last
        seconds["bare"] += end - middle
    last = end
    if step.number == step.total_steps:
        steps = step.number - UNTIMED_STEPS
        Path(sys.argv[1]).write_text(json.dumps({k: v / steps for k, v in seconds.items()}))

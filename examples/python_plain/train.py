"""Softmax regression on handwritten digits, with `lineal.segments()` and no other library."""

import csv
import json
import math
import os
import random
from pathlib import Path

import lineal

Example = tuple[list[float], int]
Weights = list[list[float]]

# A trial runs in a copy of this folder, so data outside it is found through LINEAL_JOB_DIR.
DATA = Path(os.environ.get("LINEAL_JOB_DIR", Path(__file__).parent), "../data/digits.csv")
_, *rows = csv.reader(DATA.read_text().splitlines())
examples = [([int(pixel) / 16 for pixel in row[:-1]] + [1.0], int(row[-1])) for row in rows]
training, validation = examples[300:], examples[:300]


def predict(weights: Weights, pixels: list[float]) -> list[float]:
    logits = [sum(map(float.__mul__, row, pixels)) for row in weights]
    odds = [math.exp(logit - max(logits)) for logit in logits]
    return [max(odd / sum(odds), 1e-12) for odd in odds]


def update(weights: Weights, example: Example, rate: float, decay: float) -> float:
    pixels, label = example
    chances = predict(weights, pixels)
    for digit, row in enumerate(weights):
        error = chances[digit] - (digit == label)
        row[:] = [w - rate * (error * x + decay * w) for w, x in zip(row, pixels, strict=True)]
    return -math.log(chances[label])


# The defaults let `python train.py` train once, without a study.
for segment in lineal.segments(defaults={"steps": 3000, "learning_rate": 0.1, "weight_decay": 0}):
    if not segment.checkpoint:
        weights = [[0.0] * 65 for _ in range(10)]
    elif not segment.continues:
        weights = json.loads((segment.checkpoint / "weights.json").read_text())
    for step in segment.steps:
        # Drawn from the seed and the step alone, so the checkpoint needs no random state.
        example = random.Random(f"{segment.seed} {step}").choice(training)
        rate = segment.rate(step)
        loss = update(weights, example, rate, segment.params["weight_decay"])
        segment.log(step, loss=loss, lr=rate)
    (segment.output / "weights.json").write_text(json.dumps(weights))
    losses = [-math.log(predict(weights, pixels)[label]) for pixels, label in validation]
    segment.finish(val_loss=sum(losses) / len(losses))

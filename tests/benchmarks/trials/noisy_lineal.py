"""Logs a noisy, falling loss as fast as it can."""

import random

import lineal

for segment in lineal.segments():
    noise = random.Random(segment.trial).random
    pace = segment.params["learning_rate"]
    for step in segment.steps:
        segment.log(step, loss=(0.1 + 1 / (1 + pace * step)) * (0.8 + 0.4 * noise()))
    (segment.output / "state").write_text(f"{segment.trial} {step}")
    segment.finish(val_loss=0.1 + 1 / (1 + pace * step))

"""Logs and prints what an adapter does, and trains nothing."""

import random

import lineal

LAYERS = [f"blocks.{number}" for number in range(4)]
COUNTS, EDGES = [1.0] * 32, [float(edge) for edge in range(33)]

for segment in lineal.segments():
    noise = random.Random(f"{segment.trial} {segment.steps[0]}").random
    for step in segment.steps:
        segment.log(step, loss=noise(), lr=segment.rate(step), grad_norm=noise(), speed=noise())
        if step % 20 == 0:
            print(f"step {step}: the loss is {noise()}")
        for layer in LAYERS if step % 100 == 0 else ():
            segment.log(step, **{f"grad_norm/{layer}": noise(), f"weight_norm/{layer}": noise()})
            segment.log_histogram(step, f"grad_hist/{layer}", COUNTS, EDGES)
    (segment.output / "state").write_text(f"{segment.trial} {step}")
    segment.finish(val_loss=noise() / step)

"""Noisy descent on a bowl, with all that the dashboard and the exports have to show.

Trial 1 has a spike and trial 2 a NaN, and the gradient of one layer overflows now and then. With
$HOLD_FILE, trials wait at step $HOLD_STEP until that file exists.
"""

import math
import os
import random
import time

import lineal

LAYERS = ["embed", "block.2", "block.10", "<i>head</i>"]
DIAGNOSTICS_STEPS = 20


def log_layers(segment, step, loss):
    for depth, layer in enumerate(LAYERS):
        overflows = layer == "block.10" and step % 300 == 0
        reach = loss * 10.0**-depth * (1000 if overflows else 1)
        edges = [reach * (edge / 4 - 1) for edge in range(9)]
        segment.log_histogram(step, f"grad_hist/{layer}", [1, 8, 60, 400, 380, 55, 9, 1], edges)
        norm = math.inf if overflows else reach
        segment.log(step, **{f"grad_norm/{layer}": norm, f"grad_nonfinite/{layer}": 7 * overflows})


def hold():
    while not os.path.exists(os.environ["HOLD_FILE"]):
        time.sleep(0.02)


for segment in lineal.segments():
    error = float((segment.checkpoint / "error").read_text()) if segment.checkpoint else 2.0
    noise = random.Random(f"{segment.trial} {segment.steps[0]}")
    print(f"\x1b[32m<img src=x onerror=alert(1)>\x1b[0m {segment.trial} from {segment.steps[0]}")
    for step in segment.steps:
        rate = segment.rate(step)
        floor = 0.1 + 8 * rate + (segment.params["weight_decay"] - 0.03) ** 2 * 20
        error += min(rate * 1000 / segment.total_steps, 1) * (floor - error)
        loss = error * noise.lognormvariate(0, 0.08)
        odd = {(1, 77): 1000.0, (2, 55): math.nan}.get((segment.trial, step), loss)
        segment.log(step, loss=odd, lr=rate, loss_scale=2.0 ** (16 - step // 300 % 3))
        if step % DIAGNOSTICS_STEPS == 0:
            log_layers(segment, step, loss)
        if "HOLD_FILE" in os.environ and step == int(os.environ["HOLD_STEP"]):
            hold()
    (segment.output / "error").write_text(repr(error))
    metrics = {"val_loss": error, "=cmd|<b>": 1.0}
    if segment.averaged_output:
        (segment.averaged_output / "error").write_text(repr(error))
        metrics["averaged"] = {"val_loss": error * 0.98}
    segment.finish(**metrics)

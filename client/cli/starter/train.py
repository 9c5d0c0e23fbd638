"""A starter trial, which fits a line to noisy points. Put your own model in its place.

With Hugging Face, Lightning, fastai or PyTorch, an adapter does all of this in one line:
`lineal init YOUR_SCRIPT` says which.
"""

import json
import random

import lineal


def draw(key: str) -> tuple[float, float]:
    source = random.Random(key)
    x = source.uniform(-10, 10)
    return x, 3 * x + source.gauss(0, 1)


validation = [draw(f"validation {number}") for number in range(200)]

# A segment is a range of steps of one trial. The next one may be another trial's.
for segment in lineal.segments(defaults={"steps": 1000, "learning_rate": 0.01, "weight_decay": 0}):
    # Start afresh, or from a checkpoint. It must hold all state, the optimizer's too.
    slope = 0.0
    if segment.checkpoint:
        slope = json.loads((segment.checkpoint / "model.json").read_text())["slope"]

    for step in segment.steps:
        x, y = draw(f"{segment.seed} {step}")
        error = slope * x - y
        # Read the hyperparameters from the segment, since the search changes them.
        rate = segment.rate(step)
        slope -= rate * (error * x + segment.params["weight_decay"] * slope)
        segment.log(step, loss=error**2, lr=rate)

    (segment.output / "model.json").write_text(json.dumps({"slope": slope}))
    errors = [(slope * x - y) ** 2 for x, y in validation]
    segment.finish(val_loss=sum(errors) / len(errors))

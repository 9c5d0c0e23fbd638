"""The trial of the kept data folders. Its points follow from the step, so a test can check them."""

import json
import math
import os
import signal
import sys

import lineal

ODD = {3: math.nan, 5: math.inf, 7: -math.inf, 9: -0.0, 11: 5e-324}

for segment in lineal.segments():
    if segment.params["kind"] == "broken":
        sys.exit("This trial is broken on purpose.")
    weight = 1.0
    if segment.checkpoint:
        weight = json.loads((segment.checkpoint / "state/weight.json").read_text())
    for step in segment.steps:
        weight *= 1 - segment.rate(step)
        segment.log(step, weight=weight, third=step / 3)
        if step in ODD:
            segment.log(step, **{"odd/значение": ODD[step]})
        if step % 10 == 0:
            segment.log_histogram(step, "spread", [step, 1], [0, 0.5, 1])
            print(f"step {step} ✓")
        if step == 25 and "HOLD" in os.environ:
            signal.pause()
    for folder in filter(None, (segment.output, segment.averaged_output)):
        (folder / "state").mkdir()
        (folder / "state/weight.json").write_text(json.dumps(weight))
        (folder / "bytes.bin").write_bytes(bytes(range(256)))
    averaged = {"averaged": {"val_loss": weight * 0.99}} if segment.averaged_output else {}
    segment.finish(val_loss=weight, **averaged)

"""Stands in for a study, so that a script also runs by itself."""

from __future__ import annotations

import math
import sys
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lineal._segment import Segment

if TYPE_CHECKING:
    from lineal._protocol import Message


class _Printer:
    def __init__(self, output: str) -> None:
        self._output = output

    def add(self, step: int, points: dict[str, Any], numbers: int) -> None:
        pass

    def finish(self, finish: Message) -> None:
        metrics = finish["candidates"][0]["metrics"]
        print(f"lineal: finished with {metrics}; the files are in {self._output}", file=sys.stderr)


def whole_run(defaults: Mapping[str, Any], steps_per_epoch: int) -> Segment:
    """One segment from the first step to the last, with `defaults` as its values."""
    steps = defaults.get("steps") or math.ceil(defaults.get("epochs", 0) * steps_per_epoch)
    if steps < 1:
        raise RuntimeError(
            "This script was not started by Lineal. Run its job file with `lineal run JOB`, or "
            "give segments() the values to train with by itself, such as "
            "defaults={'steps': 1000, 'learning_rate': 1e-3}. "
            "'epochs' can replace 'steps' when steps_per_epoch is given."
        )
    output = tempfile.mkdtemp(prefix="lineal-")
    message = {
        "id": 0,
        "trial": 0,
        "start_step": 0,
        "end_step": steps,
        "total_steps": steps,
        "seed": defaults.get("seed", 0),
        "params": {},
        "checkpoint": "",
        "continues": False,
        "output": output,
        "averaged_output": "",
    }
    limits = {"max_micro_batch_size": 0, "max_eval_batch_size": 0}
    segment = Segment(message, limits, _Printer(output))
    segment.params = dict(defaults)
    return segment

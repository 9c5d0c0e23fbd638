"""Builds the history's row for each step."""

import functools
import os
import time
from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as distributed

from lineal._metrics import FLUSH_SECONDS
from lineal._segment import Segment

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Recorder:
    """Values that are on a GPU are fetched a few times a second, not at each step."""

    def __init__(self, segment: Segment, device: torch.device, ranks: int) -> None:
        self.row: dict[str, Any] = {}
        self.examples = 0
        self._losses: dict[str, torch.Tensor] = {}
        self._segment = segment
        self._device = device
        self._ranks = ranks
        self._rows: list[tuple[int, dict[str, Any]]] = []
        self._flushed = self._step_started = time.perf_counter()

    def add_loss(self, loss: torch.Tensor, name: str = "loss") -> None:
        loss = loss.detach().float()
        self._losses[name] = self._losses[name] + loss if name in self._losses else loss

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Takes the script's own values, which it may change in place before they are fetched."""
        for name, value in metrics.items():
            self.row[name] = value.detach().clone() if isinstance(value, torch.Tensor) else value

    def end_step(self, step: int) -> None:
        if self._ranks > 1:
            self._losses = {name: loss / self._ranks for name, loss in self._losses.items()}
            for loss in self._losses.values():
                distributed.all_reduce(loss)
        row: dict[str, Any] = self._losses | self.row
        self._losses, self.row = {}, {}
        now = time.perf_counter()
        row.setdefault("loss_scale", 1.0)
        row["steps_per_second"] = 1 / (now - self._step_started)
        if self.examples:
            row["samples_per_second"] = self.examples * self._ranks * row["steps_per_second"]
        self.examples = 0
        self._step_started = now
        self._rows.append((step, row))
        if self._device.type == "cpu" or now - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        memory = _memory_bytes(self._device)
        for step, row in self._rows:
            self._segment.log(step, **{"memory_bytes": memory} | row)
        self._rows.clear()
        self._flushed = time.perf_counter()


def numbers(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The entries that are single numbers. A framework's logs also hold text and arrays."""
    return {
        name: float(value)
        for name, value in metrics.items()
        if isinstance(value, int | float) or getattr(value, "shape", None) in ((), (1,))
    }


def _memory_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return float(torch.cuda.max_memory_allocated(device))
    return float(int(os.pread(_statm(), 128, 0).split()[1]) * _PAGE_BYTES)


@functools.cache
def _statm() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)

"""Collects logged points and sends them in batches."""

from __future__ import annotations

import os
import threading
import time
from collections import deque

from lineal._protocol import encode_numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from lineal._protocol import Message

FLUSH_SECONDS = 0.25
# Keeps a message far below the protocol's 16 MiB.
_FLUSH_NUMBERS = 20_000


def to_number(name: str, value: Any) -> float:
    """Converts a Python number, or a NumPy or torch value with one element."""
    if type(value) is float:
        return value
    try:
        return float((value.item() if hasattr(value, "item") else value).__float__())
    except (AttributeError, ValueError, RuntimeError):
        raise TypeError(f"the metric {name!r} must be one number, not {value!r:.200}") from None


class MetricBuffer:
    """A thread sends what was added, so that the points of a slow step do not wait for the next."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self.segment = 0
        self._send = send
        self._rows: deque[tuple[int, dict[str, Any]]] = deque()
        self._numbers = 0
        self._flushing = threading.Lock()
        threading.Thread(target=self._flush_forever, name="lineal-metrics", daemon=True).start()

    def add(self, step: int, points: dict[str, Any], numbers: int) -> None:
        """Takes `points`, each a float or an encoded `Histogram`, which hold `numbers` in all."""
        self._rows.append((step, points))
        self._numbers += numbers
        if self._numbers >= _FLUSH_NUMBERS:
            self.flush()

    def flush(self) -> None:
        with self._flushing:
            self._numbers = 0
            columns: dict[tuple[str, type], dict[int, Any]] = {}
            for _ in range(len(self._rows)):
                step, points = self._rows.popleft()
                for name, point in points.items():
                    columns.setdefault((name, type(point)), {})[step] = point
            if columns:
                series = [_encode(name, kind, points) for (name, kind), points in columns.items()]
                self._send({"metrics": {"segment": self.segment, "series": series}})

    def _flush_forever(self) -> None:
        try:
            while True:
                time.sleep(FLUSH_SECONDS)
                self.flush()
        except ConnectionError:
            os._exit(1)  # The worker is gone, and with it any use for this process.


def _encode(name: str, kind: type, points: dict[int, Any]) -> Message:
    steps = sorted(points)
    values = [points[step] for step in steps]
    series: Message = {"name": name}
    if steps[-1] - steps[0] + 1 == len(steps):
        series["first_step"] = steps[0]
    else:
        series["steps"] = steps
    if kind is float:
        series["values"] = encode_numbers(values)
    else:
        series["histograms"] = values
    return series

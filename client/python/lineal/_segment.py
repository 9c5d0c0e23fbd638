"""The unit of work that a training script sees."""

from __future__ import annotations

from operator import index

from lineal._errors import InvalidJobError
from lineal._metrics import to_number
from lineal._protocol import decode_params, encode_number, encode_numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path
    from typing import Any, Literal, Protocol

    from lineal._protocol import Message

    class Sink(Protocol):
        """Where a segment's results go."""

        def add(self, step: int, points: dict[str, Any], numbers: int, /) -> None: ...
        def finish(self, finish: Message, /) -> None: ...


class Segment:
    """One trial, to be trained over `steps` from one checkpoint with one set of values.

    Attributes:
        trial: The trial's id.
        steps: The optimizer updates to make, counted from 1 at the start of the run.
        total_steps: The length of the whole run.
        seed: The seed of the lineage's root.
        params: The hyperparameters, to be applied after the checkpoint is loaded.
        continues: The checkpoint is what this process saved last, so it need not be loaded.
        max_micro_batch_size, max_eval_batch_size: The most examples per forward pass, once the
            study has run out of memory; 0 is no limit.
        micro_batch_size, eval_batch_size, precision, phase: For the script to set. They are
            recorded with the segment, and say which size to halve when memory runs out.
    """

    def __init__(self, message: Message, assignment: Message, sink: Sink) -> None:
        self.trial: int = message["trial"]
        self.steps = range(int(message["start_step"]) + 1, int(message["end_step"]) + 1)
        self.total_steps = int(message["total_steps"])
        self.seed = int(message["seed"])
        self.params: dict[str, Any] = decode_params(message["params"])
        self.continues: bool = message["continues"]
        self.max_micro_batch_size: int = assignment["max_micro_batch_size"]
        self.max_eval_batch_size: int = assignment["max_eval_batch_size"]
        self.micro_batch_size = 0
        self.eval_batch_size = 0
        self.precision = ""
        self.phase: Literal["train", "evaluate", "save"] = "train"
        self.finished = False
        self._message = message
        self._sink = sink
        self._open_steps = self.steps  # Empty once nothing more may be logged.
        self._closed_because = ""

    def __repr__(self) -> str:
        return f"<segment of trial {self.trial}, steps {self.steps[0]} to {self.steps[-1]}>"

    @property
    def checkpoint(self) -> Path | None:
        """The read-only folder to start from, valid until `finish`. None at the start of a run."""
        return _folder(self._message["checkpoint"]) if self._message["checkpoint"] else None

    @property
    def output(self) -> Path:
        """An empty folder for the state after the last step. `finish` takes its files away."""
        return _folder(self._message["output"])

    @property
    def averaged_output(self) -> Path | None:
        """An empty folder for the weights averaged over the segment, if the study asks for them."""
        name = self._message["averaged_output"]
        return _folder(name) if name else None

    def rate(self, step: int) -> float:
        """`learning_rate`, with a linear warmup over `warmup_steps` and a linear decay to zero."""
        if "learning_rate" not in self.params:
            raise InvalidJobError("segment.rate() needs a learning_rate in the job's space")
        base: float = self.params["learning_rate"]
        warmup: float = max(1, self.params.get("warmup_steps", 0))
        return base * min(1, step / warmup) * (self.total_steps - step + 1) / self.total_steps

    def log(self, step: int, **metrics: Any) -> None:
        """Records numbers at one of `steps`. Write other names as `**{"grad_norm/head": 1.0}`."""
        if type(step) is not int or step not in self._open_steps:
            step = self._checked(step)
        for name, value in metrics.items():
            if type(value) is not float:
                metrics[name] = to_number(name, value)
        self._sink.add(step, metrics, len(metrics))

    def log_histogram(
        self, step: int, name: str, counts: Iterable[Any], edges: Iterable[Any]
    ) -> None:
        """Records a distribution, as `numpy.histogram` or `torch.histogram` returns it."""
        step = self._checked(step)
        counts = [to_number(name, count) for count in counts]
        edges = [to_number(name, edge) for edge in edges]
        if len(edges) != len(counts) + 1 or edges != sorted(edges):
            raise ValueError(f"the histogram {name!r} needs rising edges, one more than its counts")
        histogram = {"edges": encode_numbers(edges), "counts": encode_numbers(counts)}
        self._sink.add(step, {name: histogram}, 2 * len(edges))

    def finish(
        self,
        *,
        averaged: Mapping[str, Any] | None = None,
        stopped_at_step: int | None = None,
        **metrics: Any,
    ) -> None:
        """Hands over `output` with its metrics, which must include the study's metric.

        Args:
            averaged: The metrics of the weights in `averaged_output`.
            stopped_at_step: Ends this trial's run, as in early stopping: its last trained step.
        """
        self._checked(self.steps[-1])
        candidates = [_candidate("raw", metrics)]
        if averaged is not None:
            if not self._message["averaged_output"]:
                raise ValueError("`averaged` is only for a segment that has an averaged_output")
            candidates.append(_candidate("averaged", averaged))
        finish = {
            "segment": self._message["id"],
            "candidates": candidates,
            "execution": {
                "precision": self.precision,
                "micro_batch_size": self.micro_batch_size,
                "eval_batch_size": self.eval_batch_size,
            },
            "stopped_at_step": 0 if stopped_at_step is None else self._checked(stopped_at_step),
        }
        self._close("is already finished")
        self.finished = True
        self._sink.finish(finish)

    def _close(self, reason: str) -> None:
        self._open_steps = range(0)
        self._closed_because = reason

    def _checked(self, step: int) -> int:
        if self._closed_because:
            raise RuntimeError(f"{self} {self._closed_because}")
        if index(step) not in self.steps:
            raise ValueError(f"step {step} is outside {self}; steps count from 1 over the run")
        return index(step)


def _candidate(name: str, metrics: Mapping[str, Any]) -> Message:
    numbers = {key: encode_number(to_number(key, value)) for key, value in metrics.items()}
    return {"name": name, "metrics": numbers}


def _folder(name: str) -> Path:
    from pathlib import Path  # Slow to import, and a script without files never needs it.

    return Path(name)

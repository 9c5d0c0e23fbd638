"""The trial process's conversation with its worker."""

from __future__ import annotations

import os
import sys

from lineal import _params
from lineal._errors import InvalidJobError, failure_kind
from lineal._metrics import MetricBuffer
from lineal._protocol import Channel
from lineal._segment import Segment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Mapping
    from types import TracebackType
    from typing import Any

    from lineal._protocol import Message
    from lineal._ranks import Follower, Leader

_MAX_TRACEBACK_CHARS = 16_000


def ranks() -> tuple[int, int]:
    """This process's rank under torchrun, and the number of ranks."""
    size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return (int(os.environ["LOCAL_RANK"]), size) if size > 1 else (0, 1)


class _Trial:
    def __init__(self) -> None:
        # Removed, so that a program that the trial starts does not take itself for the trial.
        address = os.environ.pop("LINEAL_SOCKET")
        self._channel: Channel | Leader | Follower
        rank, size = ranks()
        if size > 1:
            from lineal._ranks import join

            self._channel = join(address, rank, size)
        else:
            self._channel = Channel.connect(address)
        self._metrics = MetricBuffer(self._channel.send)
        self.add = self._metrics.add
        self._segment: Segment | None = None
        self._serving = False
        self._over = False
        self._next_excepthook = sys.excepthook
        sys.excepthook = self._excepthook
        os.register_at_fork(after_in_child=self._disown)

    def serve(self, steps_per_epoch: int, applied: Collection[str]) -> Iterator[Segment]:
        if self._serving:
            raise InvalidJobError("a script can loop over segments, or call an adapter, only once")
        self._serving = True
        welcome = (self._channel.receive() or {}).get("welcome", {})
        if welcome.get("unit") == "epochs" and steps_per_epoch < 1:
            raise InvalidJobError(
                "the job counts epochs, so segments() needs steps_per_epoch, the number of "
                "optimizer updates in one; for data without a length, let the job count steps"
            )
        while True:
            fixed = sorted(_params.built_in.difference(applied))
            self._channel.send(
                {"ready": {"steps_per_epoch": steps_per_epoch, "fixed_params": fixed}}
            )
            if (message := self._channel.receive()) is None:
                self._over = True
                return
            for described in message["assignment"]["segments"]:
                segment = self._segment = Segment(described, message["assignment"], self)
                self._metrics.segment = described["id"]
                _params.current = segment.params
                yield segment
                _require_finished(segment)

    def finish(self, finish: Message) -> None:
        # The worker files the output under the trial whose segment is open.
        sys.stdout.flush()
        sys.stderr.flush()
        self._metrics.flush()
        self._channel.send({"finish": finish})

    def fail(self, error: BaseException) -> None:
        if self._over:
            return
        self._over = True
        import contextlib
        import traceback

        text = "".join(traceback.format_exception(error))[-_MAX_TRACEBACK_CHARS:]
        failure: Message = {"kind": failure_kind(error), "phase": "PHASE_START"}
        message = str(error) if isinstance(error, InvalidJobError) else text
        failure["message"] = message.encode(errors="replace").decode()
        if segment := self._segment:
            sizes = {"train": segment.micro_batch_size, "evaluate": segment.eval_batch_size}
            failure["phase"] = f"PHASE_{segment.phase.upper()}"
            failure["batch_size"] = sizes.get(segment.phase, 0)
        with contextlib.suppress(ConnectionError):
            self._channel.send({"failure": failure})

    def _excepthook(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        self._next_excepthook(kind, error, trace)  # First, as a failure gets the process killed.
        if isinstance(error, Exception):
            self.fail(error)

    def _disown(self) -> None:
        global _trial
        _trial = None
        self._over = True
        if self._segment:
            self._segment._close("belongs to the parent of this forked process")


_trial: _Trial | None = None


def connect() -> _Trial:
    """Connects to the worker, unless that is done already."""
    global _trial
    _trial = _trial or _Trial()
    return _trial


def _require_finished(segment: Segment) -> None:
    if not segment.finished:
        raise InvalidJobError(
            f"the script went on from {segment} without calling segment.finish(METRIC=...)"
        )


def in_study() -> bool:
    """Whether a worker started this process as a trial."""
    return _trial is not None or "LINEAL_SOCKET" in os.environ


def serve(steps_per_epoch: int, applied: Collection[str]) -> Iterator[Segment]:
    """`segments` for an adapter, which sets the hyperparameters `applied` anew in each segment."""
    return connect().serve(int(steps_per_epoch), applied)


def segments(
    *, steps_per_epoch: int = 0, defaults: Mapping[str, Any] | None = None
) -> Iterator[Segment]:
    """Yields segments to train, until the study no longer needs this process.

    Args:
        steps_per_epoch: Optimizer updates per epoch. Required when the job counts epochs.
        defaults: Values for hyperparameters that the study does not set. Outside a study, there
            is one segment with these values, of the length given by their "steps" or "epochs".
    """
    defaults = dict(defaults or {})
    if in_study():
        for segment in serve(steps_per_epoch, applied=()):
            segment.params = defaults | segment.params
            yield segment
    else:
        from lineal._standalone import whole_run

        segment = whole_run(defaults, steps_per_epoch)
        yield segment
        _require_finished(segment)

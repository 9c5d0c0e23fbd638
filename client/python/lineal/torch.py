"""Runs a plain PyTorch training loop as the trials of a study."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.amp.grad_scaler import GradScaler
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lineal._adapter import schedules, values, weights
from lineal._adapter.base import Adapter, Stateful, Switch, refuse_sharding
from lineal._adapter.batches import count_examples
from lineal._adapter.data_order import DataOrder
from lineal._adapter.hyperparameters import Setters
from lineal._errors import InvalidJobError
from lineal._trial import in_study

__all__ = ["Step", "steps"]


def steps(
    model: nn.Module | Mapping[str, nn.Module],
    optimizer: Optimizer | Mapping[str, Optimizer],
    data: Iterable[Any] | None = None,
    *,
    evaluate: Callable[..., Mapping[str, Any]],
    eval_data: Iterable[Any] | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    accumulate: int = 1,
    schedule: Callable[[Any, int], LRScheduler] | None = None,
    scaler: GradScaler | None = None,
    state: Mapping[str, Stateful] | None = None,
    apply: Setters | None = None,
) -> Iterator["Step"]:
    """Yields a `Step` for each optimizer update, in place of the loops over epochs and batches.

    In a study, the objects given here change to another trial's state between two steps, and the
    process ends after the last. Outside a study it yields the steps of one run.

    Args:
        model, optimizer: One of each, or several by name.
        data: The training batches, iterated once per epoch. Without it the loop makes its own.
        evaluate: Returns the metrics that score a segment. It runs in evaluation mode without
            gradients, and is passed the batches of `eval_data` if that is given.
        epochs, steps: The length of the run outside a study.
        accumulate: Batches per step.
        schedule: Builds a scheduler from an optimizer and the run's length in steps. It is
            stepped after each step.
        scaler: The gradient scaler, for fp16.
        state: Other objects to keep in checkpoints, by `state_dict` and `load_state_dict`.
        apply: Functions that set further hyperparameters, by name. Each is called with its value
            at the start of every segment.
    """
    if accumulate < 1:
        raise ValueError(f"accumulate must be at least 1, not {accumulate}")
    loop = _Loop(
        models=dict(model) if isinstance(model, Mapping) else {"": model},
        optimizers=dict(optimizer) if isinstance(optimizer, Mapping) else {"": optimizer},
        data=data,
        accumulate=accumulate,
        schedule=schedule,
        scaler=scaler,
    )
    length = steps or math.ceil((epochs or 0) * loop.steps_per_epoch)
    if in_study():
        return _LoopAdapter(loop, evaluate, eval_data, state or {}, apply).run(length)
    if length < 1:
        raise ValueError("outside a study, give `steps`, or `epochs` and data that has a length")
    return loop.run(0, length, DataOrder(loop.loaders), loop.schedulers(length), None)


class Step:
    """One optimizer update.

    Attributes:
        number: Counted from 1 at the start of the run.
        total_steps: The run's length.
        epoch: Counted from 0.
        ends_epoch: Whether it is the last step of an epoch of data that has a length.
    """

    def __init__(
        self,
        loop: "_Loop",
        adapter: "_LoopAdapter | None",
        batches: list[Any],
        number: int,
        total_steps: int,
        epoch: int,
        ends_epoch: bool,
    ) -> None:
        self.number = number
        self.total_steps = total_steps
        self.epoch = epoch
        self.ends_epoch = ends_epoch
        self._loop = loop
        self._adapter = adapter
        self._batches = batches
        self._share = 1.0
        self._is_last_part = True
        self._stopped = False

    @property
    def batch(self) -> Any:
        """The step's batch, whole. A loop that uses it cannot recover from a lack of memory."""
        if self._loop.accumulate > 1:
            raise ValueError("with `accumulate`, a step has several batches: use micro_batches()")
        if self._adapter:
            self._adapter.count_whole(self._batches[0])
        return self._batches[0]

    def micro_batches(self) -> Iterator[Any]:
        """Yields the step's batches, cut smaller if the study has run out of memory."""
        parts = [
            part
            for batch in self._batches
            for part in (self._adapter.micro_batches(batch) if self._adapter else [(batch, 1.0)])
        ]
        model = self._loop.models.get("")
        for place, (part, share) in enumerate(parts, 1):
            self._share = share / len(self._batches)
            self._is_last_part = place == len(parts)
            with ExitStack() as quiet:
                if isinstance(model, DistributedDataParallel) and not self._is_last_part:
                    quiet.enter_context(model.no_sync())
                yield part
        self._share = 1.0

    def backward(self, loss: torch.Tensor, optimizer: str = "") -> None:
        """Replaces `loss.backward()` for a mean loss, weighting it and applying the scaler.

        Args:
            optimizer: The name of the optimizer that the loss is for, if there are several.
        """
        if optimizer not in self._loop.optimizers:
            raise ValueError(f"name the loss's optimizer, one of {list(self._loop.optimizers)}")
        if self._share != 1:
            loss = loss * self._share
        scaler = self._loop.scaler
        (scaler.scale(loss) if scaler else loss).backward()  # type: ignore[no-untyped-call]
        if self._adapter:
            self._adapter.after_backward(loss, optimizer, self._is_last_part)

    def log(self, **metrics: Any) -> None:
        """Adds numbers to this step's row of the history."""
        if self._adapter:
            self._adapter.recorder.add(metrics)

    def stop(self) -> None:
        """Ends this run after this step. Use it in place of `break`."""
        self._stopped = True


@dataclass
class _Loop:
    models: dict[str, nn.Module]
    optimizers: dict[str, Optimizer]
    data: Iterable[Any] | None
    accumulate: int
    schedule: Callable[[Any, int], LRScheduler] | None
    scaler: GradScaler | None

    @property
    def steps_per_epoch(self) -> int:
        with suppress(TypeError):  # A DataLoader of an endless data set has a failing `__len__`.
            if isinstance(self.data, Sized):
                return math.ceil(len(self.data) / self.accumulate)
        return 0

    def loaders(self) -> list[Any]:
        return [] if self.data is None else [self.data]

    def schedulers(self, total_steps: int) -> list[LRScheduler]:
        build = self.schedule
        return [build(each, total_steps) for each in self.optimizers.values()] if build else []

    def run(
        self,
        done: int,
        total: int,
        order: DataOrder,
        schedulers: list[LRScheduler],
        adapter: "_LoopAdapter | None",
    ) -> Iterator[Step]:
        per_epoch = self.steps_per_epoch
        batches = repeat(None) if self.data is None else order.batches(self.data)
        for number in count(done + 1):
            window = list(islice(batches, self.accumulate))
            if not window and self.data is not None:
                order.end_epoch()
                batches = order.batches(self.data)
                window = list(islice(batches, self.accumulate))
            if not window:
                raise ValueError("`data` gave no batches; it must start anew for each epoch")
            ends_epoch = per_epoch > 0 and number % per_epoch == 0
            step = Step(self, adapter, window, number, total, order.epoch, ends_epoch)
            yield step
            if adapter:
                adapter.end_step()
            for scheduler in schedulers:
                scheduler.step()
            if ends_epoch and self.data is not None:
                next(batches, None)  # Lets the loader finish, as a `for` loop would.
                order.end_epoch()
                batches = order.batches(self.data)
            if adapter:
                adapter.settle(step._stopped)
            elif step._stopped or number == total:
                return


class _LoopAdapter(Adapter):
    def __init__(
        self,
        loop: _Loop,
        evaluate: Callable[..., Mapping[str, Any]],
        eval_data: Iterable[Any] | None,
        state: Mapping[str, Stateful],
        setters: Setters | None,
    ) -> None:
        bare = {name: _unwrapped(model) for name, model in loop.models.items()}
        super().__init__(bare[""] if "" in bare else nn.ModuleDict(bare), setters)
        refuse_sharding(*self.model.modules(), *self.model.parameters())
        if self.ranks > 1 and not torch.distributed.is_initialized():
            raise InvalidJobError("under torchrun, call init_process_group before the loop")
        self._loop = loop
        self._evaluate = evaluate
        self._eval_data = eval_data
        self._state = {f"state {name}": part for name, part in state.items()}
        if loop.scaler and loop.scaler.is_enabled():
            self._state["scaler"] = loop.scaler
            self.precision = "fp16"
        self._observed: set[str] = set()

    def run(self, own_length: int) -> Iterator[Step]:
        loop = self._loop
        first = weights.FirstState(self.model, [*loop.optimizers.values(), *self._state.values()])
        prefixes = ["", *(f"{name}_" for name in loop.optimizers)]
        for _ in self.lineages(
            loop.steps_per_epoch, [p + n for p in prefixes for n in values.CORE]
        ):
            segment = self.segment
            schedules.require_length(
                (part for part in self._state.values() if isinstance(part, LRScheduler)),
                own_length,
                segment.total_steps,
                "pass `schedule`, which is told the length, in place of one in `state`",
            )
            first.restore_parts()
            with self.loading_weights():
                first.restore_weights(segment.checkpoint, "model.pt")
            schedulers = loop.schedulers(segment.total_steps)
            self.restore(loop.optimizers, self._state, loop.loaders, schedulers, self.rank)
            self.require_applied()
            for name, optimizer in loop.optimizers.items():
                self.wrap(optimizer, step=partial(self._step, name))
            with suppress(Switch):
                yield from loop.run(self.step, segment.total_steps, self.order, schedulers, self)

    def count_whole(self, batch: Any) -> None:
        self.recorder.examples = count_examples(batch)

    def after_backward(self, loss: torch.Tensor, optimizer: str, complete: bool) -> None:
        if optimizer == next(iter(self._loop.optimizers)):
            self.recorder.add_loss(loss)
        if optimizer:
            self.recorder.add_loss(loss, f"{optimizer}/loss")
        if complete:
            self.observe_gradients(self._loop.scaler, optimizer)
            self._observed.add(optimizer)

    def _step(self, name: str, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Measures the gradients of a loop that calls `loss.backward()` itself."""
        if name not in self._observed:
            # A scaler has unscaled them by now, unless it leaves that to a fused optimizer.
            scale = getattr(self._loop.optimizers[name], "grad_scale", None)
            self.measure_gradients(name, 1.0 if scale is None else float(scale))
            if self._loop.scaler:
                self.recorder.row["loss_scale"] = self._loop.scaler.get_scale()
        self._observed.discard(name)
        return step(*args, **kwargs)

    def score(self) -> Mapping[str, Any]:
        self.model.eval()
        if self._eval_data is None:
            metrics = self._evaluate()
        else:
            metrics = self._evaluate(chain.from_iterable(map(self.eval_batches, self._eval_data)))
        if not isinstance(metrics, Mapping):
            raise InvalidJobError(
                f"evaluate must return metrics by name, such as {{{self.welcome['metric']!r}: 0.5}}"
            )
        return metrics

    def save_weights(self, folder: Path) -> None:
        if self.rank == 0:
            torch.save(self.model.state_dict(), folder / "model.pt")


def _unwrapped(model: nn.Module) -> nn.Module:
    """The model inside `torch.compile` and DDP, whose weights have their plain names."""
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return _unwrapped(model.module)
    return _unwrapped(inner) if (inner := getattr(model, "_orig_mod", None)) is not None else model

"""Runs a framework's training loop as a series of segments."""

import gc
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn

from lineal import _params, _trial
from lineal._adapter import (
    batches,
    hyperparameters,
    randomness,
    schedules,
    statistics,
    values,
    weights,
)
from lineal._adapter.data_order import DataOrder
from lineal._adapter.patching import wrapped
from lineal._adapter.recorder import Recorder, numbers
from lineal._errors import InvalidJobError
from lineal._protocol import read_welcome
from lineal._segment import Segment


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Part:
    """Makes a `Stateful` of two functions."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self.state_dict = get
        self.load_state_dict = put


class Switch(BaseException):
    """Leaves the framework's loop: the next segment belongs to other weights, or there is none."""


class Adapter(ABC):
    """The framework-independent half of an adapter.

    For each turn of `lineages`, a subclass loads the weights, builds fresh optimizers, calls
    `restore` and lets the framework train. It reports each step through `micro_batches`,
    `observe_gradients` and `end_step`, and calls `settle` wherever training could resume.
    Segments that continue each other follow without the framework noticing.
    """

    segment: Segment
    order: DataOrder
    recorder: Recorder

    def __init__(self, model: nn.Module, setters: hyperparameters.Setters | None) -> None:
        _trial.connect()  # From here on, an uncaught exception is reported.
        self.model = model
        self.rank, self.ranks = _trial.ranks()
        self.welcome = read_welcome()
        self.setters = dict(setters or {})
        self.step = 0  # The last completed one.
        self.precision = ""
        self.patches = ExitStack()  # Undone at each switch.
        self.values: dict[str, values.Values] = {}
        self._optimizers: Mapping[str, Any] = {}
        self._parts: dict[str, Stateful] = {}
        self._average: weights.Average | None = None
        self._evaluation: dict[str, float] | None = None
        self._segments: Iterator[Segment] = iter(())
        self._next: Segment | None = None
        self._diagnostics_interval = int(self.welcome.get("diagnostics_interval", 0))

    @abstractmethod
    def score(self) -> Mapping[str, Any]:
        """Evaluates the model, unseen by early stopping and the like."""

    @abstractmethod
    def save_weights(self, folder: Path) -> None:
        """Writes the model in the framework's own format. Every rank calls it."""

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def cuts_epoch_short(self, steps_per_epoch: int) -> bool:
        """Whether the run has just ended within an epoch, which an extended run then resumes."""
        at_end = self.step == self.segment.total_steps
        return at_end and not (steps_per_epoch and self.step % steps_per_epoch == 0)

    def note(self, text: str) -> None:
        if self.rank == 0:
            print(f"lineal: {text}", file=sys.stderr)

    def wrap(self, target: object, **wrappers: Callable[..., Any]) -> None:
        """Until the next switch, calls of each named method go to `wrapper(method, ...)`."""
        for name, wrapper in wrappers.items():
            self.patches.enter_context(wrapped(target, name, wrapper))

    def lineages(self, steps_per_epoch: int, unfixed: Collection[str]) -> Iterator[None]:
        """Yields whenever `segment` needs other state, and ends the process after the last.

        The rest of the script would see the weights of an arbitrary trial, so it is not run.
        A change of a value in `unfixed` needs no new process, even if `lineal.params` gave it.
        """
        gc.freeze()  # Makes the collections that frameworks run at each start cheap.
        self._segments = _trial.serve(steps_per_epoch, {*unfixed, *self.setters})
        self._next = next(self._segments, None)
        while self._next is not None:
            self.segment, self._next = self._next, None
            self.step = self.segment.steps.start - 1
            self.model.zero_grad()
            with self.patches:
                yield
        sys.exit(0)

    @contextmanager
    def loading_weights(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            suspects = _params.built_in & set(self.welcome["mutable_params"]) - set(values.CORE)
            if not suspects or "loading state_dict" not in str(error):
                raise
            raise InvalidJobError(
                f"The checkpoint does not fit the model. If {' or '.join(sorted(suspects))} "
                f"changes its shape, mark that `mutable: false` in the job.\n{error}"
            ) from error

    def restore(
        self,
        optimizers: Mapping[str, Any],
        parts: Mapping[str, Stateful | None],
        loaders: Callable[[], Sequence[Any]],
        schedulers: Sequence[Any] = (),
        seed_offset: int = 0,
    ) -> None:
        """Loads all but the weights, and begins the segment.

        Args:
            optimizers: By name, as the script built them. A single one has the name "".
            parts: Whatever else belongs in a checkpoint.
            loaders: Returns the training data's loaders.
            schedulers: Newly built for the length of the segment's run.
        """
        self._optimizers = optimizers
        self.values = {}
        for name, optimizer in optimizers.items():
            self.values[name] = values.Values(partial(self.groups, optimizer))
            self.wrap(optimizer, step=partial(self._update, name))
        self._parts = {
            **{f"optimizer {name}": optimizer for name, optimizer in optimizers.items()},
            **{name: part for name, part in parts.items() if part is not None},
            **{f"scheduler {place}": scheduler for place, scheduler in enumerate(schedulers)},
            "modes": weights.Modes(self.model),
            "peaks": Part(lambda: {n: v.peak for n, v in self.values.items()}, self.load_peaks),
        }
        self.order = DataOrder(loaders)
        if checkpoint := self.segment.checkpoint:
            state = self.read_state(checkpoint)
            extended = state["total_steps"] != self.segment.total_steps
            if extended and any(map(schedules.follows_steps, schedulers)):
                self._reschedule(state, schedulers)
            for name, part in self._parts.items():
                part.load_state_dict(state[name])
            self.order.load_state_dict(weights.load(checkpoint / f"random-{self.rank}.pt"))
        else:
            self.order.seed(self.segment.seed + seed_offset)
        self._begin()

    def _reschedule(self, state: dict[str, Any], schedulers: Sequence[Any]) -> None:
        """Replaces all in `state` that came from the schedule of a shorter run."""
        names = [f"scheduler {place}" for place in range(len(schedulers))]
        schedules.advance(schedulers, [state[name] for name in names])
        state.update({name: self._parts[name].state_dict() for name in (*names, "peaks")})
        for name, optimizer in self._optimizers.items():
            state[f"optimizer {name}"]["param_groups"] = optimizer.state_dict()["param_groups"]

    def groups(self, optimizer: Any) -> list[values.Group]:
        """The optimizer's settings, to be changed in place."""
        return list(optimizer.param_groups)

    def read_state(self, checkpoint: Path, device: Any = "cpu") -> Any:
        return weights.load(checkpoint / "training.pt", device)

    def load_peaks(self, peaks: Mapping[str, float]) -> None:
        """A loaded optimizer holds the rates of the process that started its lineage."""
        for name, peak in peaks.items():
            self.values[name].peak = peak

    def applied_names(self) -> set[str]:
        prefixes = {"", *(f"{name}_" for name in self._optimizers if name)}
        return {prefix + name for prefix in prefixes for name in values.NAMES} | {*self.setters}

    def require_applied(self) -> None:
        hyperparameters.require_applied(self.segment.params, self.applied_names())

    def apply_values(self, name: str, params: dict[str, Any]) -> None:
        self.values[name].apply(params)

    def micro_batches(self, batch: Any) -> list[tuple[Any, float]]:
        """Parts of a training batch that fit in memory, each with its share of the batch."""
        size = batches.count_examples(batch)
        limit = self.segment.max_micro_batch_size
        self.recorder.examples += size
        self.segment.micro_batch_size = max(self.segment.micro_batch_size, min(size, limit or size))
        return batches.split(batch, size, limit)

    def eval_batches(self, batch: Any) -> list[Any]:
        size = batches.count_examples(batch)
        limit = self.segment.max_eval_batch_size
        self.segment.eval_batch_size = max(self.segment.eval_batch_size, min(size, limit or size))
        return [part for part, _ in batches.split(batch, size, limit)]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        # An exception leaves the phase as it is, for the report of the failure.
        phase, self.segment.phase = self.segment.phase, "evaluate"
        yield
        self.segment.phase = phase

    def observe_gradients(self, scaler: Any, name: str = "", norm: bool = True) -> None:
        """Call it when the gradients are complete, before they are unscaled or clipped."""
        scale = self.recorder.row["loss_scale"] = scaler.get_scale() if scaler else 1.0
        self.measure_gradients(name, scale, norm)

    def measure_gradients(self, name: str, scale: float, norm: bool = True) -> None:
        trained = self._weights_of(self._optimizers[name])
        if norm:
            self.record(name, grad_norm=statistics.gradient_norm(trained, scale))
        interval = self._diagnostics_interval
        if interval and (self.step + 1) % interval == 0 and self.rank == 0:
            statistics.log_layers(self.segment, self.step + 1, self.model, trained, scale)

    def record(self, optimizer: str, **metrics: Any) -> None:
        """Adds to the step's row. The plain names belong to the first of several optimizers."""
        if optimizer == next(iter(self._optimizers)):
            self.recorder.row.update(metrics)
        if optimizer:
            self.recorder.row.update({f"{optimizer}/{k}": value for k, value in metrics.items()})

    def end_step(self) -> None:
        for name, controlled in self.values.items():
            if (f"{name}/lr" if name else "lr") not in self.recorder.row:  # A skipped update.
                with controlled.in_effect(self.step + 1) as used:
                    self.record(name, **used)
        self.step += 1
        self.order.saves_soon = self.step + 1 == self.segment.steps[-1]
        self._evaluation = None
        if self._average:
            self._average.end_step()
        self.recorder.end_step(self.step)

    def evaluated(self, metrics: Mapping[str, Any]) -> None:
        """Takes the result of the script's own evaluation, which then need not be repeated."""
        self._evaluation = self.named(metrics)
        if self.step in self.segment.steps:
            self.segment.log(self.step, **self._evaluation)

    def named(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        """An evaluation's results as they go into the history."""
        return numbers(metrics)

    def settle(self, stopped: bool = False) -> None:
        """Finishes the segment if it is complete or the script has `stopped` the run.

        Returns if training can just go on, and raises `Switch` otherwise.
        """
        stopped = stopped and self.step < self.segment.total_steps
        if self.step < self.segment.steps[-1] and not stopped:
            return
        if self.step not in self.segment.steps:
            raise RuntimeError(f"training ended at step {self.step}, before {self.segment}")
        self._finish(stopped)
        self._next = next(self._segments, None)
        if (
            self._next is None
            or not self._next.continues
            or self._next.total_steps != self.segment.total_steps
        ):
            raise Switch
        self.segment, self._next = self._next, None
        self._begin()

    def _begin(self) -> None:
        segment = self.segment
        segment.precision = self.precision
        self.order.saves_soon = len(segment.steps) == 1
        self.recorder = Recorder(segment, self.device, self.ranks)
        for name, setter in self.setters.items():
            if name in segment.params:
                setter(segment.params[name])
        for name in self.values:
            params = hyperparameters.optimizer_values(segment.params, name, self.setters)
            self.apply_values(name, params)
        if segment.averaged_output:
            trained = {id(w): w for o in self._optimizers.values() for w in self._weights_of(o)}
            buffers = weights.running_statistics(self.model)
            self._average = weights.Average(trained.values(), buffers.values())

    def _update(self, name: str, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._average:
            self._average.before_update()
        with self.values[name].in_effect(self.step + 1) as used:
            self.record(name, **used)
            return step(*args, **kwargs)

    def _finish(self, stopped: bool) -> None:
        segment = self.segment
        self.recorder.flush()
        modes = self._parts["modes"].state_dict()
        averaged = None
        with randomness.preserved():
            metrics = self._evaluation or self._score()
            if self._average and segment.averaged_output:
                with self._average.swapped_in():
                    averaged = self._score() if self._average.count > 1 else metrics
                    segment.phase = "save"
                    self.save_weights(segment.averaged_output)
                self._average = None
            self._parts["modes"].load_state_dict(modes)
            segment.phase = "save"
            self.save_weights(segment.output)
        torch.save(self.order.state_dict(), segment.output / f"random-{self.rank}.pt")
        if self.rank == 0:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            torch.save(state | {"total_steps": segment.total_steps}, segment.output / "training.pt")
        segment.finish(averaged=averaged, stopped_at_step=self.step if stopped else None, **metrics)

    def _score(self) -> dict[str, float]:
        with self.evaluating(), torch.no_grad():
            return self.named(self.score())

    @staticmethod
    def _weights_of(optimizer: Any) -> list[torch.Tensor]:
        return [weight for group in optimizer.param_groups for weight in group["params"]]


def refuse_sharding(*objects: object) -> None:
    """Refuses a model, a strategy or a plugin of FSDP or DeepSpeed."""
    for kind in {kind for item in objects for kind in type(item).__mro__}:
        name = f"{kind.__module__}.{kind.__name__}".lower()
        if any(mark in name for mark in ("fsdp", "fullysharded", "deepspeed", "dtensor")):
            raise InvalidJobError(
                f"FSDP and DeepSpeed are not supported (found {kind.__name__}): a trial's weights "
                "must be whole in each process to be averaged and handed on. Use DDP."
            )

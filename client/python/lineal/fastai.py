"""Runs a fastai `Learner` as the trials of a study.

Each function replaces the `Learner` method of its name, and outside a study is just that. In a
study it trains segments until there are no more, and then ends the process. `apply` holds
functions that set further hyperparameters, by name; each is called at the start of every segment.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastai.callback.core import CancelBackwardException, CancelEpochException, CancelFitException
from fastai.callback.fp16 import MixedPrecision
from fastai.callback.progress import CSVLogger, ProgressCallback
from fastai.callback.schedule import ParamScheduler
from fastai.callback.tracker import SaveModelCallback, TerminateOnNaNCallback
from fastai.callback.training import GradientAccumulation
from fastai.optimizer import OptimWrapper
from fastcore.foundation import L

from lineal._adapter import values, weights
from lineal._adapter.base import Adapter, Part, Switch
from lineal._adapter.batches import count_examples
from lineal._adapter.hyperparameters import LENGTHS, Setters
from lineal._adapter.patching import patched
from lineal._errors import InvalidJobError
from lineal._trial import in_study

__all__ = ["fine_tune", "fit", "fit_flat_cos", "fit_one_cycle"]


def fit(
    learn: Any, n_epoch: int, lr: Any = None, *, apply: Setters | None = None, **kwargs: Any
) -> None:
    _train(learn, learn.fit, n_epoch, lr, apply, kwargs)


def fit_one_cycle(
    learn: Any, n_epoch: int, lr_max: Any = None, *, apply: Setters | None = None, **kwargs: Any
) -> None:
    _train(learn, learn.fit_one_cycle, n_epoch, lr_max, apply, kwargs)


def fit_flat_cos(
    learn: Any, n_epoch: int, lr: Any = None, *, apply: Setters | None = None, **kwargs: Any
) -> None:
    _train(learn, learn.fit_flat_cos, n_epoch, lr, apply, kwargs)


def fine_tune(
    learn: Any,
    epochs: int,
    base_lr: float = 2e-3,
    freeze_epochs: int = 1,
    *,
    apply: Setters | None = None,
    **kwargs: Any,
) -> None:
    """A study's length counts the frozen epochs too."""
    method = partial(learn.fine_tune, freeze_epochs=freeze_epochs)
    _train(learn, method, epochs, base_lr, apply, kwargs, freeze_epochs)


def _train(
    learn: Any,
    method: Callable[..., None],
    epochs: int,
    rate: Any,
    setters: Setters | None,
    kwargs: dict[str, Any],
    frozen_epochs: int | None = None,
) -> None:
    if in_study():
        _LearnerAdapter(learn, setters, frozen_epochs).run(method, rate, kwargs)
    method(epochs, rate, **kwargs)


class _LearnerAdapter(Adapter):
    def __init__(self, learn: Any, setters: Setters | None, frozen_epochs: int | None) -> None:
        super().__init__(learn.model, setters)
        self.learn = learn
        if self.ranks > 1 or hasattr(learn, "distributed_trainer"):
            raise InvalidJobError("lineal.fastai trains in one process; for DDP use lineal.torch")
        if not len(learn.dls.valid):
            raise InvalidJobError("the Learner needs validation data, to score each segment")
        self._frozen_epochs = frozen_epochs
        self._examples_per_step = 0  # Set if the script accumulates gradients.
        self._batches_per_step = 1
        self._steps_per_epoch = 0
        self._peak = 0.0
        self._fits = 0
        self._restored = False
        # For the forward pass in progress.
        self._divisor = self._loss_share = 1.0
        self._completes_step = True

    def run(self, method: Callable[..., None], rate: Any, kwargs: dict[str, Any]) -> None:
        learn = self.learn
        if kwargs.get("start_epoch"):
            raise InvalidJobError("start_epoch cannot be used in a study, which resumes by itself")
        if kwargs.pop("reset_opt", False) or learn.opt is None:
            learn.create_opt()
        learn.add_cbs(kwargs.pop("cbs", None))
        self._take_over()
        largest = learn.lr if rate is None else rate
        self._peak = float(largest.stop if isinstance(largest, slice) else np.max(largest))
        per_epoch = self._steps_per_epoch = math.ceil(len(learn.dls.train) / self._batches_per_step)
        first = weights.FirstState(self.model, [learn.opt, self._callback_states(list(learn.cbs))])
        for _ in self.lineages(per_epoch, (*values.CORE, *LENGTHS)):
            first.restore_parts()
            with self.loading_weights():
                first.restore_weights(self.segment.checkpoint, "model.pth")
            self.wrap(
                learn,
                _do_fit=self._fit,
                all_batches=self._all_batches,
                _do_grad_opt=self._backward_and_step,
                _backward=self._backward,
                _do_epoch_validate=self._validate,
            )
            self._fits, self._restored = 0, False
            epochs = math.ceil(self.segment.total_steps / per_epoch) - (self._frozen_epochs or 0)
            with suppress(Switch):
                method(epochs, rate, **kwargs)
                raise RuntimeError(f"the Learner returned at step {self.step}, in {self.segment}")

    def _take_over(self) -> None:
        """Removes the callbacks whose work the study does, and notes the precision."""
        learn = self.learn
        self.precision = "fp32"
        for callback in list(learn.cbs):
            if isinstance(callback, MixedPrecision) and torch.cuda.is_available():
                self.precision = callback.amp_mode.value
            elif isinstance(callback, GradientAccumulation):
                self._examples_per_step = callback.n_acc
                self._batches_per_step = math.ceil(callback.n_acc / learn.dls.train.bs)
                learn.remove_cb(callback)
            elif isinstance(callback, SaveModelCallback | CSVLogger | TerminateOnNaNCallback):
                self.note(f"{type(callback).__name__} is off: the study does its work")
                learn.remove_cb(callback)
        learn.remove_cb(ProgressCallback)

    @staticmethod
    def _callback_states(callbacks: list[Any]) -> Part:
        """fastai's callbacks keep their state, such as early stopping's, in plain numbers."""

        def get() -> list[dict[str, Any]]:
            return [
                {k: v for k, v in vars(callback).items() if isinstance(v, int | float | np.number)}
                for callback in callbacks
            ]

        def put(states: list[dict[str, Any]]) -> None:
            for callback, state in zip(callbacks, states, strict=True):
                vars(callback).update(state)

        return Part(get, put)

    def _restore(self) -> None:
        learn = self.learn
        scheduled = any(isinstance(callback, ParamScheduler) for callback in learn.cbs)
        lasting = [callback for callback in learn.cbs if not isinstance(callback, ParamScheduler)]
        parts = {"callbacks": self._callback_states(lasting)}
        if getattr(learn, "scaler", None):  # Each fit makes a new one.
            parts["scaler"] = Part(lambda: learn.scaler.state_dict(), learn.scaler.load_state_dict)
        self.restore({"": learn.opt}, parts, lambda: [learn.dls.train])
        if scheduled:  # The schedule overwrites the optimizer's rate with its own.
            self.values[""].peak = self._peak
        self.require_applied()
        self._restored = True

    def groups(self, optimizer: Any) -> list[values.Group]:
        is_torch = isinstance(optimizer, OptimWrapper)
        return list(optimizer.opt.param_groups if is_torch else optimizer.hypers)

    def read_state(self, checkpoint: Path, device: Any = "cpu") -> Any:
        # Unlike PyTorch's optimizers, fastai's leave loaded state on the device that it is on.
        is_torch = isinstance(self.learn.opt, OptimWrapper)
        return super().read_state(checkpoint, device if is_torch else self.device)

    def _fit(self, _: Any) -> None:
        """One fit's epochs. `fine_tune` makes two fits, and a resumed run may skip the first."""
        learn, per_epoch = self.learn, self._steps_per_epoch
        self._fits += 1
        first_epoch, last_step = self._frozen_epochs or 0, self.segment.total_steps
        if self._frozen_epochs is not None and self._fits == 1:
            first_epoch, last_step = 0, min(last_step, self._frozen_epochs * per_epoch)
        if self.step > last_step:
            return
        if not self._restored:
            self._restore()
        if last_step % per_epoch:  # fastai's schedules span `n_epoch`.
            learn.n_epoch = last_step / per_epoch - first_epoch
        else:
            learn.n_epoch = last_step // per_epoch - first_epoch
        while self.step < last_step:
            learn.epoch = self.order.epoch - first_epoch
            try:
                learn._with_events(learn._do_epoch, "epoch", CancelEpochException)
            except CancelFitException:
                self.settle(stopped=True)
            if not self.cuts_epoch_short(per_epoch):
                self.order.end_epoch()
            self.settle()

    def _all_batches(self, _: Any) -> None:
        learn = self.learn
        count = learn.n_iter = len(learn.dl)
        if not learn.training:
            for index, batch in enumerate(learn.dl):
                for part in self.eval_batches(batch):
                    learn.one_batch(index, part)
            return
        for _ in range(self.order.taken):  # Summed as fastai sums it.
            learn.pct_train += 1.0 / (count * learn.n_epoch)
        for batch in self.order.batches(learn.dl):
            if not self._train_batch(self.order.taken - 1, batch):
                continue
            self.end_step()
            if self.step == self.segment.total_steps:
                return
            if self.order.taken < count:
                self.settle()

    def _train_batch(self, index: int, batch: Any) -> bool:
        """Returns whether the batch completed a step."""
        learn, per_step = self.learn, self._batches_per_step
        window = min(per_step, learn.n_iter - index + index % per_step)
        size = count_examples(batch) or learn.dl.bs
        progress = learn.pct_train
        parts = self.micro_batches(batch)
        for place, (part, share) in enumerate(parts, 1):
            learn.pct_train, learn.train_iter = progress, learn.epoch * learn.n_iter + index
            self._divisor = (self._examples_per_step or size) / (size * share)
            self._loss_share = share / window
            self._completes_step = place == len(parts) and index % per_step == window - 1
            learn.one_batch(index, part)
        return self._completes_step

    def _backward_and_step(self, both: Callable[[], None]) -> None:
        learn = self.learn
        self.recorder.add_loss(learn.loss.detach().as_subclass(torch.Tensor) * self._loss_share)
        learn.loss_grad = learn.loss_grad / self._divisor
        if self._completes_step:
            both()
        else:
            learn._with_events(learn._backward, "backward", CancelBackwardException)

    def _backward(self, backward: Callable[[], None]) -> None:
        backward()
        if self._completes_step:
            self.observe_gradients(getattr(self.learn, "scaler", None))

    def _validate(self, validate: Callable[..., None], *args: Any, **kwargs: Any) -> dict[str, Any]:
        with self.evaluating():
            validate(*args, **kwargs)
        recorder = self.learn.recorder
        metrics = {"valid_loss": recorder.loss.value} | {
            m.name: m.value for m in self.learn.metrics
        }
        if self.segment.phase == "train":
            self.evaluated(metrics)
        return metrics

    def score(self) -> Mapping[str, Any]:
        learn = self.learn
        place = {name: getattr(learn, name) for name in ("dl", "iter", "n_iter", "training")}
        with patched(learn, **place), patched(learn.recorder, log=L()):
            metrics: Mapping[str, Any] = learn._do_epoch_validate()
        return metrics

    def save_weights(self, folder: Path) -> None:
        torch.save(self.model.state_dict(), folder / "model.pth")

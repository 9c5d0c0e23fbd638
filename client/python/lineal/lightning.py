"""Runs a Lightning `Trainer` as the trials of a study.

It works on the given objects only, so `lightning.pytorch` and `pytorch_lightning` both do.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from lineal._adapter import randomness, values, weights
from lineal._adapter.base import Adapter, Part, Switch, refuse_sharding
from lineal._adapter.data_order import drop_persistent_workers
from lineal._adapter.hyperparameters import LENGTHS, Setters
from lineal._adapter.patching import patched, wrapped
from lineal._adapter.recorder import numbers
from lineal._errors import InvalidJobError
from lineal._trial import in_study

__all__ = ["fit"]


def fit(trainer: Any, model: Any, *args: Any, apply: Setters | None = None, **kwargs: Any) -> None:
    """Replaces `trainer.fit(model, *args, **kwargs)`, and outside a study is just that.

    In a study it trains segments until there are no more, and then ends the process.

    Args:
        apply: Functions that set further hyperparameters, by name. Each is called with its value
            at the start of every segment.
    """
    if not in_study():
        trainer.fit(model, *args, **kwargs)
        return
    adapter = _FitAdapter(trainer, model, apply)
    if kwargs.get("ckpt_path"):
        raise InvalidJobError(
            "ckpt_path cannot be used in a study, where each segment names its checkpoint; "
            "load starting weights with load_from_checkpoint"
        )
    # Lightning's set-up runs once, and its loop over epochs once per lineage. Its own way of
    # resuming would skip validations and scheduler updates around the checkpoint.
    with wrapped(trainer.fit_loop, "run", adapter.run):
        trainer.fit(model, *args, **kwargs)


class _FitAdapter(Adapter):
    def __init__(self, trainer: Any, model: Any, setters: Setters | None) -> None:
        clip = {"gradient_clip_val": partial(setattr, trainer, "gradient_clip_val")}
        super().__init__(model, {**clip, **(setters or {})})
        self.trainer = trainer
        self.fit_loop = trainer.fit_loop
        self.epoch_loop = trainer.fit_loop.epoch_loop
        self._package = type(self.fit_loop).__module__.partition(".loops")[0]
        self._kinds = import_module(f"{self._package}.callbacks")
        refuse_sharding(trainer.strategy)
        if trainer.world_size != self.ranks:
            raise InvalidJobError(
                f"the Trainer wants {trainer.world_size} processes, but the job's command started "
                f"{self.ranks}; for DDP use `torchrun --nproc-per-node N` and devices=N"
            )
        trainer.num_sanity_val_steps = 0  # It would run before a lowered batch size is known.
        precision = str(trainer.precision).partition("-")[0]
        self.precision = {"32": "fp32", "16": "fp16", "bf16": "bf16"}.get(precision, "")
        if trainer.loggers:
            self.note("the Trainer's loggers are off in a study: see `lineal history`")
            trainer.loggers = [import_module(f"{self._package}.loggers.logger").DummyLogger()]
        self._steps_per_epoch = 0
        self._resumed_progress: list[Any] = []

    def run(self, run_epochs: Callable[[], None]) -> None:
        trainer = self.trainer
        self.model = trainer.lightning_module
        self.fit_loop.setup_data()
        self._refuse_unsupported()
        unwanted = (self._kinds.Checkpoint, self._kinds.ProgressBar)
        trainer.callbacks = [c for c in trainer.callbacks if not isinstance(c, unwanted)]
        batches = trainer.num_training_batches
        per_epoch = self._steps_per_epoch = (
            0 if math.isinf(batches) else math.ceil(batches / trainer.accumulate_grad_batches)
        )
        parts: dict[str, Any] = {
            "progress": Part(self._progress, self._load_progress),
            "precision": trainer.precision_plugin,
            **{f"callback {place}": callback for place, callback in enumerate(trainer.callbacks)},
            **({"data": trainer.datamodule} if trainer.datamodule else {}),
        }
        first = weights.FirstState(self.model, parts.values())
        for _ in self.lineages(per_epoch, (*values.CORE, *LENGTHS)):
            first.restore_parts()
            self._load_weights(first)
            total = self.epoch_loop.max_steps = self.segment.total_steps
            self.fit_loop.max_epochs = math.ceil(total / per_epoch) if per_epoch else -1
            trainer.should_stop = False
            trainer._logger_connector.reset_results()
            trainer._logger_connector.reset_metrics()
            trainer.strategy.setup_optimizers(trainer)
            self.restore(
                {"": trainer.optimizers[0]},
                parts,
                lambda: self.fit_loop._combined_loader.flattened,
                [config.scheduler for config in trainer.lr_scheduler_configs],
            )
            self.require_applied()
            self._patch_loops()
            with suppress(Switch):
                run_epochs()
                raise RuntimeError(f"the Trainer returned at step {self.step}, in {self.segment}")

    def _refuse_unsupported(self) -> None:
        trainer = self.trainer
        if not self.model.automatic_optimization or len(trainer.optimizers) != 1:
            raise InvalidJobError(
                "lineal.lightning needs automatic optimization with one optimizer; "
                "for several, as in a GAN, use lineal.torch"
            )
        if not trainer.enable_validation:
            raise InvalidJobError("a validation_step and its data are needed to score each segment")
        if "Iter" in type(self.fit_loop._data_fetcher).__name__:
            raise InvalidJobError("a training_step that takes dataloader_iter is not supported")
        unsupported = (
            self._kinds.GradientAccumulationScheduler,
            self._kinds.StochasticWeightAveraging,
        )
        for callback in trainer.callbacks:
            if isinstance(callback, unsupported):
                raise InvalidJobError(
                    f"{type(callback).__name__} is not supported: it changes the length or the "
                    "schedule of a run that has begun"
                )

    def _load_weights(self, first: weights.FirstState) -> None:
        if not self.segment.checkpoint:
            first.restore_weights()
            return
        checkpoint = weights.load(self.segment.checkpoint / "model.ckpt")
        self.model.on_load_checkpoint(checkpoint)  # type: ignore[operator]
        with self.loading_weights():
            self.trainer.strategy.load_model_state_dict(checkpoint, self.model.strict_loading)

    def _counters(self) -> list[Any]:
        return [
            self.fit_loop.epoch_progress,
            self.epoch_loop.batch_progress,
            self.epoch_loop.scheduler_progress,
            self.epoch_loop.automatic_optimization.optim_progress,
        ]

    def _progress(self) -> list[Any]:
        return [counter.state_dict() for counter in self._counters()]

    def _load_progress(self, states: list[Any]) -> None:
        self._resumed_progress = states
        for counter, state in zip(self._counters(), states, strict=True):
            counter.load_state_dict(state)
        self.epoch_loop._batches_that_stepped = self.trainer.global_step

    def _patch_loops(self) -> None:
        epochs, batches = self.fit_loop, self.epoch_loop
        self.wrap(epochs, on_run_start=self._on_train_start, on_advance_end=self._after_epoch)
        self.wrap(
            batches,
            on_run_start=self._open_epoch,
            advance=self._take_batch,
            on_advance_end=self._after_batch,
        )
        self.wrap(
            batches.automatic_optimization, run=self._train_batch, _make_closure=self._make_closure
        )
        self.wrap(batches.val_loop, run=self._validate, _evaluation_step=self._validate_batch)

    def _on_train_start(self, call_hooks: Callable[[], None]) -> None:
        with randomness.preserved() if self.segment.checkpoint else nullcontext():
            call_hooks()

    def _open_epoch(self, _: Any, fetcher: Any) -> None:
        if self.order.taken:  # Lightning has just counted the resumed epoch as a new one.
            self._load_progress(self._resumed_progress)
        self.order.open(fetcher)
        if fetcher.length is not None:
            fetcher.fetched = self.order.taken

    def _take_batch(self, advance: Callable[[Any], None], fetcher: Any) -> None:
        self.order.take()
        advance(fetcher)

    def _train_batch(self, run: Callable[..., Any], *args: Any) -> Any:
        output = run(*args)
        if self.trainer.global_step > self.step:
            logged = dict(self.epoch_loop._results.metrics(on_step=True)["callback"])
            logged.pop("loss", None)  # It is the last batch's, not the step's.
            self.recorder.row = logged | self.recorder.row
            self.end_step()
        return output

    def _make_closure(
        self, make: Callable[..., Any], kwargs: OrderedDict[str, Any], optimizer: Any, index: int
    ) -> Any:
        """Returns Lightning's forward and backward pass, run once for each micro-batch."""
        trainer = self.trainer
        accumulated = trainer.accumulate_grad_batches
        window = min(accumulated, trainer.num_training_batches - index + index % accumulated)
        key, batch = next(iter(kwargs.items()))
        parts = self.micro_batches(batch)

        def backward(run: Callable[[torch.Tensor], None], share: float, loss: torch.Tensor) -> None:
            run(loss if share == 1 else loss * share)
            # Lightning divides by the full count also in an epoch's last, shorter step.
            self.recorder.add_loss(loss.detach() * (share * accumulated / window))

        def run_parts(*_: Any, **__: Any) -> Any:
            for place, (part, share) in enumerate(parts):
                closure = make(OrderedDict(kwargs, **{key: part}), optimizer, index)
                closure._backward_fn = partial(backward, closure._backward_fn, share)
                if place:
                    closure._zero_grad_fn = None
                result = closure.closure()
            if not self.fit_loop._should_accumulate():
                self.observe_gradients(getattr(trainer.precision_plugin, "scaler", None))
            return result

        whole = make(kwargs, optimizer, index)
        whole.closure = run_parts
        return whole

    def _after_batch(self, validate: Callable[[Any], None], fetcher: Any) -> None:
        validate(fetcher)
        goes_on = not self.epoch_loop.done or self.cuts_epoch_short(self._steps_per_epoch)
        if goes_on and not self.fit_loop._should_accumulate():
            self.settle()

    def _after_epoch(self, call_hooks: Callable[[], None]) -> None:
        call_hooks()
        self.order.end_epoch()
        self.settle(stopped=self.fit_loop.done)

    def _validate(self, run: Callable[[], Any]) -> dict[str, float]:
        loop, connector = self.epoch_loop.val_loop, self.trainer._logger_connector
        loop.setup_data()
        for loader in loop._combined_loader.flattened:
            drop_persistent_workers(loader)
        before = dict(connector._callback_metrics)
        with self.evaluating():
            run()
        after = connector._callback_metrics
        metrics = numbers({name: v for name, v in after.items() if v is not before.get(name)})
        if self.segment.phase == "train":
            self.evaluated(metrics)
        return metrics

    def _validate_batch(self, step: Callable[..., None], batch: Any, *args: Any) -> None:
        for part in self.eval_batches(batch):
            step(part, *args)

    def score(self) -> Mapping[str, Any]:
        trainer, connector = self.trainer, self.trainer._logger_connector
        callbacks = [c for c in trainer.callbacks if not isinstance(c, self._kinds.EarlyStopping)]
        with (
            patched(trainer, callbacks=callbacks),
            patched(connector, _callback_metrics={}, _first_loop_iter=None),
        ):
            trainer.validating = True
            metrics: Mapping[str, Any] = self.epoch_loop.val_loop.run()
            trainer.training = True
        return metrics

    def save_weights(self, folder: Path) -> None:
        self.trainer.save_checkpoint(folder / "model.ckpt", weights_only=True)

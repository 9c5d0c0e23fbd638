"""Runs a Hugging Face `Trainer` or `Seq2SeqTrainer` as the trials of a study."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR
from transformers import PreTrainedModel, PrinterCallback, ProgressCallback, TrainerCallback
from transformers.trainer_callback import ExportableState
from transformers.trainer_pt_utils import LabelSmoother
from transformers.trainer_utils import SaveStrategy, TrainOutput, has_length
from transformers.utils import logging

from lineal._adapter import randomness, schedules, values, weights
from lineal._adapter.base import Adapter, Part, Switch, refuse_sharding
from lineal._adapter.hyperparameters import LENGTHS, Setters
from lineal._adapter.patching import patched, wrapped
from lineal._adapter.recorder import numbers
from lineal._errors import InvalidJobError
from lineal._trial import in_study

__all__ = ["train"]

# What the Trainer logs that the history has exactly, or that only describes timing.
_OWN_LOGS = ("loss", "grad_norm", "learning_rate", "epoch")
_TIMINGS = ("_runtime", "_per_second", "_model_preparation_time")
_IGNORED_LABEL = -100


def train(trainer: Any, *, apply: Setters | None = None, **kwargs: Any) -> TrainOutput:
    """Replaces `trainer.train(**kwargs)`, and outside a study is just that.

    In a study it trains segments until there are no more, and then ends the process.

    Args:
        apply: Functions that set further hyperparameters, by name. Each is called with its value
            at the start of every segment.
    """
    if in_study():
        _TrainerAdapter(trainer, apply).run(kwargs)
    output: TrainOutput = trainer.train(**kwargs)
    return output


class _Events(TrainerCallback):
    def __init__(self, adapter: "_TrainerAdapter") -> None:
        self._adapter = adapter

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self._adapter.begin_lineage()

    def on_epoch_end(self, *args: Any, **kwargs: Any) -> None:
        self._adapter.end_epoch()

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        self._adapter.forward_logs(kwargs["logs"])


class _TrainerAdapter(Adapter):
    def __init__(self, trainer: Any, setters: Setters | None) -> None:
        own: Setters = {
            "max_grad_norm": partial(setattr, trainer.args, "max_grad_norm"),
            "label_smoothing_factor": self._set_label_smoothing,
        }
        super().__init__(trainer.model, {**own, **(setters or {})})
        self.trainer = trainer
        self.args = trainer.args
        self._refuse_unsupported()
        self._take_over()
        self.precision = "fp16" if self.args.fp16 else "bf16" if self.args.bf16 else "fp32"
        self._script_args = copy.copy(self.args)
        self._model_init, trainer.model_init = trainer.model_init, None
        self._given = (trainer.optimizer, trainer.lr_scheduler)
        self._given_states = copy.deepcopy([part and part.state_dict() for part in self._given])
        self._first_callback_states = self._callback_states()
        self._first_weights = (
            None if self._model_init else weights.Snapshot(_changing_state(self.model))
        )
        self._first_modes = weights.Modes(self.model).state_dict()
        self._steps_per_epoch = 0
        self._rate_shares: list[float] = []
        self._batches: Iterator[Any] | None = None
        self._epoch_ended = False
        self._divides_by_count: bool | None = None

    def run(self, kwargs: dict[str, Any]) -> None:
        trainer = self.trainer
        if kwargs.pop("resume_from_checkpoint", None):
            raise InvalidJobError(
                "resume_from_checkpoint cannot be used in a study, where each segment names its "
                "checkpoint; load starting weights with from_pretrained"
            )
        self._ignore_keys = kwargs.get("ignore_keys_for_eval")
        if has_length(loader := trainer.get_train_dataloader()):
            self._steps_per_epoch = -(-len(loader) // self.args.gradient_accumulation_steps)
        trainer.add_callback(_Events(self))
        for _ in self.lineages(self._steps_per_epoch, (*values.CORE, *LENGTHS)):
            self._reset()
            self.wrap(
                trainer,
                get_batch_samples=self._get_batch_samples,
                training_step=self._training_step,
                evaluate=self._evaluate,
                _maybe_log_save_evaluate=self._after_step,
                _load_from_checkpoint=self._load_weights,
            )
            self.patches.enter_context(self._leaving_no_trace())
            checkpoint = self.segment.checkpoint
            with suppress(Switch):
                trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint), **kwargs)
                raise RuntimeError(f"the Trainer returned at step {self.step}, in {self.segment}")

    def _refuse_unsupported(self) -> None:
        state = self.trainer.accelerator.state
        plugins = (getattr(state, name, None) for name in ("fsdp_plugin", "deepspeed_plugin"))
        refuse_sharding(*plugins, *self.model.modules(), *self.model.parameters())
        optimizer = self.args.optim.value
        if any(mark in optimizer for mark in ("layerwise", "lomo", "schedule_free")):
            raise InvalidJobError(
                f"optim={optimizer!r} is not supported: it changes the weights outside "
                "optimizer.step(), where a segment's values cannot be applied"
            )
        if self.trainer.eval_dataset is None:
            raise InvalidJobError("the Trainer needs an eval_dataset, to score each segment")

    def _take_over(self) -> None:
        """Turns off what would fight with the study, or mix the records of several trials."""
        args = self.args
        if args.load_best_model_at_end or args.save_total_limit or args.push_to_hub:
            self.note(
                "the study keeps the checkpoints: see keep_checkpoints in the job and `lineal best`"
                " in place of save_total_limit, load_best_model_at_end and push_to_hub"
            )
        if args.report_to:
            self.note(f"nothing is sent to {', '.join(args.report_to)}: see `lineal history`")
        args.save_strategy = SaveStrategy.NO
        args.load_best_model_at_end = args.auto_find_batch_size = args.eval_on_start = False
        args.ignore_data_skip = args.restore_callback_states_from_checkpoint = False
        args.dataloader_persistent_workers = False
        handler = self.trainer.callback_handler
        handler.callbacks = [
            PrinterCallback() if isinstance(callback, ProgressCallback) else callback
            for callback in handler.callbacks
            if not type(callback).__module__.startswith("transformers.integrations")
        ]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]

    def _reset(self) -> None:
        """Puts the Trainer back as the script left it, but for this lineage's length and seed."""
        trainer, args, segment = self.trainer, self.args, self.segment
        own = self._script_args
        schedules.require_length(
            filter(None, self._given[1:]),
            max(own.max_steps, 0) or math.ceil(own.num_train_epochs * self._steps_per_epoch),
            segment.total_steps,
            "leave it to the Trainer, with lr_scheduler_type or create_scheduler",
        )
        args.max_steps = segment.total_steps
        args.seed = segment.seed
        if own.data_seed is None:
            trainer.accelerator.dataloader_config.data_seed = segment.seed
        args.learning_rate = own.learning_rate
        args.warmup_steps = own.warmup_steps
        # Any decay above 0 makes the Trainer show which groups it decays.
        args.weight_decay = own.weight_decay or float("weight_decay" in segment.params)
        for part, state in zip(self._given, self._given_states, strict=True):
            if part is not None:
                part.load_state_dict(copy.deepcopy(state))
        trainer.optimizer, trainer.lr_scheduler = self._given
        if not segment.checkpoint:
            self._load_callback_states(self._first_callback_states)
            if self._first_weights:
                self.model.load_state_dict(self._first_weights.load(), strict=False)
            else:
                randomness.seed_all(segment.seed)
                with patched(trainer, model_init=self._model_init):
                    self.model.load_state_dict(_changing_state(trainer.call_model_init()), False)
            weights.Modes(self.model).load_state_dict(self._first_modes)
        trainer.model_wrapped = self.model
        self._batches = None

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """Each `train()` adds hooks and wraps `forward`, and expects to be the last."""
        hooks = [(hooked := m._forward_hooks, set(hooked)) for m in self.model.modules()]
        with patched(self.model, forward=self.model.forward):
            yield
        for hooked, own in hooks:
            for key in hooked.keys() - own:
                del hooked[key]
        self.trainer.accelerator.gradient_state.dataloader_references = [None]

    def _load_weights(self, load: Callable[..., None], *args: Any) -> None:
        def check(result: Any) -> None:  # The Trainer would only warn, and of tied weights too.
            if result.unexpected_keys:
                raise RuntimeError(f"loading state_dict, found unknown {result.unexpected_keys}")

        with self.loading_weights(), patched(self.trainer, _issue_warnings_after_load=check):
            load(*args)

    def begin_lineage(self) -> None:
        trainer = self.trainer
        self._rate_shares = []
        if self._given[1] is None and isinstance(trainer.lr_scheduler, LambdaLR):
            rates = [float(rate) for rate in trainer.lr_scheduler.base_lrs]
            self._rate_shares = [
                rate / (max(rates) or 1) or float(not any(rates)) for rate in rates
            ]
        # `apply_values` builds the Trainer's own scheduler anew for each segment.
        own = Part(lambda: trainer.lr_scheduler.state_dict(), trainer.lr_scheduler.load_state_dict)
        parts = {
            "scheduler": own if self._rate_shares else None,
            "scaler": trainer.accelerator.scaler,
            "callbacks": Part(self._callback_states, self._load_callback_states),
            # A PEFT checkpoint leaves them out.
            "statistics": Part(
                partial(weights.running_statistics, self.model),
                partial(self.model.load_state_dict, strict=False),
            ),
        }
        loaders = [trainer.callback_handler.train_dataloader]
        schedulers = [] if self._rate_shares else [trainer.lr_scheduler]
        self.restore({"": trainer.optimizer}, parts, lambda: loaders, schedulers)
        self.require_applied()

    def apply_values(self, name: str, params: dict[str, Any]) -> None:
        """Rebuilds a schedule of the Trainer's own, so that its warmup has the Trainer's shape."""
        super().apply_values(name, params)
        trainer, args = self.trainer, self.args
        args.learning_rate = params.get("learning_rate", args.learning_rate)
        args.weight_decay = params.get("weight_decay", args.weight_decay)
        if "warmup_steps" in params:
            args.warmup_steps = round(params["warmup_steps"])  # Below 1 it would be a fraction.
        if not self._rate_shares:
            return
        groups = trainer.optimizer.param_groups
        if params.pop("learning_rate", None) is not None:
            trainer.optimizer.defaults["lr"] = args.learning_rate
            for group, share in zip(groups, self._rate_shares, strict=True):
                group["initial_lr"] = args.learning_rate * share
        position = trainer.lr_scheduler.last_epoch
        trainer.lr_scheduler = None
        trainer.create_scheduler(num_training_steps=self.segment.total_steps)
        scheduler = trainer.callback_handler.lr_scheduler = trainer.lr_scheduler
        scheduler.last_epoch = position
        for group, shape in zip(groups, scheduler.lr_lambdas, strict=True):
            group["lr"] = group["initial_lr"] * shape(position)
        scheduler._last_lr = [group["lr"] for group in groups]
        if scheduler.lr_lambdas[0](0) < 1:  # Otherwise it has no warmup, like "constant".
            params.pop("warmup_steps", None)
        super().apply_values(name, params)

    def _set_label_smoothing(self, factor: float) -> None:
        self.args.label_smoothing_factor = factor
        self.trainer.label_smoother = LabelSmoother(epsilon=factor) if factor else None

    def _callback_states(self) -> list[dict[str, Any]]:
        return copy.deepcopy([c.state().get("attributes", {}) for c in self._stateful_callbacks()])

    def _load_callback_states(self, states: list[dict[str, Any]]) -> None:
        for callback, state in zip(self._stateful_callbacks(), states, strict=True):
            vars(callback).update(copy.deepcopy(state))

    def _stateful_callbacks(self) -> list[Any]:
        return [
            c for c in self.trainer.callback_handler.callbacks if isinstance(c, ExportableState)
        ]

    def _get_batch_samples(self, get: Callable[..., Any], _: Any, *args: Any) -> Any:
        """Replaces the Trainer's iterator, which resumes with other random draws."""
        if self._batches is None:
            self._batches = self.order.batches(self.trainer.callback_handler.train_dataloader)
        return get(self._batches, *args)

    def _training_step(
        self, step: Callable[..., Any], model: Any, inputs: Any, count: Any = None
    ) -> Any:
        """`count` is the Trainer's count of the labels in all of the step's batches."""
        trainer = self.trainer
        parts = self.micro_batches(inputs)
        if len(parts) == 1:
            loss = step(model, inputs, count)
        else:
            loss = 0
            labels = _count_labels(inputs)
            for part, share in parts:
                share = _count_labels(part) / labels if labels else share
                if not share and self.ranks == 1:
                    continue  # A mean over no labels is NaN.
                weight = 1.0 if self._loss_divides_by(count, part) else share
                with wrapped(trainer, "compute_loss", partial(_weighted, weight)):
                    loss = loss + step(model, part, count)
        self.recorder.add_loss(loss)
        if trainer.accelerator.sync_gradients:
            self.observe_gradients(trainer.accelerator.scaler, norm=False)
        return loss

    def _loss_divides_by(self, count: Any, batch: Any) -> bool:
        """Tries it, since T5 and many a `compute_loss` take the count and still return a mean."""
        if count is not None and self._divides_by_count is None:
            trainer, modes = self.trainer, weights.Modes(self.model)
            state = modes.state_dict()
            self.model.eval()
            losses = []
            for tried in count, 2 * count:
                with torch.no_grad(), randomness.preserved():
                    inputs = trainer._prepare_inputs(copy.copy(batch))
                    loss = trainer.compute_loss(self.model, inputs, num_items_in_batch=tried)
                losses.append(loss.item())
            modes.load_state_dict(state)
            if losses[0] and math.isfinite(losses[0]):
                self._divides_by_count = abs(losses[1] / losses[0]) < 0.75
        return count is not None and bool(self._divides_by_count)

    def end_epoch(self) -> None:
        if not self.cuts_epoch_short(self._steps_per_epoch):
            self.order.end_epoch()
        self._batches = None
        self._epoch_ended = True

    def _after_step(
        self, log_and_evaluate: Callable[..., None], loss: Any, norm: Any, *args: Any, **kwargs: Any
    ) -> None:
        """The Trainer calls this after each step, and once more after each epoch."""
        after_epoch, self._epoch_ended = self._epoch_ended, False
        if not after_epoch:
            self.record("", grad_norm=norm)
            self.end_step()
        log_and_evaluate(loss, norm, *args, **kwargs)
        control = self.trainer.control
        ends_epoch = self._steps_per_epoch and self.step % self._steps_per_epoch == 0
        if after_epoch or not (ends_epoch or control.should_training_stop):
            self.settle(control.should_training_stop)

    def _evaluate(self, evaluate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        size = self._script_args.per_device_eval_batch_size
        size = min(size, self.segment.max_eval_batch_size or size)
        self.args.per_device_eval_batch_size = self.segment.eval_batch_size = size
        # Scoring is left out, and so are the calls for each of several data sets.
        scripts_own = (
            self.segment.phase == "train" and kwargs.keys() <= {"ignore_keys"} and not args
        )
        with self.evaluating():
            metrics = evaluate(*args, **kwargs)
        if scripts_own:
            self.evaluated(metrics)
        return metrics

    def forward_logs(self, logs: Mapping[str, Any]) -> None:
        if self.step in self.segment.steps:
            self.segment.log(self.step, **self.named(logs))

    def named(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        kept = {
            name: value
            for name, value in numbers(metrics).items()
            if name not in _OWN_LOGS and not name.endswith(_TIMINGS)
        }
        metric = self.welcome["metric"]
        if metric != "loss" and f"eval_{metric}" in kept:
            kept.setdefault(metric, kept[f"eval_{metric}"])
        return kept

    def score(self) -> Mapping[str, Any]:
        trainer = self.trainer
        with (
            patched(trainer.callback_handler, callbacks=[]),
            patched(trainer.state, log_history=[]),
        ):
            metrics: Mapping[str, Any] = trainer.evaluate(ignore_keys=self._ignore_keys)
        return metrics

    def save_weights(self, folder: Path) -> None:
        model = self.model
        with ExitStack() as patches:
            if isinstance(model, PreTrainedModel):
                # The Trainer would silently skip weights saved under their older names.
                save = partial(model.save_pretrained, save_original_format=False)
                patches.enter_context(patched(model, save_pretrained=save))
                if model.can_generate():  # The Trainer turns the cache off in the model's config.
                    use_cache = model.generation_config.use_cache is not False
                    patches.enter_context(patched(model.config, use_cache=use_cache))
            self.trainer.save_model(str(folder), _internal_call=True)
        if self.rank == 0:
            self.trainer.state.save_to_json(str(folder / "trainer_state.json"))


def _changing_state(model: Any) -> dict[str, Any]:
    """The weights that a checkpoint replaces: for PEFT, not those of the base model."""
    state: dict[str, Any] = model.state_dict()
    if not hasattr(model, "peft_config"):
        return state
    trained = {name: state[name] for name, p in model.named_parameters() if p.requires_grad}
    return trained | weights.running_statistics(model)


def _count_labels(batch: Any) -> int:
    """The labels that a mean loss is taken over; 0 if they are not token or class ids."""
    labels = batch.get("labels")
    if not isinstance(labels, torch.Tensor) or labels.is_floating_point():
        return 0
    return int(labels.ne(_IGNORED_LABEL).sum())


def _weighted(weight: float, compute_loss: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return compute_loss(*args, **kwargs) * weight

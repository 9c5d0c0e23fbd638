"""A model's state, apart from the files that a framework keeps its weights in."""

import copy
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn


def running_statistics(model: nn.Module) -> dict[str, torch.Tensor]:
    """The buffers of layers such as BatchNorm."""
    return {
        name: buffer
        for prefix, module in model.named_modules()
        if getattr(module, "track_running_stats", False)
        for name, buffer in module.named_buffers(prefix, recurse=False)
    }


class Modes:
    """Which parameters are frozen and which modules are in training mode."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model

    def state_dict(self) -> dict[str, Any]:
        return {
            "requires_grad": [weight.requires_grad for weight in self._model.parameters()],
            "training": [module.training for module in self._model.modules()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for weight, flag in zip(self._model.parameters(), state["requires_grad"], strict=True):
            weight.requires_grad_(flag)
        for module, flag in zip(self._model.modules(), state["training"], strict=True):
            vars(module)["training"] = flag


class Snapshot:
    """A copy of some state in a nameless file, so that a large model is not in memory twice."""

    def __init__(self, state: Any) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        torch.save(state, self._file)

    def load(self) -> Any:
        self._file.seek(0)
        return load(self._file)


class FirstState:
    """A model and the objects around it, as the script built them."""

    def __init__(self, model: nn.Module, parts: Iterable[Any]) -> None:
        self._model = model
        self._parts = [*parts, Modes(model)]
        self._states = copy.deepcopy([part.state_dict() for part in self._parts])
        self._weights = Snapshot(model.state_dict())

    def restore_parts(self) -> None:
        for part, state in zip(self._parts, copy.deepcopy(self._states), strict=True):
            part.load_state_dict(state)

    def restore_weights(self, checkpoint: Path | None = None, name: str = "") -> None:
        """Loads the file `name` of a checkpoint, or without one, the first weights."""
        self._model.load_state_dict(load(checkpoint / name) if checkpoint else self._weights.load())


def load(file: Any, device: Any = "cpu") -> Any:
    # Only the job's own code writes these files, and some states hold arbitrary objects.
    return torch.load(file, map_location=device, weights_only=False)


class Average:
    """The mean of some tensors over the steps of a segment, in at least single precision.

    A frozen weight is its own mean, so it costs nothing until it is trained.
    """

    def __init__(self, weights: Iterable[torch.Tensor], buffers: Iterable[torch.Tensor]) -> None:
        self.count = 0
        self._frozen = list(weights)
        self._tensors = [buffer for buffer in buffers if buffer.is_floating_point()]
        self._means = [tensor.clone() for tensor in _widened(self._tensors)]

    def before_update(self) -> None:
        if thawed := [weight for weight in self._frozen if _may_change(weight)]:
            self._frozen = [weight for weight in self._frozen if not _may_change(weight)]
            self._tensors += thawed
            self._means += [tensor.clone() for tensor in _widened(thawed)]

    def end_step(self) -> None:
        self.count += 1
        if self._tensors and self.count == 1:
            torch._foreach_copy_(self._means, _widened(self._tensors))
        elif self._tensors:
            torch._foreach_lerp_(self._means, _widened(self._tensors), 1 / self.count)

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        raw = [tensor.detach().to("cpu", copy=True) for tensor in self._tensors]
        self._put(self._means)
        yield
        self._put(raw)

    def _put(self, values: list[torch.Tensor]) -> None:
        with torch.no_grad():
            for tensor, value in zip(self._tensors, values, strict=True):
                tensor.copy_(value)


def _may_change(weight: torch.Tensor) -> bool:
    return weight.requires_grad or weight.grad is not None


def _widened(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    return [t.data.float() if t.element_size() < 4 else t.data for t in tensors]

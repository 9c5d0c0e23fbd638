"""Measures gradients and weights. Every figure has the loss scale removed."""

import math
from collections.abc import Iterable

import torch
from torch import nn
from torch.nn.utils import get_total_norm

from lineal._segment import Segment

_BINS = 32


def gradient_norm(weights: Iterable[torch.Tensor], scale: float) -> torch.Tensor | float:
    """On a GPU the result stays there, so that it costs no wait."""
    gradients = [_dense(weight.grad) for weight in weights if weight.grad is not None]
    if not all(gradient.is_cpu for gradient in gradients):
        return get_total_norm(gradients) / scale
    return math.hypot(*map(float, torch._foreach_norm(gradients))) / scale if gradients else 0.0


def log_layers(
    segment: Segment, step: int, model: nn.Module, weights: Iterable[torch.Tensor], scale: float
) -> None:
    """Logs the diagnostics of each module of `model` that owns one of `weights`."""
    wanted = {id(weight) for weight in weights if weight.requires_grad}
    layers: dict[str, list[torch.Tensor]] = {}
    for name, weight in model.named_parameters():
        if id(weight) in wanted:
            layers.setdefault(name.rpartition(".")[0] or name, []).append(weight)
    for layer, owned in layers.items():
        _log_layer(segment, step, "weight", layer, [weight.detach() for weight in owned], 1.0)
        if gradients := [_dense(weight.grad) for weight in owned if weight.grad is not None]:
            nonfinite = _log_layer(segment, step, "grad", layer, gradients, scale)
            segment.log(step, **{f"grad_nonfinite/{layer}": nonfinite})


def _log_layer(
    segment: Segment, step: int, kind: str, layer: str, tensors: list[torch.Tensor], scale: float
) -> int:
    """Logs a norm and a histogram of the finite elements. Returns the number of the others."""
    tensors = [_flat(tensor) for tensor in tensors]
    size = sum(map(len, tensors))
    norm = get_total_norm(tensors).item()
    segment.log(step, **{f"{kind}_norm/{layer}": norm / scale})
    if not math.isfinite(norm):
        tensors = [tensor[tensor.isfinite()].double() for tensor in tensors]
    if tensors := [tensor for tensor in tensors if len(tensor)]:
        bounds = [bound.item() for tensor in tensors for bound in tensor.aminmax()]
        low, high = min(bounds), max(bounds)
        if high - low < 1e-30:
            margin = max(1e-3 * abs(high), 1e-9)
            low, high = low - margin, high + margin
        width = (high - low) / _BINS
        # Three times as fast as `histc` on a CPU.
        bins = ((tensor - low).div_(width).clamp_(0, _BINS - 1).byte() for tensor in tensors)
        counts = torch.stack([each.bincount(minlength=_BINS) for each in bins]).sum(0)
        edges = [(low + width * place) / scale for place in range(_BINS + 1)]
        segment.log_histogram(step, f"{kind}_hist/{layer}", counts.double().tolist(), edges)
    return size - sum(map(len, tensors))


def _dense(gradient: torch.Tensor) -> torch.Tensor:
    return gradient.coalesce().values() if gradient.is_sparse else gradient


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype is not torch.float32:
        tensor = (tensor.abs() if tensor.is_complex() else tensor).float()
    return tensor.reshape(-1)

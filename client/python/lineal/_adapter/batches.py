"""Cuts a batch into micro-batches, after a study has run out of memory."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch


def count_examples(batch: Any) -> int:
    """The first dimension that all of a batch's arrays share; 0 if there is none."""
    sizes = set(_first_dimensions(batch))
    return sizes.pop() if len(sizes) == 1 else 0


def split(batch: Any, size: int, limit: int) -> list[tuple[Any, float]]:
    """Parts of at most `limit` examples (0 is no limit), each with its share of the batch."""
    if not 0 < limit < size:
        return [(batch, 1.0)]
    return [
        (_cut(batch, slice(start, start + limit), size), min(limit, size - start) / size)
        for start in range(0, size, limit)
    ]


def _first_dimensions(value: Any) -> Iterator[int]:
    if isinstance(value, torch.Tensor | np.ndarray):
        yield from value.shape[:1]
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _first_dimensions(item)


def _cut(value: Any, rows: slice, size: int) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        return value[rows] if value.ndim else value
    if isinstance(value, Mapping):
        part = copy.copy(value) if isinstance(value, MutableMapping) else dict(value)
        for key, item in value.items():
            part[key] = _cut(item, rows, size)
        return part
    if isinstance(value, list | tuple):
        if len(value) == size and not any(_first_dimensions(value)):
            return value[rows]  # One plain value per example, such as its file name.
        items = [_cut(item, rows, size) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value

"""The global random state of Python, NumPy and PyTorch."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def capture() -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return state | {"torch": torch.get_rng_state(), "cuda": torch.cuda.get_rng_state_all()}
    return state | {"torch": torch.get_rng_state()}


def restore(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if "cuda" in state and torch.cuda.is_available():
        torch.cuda.set_rng_state_all(state["cuda"])


@contextmanager
def preserved() -> Iterator[None]:
    state = capture()
    yield
    restore(state)

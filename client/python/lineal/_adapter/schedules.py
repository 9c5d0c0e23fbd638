"""Keeps a script's schedulers in line with the length of the run."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch.optim.lr_scheduler import LRScheduler

from lineal._errors import InvalidJobError


def follows_steps(scheduler: Any) -> bool:
    """False for a scheduler that follows a metric, and so has no length."""
    return "metrics" not in inspect.signature(scheduler.step).parameters


def require_length(schedulers: Iterable[Any], built_for: int, total: int, advice: str) -> None:
    """Refuses schedulers that the script built once, for a run of another length."""
    if built_for != total and any(map(follows_steps, schedulers)):
        raise InvalidJobError(
            f"the study's run has {total} steps, but the script's scheduler was built for "
            f"{built_for}; {advice}"
        )


def advance(schedulers: Sequence[Any], states: Sequence[Mapping[str, Any]]) -> None:
    """Steps new schedulers as far as those of `states` had come in a run of another length.

    Loading the states would bring back the old length, and with it a rate that has run out.
    """
    for scheduler in schedulers:
        if not isinstance(scheduler, LRScheduler) or not follows_steps(scheduler):
            raise InvalidJobError(
                f"the study was extended, but a schedule with {type(scheduler).__name__} cannot "
                "be computed anew for the longer run"
            )
    counts = [_position(state) for state in states]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        for done in range(max(counts)):
            for scheduler, count in zip(schedulers, counts, strict=True):
                if done < count:
                    scheduler.step()


def _position(state: Mapping[str, Any]) -> int:
    """A `ChainedScheduler` leaves the counting to its parts."""
    return int(state["last_epoch"]) if "last_epoch" in state else _position(state["_schedulers"][0])

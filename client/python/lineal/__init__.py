"""Population-based training for your own training scripts.

This module is the trial's side, and imports only the standard library. The adapters
(`lineal.torch`, `lineal.huggingface`, `lineal.lightning`, `lineal.fastai`) and `lineal.Client`
load on first use.
"""

from __future__ import annotations

from lineal._errors import InvalidJobError
from lineal._params import params
from lineal._segment import Segment
from lineal._trial import in_study, segments

TYPE_CHECKING = False  # Importing `typing` would slow the start of every trial.
if TYPE_CHECKING:
    from lineal.client import Client

__all__ = ["Client", "InvalidJobError", "Segment", "in_study", "params", "segments"]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "Client":
        return import_module("lineal.client").Client
    if name in ("fastai", "huggingface", "lightning", "torch"):
        return import_module(f"lineal.{name}")
    raise AttributeError(f"module 'lineal' has no attribute {name!r}")

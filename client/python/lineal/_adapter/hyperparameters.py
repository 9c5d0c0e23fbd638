"""Decides who applies each hyperparameter, and refuses those that nobody does."""

import difflib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from lineal import _params
from lineal._adapter import values
from lineal._errors import InvalidJobError

Setters = Mapping[str, Callable[[Any], object]]

LENGTHS = ("steps", "epochs")
_OTHER_SPELLINGS = {
    "lr": "learning_rate",
    "wd": "weight_decay",
    "warmup": "warmup_steps",
    "warmup_ratio": "warmup_steps",
    "num_train_epochs": "epochs",
    "max_epochs": "epochs",
    "n_epoch": "epochs",
    "max_steps": "steps",
    "adam_beta1": "beta1",
    "adam_beta2": "beta2",
    "adam_epsilon": "eps",
}


def optimizer_values(params: Mapping[str, Any], optimizer: str, setters: Setters) -> dict[str, Any]:
    """The values for one optimizer, where `NAME_learning_rate` goes before `learning_rate`.

    A name such as `eps` is left to the script if the script has read it.
    """
    return {
        name: params[key]
        for name in values.NAMES
        for key in (name, f"{optimizer}_{name}")
        if key in params
        and key not in setters
        and (name in values.CORE or key not in _params.built_in)
    }


def require_applied(params: Collection[str], applied: Collection[str]) -> None:
    for name in sorted({*params} - {*applied, *LENGTHS, *_params.built_in}):
        known = sorted({*applied, *LENGTHS})
        guess = _OTHER_SPELLINGS.get(name) or "".join(
            difflib.get_close_matches(name, known, 1, 0.8)
        )
        if guess:
            advice = f"Did you mean {guess}?"
        elif "batch_size" in name or "accumul" in name:
            advice = (
                "A batch size sets the steps per epoch, so it cannot change in a running trial. "
                "Build the loader from lineal.params(), and let the job count steps."
            )
        else:
            advice = (
                f"Read it from lineal.params() before the model is built, or pass "
                f"apply={{{name!r}: FUNCTION}} to set it at the start of each segment."
            )
        raise InvalidJobError(
            f"The hyperparameter {name!r} would have no effect: the script does not read it, "
            f"and the adapter applies only {', '.join(known)}. {advice}"
        )

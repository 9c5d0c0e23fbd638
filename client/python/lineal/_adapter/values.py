"""Puts a segment's hyperparameters into an optimizer, and reads back what it uses."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lineal._errors import InvalidJobError

Group = dict[str, Any]

CORE = ("learning_rate", "weight_decay", "warmup_steps")
# The keys that PyTorch and fastai keep a setting under, and its place if the key holds a pair.
_SETTINGS: dict[str, tuple[tuple[str, int | None], ...]] = {
    "momentum": (("momentum", None), ("mom", None)),
    "beta1": (("betas", 0), ("mom", None)),
    "beta2": (("betas", 1), ("sqr_mom", None)),
    "eps": (("eps", None),),
}
NAMES = (*CORE, *_SETTINGS)


class Values:
    """Controls one optimizer.

    The script's own schedule runs undisturbed. For the moment of each update its rate is scaled
    by `learning_rate / peak` and by the warmup, which keeps the shape of any schedule and the
    ratios between groups.
    """

    def __init__(self, groups: Callable[[], list[Group]]) -> None:
        """`groups` returns the optimizer's settings, which must still be the script's own."""
        self.groups = groups
        self.peak = max(
            float(group.get("max_lr") or group.get("initial_lr") or group.get("lr") or 0)
            for group in groups()
        )
        self._decay_key = "wd" if "wd" in groups()[0] else "weight_decay"
        self._decay_shares = _decay_shares(groups(), self._decay_key)
        self._params: Mapping[str, Any] = {}

    def apply(self, params: Mapping[str, Any]) -> None:
        """Takes the values for the coming segment, by the names in `NAMES`."""
        for name, value in params.items():
            if isinstance(value, bool) or not isinstance(value, int | float) or value < 0:
                raise InvalidJobError(f"{name} must be a number of at least 0, not {value!r}")
        if "learning_rate" in params and not self.peak:
            raise InvalidJobError(
                "learning_rate cannot be applied: it scales the optimizer's own rate, "
                "so the script must give the optimizer one above 0"
            )
        self._params = params
        self._set()

    @contextmanager
    def in_effect(self, step: int) -> Iterator[dict[str, float]]:
        """Surrounds an update, and yields `lr` and `wd` as the optimizer then holds them."""
        self._set()
        groups = self.groups()
        own = [group.get("lr") for group in groups]
        ramp = min(1, step / max(1, self._params.get("warmup_steps", 0)))
        base = self._params.get("learning_rate", self.peak)
        scaled = self.peak and (base != self.peak or ramp != 1)
        if scaled:
            for group in groups:
                group["lr"] = group["lr"] / self.peak * base * ramp
        yield {
            "lr": max(float(group.get("lr") or 0) for group in groups),
            "wd": max(float(group.get(self._decay_key) or 0) for group in groups),
        }
        if scaled:
            for group, rate in zip(groups, own, strict=True):
                group["lr"] = rate

    def _set(self) -> None:
        groups = self.groups()
        if len(groups) != len(self._decay_shares):
            raise InvalidJobError(
                "the optimizer gained a parameter group during training, so its checkpoints "
                "could not be loaded; create all groups at the start, frozen if need be"
            )
        for name, value in self._params.items():
            if name == "weight_decay":
                for group, share in zip(groups, self._decay_shares, strict=True):
                    _put(group, name, value * share, ((self._decay_key, None),))
            elif name in _SETTINGS:
                for group in groups:
                    _put(group, name, value, _SETTINGS[name])


def _put(group: Group, name: str, value: float, keys: tuple[tuple[str, int | None], ...]) -> None:
    for key, place in keys:
        if key in group:
            if place is None:
                group[key] = value
            else:
                group[key] = (*group[key][:place], value, *group[key][place + 1 :])
            return
    settings = ", ".join(key for key in group if key != "params")
    raise InvalidJobError(f"{name} cannot be applied: the optimizer's settings are {settings}")


def _decay_shares(groups: list[Group], key: str) -> list[float]:
    """Each group's part of `weight_decay`: the ratios that the script gave them.

    If it gave none any decay, groups that hold only biases and norms stay without.
    """
    decays = [float(group.get(key) or 0) for group in groups]
    if not any(decays):
        decays = [float(any(p.ndim > 1 for p in group.get("params", ()))) for group in groups]
    return [decay / max(decays) if any(decays) else 1.0 for decay in decays]

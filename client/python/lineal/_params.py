"""Hyperparameters that a script needs before its first segment, as to build its model."""

from __future__ import annotations

from collections.abc import Mapping

from lineal._errors import InvalidJobError
from lineal._protocol import decode_params, read_welcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The study's hyperparameters that this process has read through `params`.
built_in: set[str] = set()
# The values of the newest segment.
current: dict[str, Any] = {}


class _Params(Mapping[str, "Any"]):
    def __init__(self, defaults: dict[str, Any]) -> None:
        self._given = decode_params(read_welcome().get("params", {}))
        self._values = defaults | self._given

    def __getitem__(self, name: str) -> Any:
        if name in self._given and name not in built_in:
            if current.get(name, self._given[name]) != self._given[name]:
                raise InvalidJobError(
                    f"lineal.params() was first asked for {name!r} after its value had changed. "
                    "Read it before training starts, or take it from segment.params."
                )
            built_in.add(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def params(**defaults: Any) -> Mapping[str, Any]:
    """Returns the trial's hyperparameters, with `defaults` for those that the study does not set.

    A value that is read from the result holds for the life of the process: the worker starts
    another process for a segment with a different one. Outside a study, only the defaults exist.
    """
    return _Params(defaults)

"""Temporary changes to objects that a framework owns."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any


@contextmanager
def patched(target: object, **values: Any) -> Iterator[None]:
    """Sets attributes of this one instance, bypassing its `__setattr__`."""
    own = vars(target)
    previous = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            own.pop(name, None)
        own.update(previous)


def wrapped(target: object, name: str, wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """Makes calls of a method go to `wrapper(method, *args, **kwargs)`."""
    method = getattr(target, name)

    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, *args, **kwargs)

    return patched(target, **{name: call})

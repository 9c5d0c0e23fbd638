"""Sorts exceptions into the protocol's kinds of failure."""

from __future__ import annotations

# PyTorch raises a plain RuntimeError for most failed allocations.
_OUT_OF_MEMORY_TEXTS = (
    "out of memory",
    "can't allocate memory",
    "DefaultCPUAllocator: not enough memory",
    "_STATUS_ALLOC_FAILED",
    "std::bad_alloc",
)


class InvalidJobError(Exception):
    """The job cannot work as written. It fails the study at once, without retries."""


def failure_kind(error: BaseException) -> str:
    if isinstance(error, InvalidJobError):
        return "KIND_INVALID_JOB"
    cause: BaseException | None = error
    while cause is not None:
        if _is_out_of_memory(cause):
            return "KIND_OUT_OF_MEMORY"
        cause = cause.__cause__
    return "KIND_ERROR"


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(t in str(error) for t in _OUT_OF_MEMORY_TEXTS)

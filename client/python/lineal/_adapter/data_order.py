"""A run's place in its training data, and the way back to it."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from lineal._adapter import randomness
from lineal._adapter.patching import patched


class DataOrder:
    """Resumes an epoch exactly, with any loader that depends only on random state that we see.

    The epoch is opened again with the random state that it was first opened with, which repeats
    its shuffle, and the batches already trained on are passed over.
    """

    def __init__(self, loaders: Callable[[], Sequence[Any]]) -> None:
        self.epoch = 0
        self.taken = 0
        self.saves_soon = False  # Set during the step that a checkpoint follows.
        self._loaders = loaders
        self._at_open: dict[str, Any] = {}
        self._at_last_take: dict[str, Any] = {}
        self._at_save: dict[str, Any] = {}

    def seed(self, seed: int) -> None:
        randomness.seed_all(seed)
        for generator in self._generators().values():
            (generator.seed if isinstance(generator, random.Random) else generator.manual_seed)(
                seed
            )

    def batches(self, source: Iterable[Any]) -> Iterator[Any]:
        """The rest of the current epoch."""
        iterator = self.open(source)
        while True:
            self.take()
            try:
                yield next(iterator)
            except StopIteration:
                return

    def open(self, source: Iterable[Any]) -> Iterator[Any]:
        """Like `batches`, for a caller that calls `take` before each `next`."""
        for loader in self._loaders():
            drop_persistent_workers(loader)
            for part in _parts(loader).values():
                if hasattr(part, "set_epoch"):
                    part.set_epoch(self.epoch)
        if not self.taken:
            self._at_open = self._at_last_take = self._capture()
            return iter(source)
        self._restore(self._at_open)
        with ExitStack() as patches:
            skipped = self._skip_unloaded(max(0, self.taken - 2), patches)
            iterator = iter(source)
            for _ in range(self.taken - skipped - 1):
                next(iterator, None)
            # A loader that reads one batch ahead made the coming batch during the last take.
            randomness.restore(self._at_last_take)
            next(iterator, None)
        self._restore(self._at_save)
        return iterator

    def take(self) -> None:
        if self.saves_soon:
            self._at_last_take = randomness.capture()
        self.taken += 1

    def end_epoch(self) -> None:
        self.epoch += 1
        self.taken = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "taken": self.taken,
            "random": (self._at_open, self._at_last_take, self._capture()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.taken = state["epoch"], state["taken"]
        self._at_open, self._at_last_take, self._at_save = state["random"]
        self._restore(self._at_save)

    def _skip_unloaded(self, count: int, patches: ExitStack) -> int:
        """Leaves batches out at the sampler, and returns how many.

        Worker processes have random state of their own, so there the batches must be loaded.
        """
        first, *others = self._loaders()
        loader = _unwrapped(first)
        if (
            others
            or not isinstance(loader, DataLoader)
            or isinstance(loader.dataset, IterableDataset)
            or loader.batch_sampler is None
            or loader.num_workers
        ):
            return 0
        patches.enter_context(patched(loader, batch_sampler=_Rest(loader.batch_sampler, count)))
        return count

    def _generators(self) -> dict[str, torch.Generator | random.Random]:
        return {
            f"{index}.{name}": generator
            for index, loader in enumerate(self._loaders())
            for name, part in _parts(loader).items()
            for generator in (getattr(part, "generator", None), getattr(part, "rng", None))
            if isinstance(generator, torch.Generator | random.Random)
        }

    def _capture(self) -> dict[str, Any]:
        return randomness.capture() | {
            name: source.getstate() if isinstance(source, random.Random) else source.get_state()
            for name, source in self._generators().items()
        }

    def _restore(self, state: dict[str, Any]) -> None:
        randomness.restore(state)
        for name, source in self._generators().items():
            if name in state:
                put = source.setstate if isinstance(source, random.Random) else source.set_state
                put(state[name])


class _Rest:
    def __init__(self, sampler: Any, skipped: int) -> None:
        self._sampler = sampler
        self._skipped = skipped

    def __iter__(self) -> Iterator[Any]:
        yield from islice(self._sampler, self._skipped, None)

    def __len__(self) -> int:
        return len(self._sampler)


def drop_persistent_workers(loader: Any) -> None:
    """Such workers would carry their random state from one trial to the next."""
    if isinstance(loader := _unwrapped(loader), DataLoader):
        vars(loader)["persistent_workers"] = False


def _unwrapped(loader: Any) -> Any:
    """The PyTorch loader inside one of Accelerate's."""
    return getattr(loader, "base_dataloader", loader)


def _parts(loader: Any) -> dict[str, Any]:
    batch_sampler = getattr(loader, "batch_sampler", None)
    return {
        "loader": loader,
        "sampler": getattr(loader, "sampler", None),
        "batch_sampler": batch_sampler,
        "batch_sampler.sampler": getattr(batch_sampler, "sampler", None),
    }

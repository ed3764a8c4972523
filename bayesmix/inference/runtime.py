"""What one call of `fit` shares with its engine: randomness, cores and the progress bar."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix._utils import parallel, progress
from bayesmix._utils.arguments import check_integer
from bayesmix._utils.arrays import Seed
from bayesmix._utils.interrupts import interruptible
from bayesmix._utils.progress import in_notebook
from bayesmix.errors import InputError


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(
            f"seed must be a whole number from 0, a NumPy Generator or None, not {seed!r}."
        ) from None


@dataclass(frozen=True)
class Runtime:
    rng: np.random.Generator
    cores: int
    progress: bool

    @classmethod
    def of(cls, seed: Seed, cores: int | None, progress: bool | None) -> Runtime:
        cores = parallel.cores() if cores is None else cores
        check_integer("cores", cores, 1)
        if progress is None:
            progress = in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
        return cls(generator(seed), cores, progress)

    def run[T](self, activity: str, work: Callable[[], T]) -> T:
        """Do one call's work on these cores, under the progress line, so that Ctrl-C ends it."""

        @interruptible
        def attended() -> T:
            with progress.shown(activity, self.progress), parallel.using(self.cores):
                return work()

        return attended()

    def bar(self, description: str, total: int | None, unit: str) -> Any:
        """Return a context that gives a tqdm bar."""
        return progress.bar(description, total, unit, self.progress)

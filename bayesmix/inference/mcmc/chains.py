"""Chains of nutpie's NUTS on a `LogDensity`, in coordinates that a normal law, the metric, has whitened."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmix._backend.nutpie import STATISTICS, Callbacks, Chain
from bayesmix._utils import interrupts
from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.parallel import in_threads
from bayesmix.errors import FitError
from bayesmix.kernels.log_density import keep_position, whitened_density
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.gaussian import Gaussian


class Draws(NamedTuple):
    positions: Array  # (chains, draws, size)
    statistics: Params  # each (chains, draws)


@dataclass(frozen=True)
class Run:
    target: LogDensity
    metric: Gaussian
    tune: int
    draws: int
    target_accept: float
    max_depth: int

    def _callbacks(self) -> Callbacks:
        """Lay out the context of `whitened_density` for one chain."""
        root = self.metric.root
        roots = [] if root is None else [np.ascontiguousarray(root), np.ascontiguousarray(root.T)]
        centre = np.ascontiguousarray(self.metric.mean)
        space = np.empty(2 * self.target.size)
        of_roots = [each.ctypes.data for each in roots] or [0, 0]
        addresses = self.target.address, self.target.table.ctypes.data, centre.ctypes.data
        context = np.array([*addresses, *of_roots, space.ctypes.data], dtype=np.intp)
        kept_alive = self.target, roots, centre, space
        return Callbacks(whitened_density.c_address, keep_position.c_address, context, kept_alive)

    def _chain(
        self, start: Array, seed: int, failed: threading.Event, advance: Callable[[int], object]
    ) -> tuple[Array, Params] | None:
        """Return one chain's draws, or None once another chain has failed."""
        chain = Chain(
            self._callbacks(),
            start,
            advance,
            tune=self.tune,
            maxdepth=self.max_depth,
            draws=self.draws,
            target_accept=self.target_accept,
            seed=seed,
        )
        while not failed.is_set():
            try:
                interrupts.check()
                return chain.wait(interrupts.POLL)
            except TimeoutError:
                continue
            except KeyboardInterrupt:
                chain.cancel()
                raise
            except RuntimeError as error:
                failed.set()
                raise FitError(str(error).splitlines()[0]) from error
        chain.cancel()
        return None

    def __call__(self, starts: Array, rng: np.random.Generator, advance: Callable[[int], object]) -> Draws:
        """Each chain is its own sampler with its own seed, so the cores cannot change the result.

        `advance` is told of each batch of finished draws.
        """
        seeds = rng.integers(2**62, size=len(starts)).tolist()
        failed = threading.Event()
        results = in_threads(
            lambda own: self._chain(*own, failed, advance), zip(self.metric.white(starts), seeds)
        )
        chains = [chain for chain in results if chain]
        statistics = {name: np.stack([chain[1][name] for chain in chains]) for name in STATISTICS.values()}
        return Draws(self.metric.positions(np.stack([chain[0] for chain in chains])), statistics)

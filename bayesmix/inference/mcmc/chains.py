"""Chains of nutpie's NUTS on a `Target`, in coordinates that a normal law, the metric, has whitened."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils import interrupts
from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.parallel import in_threads
from bayesmix.errors import FitError
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.target import Target
from bayesmix.kernels.log_density import keep_position, whitened_density

# nutpie's name for each statistic, and ArviZ's.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class Draws(NamedTuple):
    positions: Array  # (chains, draws, size)
    statistics: Params  # each (chains, draws)


@dataclass(frozen=True)
class Run:
    target: Target
    metric: Gaussian
    tune: int
    draws: int
    target_accept: float
    max_depth: int

    def _model(self, start: Array) -> Any:
        from nutpie.compile_pymc import CompiledPyMCModel

        size = self.target.size
        root = self.metric.root
        roots = [] if root is None else [np.ascontiguousarray(root), np.ascontiguousarray(root.T)]
        centre = np.ascontiguousarray(self.metric.mean)
        space = np.empty(2 * size)
        addresses = [array.ctypes.data for array in (self.target.table, centre, *roots)] + [0] * (
            2 - len(roots)
        )
        return CompiledPyMCModel(
            compiled_logp_func=SimpleNamespace(address=whitened_density.c_address),
            compiled_expand_func=SimpleNamespace(address=keep_position.c_address),
            initial_point_func=lambda _: np.ascontiguousarray(start),
            user_data=np.array([self.target.density, *addresses, space.ctypes.data], dtype=np.intp),
            shared_data={"kept alive": (self.target, roots, centre, space)},
            n_expanded=size,
            shape_info=(["white"], [slice(size)], [(size,)]),
            _n_dim=size,
            _shapes={"white": (size,)},
            **dict.fromkeys(("_coords", "dims", "shared_var_keys", "logp_func", "expand_func")),
        )

    def _chain(
        self, start: Array, seed: int, failed: threading.Event, advance: Callable[[int], Any]
    ) -> tuple[Array, Params] | None:
        """Return one chain's draws, or None once another chain has failed."""
        import nutpie

        reported = 0

        def report(chains: list[Any]) -> None:
            nonlocal reported
            advance(chains[0].finished_draws - reported)
            reported = chains[0].finished_draws

        sampler = nutpie.sample(
            self._model(start),
            tune=self.tune,
            maxdepth=self.max_depth,
            draws=self.draws,
            target_accept=self.target_accept,
            seed=seed,
            chains=1,
            cores=1,
            blocking=False,
            return_raw_trace=True,
            progress_bar=False,
            progress_callback=report,
        )
        while not failed.is_set():
            try:
                interrupts.check()
                (draws,), (statistics,) = sampler.wait(timeout=interrupts.POLL).get_arrow_trace()
            except TimeoutError:
                continue
            except KeyboardInterrupt:
                sampler.cancel()
                raise
            except RuntimeError as error:
                failed.set()
                raise FitError(str(error).splitlines()[0]) from error
            return _read(draws, statistics, self.draws)
        sampler.cancel()
        return None

    def __call__(self, starts: Array, rng: np.random.Generator, advance: Callable[[int], Any]) -> Draws:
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


def _read(draws: Any, statistics: Any, count: int) -> tuple[Array, Params]:
    import pyarrow

    white = pyarrow.array(draws.column("white")).flatten().to_numpy().reshape(draws.num_rows, -1)
    columns = {ours: pyarrow.array(statistics.column(name)) for name, ours in STATISTICS.items()}
    return white[-count:], {
        name: column.to_numpy(zero_copy_only=False)[-count:] for name, column in columns.items()
    }

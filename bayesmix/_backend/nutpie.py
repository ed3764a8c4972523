"""nutpie's sampler on a bare C function. Its own way in would compile the PyMC model anew for each run."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params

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
NOT_FINITE = 3  # a log density's positive status counts as a divergence


class Callbacks(NamedTuple):
    """The addresses of the two C functions that nutpie calls, and what they work on."""

    log_density: int
    expand: int
    context: Array  # integers, whose address both functions get
    kept_alive: object  # whatever the context points to


class Chain:
    """One chain, which runs in a thread of nutpie's. `advance` is told of each batch of finished draws."""

    def __init__(
        self, callbacks: Callbacks, start: Array, advance: Callable[[int], object], **settings: Any
    ) -> None:
        import nutpie
        from nutpie.compile_pymc import CompiledPyMCModel

        size = len(start)
        model = CompiledPyMCModel(
            compiled_logp_func=SimpleNamespace(address=callbacks.log_density),
            compiled_expand_func=SimpleNamespace(address=callbacks.expand),
            initial_point_func=lambda _: np.ascontiguousarray(start),
            user_data=callbacks.context,
            shared_data={"kept alive": callbacks.kept_alive},
            n_expanded=size,
            shape_info=(["position"], [slice(size)], [(size,)]),
            _n_dim=size,
            _shapes={"position": (size,)},
            **dict.fromkeys(("_coords", "dims", "shared_var_keys", "logp_func", "expand_func")),
        )
        reported = 0

        def report(chains: list[Any]) -> None:
            nonlocal reported
            advance(chains[0].finished_draws - reported)
            reported = chains[0].finished_draws

        self._draws = settings["draws"]
        self._sampler = nutpie.sample(
            model,
            chains=1,
            cores=1,
            blocking=False,
            return_raw_trace=True,
            progress_bar=False,
            progress_callback=report,
            **settings,
        )

    def wait(self, seconds: float) -> tuple[Array, Params]:
        """Return the draws (draws, size) and their statistics, or raise `TimeoutError`."""
        import pyarrow

        (draws,), (statistics,) = self._sampler.wait(timeout=seconds).get_arrow_trace()
        kept = slice(-self._draws, None)
        positions = pyarrow.array(draws.column("position")).flatten().to_numpy().reshape(draws.num_rows, -1)
        columns = {ours: pyarrow.array(statistics.column(name)) for name, ours in STATISTICS.items()}
        return positions[kept], {
            name: column.to_numpy(zero_copy_only=False)[kept] for name, column in columns.items()
        }

    def cancel(self) -> None:
        self._sampler.cancel()

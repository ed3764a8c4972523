"""One mode's relabelled draws, and their form as an ArviZ tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayesmix import __version__
from bayesmix._utils.arrays import Array, Params
from bayesmix.inference.evidence import LogIntegral
from bayesmix.model.problem import Problem, dims_of
from bayesmix.results import pointwise
from bayesmix.schema.scales import reported

if TYPE_CHECKING:
    import xarray as xr

MAX_POINTWISE = 25_000_000  # draws times rows that `idata` holds unasked
LARGEST_POINTWISE = 2_000_000_000


@dataclass(frozen=True, eq=False)
class Posterior:
    problem: Problem
    values: Params  # the model's random variables; the first axis runs over chains, then draws
    statistics: Params  # (chains, draws)
    mass: LogIntegral | None = None  # of its region, where the posterior has several

    @cached_property
    def params(self) -> Params:
        return reported(self.problem.to_params(self.values))

    @property
    def size(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def chains(self) -> int:
        return len(next(iter(self.statistics.values()), [0]))

    def tree(self, with_log_likelihood: bool) -> "xr.DataTree":
        import xarray as xr

        coords = self.problem.coords | {"chain": range(self.chains), "draw": range(self.size // self.chains)}

        def group(variables: dict[str, tuple[tuple[str, ...], Array]]) -> xr.Dataset:
            used = {dim: coords[dim] for dims, _ in variables.values() for dim in dims if dim in coords}
            attributes = {"inference_library": "bayesmix", "inference_library_version": __version__}
            return xr.Dataset(variables, used, attributes)

        def by_chain(dims: tuple[str, ...], value: Array) -> tuple[tuple[str, ...], Array]:
            return ("chain", "draw", *dims), value.reshape(self.chains, -1, *value.shape[1:])

        posterior = {name: by_chain(dims_of(name), value.copy()) for name, value in self.params.items()}
        for name, dims, *_ in self.problem.sampler_layout.variables:
            if self.values[name].size:
                posterior[name] = by_chain(dims, self.values[name].copy())
        rows = self.problem.table.rows[self.problem.table.scored]
        unnamed = ("row_weight", "allowed", "frame", "box", "heap_rows", *self.problem.constants)
        inputs = {name: self.problem.model_inputs[name] for name in unnamed}
        constants = {
            name: (tuple(f"{name}_dim_{axis}" for axis in range(value.ndim)), value)
            for name, value in inputs.items()
        }
        for name, dims, *_ in self.problem.prior_layout.variables:
            for key, value in self.problem.pymc_laws[name][1].items():
                constants[f"{name}_{key}"] = dims, value
        groups: dict[str, Any] = {
            "posterior": posterior,
            "sample_stats": {name: by_chain((), value.flatten()) for name, value in self.statistics.items()},
            "constant_data": constants,
            "observed_data": {"y": (("observation", "feature"), rows.values)},
        }
        if with_log_likelihood:
            terms = pointwise.for_arviz(self.problem, self.params)
            each_once = terms.shape[1] == len(rows)
            groups["log_likelihood"] = {"y": by_chain(("observation" if each_once else "copy",), terms)}
        return xr.DataTree.from_dict(
            {name: group(variables) for name, variables in groups.items() if variables}
        )

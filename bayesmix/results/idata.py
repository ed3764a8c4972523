"""Draws as an ArviZ tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesmix import __version__
from bayesmix._utils.arrays import Array
from bayesmix.model.inputs import Coords, coords, model_inputs, prior_inputs
from bayesmix.results.posterior import MixturePosterior, Posterior

if TYPE_CHECKING:
    import xarray as xr

type Labelled = dict[str, tuple[tuple[str, ...], Array]]
"""Arrays by name, each after its dims."""

MAX_POINTWISE = 25_000_000  # draws times rows that a tree holds unasked, which take 200 MB


def unnamed_dims(name: str, ndim: int) -> tuple[str, ...]:
    return tuple(f"{name}_dim_{axis}" for axis in range(ndim))


def log_likelihood_group(name: str, dim: str, terms: Array | None, frequency: Array) -> Labelled:
    """Label terms (draws, rows). ArviZ knows no weights, so a row with a frequency has one for each copy."""
    if terms is None:
        return {}
    if (frequency == 1).all():
        return {name: ((dim,), terms)}
    return {name: (("copy",), np.repeat(terms, frequency.astype(int), axis=1))}


def dataset(variables: Labelled, named: Coords, chains: int = 0) -> "xr.Dataset":
    """Make one group. With `chains`, its arrays have the draw first, before their dims."""
    import xarray as xr

    if chains:
        length = len(next(iter(variables.values()))[1]) // chains
        named = named | {"chain": range(chains), "draw": range(length)}
        variables = {
            name: (("chain", "draw", *dims), value.reshape(chains, length, *value.shape[1:]))
            for name, (dims, value) in variables.items()
        }
    used = {dim: named[dim] for dims, _ in variables.values() for dim in dims if dim in named}
    return xr.Dataset(
        variables, used, {"inference_library": "bayesmix", "inference_library_version": __version__}
    )


def tree(
    posterior: Posterior, named: Coords, drawn: Mapping[str, Labelled], fixed: Mapping[str, Labelled]
) -> "xr.DataTree":
    """Join groups that have the posterior's draws, and groups that have none."""
    import xarray as xr

    statistics: Labelled = {name: ((), value.flatten()) for name, value in posterior.statistics.items()}
    drawn = {**drawn, "sample_stats": statistics}
    groups = {name: dataset(each, named, posterior.chains) for name, each in drawn.items() if each}
    return xr.DataTree.from_dict(
        groups | {name: dataset(each, named) for name, each in fixed.items() if each}
    )


def labelled_draws(posterior: MixturePosterior) -> Labelled:
    """Label the parameters, and the variables that they are made from."""
    problem = posterior.problem
    values = problem.space.as_used(posterior.values, posterior.params)
    drawn: Labelled = {
        name: (problem.family.dims_of(name), value.copy()) for name, value in posterior.params.items()
    }
    for name, dims, *_ in problem.coordinates.layout.variables:
        if values[name].size:
            drawn[name] = dims, values[name].copy()
    return drawn


def mixture_tree(posterior: MixturePosterior, log_likelihood: Labelled) -> "xr.DataTree":
    """Make the tree of one of the package's own models."""
    problem = posterior.problem
    drawn = labelled_draws(posterior)
    inputs = model_inputs(problem)
    named = coords(problem)
    observed: Labelled = {"y": (("observation", "feature"), inputs.pop("data"))}
    if schema := problem.table.schema:
        observed["items"] = ("observation", "discrete_feature"), inputs.pop("items")
        named["discrete_feature"] = list(map(str, schema.names))
    constants: Labelled = {name: (unnamed_dims(name, value.ndim), value) for name, value in inputs.items()}
    fixed = {"constant_data": constants | prior_inputs(problem), "observed_data": observed}
    return tree(posterior, named, {"posterior": drawn, "log_likelihood": log_likelihood}, fixed)

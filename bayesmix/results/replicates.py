"""Tables that are simulated from the prior and from the posterior, for ArviZ's checks."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesmix._utils.arguments import check_integer
from bayesmix._utils.arrays import Array, Params, batch_size, take
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.model import point_masses
from bayesmix.model.inputs import coords
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import replicate
from bayesmix.results.idata import Labelled, dataset, labelled_draws
from bayesmix.results.posterior import MixturePosterior, Posterior
from bayesmix.results.sensitivity import log_priors

if TYPE_CHECKING:
    import xarray as xr

USUAL_CELLS = 10_000_000  # in all the tables of one group, which take 80 MB
MAX_CELLS = 250_000_000
MIN_TABLES = 20  # that show a band
PRIOR_DRAWS = 500
RESERVED = "chain", "draw", "sample", "observation", "copy", "y"


class Replicates(NamedTuple):
    draws: int  # in each chain
    seed: int

    @classmethod
    def of(
        cls, table: Table, posterior: Posterior, draws: int | None, rng: np.random.Generator
    ) -> Replicates:
        if not table.in_memory("with_predictive()").has_frequencies:
            raise InputError("ArviZ cannot weight rows by fractions. Use bm.plot_predictive(fit).")
        cells = table.frequency.sum() * len(table.all_columns)
        count = max(int(USUAL_CELLS / cells), MIN_TABLES) if draws is None else draws
        check_integer("draws", count, 1)
        count = min(count, posterior.size)
        if count * cells > MAX_CELLS:
            raise InputError(f"draws times cells must be at most {MAX_CELLS:,}. Ask for fewer draws.")
        return cls(-(-count // posterior.chains), int(rng.integers(2**62)))


def _variable_names(table: Table) -> list[str]:
    """Name each column's variable. A tree allows no slash, and has its own names."""
    names: list[str] = []
    for column in [*table.columns, *(table.schema.names if table.schema else ())]:
        name = (str(column) if table.named else f"column_{column}").replace("/", "_")
        while name in names or name in RESERVED:
            name += "_"
        names.append(name)
    return names


def _by_column(table: Table, cells: Array, dim: str) -> Labelled:
    """Split cells (..., n, columns). A level that is not a whole number is given by its place, from 0."""
    columns = [table.recorded(j, cells[..., j]) for j in range(table.p)]
    for item, codes in zip(
        table.schema.items if table.schema else (), np.moveaxis(cells[..., table.p :], -1, 0)
    ):
        missing = np.isnan(codes)
        values = np.where(missing, 0, codes).astype(np.int64)
        if item.levels and all(type(level) is int for level in item.levels):
            values = np.array(item.levels)[values]
        columns.append(np.where(missing, np.nan, values) if missing.any() else values)
    return {name: ((dim,), column) for name, column in zip(_variable_names(table), columns)}


def _prior(problem: Problem, count: int, rng: np.random.Generator) -> MixturePosterior:
    from bayesmix.pymc.model import draw_prior  # PyMC is slow to import

    problem = replace(problem, latent=False)
    values = draw_prior(problem, count, rng) | point_masses.prior_shares(problem.table, count, rng)
    return MixturePosterior(values, {}, problem=problem)


@interruptible
@np.errstate(all="ignore")  # a wide prior's tables may overflow
def with_replicates(fitted: "xr.DataTree", posterior: MixturePosterior, wanted: Replicates) -> "xr.DataTree":
    """Add the groups `prior`, `prior_predictive`, `posterior_predictive` and `log_prior` to a tree."""
    problem = posterior.problem
    table = problem.table
    rng = np.random.default_rng(wanted.seed)
    rows = table.observed[table.scored].copies
    dim = "observation" if (table.frequency[table.scored] == 1).all() else "copy"
    named = coords(problem)

    def tables(params: Params) -> Labelled:
        return _by_column(table, replicate(problem, params, rows, rng), dim)

    length = posterior.size // posterior.chains
    kept = np.arange(wanted.draws) * length // wanted.draws
    thinned = take(posterior.params, (length * np.arange(posterior.chains)[:, None] + kept).ravel())
    prior = _prior(problem, min(PRIOR_DRAWS, batch_size(thinned)), rng)
    of_priors: Labelled = {name: ((), value) for name, value in log_priors(posterior).items()}
    groups = {
        "posterior_predictive": dataset(tables(thinned), named, posterior.chains).assign_coords(draw=kept),
        "log_prior": dataset(of_priors, named, posterior.chains),
        "prior": dataset(labelled_draws(prior), named, 1),
        "prior_predictive": dataset(tables(prior.params), named, 1),
        "observed_data": dataset(_by_column(table, rows.cells, dim), named),
    }
    return fitted.assign({name: type(fitted)(group) for name, group in groups.items()})

"""Likelihood-ratio tests of nested fits."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesmix._utils import parallel
from bayesmix._utils.arguments import check_integer
from bayesmix._utils.arrays import Array, Params, Seed, diagonal, outer, take
from bayesmix._utils.interrupts import interruptible
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.families import is_within
from bayesmix.fitting.methods import maximum_likelihood
from bayesmix.inference.options import EMOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model.simulation import replicate
from bayesmix.results.fit import Fit
from bayesmix.schema.algebra import NUMPY
from bayesmix.schema.scales import scale_of
from bayesmix.selection.compare import check_comparable

REPLICATES = 199  # so that p-values are multiples of 0.005
# A shape that runs off to a limit, as `df` does for normal data, never quite reaches its bound.
NEAR_BOUND = 0.01
RUN_OFF = 200
MAX_REPLICATES = 100_000
SHORTFALL = 0.5  # in log-likelihood, that the bounds on shapes can cost an alternative
TOLERANCE = 1e-3  # in standard deviations, to which a structure must reproduce a fit that it contains


@dataclass(frozen=True, eq=False)
class LikelihoodRatioTest:
    statistic: float  # twice the gain in log-likelihood
    df: int  # the parameters that the alternative adds
    p_value: float
    method: str  # "chi-squared" or "bootstrap"
    replicates: Array = field(repr=False)  # of the statistic under the null, if they were simulated

    def __str__(self) -> str:
        law = (
            f"a bootstrap of {len(self.replicates)}"
            if len(self.replicates)
            else f"chi-squared on {self.df} df"
        )
        return f"Likelihood ratio {self.statistic:.2f}, p = {self.p_value:.3g} by {law}"


def _parts_of_null(null: Fit, alternative: Fit) -> Params | None:
    """Return the alternative structure's parts for the null's fit, or None if it cannot have that fit."""
    problem = alternative.problem
    params = take(null.params, None)
    if (components := null.problem.n_components) != problem.n_components:
        structure = problem.structure.for_fewer(components)
        problem = replace(problem, structure=structure, n_components=components)
    parts = problem.space.constants | problem.space.parts_near(scale_of(params), params)
    found = problem.structure.compose(parts, NUMPY)
    matrix = scale_of(params).matrix
    sd = np.sqrt(diagonal(matrix))
    gaps = (
        (scale_of(found).matrix - matrix) / outer(sd, sd),
        (found.get("loc", params["loc"]) - params["loc"]) / sd,
    )
    return parts if all(np.abs(gap).max(initial=0) < TOLERANCE for gap in gaps) else None


def _has_terms_of(large: Table, small: Table) -> bool:
    """Tell whether each term of one table's formulas is a weighted sum of the other's."""
    for target in small.coding.formulas if small.coding else ():
        if not (large.coding and target in large.coding.formulas):
            return False
        own, others = (each.scored_part.design.terms(target) for each in (small, large))
        left = own - others @ np.linalg.lstsq(others, own)[0]
        if (left.std(axis=0) > TOLERANCE * own.std(axis=0)).any():
            return False
    return True


def _is_regular(null: Fit, alternative: Fit) -> bool:
    """Tell whether the null is inside the alternative's space, at a point where that is identified."""
    small = null.problem
    large = alternative.problem
    parts = _parts_of_null(null, alternative) if small.n_components <= large.n_components else None
    faults = {
        "the alternative has no more parameters; give the smaller model first": small.space.dimension
        >= large.space.dimension,
        f"{large.family} does not contain {small.family}": not is_within(
            small.family.name, large.family.name
        ),
        "the alternative's skew has fewer columns": large.family.has_skew_matrix
        and small.family.most_shifts > large.family.most_shifts,
        "the alternative has fewer components": small.n_components > large.n_components,
        f"{alternative.model.covariance} does not contain {null.model.covariance}": parts is None,
        "the null's known classes have other components": bool(small.table.classes)
        and (small.gate.n_subcomponents > large.gate.n_subcomponents or small.n_clusters > large.n_clusters),
        "the alternative lacks a term of the null's": not _has_terms_of(large.table, small.table),
        "they differ in their transforms or in the kinds of their columns": null.kinds != alternative.kinds
        or null.model.transform != alternative.model.transform,
        "the alternative lacks the null's traits": null.model.n_traits > alternative.model.n_traits,
        "the LASSO chose the parameters of one": small.sparse or large.sparse,
        "the alternative fixes what the null does not": any(
            null.model.fixed.get(key) != value for key, value in alternative.model.fixed.items()
        ),
        "only the null has noise": small.gate.n_outside > large.gate.n_outside,
        "the alternative's equal weights cannot be the null's": large.gate.equal
        and not (small.gate.equal and large.n_components % small.n_components == 0),
        "only the alternative ties its shapes": large.tied_shape
        and not small.tied_shape
        and bool(small.family.shapes)
        and small.n_components > 1,
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise InputError(f"The fits are not nested: {fault}. Use bayes_factor or compare.")
    alike = (small.family.name, small.family.most_shifts, small.n_components, small.gate.n_outside) == (
        large.family.name,
        large.family.most_shifts,
        large.n_components,
        large.gate.n_outside,
    )
    shapes = ((null.params[shape.name], *shape.bounds) for shape in small.family.shapes)
    inside = all(
        ((value > low + NEAR_BOUND * abs(low)) & (value < min((1 - NEAR_BOUND) * high, RUN_OFF))).all()
        for value, low, high in shapes
    )
    alike &= null.model.n_traits == alternative.model.n_traits
    return alike and inside and parts is not None and large.structure.regular_at(parts)


def _replicate(null: Fit, rng: np.random.Generator) -> Array:
    """Draw cells from the null's fit, but for its point masses."""
    continuous = {name: value[None] for name, value in null.params.items() if name != "heap"}
    return replicate(null.problem, continuous, null.table.mixture_rows.copies, rng)[0]


def _refitted(fit: Fit, cells: Array, runtime: Runtime) -> float:
    """Return the highest log-likelihood of a replicate under a fit's model."""
    rows = fit.table.mixture_rows.copies
    table = replace(
        fit.table,
        values=np.ascontiguousarray(cells[:, : rows.p]),
        items=np.ascontiguousarray(cells[:, rows.p :]) if fit.table.schema else rows.items,
        untransformed=None,
        index=pd.RangeIndex(len(cells)),
        weight=None,
        copies=None,
        label=rows.label if len(rows.label) else None,
        design=rows.design,
        heaps=(),
    )
    return maximum_likelihood(fit.model, fit.model.problem(table), EMOptions(), runtime).fit.log_likelihood


def _simulated_statistic(null: Fit, alternative: Fit, runtime: Runtime) -> float:
    """A replicate that one model cannot be fitted to counts against rejection."""
    values = _replicate(null, runtime.rng)
    names = (
        pd.Index([*fit.table.columns, *(fit.table.schema.names if fit.table.schema else ())])
        for fit in (null, alternative)
    )
    own_order = pd.Index.get_indexer(*names)
    try:
        small = _refitted(null, values, runtime)
        large = _refitted(alternative, values[:, own_order] if own_order.min() >= 0 else values, runtime)
    except FitError, InputError:
        return np.inf
    return max(2 * (large - small), 0)


def likelihood_ratio_test(
    null: Fit,
    alternative: Fit,
    *,
    n_bootstrap: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
    cores: int | None = None,
) -> LikelihoodRatioTest:
    """Test a model against one that contains it.

    The chi-squared law holds only where the nesting is regular. For the number of components, of factors or
    of dimensions, and for tails, skew and noise, the statistic is compared with a parametric bootstrap.

    Parameters
    ----------
    n_bootstrap
        The replicates, 199 by default. A number asks for the bootstrap even where the nesting is regular.

    Returns
    -------
    LikelihoodRatioTest
        Its `statistic`, `df` and `p_value`, and the `method` that gave that.

    References
    ----------
    McLachlan (1987), On bootstrapping the likelihood ratio test statistic for the number of components in a
    normal mixture, Applied Statistics 36, 318-324.
    """
    check_comparable({"null": null, "alternative": alternative})
    if not (isinstance(null, Fit) and isinstance(alternative, Fit)):
        raise InputError(
            "A fit of a PyMC model has no maximum of the likelihood. Use bayes_factor or compare."
        )
    if null.model.is_auto or alternative.model.is_auto:
        raise InputError("The test needs a known number of components. Use fit.given(k).")
    if any(fit.table.coding and fit.table.coding.sample for fit in (null, alternative)):
        raise InputError(
            "The likelihood takes each sample's shifts as known, so it would judge an effect against the "
            "rows and not the samples. Use effects() or bayes_factor."
        )
    runtime = Runtime.of(seed, cores, progress)
    count = REPLICATES if n_bootstrap is None else n_bootstrap
    check_integer("n_bootstrap", count, 1, MAX_REPLICATES)
    regular = _is_regular(null, alternative)
    table = null.problem.table
    if null.maximum.degenerate or alternative.maximum.degenerate:
        raise FitError("A fit is degenerate, so its likelihood is no guide. Try fewer components.")
    if null.maximum.least_density > -np.inf:
        raise InputError("Trimmed fits leave out different rows, so their likelihood ratio has no known law.")
    if alternative.log_likelihood < null.log_likelihood - SHORTFALL:
        raise FitError(
            "The alternative's fit is worse than the null's, which it contains. Fit it with more n_starts."
        )
    statistic = max(2 * (alternative.log_likelihood - null.log_likelihood), 0)
    df = alternative.problem.space.dimension - null.problem.space.dimension
    if regular and n_bootstrap is None:
        from scipy.special import chdtrc  # slow to import

        return LikelihoodRatioTest(statistic, df, float(chdtrc(df, statistic)), "chi-squared", np.empty(0))
    if table.distributed:
        raise InputError("The bootstrap needs every row in memory, and these fits are of a Dask collection.")
    if not table.has_frequencies:
        raise InputError("The bootstrap needs weights that are frequencies, and no label_weight.")

    def one(rng: np.random.Generator) -> float:
        found = _simulated_statistic(null, alternative, replace(runtime, rng=rng, progress=False))
        bar.update()
        return found

    with parallel.using(runtime.cores), runtime.bar("Bootstrap", count, " tables") as bar:
        replicates = np.array(interruptible(parallel.in_threads)(one, runtime.rng.spawn(count)))
    return LikelihoodRatioTest(
        statistic, df, (1 + (replicates >= statistic).sum()) / (1 + count), "bootstrap", replicates
    )

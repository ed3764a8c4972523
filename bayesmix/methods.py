"""The methods of fitting: each runs its engines and wraps what they found in a `Fit`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Params, take
from bayesmix.inference.diagnostics import OptimiserDiagnostics
from bayesmix.inference.em import maximise
from bayesmix.inference.options import EMOptions, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.problem import Problem
from bayesmix.results.fit import Fit, MaximumLikelihood
from bayesmix.results.posterior import Posterior
from bayesmix.statement import Statement


def _maximum_likelihood(
    model: Statement, problem: Problem, options: EMOptions, runtime: Runtime
) -> tuple[Fit, Params]:
    """The fit, and the parameters of its rivals too, for other methods to start from."""
    found = maximise(problem, runtime.rng, options.n_starts, options.max_iter, options.tol)
    total, doubt = 0.0, 0.0
    for *_, densities, membership in likelihood.pieces(
        problem.family, problem.table.values, take(found.candidates, slice(1))
    ):
        total, doubt = total + densities.sum(), doubt - np.log(membership.max(axis=1)).sum()
    maximum = MaximumLikelihood(float(total), float(doubt))
    diagnostics = OptimiserDiagnostics(found.converged, found.degenerate, found.iterations)
    return Fit(model, problem, "em", take(found.candidates, 0), maximum, diagnostics), found.candidates


def _em(model: Statement, problem: Problem, options: EMOptions, runtime: Runtime) -> Fit:
    return _maximum_likelihood(model, problem, options, runtime)[0]


def _nuts(model: Statement, problem: Problem, options: NUTSOptions, runtime: Runtime) -> Fit:
    from bayesmix.inference import mode, nuts, target

    fit, candidates = _maximum_likelihood(model, problem, EMOptions(), runtime)
    density = target.Target(problem)
    draws, diagnostics = nuts.sample(density, mode.highest_mode(density, candidates), options, runtime)
    positions = draws.positions.reshape(-1, density.size)
    posterior = Posterior(problem, density.values(positions), draws.statistics)
    central = take(density.params(np.median(positions, axis=0)[None]), 0)
    return replace(fit, method="nuts", params=central, diagnostics=diagnostics, posterior=posterior)


class Method(NamedTuple):
    options: Any
    fit: Callable[[Statement, Problem, Any, Runtime], Fit]


METHODS = {"nuts": Method(NUTSOptions, _nuts), "em": Method(EMOptions, _em)}

"""The methods of fitting: each runs its engines and wraps what they found in a `Fit`."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace
from typing import Any, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Params, at_most, take
from bayesmix.data.checks import check_no_wild_rows
from bayesmix.data.convert import is_dask
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.inference.advi import approximate_modes
from bayesmix.inference.em.rivals import find_rival
from bayesmix.inference.em.screening import screening_fit
from bayesmix.inference.em.search import Maximum, maximise
from bayesmix.inference.em.sparse import shrink
from bayesmix.inference.em.starts import relaxed
from bayesmix.inference.jump.draws import Jumps
from bayesmix.inference.jump.fixed_count import has_dear_cells, may_have_spares, sample_by_jumps
from bayesmix.inference.jump.sampler import KEPT
from bayesmix.inference.mcmc.latent import sample_with_latents
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.from_em import ROUGH_TOLERANCE, find_peaks
from bayesmix.inference.modes.search import sample_modes
from bayesmix.inference.options import ADVIOptions, EMOptions, MAPOptions, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model import point_masses
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.posterior.diagnostics import JumpDiagnostics, OptimiserDiagnostics
from bayesmix.posterior.modes import Mode, probabilities
from bayesmix.results.estimate import Estimate
from bayesmix.results.fit import Fit
from bayesmix.results.laplace import Laplace
from bayesmix.results.maximum import MaximumLikelihood
from bayesmix.results.posterior import MixturePosterior
from bayesmix.schema.scales import reported, scale_of
from bayesmix.structures.settings import Subspace
from bayesmix.structures.subspace import best_ranks

CLIMBS = 4  # draws that EM starts from, where it has not searched


class Start(NamedTuple):
    """EM's result, from which the package's own models start the other engines."""

    fit: Fit
    candidates: Params  # its best fits, the winner first


def check_suits(X: Any, method: str, options: Any) -> None:
    if is_dask(X) and (method == "nuts" or getattr(options, "trim", None)):
        raise InputError("A Dask collection takes method='em', 'map' or 'advi', and no trim.")


def check_tails(problem: Problem) -> None:
    """Refuse wild rows, unless the model has a place for them."""
    if not (problem.family.heavy_tailed or problem.gate.n_outside):
        check_no_wild_rows(problem.table, problem.family.name)


def _with_dimensions(
    model: Any, table: Table, options: EMOptions, runtime: Runtime
) -> tuple[Statement, Params]:
    """Each component's dimension is read off the freest subspace model, whose fit is then a start."""
    most = model.covariance.n_dimensions
    freest = replace(model, covariance=Subspace("AkjBkQkD", most)).problem(table)
    best = take(maximise(freest, runtime.rng, options).candidates, slice(1))
    ranks = best_ranks(scale_of(best).matrix[0], best["weight"][0] * table.size, most)
    return replace(model, covariance=replace(model.covariance, n_dimensions=ranks)), best


def maximum_likelihood(
    model: Statement,
    problem: Problem,
    options: Any,
    runtime: Runtime,
    hints: Params | None = None,
    engine: Callable[..., Maximum] = maximise,
) -> Start:
    """Fit a problem by EM. `hints` are further starts, such as the fits of another structure."""
    options.check_size(problem.space.prior_layout.size)
    options = EMOptions(**asdict(options)) if isinstance(options, MAPOptions) else EMOptions()
    if not options.trim:
        check_tails(problem)
    if isinstance(model.covariance, Subspace) and model.covariance.undecided:
        model, hints = _with_dimensions(model, problem.table, options, runtime)
        problem = model.checked(problem.table)
    found = engine(problem, runtime.rng, options, hints)
    found = shrink(problem, runtime.rng, options, found) if problem.sparse else found
    best = take(found.candidates, slice(1))
    diagnostics = OptimiserDiagnostics(found.converged, found.degenerate, found.iterations)
    maximum = MaximumLikelihood.at(problem, best, options.trim, found.degenerate)
    params = take(reported(best), 0) | point_masses.best_shares(problem.table)
    rival = find_rival(problem, found.candidates, found.behind)
    estimates = (Estimate(params, diagnostics),)
    fit = Fit(estimates=estimates, method="em", model=model, problem=problem, maximum=maximum, rival=rival)
    return Start(fit, found.candidates)


@np.errstate(all="ignore")
def _target(start: Start) -> MixtureDensity:
    problem = start.fit.problem
    return MixtureDensity(problem.centred_on(take(relaxed(problem, take(start.candidates, slice(1))), 0)))


def _em(start: Start, options: EMOptions, runtime: Runtime) -> Fit:
    return start.fit


def _map(start: Start, options: MAPOptions, runtime: Runtime) -> Fit:
    target = _target(start)
    problem = start.fit.problem
    peaks = find_peaks(target, start.candidates, options.max_iter, options.tol)
    found = target.params(np.array([peak.position for peak in peaks]))
    behind = [
        np.inf if peak.diagnostics.degenerate else peaks[0].log_density - peak.log_density for peak in peaks
    ]
    params = take(reported(take(found, [0])), 0) | point_masses.best_shares(problem.table)
    estimate = Estimate(params, peaks[0].diagnostics, laplace=Laplace.at(target, peaks[0].position, problem))
    return replace(
        start.fit, method="map", estimates=(estimate,), rival=find_rival(problem, found, np.array(behind))
    )


def estimate_of(target: MixtureDensity, mode: Mode, probability: float, rng: np.random.Generator) -> Estimate:
    """Take a mode's draws out of the sampler's coordinates and its chart."""
    table = target.problem.table
    positions = mode.positions.reshape(-1, target.size)
    plain = replace(target.problem, basis=None, slants=None)
    values = plain.coordinates.in_basis(target.values(positions), target.problem.space)
    values |= point_masses.draw_shares(table, len(positions), rng)
    posterior = MixturePosterior(values, mode.statistics, mode.mass, problem=plain)
    central = reported(target.params(target.central(positions)), target.params(positions[:1]))
    params = take(central, 0) | point_masses.best_shares(table)
    return Estimate(params, mode.diagnostics, posterior, probability=probability)


def _with_draws(
    start: Start, method: str, target: MixtureDensity, modes: list[Mode], rng: np.random.Generator
) -> Fit:
    estimates = tuple(
        estimate_of(target, mode, share, rng) for mode, share in zip(modes, probabilities(modes))
    )
    return replace(start.fit, method=method, estimates=estimates, rival=None)


def fit_from_jumps(
    model: Statement, problem: Problem, jumps: Jumps, options: NUTSOptions, runtime: Runtime
) -> Fit:
    """Make a fit of the draws that have the problem's number of components. EM climbs from a few of them."""
    target = MixtureDensity(problem)
    mode = jumps.draws[problem.n_components].mode(target, options.chains, options.draws or KEPT)
    assert isinstance(mode.diagnostics, JumpDiagnostics)
    mode = mode._replace(diagnostics=jumps.judged(mode.diagnostics))
    estimate = estimate_of(target, mode, 1.0, runtime.rng)
    climbed = screening_fit(problem, runtime.rng, EMOptions(), at_most(estimate.draws, CLIMBS))
    maximum = MaximumLikelihood.at(problem, take(climbed.candidates, slice(1)), 0, climbed.degenerate)
    return Fit(estimates=(estimate,), method="nuts", model=model, problem=problem, maximum=maximum)


def _nuts(start: Start, options: NUTSOptions, runtime: Runtime) -> Fit:
    target = _target(start)
    can_jump = start.fit.model.can_jump(start.fit.table) and options.suit_jumps
    draws_cells = can_jump and has_dear_cells(target)
    peaks = find_peaks(target, start.candidates, tol=ROUGH_TOLERANCE if draws_cells else None)
    if options.latent:
        joint, mode = sample_with_latents(target, peaks[0].position, options, runtime)
        return _with_draws(start, "nuts", joint, [mode], runtime.rng)
    if draws_cells or (can_jump and may_have_spares(target, peaks[0])):
        modes = [sample_by_jumps(target, peaks, options, runtime)]
    else:
        modes = sample_modes(target, peaks, options, runtime)
    return _with_draws(start, "nuts", target, modes, runtime.rng)


def _advi(start: Start, options: ADVIOptions, runtime: Runtime) -> Fit:
    target = _target(start)
    modes = approximate_modes(target, find_peaks(target, start.candidates), options, runtime)
    return _with_draws(start, "advi", target, modes, runtime.rng)


class Method(NamedTuple):
    options: Any
    fit: Callable[[Start, Any, Runtime], Fit]
    fallbacks: tuple[str, ...] = ()


METHODS = {
    "nuts": Method(NUTSOptions, _nuts, ("map", "em")),
    "advi": Method(ADVIOptions, _advi, ("map", "em")),
    "map": Method(MAPOptions, _map, ("em",)),
    "em": Method(EMOptions, _em),
}


def refine(start: Start, method: str, options: Any, runtime: Runtime, fallback: bool) -> Fit:
    """Run a method from EM's fits. If it gives nothing usable, the next best one takes its place."""
    reasons = []
    for name in (method, *METHODS[method].fallbacks):
        try:
            fit = METHODS[name].fit(start, options if name == method else METHODS[name].options(), runtime)
            break
        except (FitError, np.linalg.LinAlgError) as error:  # a bug is no reason to fall back
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            reasons.append(f"{name.upper()} failed ({cause}).")
            if not fallback:
                raise FitError(reasons[0]) from error
    return (
        replace(fit, fallback=f"{' '.join(reasons)} This is the {name.upper()} fit, a single point.")
        if reasons
        else fit
    )


def method_options(method: str, given: dict[str, Any]) -> Any:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    names = {name: [option.name for option in fields(each.options)] for name, each in METHODS.items()}
    for option in given:
        if option not in names[method]:
            owners = " or ".join(repr(name) for name in METHODS if option in names[name])
            hint = f"; it belongs to method={owners}" if owners else ""
            raise InputError(
                f"{option} is not an option of method={method!r}{hint}. "
                f"Its options are {', '.join(names[method])}."
            )
    return METHODS[method].options(**given)

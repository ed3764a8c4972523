"""The way from a model whose number of components is unknown to its fit."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.fitting.auto_fit import AutoFit
from bayesmix.fitting.ladder import fit_by_ladder
from bayesmix.fitting.methods import check_tails, fit_from_jumps
from bayesmix.inference.jump.chain import Progress
from bayesmix.inference.jump.draws import Jumps
from bayesmix.inference.jump.rounds import FINE, PRECISE, Goal, add_round, settle
from bayesmix.inference.jump.sampler import Sampler
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model.fixed import least_count
from bayesmix.model.hierarchy import DEFAULT_COUNT, count_prior
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.results.fit import Fit

RETRY = 2  # times the iterations so far, where the chains agree on K and not yet on the clustering


def suits_jumps(method: str, options: object) -> bool:
    return method == "nuts" and isinstance(options, NUTSOptions) and options.suit_jumps


def check_suits_auto(method: str, options: object) -> None:
    if not suits_jumps(method, options):
        raise InputError(
            "n_components='auto' needs method='nuts', and takes only the options chains, draws and tune. To "
            "choose K by another method, use select."
        )


def sampler_of(problem: Problem, log_mass: Array, options: NUTSOptions, rng: np.random.Generator) -> Sampler:
    options.check_size(problem.space.prior_layout.size)
    check_tails(problem)
    return Sampler(problem, log_mass, options, rng)


def finished(
    model: Statement, sampler: Sampler, goal: Goal, runtime: Runtime, done: Progress
) -> tuple[Fit, Jumps]:
    """Extend the chains until they reach the goal and the likeliest clustering has converged, if they can."""
    while True:
        jumps = settle(sampler, goal, done).result()
        problem = replace(sampler.encoding.problem, n_components=jumps.likeliest)
        fit = fit_from_jumps(model, problem, jumps, sampler.options, runtime)
        if fit.diagnostics.ok or not add_round(sampler, RETRY, goal.budget, done):
            return fit, jumps


def fit_unknown_count(model: Statement, problem: Problem, options: NUTSOptions, runtime: Runtime) -> AutoFit:
    least = max(problem.n_known, least_count(model.fixed))
    log_mass = count_prior(model.priors.n_components or DEFAULT_COUNT, least)
    if not model.can_jump(problem.table):
        return fit_by_ladder(model, problem, log_mass, options, runtime)
    sampler = sampler_of(problem, log_mass, options, runtime.rng)
    with runtime.bar("Sampling", None, " draws") as bar:
        settle(sampler.warm_up(bar.update), FINE.scaled(options), bar.update)
        return AutoFit.of(*finished(model, sampler, PRECISE.scaled(options), runtime, bar.update))

"""A fixed K that jumps sample better than NUTS does: how to tell, and how to sample it.

A spare component's posterior is many small pieces, one for each handful of rows that it might hold. NUTS
crawls between those, and jumps do not. They can also draw the unseen cells that NUTS must integrate out.
"""

import math
from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.inference.em.screening import rough_starts, screening_fit
from bayesmix.inference.jump.chain import Progress
from bayesmix.inference.jump.encoding import draws_unseen
from bayesmix.inference.jump.rounds import MIN_ROUND, PRECISE, add_round
from bayesmix.inference.jump.sampler import KEPT, Sampler
from bayesmix.inference.mcmc.nuts import LARGEST_DENSE
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.from_em import find_peaks
from bayesmix.inference.modes.peaks import Peak, laplace_law
from bayesmix.inference.options import EMOptions, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model.hierarchy import DEFAULT_COUNT, count_prior
from bayesmix.model.problem import Problem
from bayesmix.posterior.diagnostics import MIN_ESS, SamplerDiagnostics
from bayesmix.posterior.modes import Mode

VAGUE_WEIGHT = 0.17  # the sd of a log weight that is known no better than from 35 rows
WEIGHT_DRAWS = 200
DEAR_WORK = 1e7  # operations in a sweep, from which NUTS takes minutes
DEAR_RATIO = 20  # to the work of plain rows, which makes up for slower mixing
SCOUTED_EXTRA = 3  # components
FEWER = 0.2  # the share of their time that chains spend with a component fewer, which is all thrown away
MIN_SHARE = 0.05  # that a number counts as having had, so that one round cannot overshoot far
PATIENCE = 3  # times the work allowed where K is unknown, since the limits on R-hat and ESS are stricter here
LEAST_SHORTFALL = 1.4  # so that a round takes longer than the diagnostics that follow it


def _bic_score(target: MixtureDensity, peak: Peak) -> float:
    """Score by BIC at the posterior's peak, since the likelihood's own may be a spike on a few rows."""
    problem = target.problem
    (log_likelihood,) = problem.likelihood.sums(
        target.rows, target.params(peak.position[None])
    ).log_likelihood
    return problem.bic_score(log_likelihood)


@np.errstate(all="ignore")
def may_have_spares(target: MixtureDensity, peak: Peak) -> bool:
    """Tell whether some weight is vague at the highest peak, and BIC would do with one component fewer."""
    problem = target.problem
    if problem.n_components <= max(problem.n_known, 1):
        return False
    rng = np.random.default_rng(0)  # so that the answer does not depend on the seed
    if target.size <= LARGEST_DENSE:
        weight = target.values(laplace_law(target, peak.position).draw(WEIGHT_DRAWS, rng))["weight"]
        if np.log(weight).std(axis=0).max() < VAGUE_WEIGHT:
            return False
    fewer = replace(problem, n_components=problem.n_components - 1)
    rival = MixtureDensity(fewer)
    rough = screening_fit(fewer, rng, EMOptions(), rough_starts(fewer, rng))
    return _bic_score(rival, find_peaks(rival, take(rough.candidates, slice(1)))[0]) > _bic_score(
        target, peak
    )


def has_dear_cells(target: MixtureDensity) -> bool:
    """Tell whether missing or censored cells take so much of a long sweep that they are better drawn."""
    problem = target.problem
    rows = problem.table.fitted
    dear = target.work > DEAR_WORK and problem.likelihood.cost_of_unseen(rows) > DEAR_RATIO
    return dear and draws_unseen(problem, rows)


def _with_one_fewer(problem: Problem) -> Array:
    """Return a prior under which the chains spend some of their time with one component fewer.

    That is how a spare component gives up one handful of rows and takes another. The draws that have all the
    components are from the fixed-K posterior, whatever this prior is.
    """
    count = problem.n_components
    concentration = float(problem.prior.priors.laws["weight"].typical_parameters["a"])
    log_mass = np.full(count + 1, -np.inf)
    for k in range(max(count - 1, problem.n_known, 1), count + 1):  # an empty component then costs nothing
        log_mass[k] = math.lgamma(k * concentration + problem.table.size) - math.lgamma(k * concentration)
    log_mass[count] -= math.log(count) / 2
    return log_mass


def _scouted(problem: Problem, options: NUTSOptions, runtime: Runtime, done: Progress) -> list[Params]:
    """Return the states of chains that were free to choose K, if most chose this one.

    Where components have few rows for their parameters, EM's fits are worse starts than those.
    """
    log_mass = count_prior(DEFAULT_COUNT, problem.n_known, problem.n_components + SCOUTED_EXTRA)
    scouts = Sampler(problem, log_mass, options, runtime.rng).warm_up(done).chains
    found = [chain.values for chain in scouts if len(chain.values["weight"]) == problem.n_components]
    return found if 2 * len(found) >= len(scouts) else []


def _balance(sampler: Sampler, since: int) -> None:
    """Move the prior towards one under which chains have a component fewer for `FEWER` of their time."""
    log_mass = sampler.encoding.log_mass
    share = np.clip(np.mean(sampler.counts[:, since:] < len(log_mass) - 1), MIN_SHARE, 1 - MIN_SHARE)
    change = np.zeros(len(log_mass))
    change[-2] = math.log(FEWER / (1 - FEWER) * (1 - share) / share)
    for chain in sampler.chains:
        chain.reweigh(change)


def sample_by_jumps(
    target: MixtureDensity, peaks: list[Peak], options: NUTSOptions, runtime: Runtime
) -> Mode:
    """Sample a posterior of fixed K, with chains that may also have one component fewer."""
    problem = target.problem
    count = problem.n_components
    budget = PATIENCE * PRECISE.scaled(options).budget
    wanted = (options.draws or MIN_ROUND) * options.chains
    sampler = Sampler(problem, _with_one_fewer(problem), options, runtime.rng)
    starts = [take(target.values(peak.position[None]), 0) for peak in peaks[: options.chains]]
    with runtime.bar("Sampling", None, " draws") as bar:
        if has_dear_cells(target):
            starts = _scouted(problem, options, runtime, bar.update) or starts
        sampler.warm_up(bar.update, starts).extend(MIN_ROUND, bar.update)
        since = 0
        shortfall = math.inf
        while True:
            _balance(sampler, since)
            since = sampler.length
            spent = not add_round(sampler, shortfall, budget, bar.update)
            if (sampler.kept_counts == count).sum() < wanted:
                sampler.double(bar.update)
                continue
            mode = sampler.at_count(count).mode(target, options.chains, options.draws or KEPT)
            assert isinstance(mode.diagnostics, SamplerDiagnostics)
            too_few = mode.positions[..., 0].size <= MIN_ESS and options.draws
            if mode.diagnostics.ok or spent or too_few:
                return mode
            shortfall = max(MIN_ESS / mode.diagnostics.ess_bulk, LEAST_SHORTFALL)

"""A posterior as weighted modes over disjoint regions: finding them, sampling each, and weighing them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayesmix.errors import FitError
from bayesmix.inference.mcmc import nuts, warm_up
from bayesmix.inference.mcmc.chains import Draws
from bayesmix.inference.mcmc.surrogate import Unfaithful, surrogate_of
from bayesmix.inference.modes.peaks import Peak, laplace_law
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.posterior import evidence
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.modes import Mode
from bayesmix.posterior.regions import Basin, Region
from bayesmix.posterior.relabel import aligned

MAX_BASINS = 5  # that are sampled, each at the cost of a whole fit
NEGLIGIBLE = 9.0  # in log mass by Laplace's approximation, which may be out by a few units
MIN_SHARE = 0.002  # of the posterior, for a mode to be kept
DRAINED = 0.3  # a region whose own chains spend this much less time in it than in another is part of that one
LONG_STAY = 40  # draws; if most visits last longer, one run over both regions would exhaust its budget
MINOR = 0.25  # a rival with a smaller share is sampled less precisely
SAME_PEAK = 0.25  # squared distance, in standard deviations
# Two basins are one mode if, LAG draws on, which of them a chain was in changes its odds by under FORGOTTEN.
LAG = 15
FORGOTTEN = 0.3


def find_basins(target: LogDensity, peaks: list[Peak]) -> list[Basin]:
    """Approximate the distinct peaks that could hold real mass, most first."""
    basins: list[Basin] = []
    for peak in peaks:
        hopeless = (
            peak.diagnostics.degenerate
            or peak.log_density < peaks[0].log_density - NEGLIGIBLE - target.size / 2
        )
        if not basins or not (
            hopeless or min(basin.distance(peak.position[None])[0] for basin in basins) < SAME_PEAK
        ):
            basins.append(Basin.of(target, laplace_law(target, peak.position)))
    masses = np.array([evidence.laplace(target, basin.law).log for basin in basins])
    return [basins[i] for i in np.argsort(-masses) if masses[i] >= masses.max() - NEGLIGIBLE]


def _regions(target: LogDensity, basins: list[Basin], pilots: list[Draws]) -> list[tuple[Region, int]]:
    """Basins that the chains move between form one region. Each comes with the basin to sample from."""
    atlas = Region(tuple(basins))
    groups = np.arange(len(basins))
    visits = np.array(
        [
            atlas.nearest(pilot.positions.reshape(-1, target.size)).reshape(pilot.positions.shape[:2])
            for pilot in pilots
        ]
    )
    # Each pilot also counts once as a move from its own basin, which it may have left while warming up.
    lag = min(LAG, visits.shape[2] - 1)
    time = (visits[..., None] == groups).mean(axis=(1, 2))
    moves = time.copy()
    np.add.at(moves, (visits[..., :-lag], visits[..., lag:]), 1)
    moves /= moves.sum(axis=1, keepdims=True)
    for i in range(len(basins)):
        j = np.argmax(np.where(np.arange(len(basins)) == i, -1, moves[i]))
        if moves[i, i] - moves[j, i] < FORGOTTEN:
            groups[groups == max(groups[i], groups[j])] = min(groups[i], groups[j])
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    return [
        (Region(atlas.basins, tuple(own)), int(own[np.argmax(time[own].sum(axis=0)[own])])) for own in members
    ]


def weighed(target: LogDensity, modes: list[Mode]) -> list[Mode]:
    """Put the modes most probable first, less any without mass, with labels that match the first's."""
    if not modes:
        raise FitError("no chain stayed in any mode")
    if len(modes) == 1:
        return modes
    shares = evidence.combined([mode.mass for mode in modes if mode.mass])[1]
    leader, *rivals = (modes[i] for i in np.argsort(-shares) if shares[i] >= MIN_SHARE)
    pivot = np.median(leader.positions, axis=(0, 1))
    return [leader, *(rival._replace(positions=aligned(target, rival.positions, pivot)) for rival in rivals)]


def _holds_long(region: Region, runs: list[nuts.Chains]) -> bool:
    """Tell whether chains that are in a region stay so long that they could not mix with another's."""
    positions = np.concatenate([run.latest.positions for run in runs])
    inside = region.holds(positions.reshape(-1, positions.shape[2])).reshape(positions.shape[:2])
    before = inside[:, :-LONG_STAY]
    return bool((before & inside[:, LONG_STAY:]).sum() > max(before.sum() / 2, LONG_STAY))


def _merge_drained(target: LogDensity, runs: list[nuts.Chains]) -> None:
    for run in runs[::-1]:
        if len(runs) > 1:
            visited = run.region.nearest(run.latest.positions.reshape(-1, target.size))
            stays = [np.isin(visited, other.region.own).mean() for other in runs]
            if stays[runs.index(run)] < DRAINED * max(stays) and not _holds_long(run.region, runs):
                runs[np.argmax(stays)].widen(run.region)
                runs.remove(run)


def _first_rounds(
    target: LogDensity, basins: list[Basin], options: NUTSOptions, runtime: Runtime
) -> Iterator[nuts.Chains]:
    """Yield the chains of each region after their first round of draws."""
    metrics = [basin.law for basin in basins]
    pilots = [
        warm_up.pilot(
            target, metric, warm_up.dispersed(target, metric, options.chains, runtime.rng), options, runtime
        )
        for metric in metrics
    ]
    for region, first in _regions(target, basins, pilots):
        run = nuts.Chains(target, metrics[first], region, pilots[first], options, runtime)
        run.extend()
        yield run


def _finished(target: LogDensity, runs: list[nuts.Chains]) -> list[Mode]:
    _merge_drained(target, runs)
    shares = evidence.combined([run.mass() for run in runs])[1] if len(runs) > 1 else np.ones(1)
    modes = []
    for run, share in zip(runs, shares):
        if share >= MIN_SHARE:
            run.finish(minor=bool(share < min(MINOR, shares.max())))
            if run.kept and run.diagnostics:
                modes.append(Mode(*run.kept, run.diagnostics, run.mass() if len(runs) > 1 else None))
    return modes


def sample_modes(
    target: LogDensity,
    peaks: list[Peak],
    options: NUTSOptions,
    runtime: Runtime,
) -> list[Mode]:
    """Sample the posterior by NUTS in the region of each mode that holds mass.

    Parameters
    ----------
    peaks
        Those that are known, highest first.

    Returns
    -------
    list of Mode
        The most probable first. If there are several, each has its integral.
    """
    if target.size > nuts.LARGEST_DENSE:
        return [nuts.sample_with_diagonal_metric(target, peaks[0].position, options, runtime)]
    basins = find_basins(target, peaks)[:MAX_BASINS]
    law = basins[0].law
    if len(basins) == 1 and (surrogate := surrogate_of(target, law, runtime.rng)):
        starts = warm_up.dispersed(target, law, options.chains, runtime.rng)
        with suppress(Unfaithful):
            return [nuts.sample_alone(target, law, starts, options, runtime, surrogate)]
    runs = list(_first_rounds(target, basins, options, runtime))
    return weighed(target, _finished(target, runs))

"""A posterior as weighted modes over disjoint regions: finding them, sampling each, and weighing them."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.inference import evidence
from bayesmix.inference.advi import approximate
from bayesmix.inference.diagnostics import Diagnostics
from bayesmix.inference.evidence import LogIntegral
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.mcmc import nuts, warm_up
from bayesmix.inference.mcmc.chains import Draws
from bayesmix.inference.modes.peaks import Peak, climb_from, laplace_root
from bayesmix.inference.options import ADVIOptions, NUTSOptions
from bayesmix.inference.regions import Basin, Region
from bayesmix.inference.relabel import aligned
from bayesmix.inference.runtime import Runtime
from bayesmix.inference.target import Target

MAX_BASINS = 5
NEGLIGIBLE = 9.0  # in log mass by Laplace's approximation, which may be out by a few units
MIN_SHARE = 0.002  # of the posterior, for a mode to be kept
DRAINED = 0.3  # a region whose own chains spend this much less time in it than in another is part of that one
MINOR = 0.25  # a rival with a smaller share is sampled less precisely
SAME_PEAK = 0.25  # squared distance, in standard deviations
# Two basins are one mode if, LAG draws on, which of them a chain was in changes its odds by under FORGOTTEN.
LAG = 15
FORGOTTEN = 0.3


class Mode(NamedTuple):
    positions: Array  # (chains, draws, size)
    statistics: Params
    diagnostics: Diagnostics
    mass: LogIntegral | None = None  # known already where there are several modes


def _basins(target: Target, peaks: list[Peak]) -> list[Basin]:
    """The distinct peaks that could hold real mass, most first."""
    basins: list[Basin] = []
    for peak in peaks:
        hopeless = (
            peak.diagnostics.degenerate
            or peak.log_density < peaks[0].log_density - NEGLIGIBLE - target.size / 2
        )
        if not basins or not (
            hopeless or min(basin.distance(peak.position[None])[0] for basin in basins) < SAME_PEAK
        ):
            basins.append(Basin.of(target, Gaussian(peak.position, laplace_root(target, peak.position))))
    masses = np.array([evidence.laplace(target, basin.law).log for basin in basins])
    return [basins[i] for i in np.argsort(-masses)[:MAX_BASINS] if masses[i] >= masses.max() - NEGLIGIBLE]


def _regions(target: Target, basins: list[Basin], pilots: list[Draws]) -> list[tuple[Region, int]]:
    """Basins that the chains move between form one region. With each, the basin to sample it from."""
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


def _weighed(target: Target, modes: list[Mode]) -> list[Mode]:
    """Most probable first, without those that hold no mass, and with labels that match the first's."""
    if len(modes) == 1:
        return modes
    shares = evidence.combined([mode.mass for mode in modes if mode.mass])[1]
    leader, *rivals = (modes[i] for i in np.argsort(-shares) if shares[i] >= MIN_SHARE)
    pivot = np.median(leader.positions, axis=(0, 1))
    return [leader, *(rival._replace(positions=aligned(target, rival.positions, pivot)) for rival in rivals)]


def _merge_drained(target: Target, runs: list[nuts.Chains]) -> None:
    for run in runs[::-1]:
        if len(runs) > 1:
            visited = run.region.nearest(run.latest.positions.reshape(-1, target.size))
            stays = [np.isin(visited, other.region.own).mean() for other in runs]
            if stays[runs.index(run)] < DRAINED * max(stays):
                runs[np.argmax(stays)].widen(run.region)
                runs.remove(run)


def _sample_regions(
    target: Target, basins: list[Basin], options: NUTSOptions, runtime: Runtime, last_try: bool
) -> list[Mode] | Array:
    """The modes, or else positions at which chains were stuck apart from each other."""
    metrics = [basin.law for basin in basins]
    pilots = [
        warm_up.pilot(
            target, metric, warm_up.dispersed(target, metric, options.chains, runtime.rng), options, runtime
        )
        for metric in metrics
    ]
    regions = _regions(target, basins, pilots)
    runs = [
        nuts.Chains(target, metrics[first], region, pilots[first], options, runtime)
        for region, first in regions
    ]
    for run in runs:
        run.extend()
        if run.apart and not last_try:
            return run.best_positions
    _merge_drained(target, runs)
    shares = evidence.combined([run.mass() for run in runs])[1] if len(runs) > 1 else np.ones(1)
    modes = []
    for run, share in zip(runs, shares):
        if share >= MIN_SHARE:
            run.finish(minor=bool(share < min(MINOR, shares.max())))
            if run.kept and run.diagnostics:
                modes.append(Mode(*run.kept, run.diagnostics, run.mass() if len(runs) > 1 else None))
    return modes


def sample_modes(target: Target, peaks: list[Peak], options: NUTSOptions, runtime: Runtime) -> list[Mode]:
    if options.latent or target.size > nuts.LARGEST_DENSE:
        return [Mode(*nuts.sample_alone(target, peaks[0].position, options, runtime))]
    basins = _basins(target, peaks)
    found = _sample_regions(target, basins, options, runtime, last_try=False)
    if not isinstance(found, list):  # the chains have shown modes that the starts had missed
        peaks = sorted(peaks + climb_from(target, found), key=Peak.rank)
        found = _sample_regions(target, _basins(target, peaks), options, runtime, last_try=True)
    assert isinstance(found, list)
    return _weighed(target, found)


def approximate_modes(
    target: Target, peaks: list[Peak], options: ADVIOptions, runtime: Runtime
) -> list[Mode]:
    basins: list[Basin] = []
    modes = []
    for start in _basins(target, peaks):
        if all(basin.distance(start.law.mean[None])[0] > 2 * target.size for basin in basins):
            law, draws, diagnostics = approximate(target, start.law, options, runtime)
            if all(basin.distance(law.mean[None])[0] > 2 * target.size for basin in basins):
                basins.append(Basin.of(target, law))
                modes.append(Mode(draws[None], {}, diagnostics))
    if len(modes) > 1:
        regions = (Region(tuple(basins), (own,)) for own in range(len(basins)))
        modes = [
            mode._replace(mass=evidence.importance(target, region, mode.positions[0], 1000, runtime.rng))
            for mode, region in zip(modes, regions)
        ]
    return _weighed(target, modes)

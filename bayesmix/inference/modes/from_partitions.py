"""The peaks of a user's model, which has no EM and no starting values.

Each start first fits the model as if the rows' labels were those of a partition, which has few local maxima
and needs nothing but the density. Then the labels are set free.
"""

import itertools
import math

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.errors import FitError
from bayesmix.inference import partitions
from bayesmix.inference.model_density import ModelDensity
from bayesmix.inference.modes.peaks import Peak
from bayesmix.inference.optimise.equilibrate import Density, equilibrated
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.posterior.diagnostics import OptimiserDiagnostics

# The starts of each of two generations share a budget of operations for each step.
MIN_STARTS = 6
MAX_STARTS = 24
STARTS_WORK = 4e7
RANDOM_EVERY = 3  # one partition in so many is random, for clusters that cross, as regressions may
FORBIDDEN = -1e6  # the log offset of another label; it is finite because the model may know labels too
JITTER = 1.0  # about PyMC's initial point, as PyMC has it, so that a skew can set out either way
MAX_SHRINKS = 20  # halvings of a jitter that leaves the density's support
# The evaluations of each ascent. Each finds the scales anew, since they change by orders of magnitude.
LABELLED_STEPS = 20, 20, 40
FREE_STEPS = 50, 100
FINAL_STEPS = 300, 1000
FINALISTS = 8  # distinct fits that are climbed to the end
ROUGH_TOLERANCE = 1e-2  # in log density; fits that are nearer are taken to be the same
TOLERANCE = 1e-6
STEEP = 0.3  # the slope in one sd, above which an ascent has ended at no peak, as in the neck of a funnel
MIN_SD = 1e-6  # further down such a neck, the scales are too small to be found, and the slope does not show


def jittered(target: ModelDensity, count: int, rng: np.random.Generator) -> Array:
    """Return positions about the model's initial point, where the density and its gradient are finite."""
    jitter = rng.uniform(-JITTER, JITTER, (count, target.size))
    for _ in range(MAX_SHRINKS):
        value, gradient = target(target.reading.start + jitter)
        outside = ~np.isfinite(value + gradient.sum(axis=1))
        if not outside.any():
            break
        jitter[outside] /= 2
    if outside.all():
        raise FitError(
            "The model's density is not finite at or near its initial point. model.debug() says where."
        )
    return target.reading.start + jitter


def _ascended(
    target: ModelDensity, density: Density, positions: Array, steps: tuple[int, ...], tol: float
) -> LBFGS:
    """Climb with the latent variables held still, since their joint mode is atypical."""
    unbounded = np.full(target.size, np.inf)
    moving = ~target.is_latent

    def of_moving(points: Array, starts: Array) -> tuple[Array, Array]:
        value, gradient = density(points, starts)
        return value, gradient * moving

    def objective(points: Array, starts: Array) -> Point:
        value, gradient = of_moving(points, starts)
        value[~np.isfinite(gradient).all(axis=1)] = np.nan
        return Point(value, gradient, gradient * variance[starts], np.zeros(len(points), dtype=bool))

    for evaluations in steps:
        variance = equilibrated(density, positions) ** 2
        optimiser = LBFGS(objective, positions, unbounded, (-unbounded, unbounded))
        optimiser.run(np.arange(len(positions)), evaluations, tol)
        positions = optimiser.position
    return optimiser


def _free(target: ModelDensity) -> Density:
    return lambda positions, _: target(positions)


def _fitted_to(target: ModelDensity, labels: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the positions and the log densities that partitions (S, n) lead to."""
    labelled = target.given(np.where(labels[..., None] == np.arange(target.n_groups), 0, FORBIDDEN))
    positions = _ascended(
        target, labelled, jittered(target, len(labels), rng), LABELLED_STEPS, ROUGH_TOLERANCE
    ).position
    found = _ascended(target, _free(target), positions, FREE_STEPS, ROUGH_TOLERANCE)
    return found.position, np.nan_to_num(found.point.value, nan=-np.inf, neginf=-np.inf)


def _fresh_labels(target: ModelDensity, count: int, rng: np.random.Generator) -> Array:
    """Number each partition's parts by their means in the first column, as an ordered model would."""
    table = target.reading.table
    components = np.arange(target.symmetry.n_components)
    rows = partitions.standardised(table, table.rows, rng)
    member = partitions.k_means(rows, np.empty(0), components, count, rng)
    order = np.argsort(member @ rows[:, 0] / np.maximum(member.sum(axis=2), 1), axis=1)
    labels = np.take_along_axis(member, order[..., None], axis=1).argmax(axis=1)
    labels[1::RANDOM_EVERY] = rng.choice(components, labels[1::RANDOM_EVERY].shape)
    return labels


def _renumbered(target: ModelDensity, best: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the best fit's labels under other numberings, for components that may not be exchangeable."""
    components = target.symmetry.n_components
    labels = target.memberships(best[None], np.arange(target.n_rows))[0].argmax(axis=0)
    if math.factorial(components) <= count:
        orders = np.resize(list(itertools.permutations(range(components))), (count, components))
    else:
        orders = rng.permuted(np.tile(np.arange(components), (count, 1)), axis=1)
    return orders[:, labels]


@np.errstate(all="ignore")
def _peaks_above(target: ModelDensity, positions: Array) -> list[Peak]:
    """Return the peaks above these positions, highest first.

    An ascent that ends on a slope or in a funnel is degenerate. The variables at fault go back to where the
    model starts.
    """
    found = _ascended(target, _free(target), positions, FINAL_STEPS, TOLERANCE)
    sd = equilibrated(_free(target), found.position)
    steep = ~((np.abs(found.point.gradient) * sd < STEEP) & (sd > MIN_SD))
    for slot in target.slots.values():
        steep[:, slot] = steep[:, slot].any(axis=1, keepdims=True)
    peaks = [
        Peak(
            np.where(steep[s], target.reading.start, found.position[s]),
            float(found.point.value[s]),
            OptimiserDiagnostics(bool(found.converged[s]), bool(steep[s].any()), int(found.evaluations[s])),
        )
        for s in np.flatnonzero(np.isfinite(found.point.value))
    ]
    return sorted(peaks, key=Peak.rank)


@np.errstate(all="ignore")
def search(target: ModelDensity, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return positions near the peaks and their log densities, highest first."""
    count = int(np.clip(STARTS_WORK / target.work, MIN_STARTS, MAX_STARTS))
    positions, values = _fitted_to(target, _fresh_labels(target, count, rng), rng)
    more, their_values = _fitted_to(target, _renumbered(target, positions[values.argmax()], count, rng), rng)
    positions = np.vstack([positions, more])
    values = np.append(values, their_values)
    order = np.argsort(-values)[: np.isfinite(values).sum()]
    if not order.size:
        raise FitError("The model's density is not finite at any start. model.debug() says where.")
    return positions[order], values[order]


def highest_peaks(target: ModelDensity, positions: Array, values: Array) -> list[Peak]:
    """Climb on from the best of `search`'s results, and from the next ones while all are degenerate."""
    if target.symmetry.kinds.any():  # equal heights may then be distinct peaks
        count = MAX_STARTS
    else:
        count = FINALISTS
        positions = positions[np.diff(values, prepend=np.inf) < -ROUGH_TOLERANCE]
    peaks: list[Peak] = []
    for first in range(0, len(positions), count):
        peaks = sorted(peaks + _peaks_above(target, positions[first : first + count]), key=Peak.rank)
        if not peaks[0].diagnostics.degenerate:
            break
    return peaks

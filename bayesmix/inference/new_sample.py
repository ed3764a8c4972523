"""The shifts of one new sample, given each draw of all that the samples share."""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data.rows import Rows
from bayesmix.inference.optimise.lbfgs import LBFGS, Point
from bayesmix.kernels.sweep.arguments import INFORMATION, PRECISION
from bayesmix.model.effects import Predictor
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import scale_of
from bayesmix.schema.variables import Layout

EVALUATIONS = 200
TOLERANCE = 1e-2
CURVATURE_STEP = 1e-4  # in the sds of the shifts' prior
PROPOSALS = 8  # from Laplace's approximation, of which each draw takes one by its importance


@dataclass(frozen=True)
class _Posterior:
    """Its coordinates are the shifts over their sds, and its batch runs over the draws."""

    problem: Problem
    rows: Rows
    params: Params
    sd: Params  # by the name of the shift, with its axes
    layout: Layout

    def shifted(self, position: Array, draws: Array) -> Params:
        shifts = {name: value * self.sd[name][draws] for name, value in self.layout.unpack(position).items()}
        return take(self.params, draws) | shifts

    def __call__(self, position: Array, draws: Array) -> Point:
        params = self.shifted(position, draws)
        likelihood = self.problem.likelihood
        sums = likelihood.sums(self.rows, params)
        by_name = likelihood.gradient(params, sums)
        sd = take(self.sd, draws)
        gradient = self.layout.join({name: by_name[name] * sd[name] for name in sd}) - position
        information = {
            "weight_shift": 2 * sums.by_sample[..., INFORMATION],
            "loc_shift": sums.by_sample[..., PRECISION, None] / scale_of(params).diagonal[:, :, None],
        }
        step = gradient / self.layout.join({name: 1 + information[name] * sd[name] ** 2 for name in sd})
        value = sums.log_likelihood - np.vecdot(position, position) / 2
        return Point(value, gradient, step, np.zeros(len(draws), dtype=bool))

    def peaks(self, starts: Array) -> Array:
        size = self.layout.size
        optimiser = LBFGS(self, starts, np.ones(size), (np.full(size, -np.inf), np.full(size, np.inf)))
        optimiser.run(np.arange(len(starts)), EVALUATIONS, TOLERANCE)
        return optimiser.position

    def root(self, peak: Array) -> Array:
        """Return a root of Laplace's covariance matrix under the first draw. The prior bounds its width."""
        size = len(peak)
        slopes = self(
            peak + CURVATURE_STEP * np.eye(size + 1, size, -1), np.zeros(size + 1, dtype=int)
        ).gradient
        curvature = (slopes[0] - slopes[1:]) / CURVATURE_STEP
        sizes, directions = np.linalg.eigh(curvature + curvature.T)
        return directions.T / np.sqrt(np.maximum(sizes / 2, 1))[:, None]


@np.errstate(all="ignore")
def draw_shifts(problem: Problem, variables: Params, rows: Rows, rng: np.random.Generator) -> Params:
    """Return the parameters of each draw, with a draw of the shifts of `rows`, which are all of sample 0."""
    params = problem.space.to_params(variables)
    shifted: list[Predictor] = [each for each in problem.space.predictors if each.shift]
    sd = {each.name("shift"): each.spread_over_samples(variables[each.name("shift_sd")]) for each in shifted}
    whole = problem.space.em_layout
    layout = Layout(
        tuple(each for each in whole.variables if each.name in sd), whole.sizes | {"sample_id": 1}
    )
    posterior = _Posterior(
        problem, rows, {name: params[name] for name in params if name not in sd}, sd, layout
    )
    every = np.arange(len(params["weight"]))
    (first,) = posterior.peaks(np.zeros((1, layout.size)))
    # The other draws start from the same shifts.
    peaks = posterior.peaks(first * layout.join({name: each[:1] / each for name, each in sd.items()}))
    white = rng.normal(size=(PROPOSALS, *peaks.shape))
    proposals = peaks + white @ posterior.root(first)
    log_ratios = np.array([posterior(each, every).value for each in proposals]) + np.vecdot(white, white) / 2
    chosen = (np.nan_to_num(log_ratios, nan=-np.inf) + rng.gumbel(size=log_ratios.shape)).argmax(axis=0)
    return posterior.shifted(proposals[chosen, every], every)

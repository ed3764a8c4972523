"""Rough fits by EM, for screening many models."""

from dataclasses import replace

import numpy as np

from bayesmix.arrays import Params
from bayesmix.errors import FitError
from bayesmix.inference import starts
from bayesmix.inference.em import Maximum
from bayesmix.inference.options import EMOptions
from bayesmix.inference.race import Optima
from bayesmix.inference.samples import SAMPLE_SIZES, affordable, subsample
from bayesmix.inference.surface import Surface
from bayesmix.problem import Problem

GLANCE_HEATS = ((5, 2), (14, 1))  # evaluations so far, and the starts that go on
GLANCE_TOLERANCE = 5e-5  # of the log-likelihood, for each row


@np.errstate(all="ignore")
def rough_starts(problem: Problem, rng: np.random.Generator) -> Params:
    return starts.fresh(problem, subsample(problem.table.fitted, SAMPLE_SIZES[0], problem, rng), 8, rng)


@np.errstate(all="ignore")
def glance(problem: Problem, rng: np.random.Generator, options: EMOptions, hints: Params) -> Maximum:
    """One short race of the `hints`, to a loose tolerance."""
    rows = problem.table.every_row
    surface = Surface(
        problem, subsample(problem.table.fitted, affordable(problem), problem, rng), options.trim
    )
    ascent = surface.ascent(surface.position(hints))
    chosen, tolerance = np.arange(len(ascent.position)), GLANCE_TOLERANCE * problem.table.size
    for evaluations, kept in GLANCE_HEATS:
        ascent.run(chosen, min(evaluations, options.max_iter), tolerance)
        chosen = chosen[Optima.of(surface, ascent, chosen).order[:kept]]
    if surface.rows is not rows:
        surface = replace(surface, rows=rows)
        ascent, chosen = surface.ascent(ascent.position[chosen]), np.arange(1)
    ascent.run(chosen, options.max_iter, tolerance)
    if not np.isfinite((final := Optima.of(surface, ascent, chosen)).log_likelihood[0]):
        raise FitError("No start had a finite likelihood.")
    return Maximum.of(problem, surface.params(final.position), final, final.behind, 0)

"""A rough answer to whether some columns would fit better in logs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmix._utils.arrays import take
from bayesmix.data.canonical import as_given
from bayesmix.data.columns import transformed
from bayesmix.errors import FitError
from bayesmix.inference.em.screening import rough_starts, screening_fit
from bayesmix.inference.em.subsamples import SAMPLE_SIZES, subsample
from bayesmix.inference.options import EMOptions
from bayesmix.model.problem import Problem


def _score(problem: Problem) -> float:
    """Return minus half of a rough fit's BIC."""
    rng = np.random.default_rng(0)
    try:
        found = screening_fit(problem, rng, EMOptions(), rough_starts(problem, rng))
    except FitError:
        return -math.inf
    table = problem.table
    (total,) = problem.likelihood.sums(table.fitted, take(found.candidates, slice(1))).log_likelihood
    if found.degenerate and problem.n_components > 1:
        return -math.inf
    return problem.bic_score(total + table.total_log_jacobian)


def gain_of_logs(problems: list[Problem], columns: list[Any]) -> float:
    """Estimate from a sample what the best of some models of one table gains in log-likelihood by logs."""
    table = problems[0].table
    rows = subsample(table.fitted, SAMPLE_SIZES[0], problems[-1], np.random.default_rng(0))
    plain, _, _ = as_given(table, rows)
    logged = transformed(plain, dict.fromkeys(columns, "log"))
    before, after = (
        max(_score(replace(problem, table=each)) for problem in problems) for each in (plain, logged)
    )
    return (after - before) * table.size / plain.size if math.isfinite(before + after) else 0.0

"""True means and standard deviations, which need not exist."""

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Params
from bayesmix.model import point_masses
from bayesmix.model.point_masses import PointMass
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import overall_weights
from bayesmix.model.uniform import Uniform
from bayesmix.results.figures import in_given_order, intervals
from bayesmix.schema.parameters import without_effects


@np.errstate(all="ignore")
def moments_table(problem: Problem, draws: Params, prob: float) -> pd.DataFrame:
    mean, variance = problem.family.moments(draws)
    table = problem.table
    fixed: list[Uniform | PointMass] = [*problem.gate.outside(table.box), *point_masses.components(table)]
    means = np.hstack([mean, *(np.tile(law.mean, (len(mean), 1, 1)) for law in fixed)])
    variances = np.hstack([variance, *(np.tile(law.variance, (len(mean), 1, 1)) for law in fixed)])
    weight = np.hstack([overall_weights(problem, without_effects(draws)), point_masses.shares(draws)])[
        ..., None
    ]
    overall = (weight * means).sum(axis=1, keepdims=True)
    spread = (weight * (variances + (means - overall) ** 2)).sum(axis=1, keepdims=True)
    values = np.stack([np.hstack([mean, overall]), np.sqrt(np.hstack([variance, spread]))], axis=2)
    keys = [
        (component, moment, str(feature))
        for component in (*range(problem.n_components), "mixture")
        for moment in ("mean", "sd")
        for feature in problem.table.fitted_names
    ]
    figures = intervals(np.where(np.isnan(values), np.inf, values).reshape(len(values), -1), prob)
    return pd.DataFrame(figures, in_given_order(keys, ["component", "moment", "feature"]))

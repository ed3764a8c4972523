"""True means and standard deviations, which need not exist."""

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Params, overall_weights
from bayesmix.model.problem import Problem
from bayesmix.results.report import in_given_order, intervals


@np.errstate(all="ignore")
def moments_table(problem: Problem, draws: Params, prob: float) -> pd.DataFrame:
    mean, variance = problem.family.moments(draws)
    table = problem.table
    # Beside the components there may be noise, and point masses.
    noise = slice(int(problem.noise))
    other_means = np.vstack([table.box.mean(axis=0)[None][noise], table.heap_rows])
    other_variances = np.vstack([np.ptp(table.box, axis=0)[None][noise] ** 2 / 12, 0 * table.heap_rows])
    means = np.hstack([mean, np.tile(other_means, (len(mean), 1, 1))])
    variances = np.hstack([variance, np.tile(other_variances, (len(mean), 1, 1))])
    weight = np.hstack([overall_weights(draws), draws.get("heap", np.empty((len(mean), 0)))])[..., None]
    overall = (weight * means).sum(axis=1, keepdims=True)
    spread = (weight * (variances + (means - overall) ** 2)).sum(axis=1, keepdims=True)
    values = np.stack([np.hstack([mean, overall]), np.sqrt(np.hstack([variance, spread]))], axis=2)
    keys = [
        (component, moment, str(feature))
        for component in (*range(problem.n_components), "mixture")
        for moment in ("mean", "sd")
        for feature in problem.table.columns
    ]
    figures = intervals(np.where(np.isnan(values), np.inf, values).reshape(len(values), -1), prob)
    return pd.DataFrame(figures, in_given_order(keys, ["component", "moment", "feature"]))

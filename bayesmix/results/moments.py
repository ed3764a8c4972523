"""True means and standard deviations, which need not exist."""

import numpy as np
import pandas as pd

from bayesmix.arrays import Params, group_weights
from bayesmix.problem import Problem
from bayesmix.results.report import in_given_order, intervals


@np.errstate(all="ignore")
def moments_table(problem: Problem, draws: Params, prob: float) -> pd.DataFrame:
    mean, variance = problem.family.moments(draws)
    box, weight = problem.table.box, group_weights(draws)[..., None]
    means, variances = (
        np.concatenate(
            [own, np.broadcast_to(of_noise, (len(own), int(problem.noise), problem.table.p))], axis=1
        )
        for own, of_noise in ((mean, box.mean(axis=0)), (variance, np.ptp(box, axis=0) ** 2 / 12))
    )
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

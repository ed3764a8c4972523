"""A mixture of shifted asymmetric Laplace components. Within each:

    W ~ GIG(1, chi, 2), which is Exponential(1) but for a guard chi, about 1/n, that keeps the density finite
    Y | W ~ Normal(loc + W skew, W scale)

Copy this file to add covariates or a hierarchy. Run it to fit Old Faithful.
"""

import arviz as az
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayesmix as bm
from bayesmix.distributions import GeneralizedInverseGaussian


def build(X: pd.DataFrame, n_components: int) -> pm.Model:
    with pm.Model() as model:
        params = bm.Mixture("sal", n_components).declare_parameters(X)
        W = GeneralizedInverseGaussian("W", 1, model["guard"], 2, dims=("observation", "component"))
        mean = params["loc"] + params["skew"] * W[:, :, None]
        root = pt.sqrt(W)[:, :, None, None] * pt.linalg.cholesky(params["scale"])
        pm.Mixture(
            "y",
            params["weight"],
            pm.MvNormal.dist(mean, chol=root),
            observed=X,
            dims=("observation", "feature"),
        )
    return model


if __name__ == "__main__":
    X = bm.datasets.load("faithful")[::4]
    start = bm.Mixture("sal", 2).fit(X, method="map", seed=1).initvals
    idata = pm.sample(500, tune=500, chains=2, initvals=start, random_seed=1, model=build(X, 2))
    print(az.summary(idata, var_names=["weight", "centre"]))

"""A mixture of generalised hyperbolic components. Within each:

    W ~ GIG(index, concentration, concentration)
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
        params = bm.Mixture("gh", n_components).declare_parameters(X)
        index, concentration = params["index"], params["concentration"]
        W = GeneralizedInverseGaussian(
            "W", index, concentration, concentration, dims=("observation", "component")
        )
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
    start = bm.Mixture("gh", 2).fit(X, method="map", seed=1).initvals
    idata = pm.sample(500, tune=500, chains=2, initvals=start, random_seed=1, model=build(X, 2))
    print(az.summary(idata, var_names=["weight", "centre"]))

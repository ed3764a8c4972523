"""A mixture of unrestricted skew-t components. Within each:

    W ~ InverseGamma(df/2, df/2)
    U ~ HalfNormal(1), one for each feature
    Y | W, U ~ Normal(loc + sqrt(W) skew U, W scale)

Copy this file to add covariates or a hierarchy. Run it to fit Old Faithful.
"""

import arviz as az
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayesmix as bm


def build(X: pd.DataFrame, n_components: int) -> pm.Model:
    with pm.Model() as model:
        params = bm.Mixture("unrestricted_skew_t", n_components).declare_parameters(X)
        W = pm.InverseGamma("W", params["df"] / 2, params["df"] / 2, dims=("observation", "component"))
        U = pm.HalfNormal("U", 1, dims=("observation", "feature"))
        mean = params["loc"] + params["skew"] * pt.sqrt(W)[:, :, None] * U[:, None, :]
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
    start = bm.Mixture("unrestricted_skew_t", 2).fit(X, method="map", seed=1).initvals
    idata = pm.sample(500, tune=500, chains=2, initvals=start, random_seed=1, model=build(X, 2))
    print(az.summary(idata, var_names=["weight", "centre"]))

"""A mixture of restricted skew-normal components. Within each:

    U ~ HalfNormal(1)
    Y | U ~ Normal(loc + skew U, scale)

Copy this file to add covariates or a hierarchy. Run it to fit Old Faithful.
"""

import arviz as az
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayesmix as bm


def build(X: pd.DataFrame, n_components: int) -> pm.Model:
    with pm.Model() as model:
        params = bm.Mixture("skew_normal", n_components).declare_parameters(X)
        U = pm.HalfNormal("U", 1, dims="observation")
        mean = params["loc"] + params["skew"] * U[:, None, None]
        root = pt.linalg.cholesky(params["scale"])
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
    start = bm.Mixture("skew_normal", 2).fit(X, method="map", seed=1).initvals
    idata = pm.sample(500, tune=500, chains=2, initvals=start, random_seed=1, model=build(X, 2))
    print(az.summary(idata, var_names=["weight", "centre"]))

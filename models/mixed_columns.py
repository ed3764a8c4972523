"""A mixture of measurements and of binary signs that share a latent trait. Within each component:

    Z ~ Normal(0, 1)
    measurements ~ Normal(loc, scale)
    sign | Z ~ Bernoulli(logit = log odds + trait_slope Z)

Copy this file to give a column a law of your own. Run it to fit some of the liver patients.
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayesmix as bm


def statement(signs: pd.DataFrame, n_components: int) -> bm.Mixture:
    return bm.Mixture("normal", n_components, columns=dict.fromkeys(signs, "binary"), n_traits=1)


def build(measurements: pd.DataFrame, signs: pd.DataFrame, n_components: int) -> pm.Model:
    with pm.Model() as model:
        params = statement(signs, n_components).declare_parameters(measurements.join(signs))
        Z = pm.Normal("Z", dims="observation")
        no = params["probability"][:, 0::2]
        yes = params["probability"][:, 1::2]
        log_odds = pt.log(yes / no) + params["trait_slope"][..., 0] * Z[:, None, None]
        normal = pm.MvNormal.dist(params["loc"], chol=pt.linalg.cholesky(params["scale"]))
        of_measurements = pm.logp(normal, measurements.to_numpy()[:, None])
        of_signs = pm.logp(pm.Bernoulli.dist(logit_p=log_odds), signs.to_numpy(int)[:, None]).sum(axis=-1)
        joint = pt.log(params["weight"]) + of_measurements + of_signs
        pm.Deterministic("membership", pt.special.softmax(joint, axis=1), dims=("observation", "component"))
        pm.Potential("y", pt.logsumexp(joint, axis=1))
    return model


if __name__ == "__main__":
    patients = bm.datasets.load("pbc")[::3]
    measurements = np.log(patients[["bili", "albumin"]])
    signs = patients[["ascites", "hepato", "spiders"]]
    start = statement(signs, 2).fit(measurements.join(signs), method="map", seed=1).initvals
    model = build(measurements, signs, 2)
    idata = pm.sample(500, tune=500, chains=2, initvals=start, random_seed=1, model=model)
    print(az.summary(idata, var_names=["weight", "centre", "probability"]))

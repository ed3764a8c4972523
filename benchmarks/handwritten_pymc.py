"""The NUTS baseline: what a careful PyMC user writes without this package.

    python handwritten_pymc.py skew_t|gh|unrestricted_skew_t [seed] [draws]

Fits two components to the AIS athletes (BMI, LBM, Bfat) and prints one JSON line. The draws
are relabelled before they are diagnosed, so the baseline loses nothing to label switching.
"""

import json
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph

table = pd.read_csv(Path(__file__).parents[1] / "bayesmix" / "datasets" / "ais.csv")[["BMI", "LBM", "Bfat"]]
Y = ((table - table.mean()) / table.std()).to_numpy()
(N, P), K = Y.shape, 2


def components():
    loc = pm.Normal("loc", 0, 2, shape=(K, P))
    skew = pm.Normal("skew", 0, 2, shape=(K, P))
    sd = pm.HalfNormal.dist(1)
    chols = [pm.LKJCholeskyCov(f"chol{k}", n=P, eta=2, sd_dist=sd, store_in_trace=False)[0] for k in range(K)]
    return [(loc[k], skew[k], chols[k]) for k in range(K)]


def whiten(chol, x):
    return pt.linalg.solve_triangular(chol, x, lower=True)


def log_det(chol):
    return pt.log(pt.diag(chol)).sum()


def skew_t():
    df = pm.Gamma("df", 2, 0.1, shape=K)
    for k, (loc, skew, chol) in enumerate(components()):
        z, a, nu = whiten(chol, (Y - loc).T), whiten(chol, skew), df[k]
        s, b = 1 + a @ a, a @ z
        d = (z**2).sum(0) - b**2 / s
        constant = pt.gammaln((nu + P) / 2) - pt.gammaln(nu / 2) - P / 2 * pt.log(nu * np.pi)
        log_t = constant - log_det(chol) - pt.log(s) / 2 - (nu + P) / 2 * pt.log1p(d / nu)
        x = b * pt.sqrt((nu + P) / (nu + d) / s)
        yield np.log(2) + log_t + pm.logcdf(pm.StudentT.dist(nu=nu + P, mu=0, sigma=1), x)


def log_bessel_k(order, x):
    """PyTensor has no gradient in the order, so that one is a central difference."""

    def value(v, z):
        return pt.log(pt.kve(v, z)) - z

    def pullback(inputs, outputs, cotangents):
        (v, z), (g,) = inputs, cotangents
        by_order = (value(v + 1e-4, z) - value(v - 1e-4, z)) / 2e-4
        return [(g * by_order).sum(), g * (v / z - pt.exp(value(v + 1, z) - outputs[0]))]

    v, z = order.type(), x.type()
    return OpFromGraph([v, z], [value(v, z)], pullback=pullback, inline=False)(order, x)


def gh():
    omega = pm.LogNormal("concentration", 0.5, 1, shape=K)
    index = pm.Normal("index", 0, 2, shape=K)
    for k, (loc, skew, chol) in enumerate(components()):
        z, a = whiten(chol, (Y - loc).T), whiten(chol, skew)
        psi, chi, order = omega[k] + a @ a, omega[k] + (z**2).sum(0), index[k] - P / 2
        bessel = log_bessel_k(order, pt.sqrt(psi * chi)) - log_bessel_k(index[k], omega[k])
        yield order / 2 * pt.log(chi / psi) + bessel - P / 2 * np.log(2 * np.pi) - log_det(chol) + a @ z


def unrestricted_skew_t():
    """PyTensor has no multivariate t CDF, so the latent variables are sampled."""
    df = pm.Gamma("df", 2, 0.1, shape=K)
    u = pm.HalfNormal("u", 1, shape=(N, P))
    g = pm.HalfFlat("g", shape=N)  # its Gamma prior depends on the label, so it is inside the sum
    for k, (loc, skew, chol) in enumerate(components()):
        z = whiten(chol, (Y - loc - skew * u / pt.sqrt(g)[:, None]).T)
        log_normal = -g * (z**2).sum(0) / 2 + P / 2 * pt.log(g / (2 * np.pi)) - log_det(chol)
        yield log_normal + pm.logp(pm.Gamma.dist(df[k] / 2, df[k] / 2), g)


def relabel(posterior, names):
    """Put the lighter athletes first in every draw."""
    lean_mass = posterior["lean_mass"].to_numpy()
    swapped = lean_mass[..., 0] > lean_mass[..., 1]
    for name in names:
        values = posterior[name].to_numpy().copy()
        values[swapped] = values[swapped][:, ::-1]
        posterior[name] = posterior[name].copy(data=values)
    return posterior[names]


def main(family, seed="1", draws="1000"):
    densities = {"skew_t": skew_t, "gh": gh, "unrestricted_skew_t": unrestricted_skew_t}[family]
    start = time.process_time()
    with pm.Model() as model:
        weight = pm.Dirichlet("weight", np.full(K, 2.0))
        joint = pt.log(weight)[:, None] + pt.stack(list(densities()))
        pm.Potential("likelihood", pt.logsumexp(joint, axis=0).sum())
        membership = pt.special.softmax(joint, axis=0)
        pm.Deterministic("lean_mass", (membership * Y[:, 1]).sum(1) / membership.sum(1))
    compiled = nutpie.compile_pymc_model(model)
    ready = time.process_time()
    trace = nutpie.sample(compiled, chains=4, cores=1, draws=int(draws), seed=int(seed), progress_bar=False)
    sampling = time.process_time() - ready
    names = [v for v in ("weight", "loc", "skew", "df", "index", "concentration") if v in trace.posterior]
    posterior = relabel(trace.posterior.to_dataset(), names)
    ess = min(float(v.min()) for v in az.ess(posterior).values())
    r_hat = max(float(v.max()) for v in az.rhat(posterior).values())
    figures = {
        "compile_s": ready - start,
        "sampling_s": sampling,
        "min_ess": ess,
        "ess_per_s": ess / sampling,
        "r_hat": r_hat,
    }
    print(json.dumps({"family": family} | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])

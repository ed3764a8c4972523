"""Draws from the documented priors, and the evidence as the likelihood's mean over them."""

from dataclasses import replace

import numpy as np
from scipy import special

import bayesmix as bm
from bayesmix._utils.arrays import diagonal
from bayesmix.schema.laws import Law
from bayesmix.structures.correlated import vine

DRAW = {
    bm.Normal: lambda rng, size, mu, sigma: rng.normal(mu, sigma, size),
    bm.StudentT: lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
    bm.LogNormal: lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
    bm.Gamma: lambda rng, size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
    bm.InverseGamma: lambda rng, size, alpha, beta: 1 / rng.gamma(alpha, 1 / beta, size),
    bm.Beta: lambda rng, size, alpha, beta: rng.beta(alpha, beta, size),
}


def parameters(law, size, rng):
    """A parameter that is a law has one value in each draw."""
    shared = (size[0],) + (1,) * (len(size) - 1)
    return {
        name: draw(given, shared, rng) if isinstance(given, Law) else np.array(given)
        for name, given in law.parameters.items()
    }


def draw(law, size, rng):
    return DRAW[type(law)](rng, size, **parameters(law, size, rng))


def wishart_root(df, size, p, rng):
    chi = np.sqrt(rng.chisquare(df - np.arange(p), (*size, p)))
    return np.tril(rng.normal(size=(*size, p, p)), -1) + chi[..., None] * np.eye(p)


def pooled_spreads(law, count, components, p, rng):
    given = parameters(law, (count, 1, 1), rng)
    shape = given["volume_strength"] * p / 2
    given["volume"] = rng.gamma(shape, 1 / shape, (count, components, 1))
    df = p - 1 + given["strength"] * np.ones((count, 1, 1))
    shared = np.sqrt(given["variance"] * np.ones(p) / (p + 1))[:, None] * wishart_root(
        p + 1, (count, 1), p, rng
    )
    root = wishart_root(df, (count, components), p, rng) + 1e-7 * np.eye(p)
    half = shared @ np.linalg.inv(root).mT
    return (df * given["volume"])[..., None] * half @ half.mT


def prior_values(priors, components, p, count, rng):
    """A batch of the variables of a model with free matrices."""
    laws = priors.laws
    values = {"weight": rng.dirichlet(np.full(components, priors.weight.a), count)}
    sizes = {"noise": ()} | dict.fromkeys(["centre", "slant", "variance"], (components, p))
    for name in sorted(laws.keys() - {"n_components", "weight", "spread", "correlation"}):
        values[name] = draw(laws[name], (count, *sizes.get(name, (components,))), rng)
    if priors.spread:
        spread = pooled_spreads(priors.spread, count, components, p, rng)
        return values | {"variance": diagonal(spread), "vine": vine(spread)}
    shape = priors.correlation.eta + (p - 2 - np.tril_indices(p, -1)[1]) / 2
    return values | {"vine": rng.beta(shape, shape, (count, components, len(shape)))}


def mean_likelihood(fit, components, count, rng):
    """The log evidence of the fit's model with this many components, and its standard error."""
    problem = replace(fit.problem, n_components=components)
    terms = []
    for _ in range(count // 100_000):
        with np.errstate(all="ignore"):
            params = problem.space.to_params(prior_values(fit.priors, components, fit.table.p, 100_000, rng))
            terms.append(problem.likelihood.sums(fit.table.fitted, params).log_likelihood)
    terms = np.nan_to_num(np.concatenate(terms), nan=-np.inf, neginf=-np.inf)
    log_mean = special.logsumexp(terms) - np.log(len(terms))
    return log_mean, np.exp(terms - log_mean).std() / np.sqrt(len(terms))

"""The latent declarations, `models/`, and exact draws of the latent variables."""

import runpy
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pytensor.graph import graph_replace
from scipy import special, stats
from support import BY_NAME, having

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.families.conditional import draw_latents
from bayesmix.model.likelihood import Likelihood

MODELS = Path(__file__).parents[1] / "models"
SKEWED = [path.stem for path in sorted(MODELS.glob("*.py")) if path.stem in FAMILIES]


def grid(row):
    """Nodes and weights for W and U, at p = 2."""
    log_w = np.linspace(-7, 6, 48) if row.mixing(**row.shapes) else np.zeros(1)
    nodes, weights = np.polynomial.legendre.leggauss(18)
    half_normals = {"scalar": 1, "vector": 2, "matrix": 2}.get(row.shift, 0)
    axes = [(np.exp(log_w), np.exp(log_w) * (np.ptp(log_w) / 47 or 1))] + [
        (3 * nodes + 3, 3 * weights)
    ] * half_normals
    points, volumes = (np.stack(np.meshgrid(*part), axis=-1).reshape(-1, len(axes)) for part in zip(*axes))
    return points[:, 0], points[:, 1:], volumes.prod(axis=1)


@pytest.mark.parametrize(
    ("source", "family"),
    [("latent", "skew_t"), ("models", "skew_t")]
    + [
        pytest.param(source, family, marks=pytest.mark.slow)
        for source, names in (("latent", [row.name for row in having("latent=True")]), ("models", SKEWED))
        for family in names
        if family != "skew_t"
    ],
)
def test_integrating_over_the_latents_gives_the_kernel(source, family):
    """Each row of the table is the same point, at another node of the grid."""
    row, rng, point = BY_NAME[family], np.random.default_rng(0), np.array([0.7, -0.4])
    w, u, volume = grid(row)
    w, u, volume = (
        (np.concatenate([part] * 4) for part in (w, u, volume / 4)) if len(w) == 1 else (w, u, volume)
    )
    X = pd.DataFrame(rng.normal(size=(len(w), 2)))
    model = (
        runpy.run_path(MODELS / f"{family}.py")["build"](X, 2)
        if source == "models"
        else bm.Mixture(family, 2).to_pymc(X, latent=True)
    )
    params = row.mixture(2, 2, rng)
    params["scale"] += 2 * np.eye(2)
    given = {model[name]: pytensor.shared(value) for name, value in params.items()}

    def log_density(name, value, **latents):
        fixed = given | {model[latent]: pytensor.shared(nodes) for latent, nodes in latents.items()}
        return graph_replace(pm.logp(model[name], value), fixed, strict=False).eval(mode="FAST_COMPILE")

    latents = {"W": np.column_stack([w, w]), "U": u.sum(axis=1) if row.shift == "scalar" else u}
    latents = {name: value for name, value in latents.items() if name in model.named_vars}
    of_w = log_density("W", latents["W"]) if "W" in latents else np.zeros((1, 2))
    of_u = log_density("U", latents["U"]).reshape(len(w), -1).sum(axis=1) if "U" in latents else 0
    total = 0
    for k in range(2):  # the mixture is linear in its weights, and component k sees only its own W
        given[model["weight"]] = pytensor.shared(np.eye(2)[k] + 1e-30)
        joint = log_density("y", np.tile(point, (len(w), 1)), **latents) + of_w[:, k] + of_u
        total += params["weight"][k] * np.exp(special.logsumexp(joint, b=volume))
    assert np.log(total) == pytest.approx(
        Likelihood(FAMILIES[family].for_rows(len(X) / 2))
        .by_row(Rows(point[None]), take(params, None))[0]
        .item(),
        abs=1e-5,
    )


@pytest.mark.parametrize("point", [[0.5, -1, 2], [-4, 3, -3]])
@pytest.mark.parametrize("row", having("latent variables")[1:], ids=lambda row: row.name)
@pytest.mark.slow_but("^(?!extended)")
def test_conditional_draws_against_importance_sampling(row, point):
    rng, n, family = np.random.default_rng(0), 400_000, FAMILIES[row.name]
    component = row.component(3, rng)
    law = row.law(component)
    w = law.rvs((n, 1), random_state=rng) if law else np.ones((n, 1))
    u = np.abs(rng.normal(size=(n, {"scalar": 1, "vector": 3, "matrix": 2}.get(row.shift, 0))))
    if "threshold" in component:
        w, latent = row.latents(component, n, rng)
        u = latent / np.sqrt(w)
    latent = w if row.shift == "mixing" else np.sqrt(w) * u
    skew = component.get("skew")
    shift = 0 if skew is None else latent @ skew.T if row.shift == "matrix" else latent * skew
    standardised = (point - component["loc"] - shift) / np.sqrt(w)
    weight = special.softmax(
        stats.multivariate_normal(cov=component["scale"]).logpdf(standardised) - 1.5 * np.log(w[:, 0])
    )
    repeated = {name: np.broadcast_to(value, (20_000, *np.shape(value))) for name, value in component.items()}
    our_w, our_u, _ = draw_latents(family, np.tile(point, (20_000, 1)), np.zeros((20_000, 3)), repeated, rng)

    def features(w, u):
        return np.column_stack([np.log(w), np.log(w) ** 2, u, u**2, u.prod(axis=1) * np.log(w)])

    ours, theirs = features(our_w, our_u), features(w[:, 0], u)
    expected = weight @ theirs
    step = np.ptp(theirs, axis=0) / len(ours)  # a discrete W can be the same in every draw
    error = np.sqrt(np.maximum(stats.sem(ours), step) ** 2 + weight**2 @ (theirs - expected) ** 2)
    assert (np.abs(ours.mean(axis=0) - expected) <= 4.5 * error).all()


def test_latents_of_a_fit(posterior, ais):
    latents = posterior.latents(1000, seed=0)
    assert {name: value.dims for name, value in latents.items()} == dict.fromkeys(
        ["label", "W", "U"], ("draw", "observation")
    )
    np.testing.assert_allclose(latents["label"].mean("draw"), posterior.membership[:, 1], atol=0.08)
    assert latents["W"].median("draw").to_numpy().argmax() in np.argsort(posterior.score_samples(ais))[:3]
    point = bm.Mixture("unrestricted_skew_normal", 2).fit(ais, method="em", seed=0, n_starts=8)
    assert point.latents(3, seed=0)["U"].shape == (3, 202, 3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("family", ["t", "skew_t", "unrestricted_skew_t", "gh"])
def test_both_ways_of_sampling_agree(family, faithful):
    priors = bm.Priors(variance=bm.LogNormal([-1.5, 3.5], 0.7))
    model, X = bm.Mixture(family, 2, priors=priors), faithful[:24]
    marginal, latent = (
        model.fit(X, seed=0, latent=latent, draws=1000, target_accept=0.95, fallback=False).idata
        for latent in (False, True)
    )
    assert latent["posterior"]["W"].dims == ("chain", "draw", "observation", "component")
    for group, name in [
        ("log_likelihood", "y"),
        ("posterior", "weight"),
        ("posterior", "centre"),
        ("posterior", "variance"),
    ]:
        one, other = marginal[group][name], latent[group][name]
        difference = abs(one.mean(("chain", "draw")) - other.mean(("chain", "draw")))
        assert (difference < 4.5 * np.hypot(az.mcse(one), az.mcse(other))).all(), name


@pytest.mark.slow
def test_the_latent_model_draws(faithful):
    with bm.Mixture("gh", 2).to_pymc(faithful[:20], latent=True):
        prior = pm.sample_prior_predictive(10, random_seed=0)
    assert np.isfinite(prior["prior_predictive"]["y"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("family", SKEWED)
def test_each_model_runs_as_a_script(family):
    output = subprocess.run(
        [sys.executable, MODELS / f"{family}.py"], check=True, capture_output=True, text=True
    ).stdout
    assert "centre[1, waiting]" in output

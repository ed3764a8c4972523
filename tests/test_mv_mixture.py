"""The compiled mixture as a PyMC distribution."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from support import BY_NAME, ROWS, component_of, slope

import bayesmix as bm
from bayesmix.distributions import MvMixture

QUICK = "FAST_COMPILE"


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("row", ROWS, ids=BY_NAME)
@pytest.mark.slow_but("^(skew_t|gh)-")
def test_density_and_gradient(row, by_row):
    rng = np.random.default_rng(0)
    n = 37
    given = row.mixture(3, 2, rng)
    X = row.simulate_mixture(given, n, rng)[0]
    if by_row:
        given |= {"weight": rng.dirichlet(np.ones(3), n), "loc": rng.normal(size=(n, 3, 2))}
    inputs = {name: pt.tensor(name, shape=value.shape) for name, value in given.items()}
    normalised = inputs | {"weight": inputs["weight"] / inputs["weight"].sum(axis=-1, keepdims=True)}
    density = pm.logp(MvMixture.dist(row.name, **normalised), X)
    cotangent = rng.normal(size=n)
    outputs = [density, *pt.grad(density @ cotangent, list(inputs.values()))]
    function = pytensor.function(list(inputs.values()), outputs, mode=QUICK)
    found, *gradients = function(**given)

    loc = np.broadcast_to(given["loc"], (n, 3, 2))
    each = [
        bm.logpdf(row.name, X - loc[:, k], **component_of(given | {"loc": np.zeros((3, 2))}, k))
        for k in range(3)
    ]
    np.testing.assert_allclose(
        found, special.logsumexp(np.transpose(each), axis=1, b=given["weight"]), atol=1e-5
    )
    for name, gradient in zip(given, gradients):
        direction = rng.normal(size=gradient.shape) * (given[name] if name == "weight" else 1)
        direction = direction + direction.mT if name == "scale" else direction
        expected = slope(
            lambda value, name=name: function(**given | {name: value})[0] @ cotangent, given[name], direction
        )
        assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-5, abs=1e-5), name


@pytest.mark.parametrize("family", ["normal", "skew_t", "sal"])
def test_draws(family):
    rng, row = np.random.default_rng(1), BY_NAME[family]
    params = row.mixture(2, 2, rng)
    ours = pm.draw(MvMixture.dist(family, **params, size=20_000), random_seed=0, mode=QUICK)
    theirs = row.simulate_mixture(params, 20_000, rng)[0]
    assert stats.ks_2samp(ours.sum(axis=1), theirs.sum(axis=1)).pvalue > 1e-4
    label = np.arange(50) % 2
    by_row = {"weight": np.eye(2)[label], "loc": 1e3 * rng.normal(size=(50, 2, 2))}
    drawn = pm.draw(MvMixture.dist(family, **params | by_row), random_seed=0, mode=QUICK)
    np.testing.assert_allclose(drawn, by_row["loc"][np.arange(50), label], atol=50)


def test_missing_cells_are_integrated_out():
    X = np.array([[0.5, np.nan], [1, 2], [np.nan, np.nan]])
    with pm.Model() as model:
        MvMixture("y", "normal", weight=[0.3, 0.7], loc=[[0, 0], [2, 2]], scale=np.eye(2), observed=X)
    expected = [np.log(stats.norm.pdf(X[0, 0], [0, 2]) @ [0.3, 0.7]), 0]
    assert not model.free_RVs
    np.testing.assert_allclose(model.logp(sum=False)[0].eval(mode=QUICK)[[0, 2]], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"df": 4}, "takes the parameters weight, loc, scale"),
        ({"loc": np.zeros((5, 2))}, "K is 2"),
        ({"scale": np.tile(np.eye(2), (5, 2, 1, 1))}, "Only weight and loc may differ by row"),
        ({"loc": np.zeros((4, 2, 2))}, "loc has 4 rows, and 5"),
        ({"loc": np.zeros(2), "scale": np.eye(1)}, "For one column"),
        ({"weight": 0.5}, "weight must have the shape"),
        ({"observed": np.ones((5, 3))}, "observed rows have 3"),
    ],
)
def test_mistakes(changed, message):
    given = {"weight": [0.5, 0.5], "loc": np.zeros((2, 2)), "scale": np.eye(2), "observed": np.ones((5, 2))}
    with pm.Model(), pytest.raises(bm.InputError, match=message):
        MvMixture("y", "normal", **given | changed)

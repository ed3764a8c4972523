import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from scipy import special, stats
from support import BY_NAME, component_of, slope

import bayesmix as bm
from bayesmix import distributions as bd

CLASSES = {
    getattr(bd, name).rv_type.family.name: getattr(bd, name)
    for name in bd.__all__
    if name not in ("GeneralizedInverseGaussian", "MvMixture")
}
every_family = pytest.mark.parametrize("family", BY_NAME)
QUICK = "FAST_COMPILE"


@every_family
def test_density_and_gradient_with_batches_and_a_loc_for_each_row(family):
    rng = np.random.default_rng(0)
    given = BY_NAME[family].mixture(2, 3, rng) | {
        "loc": rng.normal(size=(5, 2, 3)),
        "value": rng.normal(size=(5, 1, 3)),
    }
    del given["weight"]
    inputs = {name: pt.tensor(name, shape=value.shape) for name, value in given.items()}
    density = pm.logp(
        CLASSES[family].dist(**{name: inputs[name] for name in given if name != "value"}), inputs["value"]
    )
    cotangent = rng.normal(size=(5, 2))
    function = pytensor.function(
        list(inputs.values()),
        [density, *pt.grad((density * cotangent).sum(), list(inputs.values()))],
        mode=QUICK,
    )
    found, *gradients = function(**given)
    for i, k in np.ndindex(5, 2):
        own = {name: value[k] for name, value in given.items() if name not in ("loc", "value")}
        assert found[i, k] == pytest.approx(
            bm.logpdf(family, given["value"][i], loc=given["loc"][i, k], **own)[0], abs=1e-7
        )
    for name, gradient in zip(given, gradients):
        direction = rng.normal(size=gradient.shape)
        direction = direction + direction.mT if name == "scale" else direction
        expected = slope(
            lambda value, name=name: (function(**given | {name: value})[0] * cotangent).sum(),
            given[name],
            direction,
        )
        assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-5, abs=1e-6)


@every_family
def test_draws_and_shapes(family):
    rng, row = np.random.default_rng(1), BY_NAME[family]
    component = row.component(2, rng)
    ours = pm.draw(CLASSES[family].dist(**component, size=20_000), random_seed=0, mode=QUICK)
    theirs = row.simulate(component, 20_000, rng)
    for direction in np.array([[1, 0], [1, 1], [1, -1]]):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-4
    assert pm.draw(CLASSES[family].dist(**component), mode=QUICK).shape == (2,)
    batch = pm.draw(CLASSES[family].dist(**component | {"loc": np.zeros((4, 2))}), mode=QUICK)
    assert len(np.unique(batch)) == 8
    with pm.Model(coords={"row": range(3), "feature": ["a", "b"]}):
        variable = CLASSES[family]("y", *component.values(), dims=("row", "feature"))
    start = support_point(variable).eval(mode=QUICK)
    assert start.shape == (3, 2)
    assert np.isfinite(bm.logpdf(family, start, **component)).all()


@every_family
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.slow_but("-skew_t$")
def test_inside_a_pymc_mixture(family, batched):
    rng = np.random.default_rng(2)
    params, X = BY_NAME[family].mixture(3, 2, rng), rng.normal(size=(7, 2))
    each = [component_of(params, k) for k in range(3)]
    parts = (
        CLASSES[family].dist(**component_of(params, slice(None)))
        if batched
        else [CLASSES[family].dist(**one) for one in each]
    )
    mixture = pm.Mixture.dist(params["weight"], parts, shape=(7, 2))
    expected = special.logsumexp(
        [bm.logpdf(family, X, **one) for one in each], axis=0, b=params["weight"][:, None]
    )
    np.testing.assert_allclose(pm.logp(mixture, X).eval(mode=QUICK), expected, atol=1e-7)
    assert pm.draw(mixture, mode=QUICK).shape == (7, 2)


def test_invalid_parameters_have_no_density():
    assert pm.logp(bd.MvSkewNormal.dist(0, [[1, 2], [2, 1]], 1), [0, 0]).eval(mode=QUICK) == -np.inf
    with pytest.raises(ValueError, match="df > 0"):
        pm.logp(bd.MvSkewT.dist(0, np.eye(2), 1, -1), [0, 0]).eval(mode=QUICK)
    with pytest.raises(bm.InputError, match="agree on the number"):
        bd.MvSkewNormal.dist([0, 0, 0], np.eye(2), 1)


def test_the_generalised_inverse_gaussian():
    parameters, values = pt.vector(shape=(3,)), np.array([0.01, 0.7, 30])
    density = pm.logp(bd.GeneralizedInverseGaussian.dist(*parameters), values)
    function = pytensor.function([parameters], [density, pt.grad(density.sum(), parameters)], mode=QUICK)

    def law(parameters):
        index, chi, psi = parameters
        return stats.geninvgauss(index, np.sqrt(chi * psi), scale=np.sqrt(chi / psi))

    point = np.array([-1.3, 2, 0.4])
    np.testing.assert_allclose(function(point)[0], law(point).logpdf(values))
    np.testing.assert_allclose(
        function(point)[1],
        [slope(lambda x: law(x).logpdf(values).sum(), point, axis) for axis in np.eye(3)],
        rtol=1e-6,
    )
    variable = bd.GeneralizedInverseGaussian.dist(*point, size=500)
    assert stats.kstest(pm.draw(variable, random_seed=0), law(point).cdf).pvalue > 1e-3
    assert pm.logp(variable, -1).eval(mode=QUICK).max() == -np.inf
    assert 0.1 < law(point).cdf(support_point(variable).eval(mode=QUICK)[0]) < 0.9


@pytest.mark.slow
def test_a_regression_samples():
    rng = np.random.default_rng(3)
    x, component = rng.normal(size=(300, 1)), BY_NAME["skew_t"].component(2, rng)
    y = x * [2, -1] + BY_NAME["skew_t"].simulate(component, 300, rng)
    with pm.Model():
        loc = pm.Normal("intercept", 0, 5, shape=2) + x * pm.Normal("slope", 0, 5, shape=2)
        bd.MvSkewT(
            "y", loc, component["scale"], pm.Normal("skew", 0, 3, shape=2), pm.Gamma("df", 2, 0.1), observed=y
        )
        idata = pm.sample(400, chains=2, random_seed=0, progressbar=False)
        assert pm.sample_posterior_predictive(idata, progressbar=False)["posterior_predictive"][
            "y"
        ].shape == (2, 400, 300, 2)
    np.testing.assert_allclose(idata["posterior"]["slope"].mean(("chain", "draw")), [2, -1], atol=0.25)


def test_a_value_of_another_width_is_refused():
    with pytest.raises(bm.InputError, match="last axis"):
        pm.logp(bd.MvSkewT.dist(0, np.eye(1), 1, 4), np.ones(5))
    scale = pt.matrix()
    with pytest.raises(ValueError, match="number of features"):
        pm.logp(bd.MvSkewT.dist(0, scale, 1, 4), np.ones(3)).eval({scale: np.eye(1)}, mode=QUICK)

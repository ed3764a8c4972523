"""Every family passes the same checks: a new one adds a row to `support.ROWS`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME, ROWS, component_of, slope

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.model.likelihood import Likelihood

REFERENCE = json.loads((Path(__file__).parent / "data" / "logpdf.json").read_text())
every_family = pytest.mark.parametrize("row", ROWS, ids=BY_NAME)


def test_the_table_is_complete():
    assert set(BY_NAME) == set(FAMILIES)


@pytest.mark.parametrize(
    "case",
    [case for case in REFERENCE if case["family"] in BY_NAME],
    ids=lambda case: f"{case['family']}-{len(case['params']['loc'])}",
)
def test_reference_densities(case):
    found = bm.logpdf(case["family"], case["points"], **case["params"])
    expected = np.array(case["logpdf"])
    if not case["family"].startswith("unrestricted"):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-8)
        return
    params = {
        name: np.array(value, dtype=float)[None, None]
        for name, value in (case["params"] | {"weight": 1}).items()
    }
    as_fitted = Likelihood(FAMILIES[case["family"]]).by_row(Rows(np.array(case["points"])), params)[0][0]
    allowed = np.where(expected > -40, 1e-6 if len(case["params"]["loc"]) <= 3 else 1e-2, 1e-3 * -expected)
    assert (np.abs([found, as_fitted] - expected) <= allowed).all()


@pytest.mark.parametrize("p", [1, 2, 7, 40])
@pytest.mark.parametrize("df", [0.3, 1, 4.5, 300])
def test_symmetric_families_against_scipy(p, df):
    rng = np.random.default_rng(p)
    component, points = BY_NAME["normal"].component(p, rng), rng.standard_cauchy((50, p))
    normal, t = stats.multivariate_normal(*component.values()), stats.multivariate_t(*component.values(), df)
    np.testing.assert_allclose(bm.logpdf("normal", points, **component), normal.logpdf(points), rtol=1e-11)
    np.testing.assert_allclose(bm.logpdf("t", points, **component, df=df), t.logpdf(points), rtol=1e-11)


def test_a_huge_df_gives_the_skew_normal():
    rng = np.random.default_rng(0)
    component, points = BY_NAME["skew_normal"].component(3, rng), 3 * rng.normal(size=(50, 3))
    limit = bm.logpdf("skew_normal", points, **component)
    np.testing.assert_allclose(bm.logpdf("skew_t", points, **component, df=1e14), limit, rtol=1e-9)


@every_family
@pytest.mark.parametrize("p", [1, 2, 3, 5])
def test_gradient_against_finite_differences(row, p):
    rng, family = np.random.default_rng(p), FAMILIES[row.name].for_rows(70)
    params = row.mixture(3, p, rng)
    values, row_weight = 1.5 * row.simulate_mixture(params, 70, rng)[0], rng.normal(size=70)
    sums = Likelihood(family).sums(Rows(values, row_weight), take(params, None))
    gradients = {
        "weight": sums.counts[0] / params["weight"],
        "loc": sums.grad_location[0, ..., 0],
        "scale": sums.grad_scale[0],
    }
    if row.shift:
        by_delta = sums.grad_location[0, ..., 1:]
        forms = {"matrix": by_delta, "vector": np.diagonal(by_delta, 0, 1, 2)}
        gradients["skew"] = forms.get(row.shift, by_delta[..., 0])
    gradients |= {name: sums.grad_shape[0, :, slot] for slot, name in enumerate(row.shapes)}
    assert set(gradients) == set(params)
    for name, gradient in gradients.items():
        direction = rng.normal(size=gradient.shape)
        direction = direction + direction.mT if name == "scale" else direction

        def total(value, name=name):
            return (
                Likelihood(family).by_row(Rows(values), take(params | {name: value}, None))[0][0] @ row_weight
            )

        assert slope(total, params[name], direction) == pytest.approx(
            (gradient * direction).sum(), rel=1e-6, abs=1e-6
        )


@every_family
def test_the_mixture_is_the_weighted_sum(row):
    rng = np.random.default_rng(1)
    params = row.mixture(3, 2, rng)
    values = 4 * rng.standard_t(2, size=(77, 2))
    joint = np.log(params["weight"])[:, None] + [
        bm.logpdf(row.name, values, **component_of(params, k)) for k in range(3)
    ]
    density, membership = Likelihood(FAMILIES[row.name].finer).by_row(Rows(values), take(params, None))
    np.testing.assert_allclose(density[0], special.logsumexp(joint, axis=0), rtol=1e-12)
    np.testing.assert_allclose(membership[0], special.softmax(joint, axis=0), atol=1e-12)


@every_family
def test_the_density_has_the_moments_of_the_definition(row):
    component = row.component(2, np.random.default_rng(2))
    grid = np.linspace(-6, 6, 900)
    points = component["loc"] + np.stack(np.meshgrid(np.sinh(grid), np.sinh(grid)), axis=-1).reshape(-1, 2)
    mass = np.exp(bm.logpdf(row.name, points, **component)) * np.outer(np.cosh(grid), np.cosh(grid)).ravel()
    mass *= (grid[1] - grid[0]) ** 2
    mean, covariance = row.moments(component)
    assert mass.sum() == pytest.approx(1, abs=2e-4)
    np.testing.assert_allclose(mass @ points, mean, atol=1e-3)
    np.testing.assert_allclose((points - mean).T * mass @ (points - mean), covariance, atol=2e-3)


@every_family
def test_draws_follow_the_definition_and_the_density(row):
    rng, n = np.random.default_rng(3), 40_000
    component = row.component(3, rng)
    repeated = {name: np.broadcast_to(value, (n, *np.shape(value))) for name, value in component.items()}
    ours, theirs = FAMILIES[row.name].draw(repeated, rng), row.simulate(component, n, rng)
    mean, covariance = row.moments(component)
    assert (np.abs(ours.mean(axis=0) - mean) < 4.5 * np.sqrt(np.diag(covariance) / n)).all()
    for direction in rng.normal(size=(3, 3)):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-4
    # Under the right density, the ratio of any narrower density to it has mean 1.
    ratio = np.exp(
        stats.multivariate_normal(mean, component["scale"] / 4).logpdf(ours)
        - bm.logpdf(row.name, ours, **component)
    )
    assert abs(ratio.mean() - 1) < 4.5 * stats.sem(ratio)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"df": None}, "finite"),
        ({"df": -1}, "df must be positive"),
        ({"index": 1}, "parameters of skew_t are"),
        ({"skew": [1, 2, 3]}, r"skew must have shape \(2,\)"),
        ({"scale": [[1, 2], [2, 1]]}, "positive definite"),
        ({"scale": [[1, 0.5], [0, 1]]}, "symmetric"),
    ],
)
def test_logpdf_names_a_bad_parameter(change, message):
    with pytest.raises(bm.InputError, match=message):
        bm.logpdf(
            "skew_t", [[0, 0]], **({"loc": [0, 0], "scale": np.eye(2), "skew": [1, 1], "df": 4} | change)
        )


@pytest.mark.parametrize("p", [2, 3, 4, 8, 10])
def test_the_unrestricted_density_at_loc_and_with_one_skew(p):
    """With one skew that is not 0, it is the restricted density."""
    rng = np.random.default_rng(p)
    component = BY_NAME["skew_t"].component(p, rng)
    component["skew"][1:] = 0
    points = component["loc"] + np.vstack([np.zeros(p), np.eye(p), 3 * rng.normal(size=(5, p))])
    expected = bm.logpdf("skew_t", points, **component)
    np.testing.assert_allclose(
        bm.logpdf("unrestricted_skew_t", points, **component), expected, atol=1e-6 if p <= 3 else 1e-3
    )


@pytest.mark.parametrize("p", range(2, 11))
@pytest.mark.parametrize("skew", [1, 4])
def test_the_stated_integration_error_holds(p, skew):
    """With equal skews and equal correlations, the density is a one-dimensional integral."""
    rng, precision = np.random.default_rng(p), np.eye(p) - 0.9 / p
    component = {"loc": np.zeros(p), "scale": np.linalg.inv(precision), "skew": np.full(p, float(skew))}
    X = BY_NAME["unrestricted_skew_normal"].simulate(component, 200, rng)
    given = np.linalg.inv(np.eye(p) + skew**2 * precision)
    shared, own = np.sqrt(given[0, 1]), np.sqrt(given[0, 0] - given[0, 1])
    factor = np.linspace(-12, 12, 2001)
    inner = stats.norm.logcdf(((skew * X @ precision @ given)[..., None] + shared * factor) / own).sum(axis=1)
    log_cdf = special.logsumexp(inner + stats.norm.logpdf(factor), axis=1) + np.log(factor[1] - factor[0])
    exact = (
        p * np.log(2)
        + stats.multivariate_normal(cov=component["scale"] + skew**2 * np.eye(p)).logpdf(X)
        + log_cdf
    )
    params = take(component | {"weight": np.ones(())}, (None, None))
    usual, finer = (
        Likelihood(family).by_row(Rows(X), params)[0][0]
        for family in (FAMILIES["unrestricted_skew_normal"], FAMILIES["unrestricted_skew_normal"].finer)
    )
    stated = Likelihood(FAMILIES["unrestricted_skew_normal"]).integration_error(
        Rows(X), (finer - usual).sum(), ((finer - usual) ** 2).sum()
    )
    assert abs((finer - exact).sum()) <= stated


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(bm.InputError, match=r"at most 10 columns.*skew_t"):
        bm.Mixture("unrestricted_skew_t").fit(np.random.default_rng(0).normal(size=(50, 11)))


def test_the_sal_density_is_infinite_at_loc():
    assert bm.logpdf("sal", [0, 0], loc=[0, 0], scale=np.eye(2), skew=[1, 1]) == np.inf
    assert bm.logpdf("sal", [0], loc=0, scale=2, skew=0) == pytest.approx(stats.laplace.logpdf(0))


@pytest.mark.parametrize("row", [row for row in ROWS if row.shift], ids=lambda row: row.name)
def test_a_scale_that_is_singular_to_rounding_error_has_no_density(row):
    params = row.mixture(1, 2, np.random.default_rng(0))
    params["scale"] *= 1e-16
    assert np.isnan(Likelihood(FAMILIES[row.name]).by_row(Rows(np.ones((1, 2))), take(params, None))[0]).all()
    with pytest.raises(bm.InputError, match="too near singular"):
        bm.logpdf(row.name, [1, 1], **component_of(params, 0))


@pytest.mark.parametrize("concentration", [0.4, 3, 80])
def test_nig_against_scipy(concentration):
    x, (sd, skew) = np.linspace(-9, 14, 30), (1.3, 0.7)
    delta, beta = sd * np.sqrt(concentration), skew / sd**2
    law = stats.norminvgauss(delta * np.hypot(np.sqrt(concentration) / sd, beta), delta * beta, 0.2, delta)
    found = bm.logpdf("nig", x, loc=0.2, scale=sd**2, skew=skew, concentration=concentration)
    np.testing.assert_allclose(found, law.logpdf(x), rtol=1e-9)


@pytest.mark.parametrize("power", [0.3, 1, 4])
def test_the_power_exponential_against_scipy(power):
    x, law = np.linspace(-3, 3, 31), stats.gennorm(2 * power, scale=1.5 * 2 ** (0.5 / power))
    np.testing.assert_allclose(
        bm.logpdf("power_exponential", x, loc=0, scale=2.25, power=power), law.logpdf(x)
    )


@pytest.mark.parametrize("df", [0.6, 2, 9, 900])
def test_the_gh_skew_t_without_skew_is_the_t(df):
    X, component = (
        np.random.default_rng(0).standard_t(2, (40, 3)),
        {"loc": np.zeros(3), "scale": np.eye(3), "df": df},
    )
    found = bm.logpdf("gh_skew_t", X, **component, skew=np.zeros(3))
    np.testing.assert_allclose(found, bm.logpdf("t", X, **component), rtol=1e-8)


@pytest.mark.parametrize("family", ["skew_t_normal", "power_exponential"])
def test_a_family_says_what_it_lacks(family, faithful):
    model, gapped = bm.Mixture(family), faithful.mask(faithful == 79)
    fit = model.fit(faithful, method="em", seed=0, n_starts=4)
    attempts = {
        lambda: model.fit(gapped): "missing cells",
        lambda: fit.predict(gapped): "missing cells",
        lambda: fit.impute(gapped): "missing cells",
        lambda: model.fit(faithful, latent=True): "latent=True",
        fit.latents: "latent variables",
    }
    for attempt, feature in attempts.items():
        with pytest.raises(bm.InputError, match=f"{family} does not support {feature}"):
            attempt()


@pytest.mark.parametrize("p", [4, 6, 10])
def test_the_usual_rule_is_accurate_for_a_nearly_singular_scale(p):
    """Where the skews differ, there is no formula. The finer rule is checked above."""
    family, rng = FAMILIES["unrestricted_skew_t"], np.random.default_rng(p)
    for _ in range(5):
        axes, sizes = np.linalg.qr(rng.normal(size=(p, p)))[0], np.exp(rng.normal(size=p) / 2)
        sizes[:2] *= 10 ** rng.uniform(-4, -1)
        scale = axes * sizes @ axes.T
        skew = np.sqrt(np.diag(scale)) * np.sinh(rng.normal(size=p)) / 0.6
        component = {"loc": np.zeros(p), "scale": scale, "skew": skew, "df": np.array(7.0)}
        rows = Rows(BY_NAME[family.name].simulate(component, 200, rng))
        params = take(component | {"weight": np.ones(())}, (None, None))
        error = Likelihood(family).pointwise(rows, params) - Likelihood(family.finer).pointwise(rows, params)
        assert np.abs(error).max() < 0.08
        assert abs(error.mean()) < 0.005

"""Every family passes the same checks: a new one adds a row to `support.ROWS`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME, ROWS, component_of, slope

import bayesmix as bm
from bayesmix import likelihood
from bayesmix.arrays import take
from bayesmix.families import FAMILIES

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
    np.testing.assert_allclose(found, case["logpdf"], rtol=1e-10, atol=1e-8)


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
@pytest.mark.parametrize("p", [1, 2, 3])
def test_gradient_against_finite_differences(row, p):
    rng, family = np.random.default_rng(p), FAMILIES[row.name]
    params = row.mixture(3, p, rng)
    values, row_weight = 1.5 * row.simulate_mixture(params, 70, rng)[0], rng.normal(size=70)
    sums = likelihood.sums(family, values, take(params, None), row_weight)
    gradients = {
        "weight": sums.counts[0] / params["weight"],
        "loc": sums.by_location[0, ..., 0],
        "scale": sums.by_scale[0],
    }
    if row.shift:
        by_delta = sums.by_location[0, ..., 1:]
        gradients["skew"] = by_delta[..., 0] if by_delta.shape[-1] == 1 else np.diagonal(by_delta, 0, 1, 2)
    gradients |= {name: sums.by_shape[0, :, slot] for slot, name in enumerate(row.shapes)}
    assert set(gradients) == set(params)
    for name, gradient in gradients.items():
        direction = rng.normal(size=gradient.shape)
        direction = direction + direction.mT if name == "scale" else direction

        def total(value, name=name):
            return likelihood.by_row(family, values, take(params | {name: value}, None))[0][0] @ row_weight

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
    density, membership = likelihood.by_row(FAMILIES[row.name], values, take(params, None))
    np.testing.assert_allclose(density[0], special.logsumexp(joint, axis=0), rtol=1e-12)
    np.testing.assert_allclose(membership[0], special.softmax(joint, axis=0), atol=1e-12)


@every_family
def test_the_density_has_the_moments_of_the_definition(row):
    component = row.component(2, np.random.default_rng(2))
    grid = np.linspace(-6, 6, 700)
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

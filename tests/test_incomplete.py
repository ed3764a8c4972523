"""Missing and censored cells."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import BY_NAME, errors, having, slope

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.families.conditional import draw_latents
from bayesmix.model.gate import GateWithNoise
from bayesmix.model.likelihood import Likelihood

every_family = pytest.mark.parametrize(
    "row", having("missing cells", "censored cells"), ids=lambda row: row.name
)
LIMITS = np.array([[-0.5, -np.inf, -np.inf], [np.inf, 1.0, np.inf]])
BOX = np.array([[-4.0] * 3, [4.0] * 3])


def cell_nodes(value, j):
    """Nodes and weights that integrate over what a cell may be."""
    grid = np.linspace(-3.2, 3.2, 161)
    if np.isnan(value):
        return np.sinh(2 * grid), 2 * np.cosh(2 * grid) * 0.04
    depth = np.exp(2 * np.sinh(grid))
    if value <= LIMITS[0, j] or value >= LIMITS[1, j]:
        return LIMITS[0, j] - depth if value <= LIMITS[0, j] else LIMITS[1, j] + depth, 2 * np.cosh(
            grid
        ) * depth * 0.04
    return np.array([value]), np.ones(1)


@every_family
@pytest.mark.parametrize(
    "point", [[0.3, np.nan, 1], [np.nan, np.nan, -1], [-1, 0.2, 1], [-0.5, 1, 0.4], [np.nan, 3, 0]], ids=str
)
@pytest.mark.slow_but("-(normal|skew_t|gh|unrestricted_skew_t)$")
def test_the_density_and_the_draws_against_integration(row, point):
    rng, family = np.random.default_rng(0), FAMILIES[row.name].for_rows(1e6)
    params = row.mixture(1, 3, rng)
    nodes, weights = (
        np.stack(np.meshgrid(*part), axis=-1).reshape(-1, 3)
        for part in zip(*map(cell_nodes, point, range(3)))
    )
    terms = Likelihood(family).by_row(Rows(nodes), take(params, None))[0][0] + np.log(weights).sum(axis=1)
    rows = Rows(np.array([point], dtype=float), limits=LIMITS)
    lattice = {"vector": 3, "matrix": 2}.get(row.shift, 1) + np.count_nonzero(rows.side) > 3
    assert Likelihood(family).by_row(rows, take(params, None))[0].item() == pytest.approx(
        special.logsumexp(terms), abs=1e-2 if lattice else 1e-4
    )

    many = take(params, np.zeros(4000, dtype=int))
    drawn = draw_latents(
        family, np.tile(np.clip(point, *LIMITS), (4000, 1)), np.tile(rows.side, (4000, 1)), many, rng
    ).rows
    expected = special.softmax(terms) @ np.arcsinh(nodes)
    assert (
        np.abs(np.arcsinh(drawn).mean(axis=0) - expected) <= 4.5 * stats.sem(np.arcsinh(drawn)) + 1e-9
    ).all()


@every_family
def test_the_gradient_with_every_kind_of_row(row):
    rng, family = np.random.default_rng(1), FAMILIES[row.name].for_rows(1e6)
    params = row.mixture(2, 3, rng) | {"noise": np.array(0.1)}
    values = row.simulate_mixture(
        {name: value for name, value in params.items() if name != "noise"}, 80, rng
    )[0]
    values[rng.random(values.shape) < 0.25] = np.nan
    rows = Rows(values, rng.random(80), rng.integers(-3, 2, 80).clip(-1), LIMITS, BOX)
    likelihood = Likelihood(family, GateWithNoise())
    batch = take(params, None)
    for name, found in likelihood.gradient(batch, likelihood.sums(rows, batch)).items():
        if name in params:
            direction = rng.normal(size=found.shape)
            direction = direction + direction.mT if name == "scale" else direction
            expected = slope(
                lambda value, name=name: likelihood.by_row(rows, batch | {name: value})[0][0] @ rows.weight,
                batch[name],
                direction,
            )
            assert (found * direction).sum() == pytest.approx(expected, rel=1e-3, abs=1e-3), name


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_missing_cells_and_an_empty_row(method, faithful):
    X = faithful.mask(np.random.default_rng(0).random(faithful.shape) < 0.15)
    empty = X.isna().all(axis=1).to_numpy()
    fit = bm.Mixture().fit(X, method=method, seed=0)
    assert empty.any()
    assert errors(fit.labels[~empty], (faithful["eruptions"] > 3)[~empty]) <= 6
    np.testing.assert_allclose(fit.membership[empty][0], fit.draws["weight"].mean(axis=0), atol=0.01)
    assert fit.bic == pytest.approx(fit.n_parameters * np.log((~empty).sum()) - 2 * fit.log_likelihood)
    if method == "nuts":
        assert list(fit.idata["log_likelihood"]["observation"]) == list(X.index[~empty])
    imputed, gaps = fit.impute(X), X.isna().to_numpy()
    assert imputed.filled.where(~gaps).equals(X)
    assert 0.8 < ((imputed.lower <= faithful) & (faithful <= imputed.upper)).to_numpy()[gaps].mean() < 0.98


def test_a_censored_normal_is_scipys():
    x = np.random.default_rng(0).normal(1, 2, 500)
    fit = bm.Mixture("normal", 1).fit(np.maximum(x, 0), method="em", seed=0)
    mean, sd = stats.norm.fit(stats.CensoredData.left_censored(np.maximum(x, 0), x <= 0))
    assert fit.limits == {0: (0, None)}
    assert (fit.params["loc"].item(), fit.params["scale"].item()) == pytest.approx((mean, sd**2), rel=1e-3)
    stated = bm.Mixture("normal", 1, limits=(0, None)).fit(x, method="em", seed=0)
    assert stated.log_likelihood == pytest.approx(fit.log_likelihood)
    with pytest.raises(bm.InputError, match="differ in their limits"):
        bm.bayes_factor(fit, bm.Mixture("normal", 1, limits=False).fit(np.maximum(x, 0), method="em", seed=0))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("fault", ["missing", "censored"])
def test_intervals_cover_the_truth(fault):
    row, covered = BY_NAME["skew_t"], []
    truth = {
        "weight": np.array([0.6, 0.4]),
        "loc": np.array([[0.0, 0], [8, -2]]),
        "scale": np.array([[[1, 0.3], [0.3, 1]]] * 2),
    }
    truth |= {"skew": np.array([[2.0, 1.5], [1.5, -2]]), "df": np.array([8.0, 8])}
    for seed in range(40):
        X = row.simulate_mixture(truth, 400, rng := np.random.default_rng(seed))[0]
        if fault == "missing":
            X[rng.random(X.shape) < 0.2] = np.nan
        else:
            X[:, 1] = np.minimum(X[:, 1], np.quantile(X[:, 1], 0.8))
        draws = bm.Mixture().fit(X, seed=seed, chains=2, draws=400, target_accept=0.85).draws
        ranks = np.concatenate([(draws[name] < value).mean(axis=0).ravel() for name, value in truth.items()])
        covered.append(np.abs(ranks - 0.5) < 0.45)
    print(fault, np.mean(covered), np.mean(covered, axis=0))
    assert 0.85 < np.mean(covered) < 0.96


@pytest.mark.parametrize(
    ("subject", "method", "seed"),
    [
        pytest.param(subject, method, seed, marks=pytest.mark.slow)
        for subject in ("09", "12")
        for method, seed in [*(("em", seed) for seed in range(10)), ("advi", 0), ("nuts", 0)]
    ],
)
def test_the_transplant_samples(subject, method, seed):
    cells = bm.datasets.load(f"hsct_subject{subject}")
    fit, gated = (
        bm.Mixture("skew_t", 4).fit(cells.drop(columns="label"), method=method, seed=seed),
        cells["label"] > 0,
    )
    score = bm.metrics.adjusted_rand(cells["label"][gated], fit.labels[gated])
    print(subject, method, seed, round(score, 4), fit.log_likelihood)
    assert score >= 0.978


@pytest.mark.parametrize("df", [0.5, 1.5, 3])
def test_many_censored_cells_under_a_heavy_tail(df):
    """Below its centre in every coordinate lies 2^-p of a spherical law."""
    params = {
        "weight": np.ones((1, 1)),
        "loc": np.zeros((1, 1, 5)),
        "scale": np.eye(5)[None, None],
        "df": np.full((1, 1), float(df)),
    }
    rows = Rows(np.zeros((1, 5)), limits=np.full((2, 5), [[0], [np.inf]]))
    for family in FAMILIES["t"], FAMILIES["t"].finer:
        assert Likelihood(family).by_row(rows, params)[0].item() == pytest.approx(-5 * np.log(2), abs=0.02)


def test_a_table_with_no_complete_row():
    X = np.random.default_rng(0).normal(size=(300, 3)) + 6 * (np.arange(300) < 100)[:, None]
    X[np.arange(300), np.arange(300) % 3] = np.nan
    assert errors(bm.Mixture("normal", 2).fit(X, method="em", seed=0).labels, np.arange(300) < 100) == 0


@pytest.mark.parametrize("family", ["t", "skew_t", "sal", "gh"])
@pytest.mark.slow_but("^t$")
def test_the_stated_error_of_censored_rows_holds(family):
    X = BY_NAME[family].simulate(BY_NAME[family].component(2, rng := np.random.default_rng(0)), 100, rng)
    limit = np.quantile(X[:, 0], 0.3)
    fit = bm.Mixture(family, 1, limits={0: (limit, None)}).fit(X, method="em", seed=0)

    def density(*row):
        return fit.problem.likelihood.pointwise(Rows(np.array([row])), fit.draws).item()

    exact = sum(
        density(x, y)
        if x > limit
        else np.log(
            integrate.quad(lambda x, y=y: np.exp(density(x, y)), -np.inf, limit, epsabs=0, epsrel=1e-11)[0]
        )
        for x, y in X
    )
    assert abs(fit.log_likelihood - exact) <= fit.log_likelihood_error < 1e-3 * (X[:, 0] <= limit).sum()

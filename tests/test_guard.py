"""SAL and variance-gamma fits are of the families as defined, and keep `loc` off the rows."""

import numpy as np
import pytest
from support import BY_NAME, component_of

import bayesmix as bm


def truth(family, p):
    scale = np.array([[1, 0.4], [0.4, 2]]) if p == 2 else 0.4 + np.diag(np.linspace(0.6, 1.6, p))
    shapes = {"concentration": np.array(1.3)} if family == "variance_gamma" else {}
    return {"loc": np.arange(1.0, p + 1), "scale": scale, "skew": np.resize([1.5, -1], p)} | shapes


exact_families = pytest.mark.parametrize("family", ["sal", "variance_gamma"])


@exact_families
@pytest.mark.parametrize("p", [2, 5])
def test_exact_data_give_their_parameters(family, p):
    X = BY_NAME[family].simulate(truth(family, p), 20_000, np.random.default_rng(0))
    fit = bm.Mixture(family, 1).fit(X, method="map", seed=0, fallback=False)
    for name, value in truth(family, p).items():
        assert (np.abs(fit.params[name][0] - value) < 3 * fit.standard_errors[name][0]).all(), name
    assert fit.log_likelihood > bm.logpdf(family, X, **truth(family, p)).sum() - 3
    exact = bm.logpdf(family, X, **component_of(fit.params, 0))
    assert np.median(np.abs(fit.score_samples(X) - exact)) < 0.002


@pytest.mark.parametrize("family", ["sal", "variance_gamma", "gh"])
@pytest.mark.parametrize(("n", "p"), [(60, 5), (200, 2), (200, 12), (5000, 5)])
def test_loc_does_not_lock_on_to_a_row(family, n, p):
    X = BY_NAME["sal"].simulate(truth("sal", p), n, np.random.default_rng(n + p))
    loc = bm.Mixture(family, 1).fit(X, method="em", seed=0).params["loc"][0]
    nearest, second = np.sort(np.linalg.norm(X - loc, axis=1))[:2]
    assert nearest > 0.1 * second


def test_gh_reaches_the_sal_that_it_contains():
    X = BY_NAME["sal"].simulate(truth("sal", 2), 20_000, np.random.default_rng(1))
    sal, gh = (bm.Mixture(family, 1).fit(X, method="em", seed=0) for family in ("sal", "gh"))
    assert gh.log_likelihood > sal.log_likelihood - 0.1
    assert gh.log_likelihood > bm.logpdf("sal", X, **truth("sal", 2)).sum() - 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@exact_families
@pytest.mark.parametrize(
    ("n", "p", "tables"), [(200, 2, 100), (200, 5, 40), (20_000, 2, 30), (20_000, 5, 10)]
)
def test_intervals_cover(family, n, p, tables):
    true, covered = truth(family, p), []
    for seed in range(tables):
        X = BY_NAME[family].simulate(true, n, np.random.default_rng(seed))
        draws = bm.Mixture(family, 1).fit(X, seed=seed, chains=2, draws=400, fallback=False).draws
        inside = {
            name: np.abs((draws[name][:, 0] < value).mean(axis=0) - 0.5) < 0.45
            for name, value in true.items()
        }
        inside["scale"] = inside["scale"][np.triu_indices(p)]
        covered.append(np.concatenate([np.ravel(each) for each in inside.values()]).mean())
    error = np.std(covered, ddof=1) / np.sqrt(tables)
    print(f"{family}, n = {n}, p = {p}: {np.mean(covered):.3f} +- {error:.3f}")
    assert abs(np.mean(covered) - 0.9) < 3 * error

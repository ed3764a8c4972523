import itertools
import tracemalloc
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME

import bayesmix as bm
from bayesmix._utils.arrays import evenly
from bayesmix.posterior.criteria import TermMoments, waic

unconverged = pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")


def test_waic_equals_that_of_the_r_package_loo():
    """The figures are from ``loo::waic``, version 2.5.1."""
    terms = np.loadtxt(Path(__file__).parent / "data" / "log_likelihood.txt")
    found = waic(TermMoments.of_row_blocks(np.array_split(terms, 3, axis=1)), np.ones(9))
    by_draws = waic(TermMoments.of_draw_blocks(np.array_split(terms, 4)), np.ones(9))
    np.testing.assert_allclose(by_draws.pointwise, found.pointwise)
    assert (found.elpd, found.se, found.p) == pytest.approx(
        (-21.2178863181, 2.6479104626, 1.3387223201), abs=1e-8
    )


def test_waic_is_close_to_loo(posterior):
    waic, loo = posterior.waic(), posterior.loo()
    assert waic.elpd == pytest.approx(loo.elpd, abs=1.5)
    assert waic.se == pytest.approx(loo.se, rel=0.05)
    assert waic.pointwise.shape == loo.pointwise.shape == (202,)
    assert loo.elpd == pytest.approx(az.loo(posterior.idata).elpd, abs=0.2)


@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
def test_waic_streams_over_the_rows():
    """Pareto k is not at issue here. It exceeds 0.7 on some seeds, though the ratios are nearly even."""
    X = np.random.default_rng(0).normal(size=(30_000, 1))
    fit = bm.Mixture("skew_t", 1).fit(
        BY_NAME["skew_t"].simulate(
            {"loc": [0], "scale": [[1]], "skew": 2, "df": 5}, len(X), np.random.default_rng(0)
        ),
        method="advi",
        seed=0,
    )
    tracemalloc.start()
    assert fit.waic().p == pytest.approx(4, abs=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * len(X) / 3


@pytest.mark.parametrize(
    ("components", "covariance", "published"),
    [(2, "EEE", -239.764), (3, "EEE", -226.803), (3, "VVV", -226.791)],
)
def test_the_evidence_of_the_galaxies(components, covariance, published):
    velocity = bm.datasets.load("galaxies").replace(26690, 26960) / 1000
    priors = bm.Priors(weight=bm.Dirichlet(1), centre=bm.Normal(20, 10), variance=bm.InverseGamma(3, 20))
    model = bm.Mixture("normal", components, covariance=covariance, priors=priors)
    evidence = model.fit(velocity, seed=0).log_evidence()
    print(evidence)
    assert evidence.reliable
    assert evidence.value == pytest.approx(published, abs=0.1)
    assert model.fit(velocity, method="map", seed=0).log_evidence().value == pytest.approx(published, abs=1)


def subset_evidences(family, x, priors, rng, count=300_000):
    """The evidence of every subset of the rows as one component, by averaging over its prior."""
    centre = priors.centre.mu[0] + priors.centre.sigma[0] * rng.standard_t(4, count)
    sd = np.sqrt(rng.lognormal(priors.variance.mu[0], priors.variance.sigma, count))
    slant = rng.normal(0, priors.slant.sigma, count) if family == "skew_normal" else np.zeros(count)
    skew, scale = sd * np.tanh(slant) / np.sqrt(1 - 2 / np.pi), sd / np.cosh(slant)
    density = stats.skewnorm.pdf(
        x[:, None], skew / scale, centre - np.sqrt(2 / np.pi) * skew, np.hypot(skew, scale)
    )

    def products(rows):
        return np.array(
            [
                rows[[bool(mask >> i & 1) for i in range(len(rows))]].prod(axis=0)
                for mask in range(2 ** len(rows))
            ]
        )

    return (products(density[7:]) @ products(density[:7]).T).ravel() / count


def exact_evidence(of_subset, n, components):
    """The sum over all labellings under Dirichlet(1) weights, as a subset convolution."""
    sizes = np.bitwise_count(np.arange(2**n)).astype(int)
    ranked = (of_subset * special.factorial(sizes)).astype(np.longdouble) * (
        sizes == np.arange(n + 1)[:, None]
    )
    for bit in range(n):
        view = ranked.reshape(n + 1, -1, 2, 2**bit)
        view[:, :, 1] += view[:, :, 0]
    power = ranked
    for _ in range(components - 1):
        power = np.array([(power[: size + 1] * ranked[size::-1]).sum(axis=0) for size in range(n + 1)])
    total = ((-1) ** (n - sizes) * power[n]).sum()
    return float(np.log(total)) + special.gammaln(components) - special.gammaln(n + components)


@unconverged
@pytest.mark.slow
@pytest.mark.parametrize("components", range(1, 5))
@pytest.mark.parametrize("family", ["normal", "skew_normal"])
def test_the_evidence_against_averaging_over_the_prior(family, components):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.5, 8), 2 + 0.6 * rng.exponential(size=7)])
    slant = {"slant": bm.Normal(0, 2)} if family == "skew_normal" else {}
    fit = bm.Mixture(family, components, priors=bm.Priors(correlation=bm.LKJ(1), **slant)).fit(x, seed=0)
    repeats = [exact_evidence(subset_evidences(family, x, fit.priors, rng), 15, components) for _ in range(4)]
    evidence, gap = fit.log_evidence(), fit.log_evidence().value - np.mean(repeats)
    print(family, components, evidence, np.mean(repeats), stats.sem(repeats), fit.diagnostics.figures)
    assert abs(gap) <= min(0.15, 3 * np.hypot(evidence.error, stats.sem(repeats)))


@pytest.mark.slow
def test_the_stated_error_is_the_spread_over_seeds(ais):
    values, errors = np.transpose(
        [(e.value, e.error) for e in (bm.Mixture().fit(ais, seed=seed).log_evidence() for seed in range(20))]
    )
    print(values.mean(), values.std(ddof=1), errors.mean(), errors.max())
    assert errors.max() <= 0.1
    assert 0.6 < values.std(ddof=1) / errors.mean() < 1.5


@pytest.mark.slow
def test_the_evidence_is_in_the_units_of_the_data(posterior, ais):
    scaled = bm.Mixture().fit(ais * [1000, 1, 1], seed=2).log_evidence()
    own = posterior.log_evidence()
    assert scaled.value + 202 * np.log(1000) == pytest.approx(
        own.value, abs=3.5 * np.hypot(own.error, scaled.error)
    )


@unconverged
def test_each_method_names_its_evidence(faithful):
    found = {
        method: bm.Mixture("normal", 2).fit(faithful, method=method, seed=0).log_evidence()
        for method in ("nuts", "advi", "map", "em")
    }
    assert [each.method.split()[0] for each in found.values()] == ["bridge", "importance", "Laplace", "BIC"]
    assert found["advi"].value == pytest.approx(found["nuts"].value, abs=0.05)
    assert not found["map"].reliable


@unconverged
def test_fifty_draws_are_refused(faithful):
    with pytest.raises(bm.FitError, match="at least 200 draws"):
        bm.Mixture().fit(faithful, seed=0, draws=50, chains=1).log_evidence()


@unconverged
@pytest.mark.parametrize("method", ["nuts", "advi"])
def test_two_known_modes_get_their_exact_weights(method):
    """Three heaps and two components of known width: the middle heap goes with one side or the other."""
    rng = np.random.default_rng(0)
    x = np.concatenate([centre + 0.05 * stats.zscore(rng.normal(size=5)) for centre in (-4, 0, 4.05)])
    priors = bm.Priors(centre=bm.Normal(0, 5), variance=bm.LogNormal(0, 1e-3))
    fit = bm.Mixture("normal", 2, priors=priors).fit(x, method=method, seed=0)
    first = np.array(list(itertools.product([0, 1], repeat=15)))
    log_mass = 0
    for member in first, 1 - first:
        count, total = member.sum(axis=1), member @ x
        log_mass += (
            special.gammaln(count + 1) + total**2 / (2 * (count + 1 / 25)) - np.log(1 + 25 * count) / 2
        )
    together = special.softmax(log_mass) @ (first[:, 0] == first[:, 7])
    print(together, [mode.probability for mode in fit.modes])
    assert len(fit.modes) == 2
    assert [mode.probability for mode in fit.modes] == pytest.approx([together, 1 - together], abs=0.02)
    assert fit.coclustering([0, 7])[0, 1] == pytest.approx(together, abs=0.02)
    assert fit.modes[0].labels[7] != fit.modes[1].labels[7]
    assert "RIVAL: modes[1] has probability" in str(fit)


def test_a_mode_without_mass_is_dropped():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(centre, 0.3, 40) for centre in (-3, 0, 7)])
    assert len(bm.Mixture("normal", 2).fit(x, seed=0).modes) == 1


@pytest.mark.slow
def test_the_bankrupt_firms_have_a_rival_clustering(unshipped):
    firms = unshipped("bankruptcy")
    fit = bm.Mixture("t", 2).fit(firms.iloc[:, :2], seed=0)
    _, membership = fit.problem.likelihood.by_row(fit.table.rows, evenly(fit.draws, 1000))
    wrong = np.array(
        [66 * bm.metrics.misclassification(firms["status"], each) for each in membership.argmax(1)]
    )
    assert np.median(wrong) < 6
    assert 0.05 < (wrong > 15).mean() < 0.4  # whether the sampler crosses to it, or takes it as another mode

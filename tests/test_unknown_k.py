"""``n_components="auto"``: is its posterior right?"""

import numpy as np
import pytest
from prior_draws import mean_likelihood, prior_values
from scipy import special, stats
from sklearn.datasets import load_iris
from support import BY_NAME
from test_criteria import exact_evidence, subset_evidences

import bayesmix as bm
from bayesmix._utils.arrays import take

slow = pytest.mark.slow
UP_TO_FOUR = bm.DiscreteUniform(1, 4)


def test_richardson_and_greens_galaxies():
    velocity = bm.datasets.load("galaxies").replace(26690, 26960) / 1000
    span = 25.107
    priors = bm.Priors(
        n_components=bm.DiscreteUniform(1, 30),
        weight=bm.Dirichlet(1),
        centre=bm.Normal(21.7255, span),
        variance=bm.InverseGamma(2, bm.Gamma(0.2, 10 / span**2)),
    )
    fit = bm.Mixture("normal", "auto", priors=priors).fit(velocity, seed=0)
    components = [0.064, 0.136, 0.188, 0.194, 0.156, 0.108, 0.067, 0.039]
    occupied = [0.075, 0.163, 0.227, 0.226, 0.157, 0.086, 0.040, 0.016]
    print(fit.count_table().loc[3:10])
    np.testing.assert_allclose(fit.n_components_posterior.loc[3:10], components, atol=0.02)
    np.testing.assert_allclose(fit.occupied_components().loc[3:10], occupied, atol=0.02)


def agrees(fit, log_evidences, errors):
    """Compare a fit under a uniform prior with evidences that were found in another way."""
    table = fit.count_table().iloc[-len(errors) :]
    expected = special.softmax(log_evidences)
    print(table, expected.round(3), np.round(errors, 3), fit.log_evidence(), special.logsumexp(log_evidences))
    assert np.max(errors) < 0.1  # or the comparison would show little
    allowed = 4 * np.hypot(table["n_components_error"], expected * np.max(errors))
    np.testing.assert_array_less(abs(table["n_components"] - expected), allowed)
    evidence = fit.log_evidence()
    mean = special.logsumexp(log_evidences) - np.log(len(errors))
    assert evidence.value == pytest.approx(mean, abs=4 * np.hypot(evidence.error, np.max(errors)))


@pytest.mark.parametrize("family", ["normal", pytest.param("skew_normal", marks=slow)])
@pytest.mark.slow
def test_against_the_sum_over_all_labellings(family):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.5, 8), 2 + 0.6 * rng.exponential(size=7)])
    slant = {"slant": bm.Normal(0, 2)} if family == "skew_normal" else {}
    priors = bm.Priors(n_components=UP_TO_FOUR, correlation=bm.LKJ(1), **slant)
    fit = bm.Mixture(family, "auto", priors=priors).fit(x, seed=0)
    subsets = [subset_evidences(family, x, fit.priors, rng) for _ in range(4)]
    repeats = [[exact_evidence(each, 15, k) for k in range(1, 5)] for each in subsets]
    agrees(fit, np.mean(repeats, axis=0), stats.sem(repeats))


def few_rows(n, p):
    rows = np.random.default_rng(1).normal(size=(n, p))
    rows[: n // 2, 0] += 3
    return rows


# In several columns, draws from the default prior of the spreads seldom come near all the rows.
WIDE = {"priors": bm.Priors(n_components=UP_TO_FOUR, spread=bm.PooledWishart(bm.LogNormal(2, 0.7), 3))}
# With most rows tied and no resolution, a weak hierarchy would let the posterior pile up at a spread of 0.
FIRM = {"priors": bm.Priors(n_components=UP_TO_FOUR, spread=bm.PooledWishart(6, 1))}
GAPPY = np.where(np.eye(7, 2, dtype=bool), np.nan, few_rows(7, 2))
CASES = {
    "normal": ("normal", few_rows(12, 1), {}, {}),
    "skew_t": ("skew_t", few_rows(10, 1), {}, {}),
    "two columns": ("normal", few_rows(7, 2), WIDE, {}),
    "three columns": ("skew_normal", few_rows(5, 3), WIDE, {}),
    "missing": ("t", GAPPY, WIDE, {}),
    "censored": ("skew_t", few_rows(7, 2).clip(None, 3), WIDE | {"limits": (None, 3)}, {}),
    "frequencies": ("normal", few_rows(7, 1), FIRM, {"weights": [1, 2, 1, 3, 1, 1, 2]}),
    "sampling weights": ("t", few_rows(8, 1), {}, {"weights": np.linspace(0.3, 1.8, 8)}),
    "labels": ("skew_normal", few_rows(10, 1), {}, {"labels": [0, 0, *[-1] * 7, 1]}),
    "noise": ("normal", few_rows(10, 1), {"noise": True}, {}),
    **{name: (name, few_rows(4, 2), WIDE, {}) for name in BY_NAME if name not in ("normal", "skew_t")},
}
QUICK = "normal", "skew_t", "two columns", "frequencies", "labels"


@pytest.mark.parametrize("case", [pytest.param(name, marks=[] if name in QUICK else slow) for name in CASES])
@pytest.mark.slow
def test_against_averaging_over_the_prior(case):
    family, X, settings, marks = CASES[case]
    model = bm.Mixture(
        family, "auto", resolution=False, **{"priors": bm.Priors(n_components=UP_TO_FOUR)} | settings
    )
    fit = model.fit(X, seed=0, **marks)
    rng = np.random.default_rng(0)
    counts = range(max(len(fit.table.classes), 1), 5)
    agrees(fit, *np.transpose([mean_likelihood(fit, k, 1_000_000, rng) for k in counts]))


@slow
@pytest.mark.parametrize("move", ["OVERLAPS", "RUNS", "GROWTHS", "SPLITS"])
def test_each_kind_of_jump_is_right_by_itself(move, monkeypatch):
    for other in {"OVERLAPS", "RUNS", "GROWTHS", "SPLITS"} - {move}:
        monkeypatch.setattr(f"bayesmix.inference.jump.chain.{other}", 0)
    fit = bm.Mixture("skew_t", "auto", resolution=False, **WIDE).fit(few_rows(7, 2), seed=0)
    rng = np.random.default_rng(0)
    agrees(fit, *np.transpose([mean_likelihood(fit, k, 1_000_000, rng) for k in range(1, 5)]))


@slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize("family", ["normal", "skew_t"])
def test_the_ranks_of_k_are_uniform(family):
    rng = np.random.default_rng(0)
    problem = bm.Mixture(family, 2).problem(bm.Mixture().table(rng.normal(size=(50, 2))))
    laws = problem.prior.priors.laws | {"spread": bm.PooledWishart(bm.LogNormal(2.4, 0.7), 0.2)}
    priors = bm.Priors(n_components=bm.Geometric(0.35), **laws)
    model = bm.Mixture(family, "auto", priors=priors, limits=False, resolution=False)
    ranks = []
    while len(ranks) < 300:
        k = int(rng.geometric(0.35))
        space = model.given(k).problem(problem.table).space
        X = BY_NAME[family].simulate_mixture(
            take(space.to_params(prior_values(priors, k, 2, 1, rng)), 0), 40, rng
        )[0]
        try:
            posterior = model.fit(X, seed=rng, chains=2, draws=200).n_components_posterior
        except bm.InputError:  # to refuse wild rows depends only on the data, and so biases no rank
            continue
        ranks.append(posterior.loc[: k - 1].sum() + rng.random() * posterior.get(k, 0))
    print(family, np.histogram(ranks, 10, (0, 1))[0], stats.kstest(ranks, "uniform").pvalue)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


@slow
@pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("table", "family", "counts"), [("ais", "skew_t", (2, 4)), ("pbc", "normal", (3, 5))]
)
def test_against_bridge_sampling_of_nuts_draws(table, family, counts, ais, unshipped):
    X = (
        ais
        if table == "ais"
        else np.log(unshipped("pbc")[["bili", "chol", "albumin", "copper", "alk.phos", "ast", "protime"]])
    )
    priors = bm.Priors(n_components=bm.DiscreteUniform(*counts))
    fit = bm.Mixture(family, "auto", priors=priors).fit(X, seed=0)
    alone = [
        bm.Mixture(family, k).fit(X, seed=0, draws=3000, target_accept=0.9).log_evidence()
        for k in range(counts[0], counts[1] + 1)
    ]
    print(*alone, sep="\n")
    expected = special.softmax([each.value for each in alone])
    found = fit.n_components_posterior.loc[counts[0] :]
    print(found, expected)
    np.testing.assert_allclose(found, expected, atol=0.1)


@slow
@pytest.mark.parametrize("table", ["iris", "crabs"])
def test_five_seeds_agree(table, unshipped):
    X = load_iris().data if table == "iris" else unshipped("crabs")[["FL", "RW", "CL", "CW", "BD"]]
    found = [bm.Mixture("skew_t", "auto").fit(X, seed=seed).n_components_posterior for seed in range(5)]
    table = np.array([each.reindex(range(1, 15), fill_value=0) for each in found])
    print(table.round(3))
    assert np.ptp(table, axis=0).max() < 0.05


@slow
def test_a_large_table():
    rng = np.random.default_rng(0)
    params = BY_NAME["skew_t"].mixture(3, 3, rng)
    params["loc"] = 12 * np.eye(3)
    X, labels = BY_NAME["skew_t"].simulate_mixture(params, 20_000, rng)
    fit = bm.Mixture("skew_t", "auto").fit(X, seed=0)
    assert fit.n_components_posterior[3] > 0.95
    assert bm.metrics.adjusted_rand(labels, fit.labels) > 0.9

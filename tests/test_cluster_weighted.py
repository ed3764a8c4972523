"""Cluster-weighted models, in which the covariates have a law too."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmix as bm
from bayesmix.inference.em import starts
from bayesmix.inference.em.objective import EMObjective

SLOPES = np.array([[1.0, 0.0, -1.0], [-2.0, 0.5, 0.0]])


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=n)
    x = 3 * label[:, None] + rng.normal(size=(n, 1)) + rng.normal(size=(n, 3)) * [1, 0.5, 2]
    y = np.vecdot(x, SLOPES[label]) + 0.5 * rng.normal(size=n)
    return pd.DataFrame({"a": x[:, 0], "y": y, "b": x[:, 1], "c": x[:, 2]})


@pytest.mark.parametrize(("covariance", "peer", "count"), [("VVV", -2633.319, 19), ("EEE", -2638.744, 16)])
def test_every_seed_reaches_flexcwm(unshipped, covariance, peer, count):
    X = unshipped("students")[["HEIGHT", "HEIGHT_F", "WEIGHT"]]
    model = bm.Mixture("normal", 2, covariance=covariance, responses="WEIGHT", limits=False, resolution=False)
    for seed in range(10):
        fit = model.fit(X, method="em", seed=seed)
        assert fit.log_likelihood > peer - 0.1
        assert fit.n_parameters == count


@pytest.mark.parametrize(
    ("covariance", "tied", "count"),
    [
        ("EII", False, 1),
        ("VVI", False, 6),
        ("EEE", True, 6),
        ("VVV", True, 12),
        ("VEV", False, 10),
        ("factor:CUU:1", False, 9),
    ],
)
def test_it_is_a_regression_times_the_covariates_law(covariance, tied, count):
    X = table()
    model = bm.Mixture("normal", 2, covariance=covariance, responses=["y"], tied_residual=tied)
    fit = model.fit(X, method="em", seed=0)
    assert fit.n_parameters == 1 + 2 * 4 + 2 * 3 + count + (1 if tied else 2)
    x = X[["a", "b", "c"]].to_numpy()
    design = np.column_stack([np.ones(len(X)), x])
    lines = fit.effects()["estimate"].to_numpy().reshape(2, 4)
    squares = (fit.membership * (X[["y"]].to_numpy() - design @ lines.T) ** 2).sum(axis=0)
    sizes = fit.membership.sum(axis=0)
    sds = np.sqrt(np.full(2, squares.sum() / len(X)) if tied else squares / sizes)
    terms = []
    for k, own in enumerate(np.sqrt(fit.membership.T)):
        np.testing.assert_allclose(
            lines[k], np.linalg.lstsq(design * own[:, None], X["y"] * own)[0], atol=1e-3
        )
        law = stats.multivariate_normal(
            fit.params["loc"][k, [0, 2, 3]], fit.params["scale"][k][np.ix_([0, 2, 3], [0, 2, 3])]
        )
        terms.append(
            np.log(fit.params["weight"][k])
            + law.logpdf(x)
            + stats.norm(design @ lines[k], sds[k]).logpdf(X["y"])
        )
    assert special.logsumexp(terms, axis=0).sum() == pytest.approx(fit.log_likelihood, abs=1e-3)


@pytest.mark.parametrize("covariance", ["VVI", "EVV", "VVE", "factor:UUC:1", "cholesky:EVA"])
@pytest.mark.parametrize("responses", [["y"], ["c", "y"]])
def test_ems_gradient(covariance, responses):
    model = bm.Mixture("skew_t", 2, covariance=covariance, responses=responses)
    problem = model.checked(model.table(table(100)))
    objective = EMObjective(problem, problem.table.fitted)
    position = objective.position(starts.fresh(problem, problem.table.fitted, 1, np.random.default_rng(0)))
    steps = 1e-6 * np.eye(position.size)
    slopes = (objective(position + steps).value - objective(position - steps).value) / 2e-6
    np.testing.assert_allclose(objective(position).gradient[0], slopes, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "covariance", "count"),
    [
        ("t", "EEE", 2),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("skew_t", "factor:CUU:1", 2),
                ("normal", "VEV", 2),
                ("normal", "VVI", 2),
                ("t", "VVV", "auto"),
            ]
        ),
    ],
)
def test_the_posterior_finds_the_slopes(family, covariance, count, tmp_path):
    fit = bm.Mixture(family, count, covariance=covariance, responses="y").fit(table(), seed=0)
    slopes = fit.effects().drop("Intercept", level="term")
    assert (np.abs(slopes["estimate"] - SLOPES.ravel()) < 3.5 * slopes["sd"]).all()
    assert slopes["sd"].max() < 0.15
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit.nc").effects(), fit.effects())


def test_select_chooses_the_covariates_structure():
    found = bm.select(
        table(),
        ["normal"],
        [1, 2],
        covariances=["VVI", "EEE", "VVV"],
        responses="y",
        method="em",
        criterion="bic",
        seed=0,
    )
    assert found.ranks.index[0] == "normal EEE K=2"


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"responses": "z"}, "no column 'z'"),
        ({"responses": list("abcy")}, "Every column"),
        ({"responses": 1.5}, "name of a column"),
        ({"tied_residual": True}, "needs responses"),
        ({"responses": "y", "covariance": "EDDD"}, "its own loc"),
        ({"responses": "y", "covariance": "subspace:ABQD:1"}, "Subspace"),
    ],
)
def test_bad_models(stated, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Mixture(**stated).fit(table(), method="em")

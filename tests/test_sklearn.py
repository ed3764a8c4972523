import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from bayesmix.sklearn import MixtureClassifier, MixtureClusterer

pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.errors.ConvergenceWarning")
QUICK = {"family": "t", "fit_options": {"n_starts": 2, "max_iter": 50}}
UNFITTABLE = {"check_sample_weight_equivalence_on_dense_data": "its table has more columns than rows"}


@parametrize_with_checks(
    [MixtureClusterer(**QUICK), MixtureClassifier(**QUICK)], expected_failed_checks=lambda _: UNFITTABLE
)
def test_the_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [MixtureClusterer(), MixtureClassifier()], ids=str)
def test_the_conventions_with_the_defaults(estimator):
    assert {result["status"] for result in check_estimator(estimator, expected_failed_checks=UNFITTABLE)} <= {
        "passed",
        "skipped",
        "xfail",
    }


def test_a_search_over_a_pipeline(faithful, ais, sex):
    clusterer = make_pipeline(StandardScaler(), MixtureClusterer(family="normal", random_state=0))
    search = GridSearchCV(
        clusterer, {"mixtureclusterer__n_components": [1, 2]}, cv=3, error_score="raise"
    ).fit(faithful)
    assert search.best_params_ == {"mixtureclusterer__n_components": 2}
    grid = {"family": ["normal", "t"], "covariance": ["EII", "VVV"]}
    search = GridSearchCV(MixtureClassifier(random_state=0), grid, cv=3, error_score="raise").fit(ais, sex)
    assert search.best_params_["covariance"] == "VVV"
    assert np.mean(search.predict(ais) == sex) > 0.95
    assert list(search.best_estimator_.fit_.summary().loc[0, "centre"].index) == list(ais)


@pytest.mark.parametrize("kind", [MixtureClusterer, MixtureClassifier])
def test_sample_weights_are_repeated_rows(kind, ais, sex):
    weights = np.random.default_rng(0).integers(0, 4, len(ais))
    rows = ais.index.repeat(weights)
    weighted = kind(family="t", random_state=0).fit(ais, sex, sample_weight=weights)
    repeated = kind(family="t", random_state=0).fit(ais.loc[rows], sex.loc[rows])
    np.testing.assert_allclose(weighted.predict_proba(ais), repeated.predict_proba(ais), atol=1e-3)

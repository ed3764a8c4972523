"""Estimators for scikit-learn's pipelines and searches. The `Fit` behind each is its `fit_`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmix._utils.arrays import Array
from bayesmix.data.convert import as_frame
from bayesmix.errors import InputError
from bayesmix.families import FAMILIES
from bayesmix.mixture import Mixture

CHECKS: dict[str, Any] = {"dtype": float, "ensure_all_finite": "allow-nan"}


def _has_kinds(X: Any) -> bool:
    """Tell whether a table has booleans, categories or text, which an array of floats would lose."""
    return hasattr(X, "columns") and any(dtype.kind not in "fiuc" for dtype in as_frame(X)[0].dtypes)


def _checks(X: Any) -> dict[str, Any]:
    return {"skip_check_array": True} if _has_kinds(X) else CHECKS


class _Estimator(BaseEstimator):
    family: str
    covariance: Any
    method: str
    random_state: Any
    model_options: dict[str, Any] | None
    fit_options: dict[str, Any] | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else None
        tags.input_tags.allow_nan = family is None or "missing cells" not in family.lacks
        return tags

    def _fit(self, X: Array, n_components: int, labels: Array | None, weights: Any, **settings: Any) -> None:
        model = Mixture(
            self.family, n_components, covariance=self.covariance, **settings, **self.model_options or {}
        )
        weights = None if weights is None else np.asarray(weights)  # scikit-learn matches by position
        seed = check_random_state(self.random_state).randint(2**31)
        unnamed = isinstance(X, np.ndarray) and hasattr(self, "feature_names_in_")
        table = pd.DataFrame(X, columns=self.feature_names_in_) if unnamed else X
        self.fit_ = model.fit(
            table,
            labels=labels,
            **{"method": self.method, "seed": seed, "weights": weights} | (self.fit_options or {}),
        )

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_checks(X))

    def score_samples(self, X: Any) -> Array:
        """Return each row's log density."""
        rows = self._rows(X)
        return self.fit_.score_samples(rows)


class MixtureClusterer(ClusterMixin, _Estimator):
    """`bayesmix.Mixture` as a clusterer. `model_options` go to that, and `fit_options` to its `fit`."""

    def __init__(
        self,
        n_components: int = 2,
        *,
        family: str = "skew_t",
        covariance: Any = "VVV",
        method: str = "em",
        random_state: Any = None,
        model_options: dict[str, Any] | None = None,
        fit_options: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance = covariance
        self.method = method
        self.random_state = random_state
        self.model_options = model_options
        self.fit_options = fit_options

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture. `sample_weight` is the `weights` of `Mixture.fit`."""
        self._fit(
            validate_data(self, X, ensure_min_samples=2, **_checks(X)), self.n_components, None, sample_weight
        )
        self.labels_ = self.fit_.labels
        return self

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.fit_.predict(rows)

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.fit_.predict_proba(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log density, which a search maximises."""
        return float(np.average(self.score_samples(X), weights=sample_weight))


class MixtureClassifier(ClassifierMixin, _Estimator):
    """Discriminant analysis, with `n_subcomponents` components for each class."""

    def __init__(
        self,
        n_subcomponents: int = 1,
        *,
        family: str = "skew_t",
        covariance: Any = "VVV",
        method: str = "em",
        random_state: Any = None,
        model_options: dict[str, Any] | None = None,
        fit_options: dict[str, Any] | None = None,
    ) -> None:
        self.n_subcomponents = n_subcomponents
        self.family = family
        self.covariance = covariance
        self.method = method
        self.random_state = random_state
        self.model_options = model_options
        self.fit_options = fit_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a mixture to the classes. `sample_weight` is the `weights` of `Mixture.fit`."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_checks(X))
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (weights := np.asarray(sample_weight, dtype=float)).shape == codes.shape:
            totals = np.bincount(codes, weights)
            if not totals.all():
                raise InputError(
                    f"The class {self.classes_[totals.argmin()]} has only weights of zero. Leave it out."
                )
        self._fit(X, len(self.classes_), codes, sample_weight, n_subcomponents=self.n_subcomponents)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the classes' probabilities, given that the row is not noise."""
        rows = self._rows(X)
        membership = self.fit_.predict_proba(rows)[:, : len(self.classes_)] + 1e-300
        return membership / membership.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

"""What users say of each row beside its values: its weight, its known class and its covariates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import check_flag, is_number
from bayesmix._utils.arrays import Array
from bayesmix._utils.display import first_row
from bayesmix.data.covariates import in_rows_of
from bayesmix.data.table import Table
from bayesmix.errors import InputError


def one_a_row(table: Table, given: Any, name: str) -> pd.Series:
    if np.ndim(given) != 1 or len(given) != table.n:
        raise InputError(
            f"{name} must have one entry for each of the {table.n} rows; it has the shape {np.shape(given)}."
        )
    given = in_rows_of(table, given, name)
    return pd.Series(np.asarray(given) if hasattr(given, "__array__") else list(given))


def with_supervision(table: Table, weights: Any, labels: Any) -> Table:
    """Attach checked weights, still on the user's scale, and labels."""
    if weights is not None:
        numbers = pd.to_numeric(one_a_row(table, weights, "weights"), errors="coerce")
        weight = numbers.to_numpy(float, na_value=np.nan, copy=True)
        if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
            raise InputError(
                f"weights must be finite numbers from 0; that of {first_row(table.index, bad)} is not."
            )
        table = replace(table, weight=weight)
    if labels is None:
        return table
    codes, classes = coded_labels(table, labels, "labels")
    return replace(table, label=codes if classes else None, classes=classes)


def coded_labels(table: Table, labels: Any, name: str) -> tuple[Array, tuple[Any, ...]]:
    """Return each row's place among the sorted classes, or -1 if it has none; and those classes."""
    known = one_a_row(table, labels, name)
    codes, classes = pd.factorize(known.mask(known.isin([-1, "-1", "", "nan"])), sort=True)
    if classes.dtype.kind in "fO" and all(is_number(each) and each == int(each) for each in classes):
        classes = classes.astype(int)
    return codes, tuple(classes.tolist())


def weight_totals(table: Table) -> Array:
    """Return the weights' sum, their sum of squares, and how many are not whole. These add over blocks."""
    weight = np.empty(0) if table.weight is None else table.weight[table.scored]
    return np.array([weight.sum(), weight @ weight, np.count_nonzero(weight % 1)])


def reweighted(table: Table, scale: float | None, label_weight: float | None) -> Table:
    """Multiply any sampling weights by `scale`, and share the emphasis between labelled rows and others."""
    weight = table.weight if table.weight is None or scale is None else table.weight * scale
    if label_weight is not None:
        labelled = np.zeros(table.n, dtype=bool) if table.label is None else table.label >= 0
        shares = np.where(labelled, label_weight, 1 - label_weight) / max(label_weight, 1 - label_weight)
        weight = shares if weight is None else weight * shares
    return replace(table, weight=weight, copies=table.weight if scale is None else None)


@dataclass(frozen=True, eq=False)
class Supervision:
    """The arguments of `Mixture.fit` that have these names."""

    weights: Any = None
    labels: Any = None
    label_weight: float | None = None
    sampling_weights: bool | None = None
    covariates: Any = None

    def __post_init__(self) -> None:
        if self.label_weight is not None:
            if self.labels is None:
                raise InputError("label_weight needs labels.")
            if not (is_number(self.label_weight) and 0 <= self.label_weight <= 1):
                raise InputError(f"label_weight must be from 0 to 1, not {self.label_weight!r}.")
        if self.sampling_weights is not None:
            check_flag("sampling_weights", self.sampling_weights)
        if self.sampling_weights and self.weights is None:
            raise InputError("sampling_weights=True needs weights.")

    def weight_scale(self, totals: Array) -> float | None:
        """Find what makes sampling weights add up to Kish's effective number of rows, from `weight_totals`.

        A weighted score then has the variance that the likelihood's curvature says it has.
        Frequencies get None.
        """
        total, squares, fractions = totals
        sampling = fractions > 0 if self.sampling_weights is None else self.sampling_weights
        return float(total / squares) if sampling and squares else None

    def applied_to(self, table: Table) -> Table:
        table = with_supervision(table, self.weights, self.labels)
        return reweighted(table, self.weight_scale(weight_totals(table)), self.label_weight)


UNSUPERVISED = Supervision()

"""The way from a table of covariates to a `Design`, which is learnt once and then serves any rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayesmix._utils.arrays import Array
from bayesmix._utils.display import first_row, quote
from bayesmix.data.design import Design, Target
from bayesmix.data.formulas import Encoder, Formula
from bayesmix.data.objects import as_numbers
from bayesmix.errors import InputError

MAX_TERMS = 200
MAX_SAMPLES = 2000
COLLINEAR = 1e-11  # the eigenvalue of the terms' correlations below which rounding error decides a slope
PLAIN_LEVELS = "string", "integer", "floating", "mixed-integer-float", "boolean"  # which a saved fit can hold


class Terms(NamedTuple):
    """What a model needs to know of one formula's terms."""

    labels: list[str]
    mean: Array
    unit: Array  # the sd, or half of the step where there are two values
    precision: Array  # the inverse of their covariance matrix
    between: Array  # (M, terms): their means in each sample, less `mean`; M is 0 without ``(1|sample)``
    of_sample: Array  # whether each is constant within every sample


def used_columns(formulas: Mapping[Target, Formula]) -> list[str]:
    names = [name for formula in formulas.values() for name in (*formula.columns, formula.sample) if name]
    return list(dict.fromkeys(names))


def sample_column(formulas: Mapping[Target, Formula]) -> str | None:
    return next((formula.sample for formula in formulas.values() if formula.sample), None)


def complete_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return these columns, if the table has each once and in full."""
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(
            f"The covariates lack the column {quote(absent)}. They have {quote(frame.columns, 30)}."
        )
    frame = frame[names]
    if frame.columns.has_duplicates:
        raise InputError(
            f"More than one covariate is named {quote(frame.columns[frame.columns.duplicated()])}."
        )
    for name, column in frame.items():
        if (missing := column.isna()).any():
            raise InputError(
                f"The covariate {name!r} is missing in {missing.sum()} row(s), first in "
                f"{first_row(frame.index, missing)}. Fill it in, or leave those rows out."
            )
    objects = [name for name in names if frame[name].dtype == object]
    return frame.assign(**{name: as_numbers(frame[name]) for name in objects})


def _levels(column: pd.Series) -> pd.Series:
    """Return a column as categories, in their own order if they have one and else sorted."""
    factor = column.astype("category").cat.remove_unused_categories()
    if infer_dtype(factor.cat.categories) not in PLAIN_LEVELS:
        factor = factor.cat.rename_categories(str)
    return factor.cat.as_ordered()  # or `formulae` would sort them again


def typed(frame: pd.DataFrame, sample: str | None) -> pd.DataFrame:
    """Make each covariate numbers or a factor."""
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind in "mMc" and name != sample:
            raise InputError(f"The covariate {name!r} holds {column.dtype}. Give it as numbers, or as text.")
        columns[name] = (
            column.astype(float) if column.dtype.kind in "fiub" and name != sample else _levels(column)
        )
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class Coding:
    formulas: Mapping[Target, Formula]
    frame: pd.DataFrame  # the fitted covariates, from `typed`
    frequency: Array  # of their rows; 0 for those that the likelihood has no term for

    def __reduce__(self) -> tuple[Any, ...]:
        return Coding, (self.formulas, self.frame, self.frequency)

    @property
    def sample(self) -> str | None:
        """The name of the column that says which sample a row is from."""
        return sample_column(self.formulas)

    @property
    def samples(self) -> pd.Index:
        return self.frame[self.sample].cat.categories if self.sample else pd.Index([])

    @cached_property
    def _encoders(self) -> dict[Target, Encoder]:
        for formula in self.formulas.values():
            for name in formula.columns:
                if self.frame[name].dtype == "category":
                    _check_count(name, len(self.frame[name].cat.categories), MAX_TERMS)
        return {target: Encoder(each, self.frame) for target, each in self.formulas.items() if each.columns}

    def _matrix(self, target: Target, frame: pd.DataFrame) -> Array:
        if target not in self._encoders:
            return np.empty((len(frame), 0))
        encoder = self._encoders[target]
        matrix = encoder(frame)
        if not (finite := np.isfinite(matrix)).all():
            term = encoder.labels[np.argmin(finite.all(axis=0))]
            raise InputError(
                f"The term {term!r} is not a finite number in {first_row(frame.index, ~finite.all(axis=1))}."
            )
        return matrix

    def _terms(self, target: Target) -> Terms:
        formula = self.formulas[target]
        matrix = self._matrix(target, self.frame)
        labels = self._encoders[target].labels if formula.columns else []
        if len(labels) > MAX_TERMS:
            raise InputError(f"{formula} has {len(labels)} terms, and the limit is {MAX_TERMS}.")
        share = self.frequency / self.frequency.sum()
        mean = share @ matrix
        centred = matrix - mean
        covariance = centred.T * share @ centred
        fitted = matrix[share > 0]
        low = fitted.min(axis=0)
        high = fitted.max(axis=0)
        sd = np.sqrt(np.diag(covariance))
        _check_independent(formula, np.array(labels), low == high, covariance)
        unit = np.where(((fitted == low) | (fitted == high)).all(axis=0), (high - low) / 2, sd)
        precision = np.linalg.inv(covariance / np.outer(sd, sd)) / np.outer(sd, sd)
        if not formula.sample:
            return Terms(labels, mean, unit, precision, centred[:0], np.zeros(len(labels), dtype=bool))
        by_sample = pd.DataFrame(centred).groupby(self.frame[formula.sample].cat.codes.to_numpy())
        constant = ((by_sample.max() - by_sample.min()).to_numpy() <= 1e-9 * sd).all(axis=0)
        return Terms(labels, mean, unit, precision, by_sample.mean().to_numpy(), constant)

    @cached_property
    def terms(self) -> dict[Target, Terms]:
        if self.sample:
            _check_count(self.sample, len(self.samples), MAX_SAMPLES)
        return {target: self._terms(target) for target in self.formulas}

    def _like_fitted(self, name: str, column: pd.Series) -> pd.Series:
        fitted = self.frame[name]
        if fitted.dtype != "category":
            if column.dtype.kind not in "fiub":
                raise InputError(
                    f"The covariate {name!r} was fitted as numbers, and now holds {column.dtype}."
                )
            return column.astype(float)
        factor = _levels(column)
        if len(unseen := factor.cat.categories.difference(fitted.cat.categories, sort=False)):
            hint = " For a new sample, use fit.fit_new_samples." if name == self.sample else ""
            raise InputError(
                f"The covariate {name!r} has the level {quote(unseen)}, which the fit has not seen. "
                f"Its levels are {quote(fitted.cat.categories)}.{hint}"
            )
        return factor.cat.set_categories(fitted.cat.categories)

    def new_samples(self, frame: pd.DataFrame) -> pd.Categorical:
        """Return the sample of each of any rows, whether or not it was fitted."""
        assert self.sample
        return _levels(complete_columns(frame, [self.sample])[self.sample]).array

    def design(self, frame: pd.DataFrame, by_sample: bool = True, targets: Iterable[Target] = ()) -> Design:
        """Code any rows for these targets, or else for all. If not `by_sample`, they are in a typical one."""
        sample = self.sample if by_sample else None
        targets = list(targets or self.formulas)
        _ = self.terms  # which checks them
        if frame is not self.frame:
            names = [name for target in targets for name in self.formulas[target].columns]
            frame = complete_columns(frame, list(dict.fromkeys([*names, *filter(None, [sample])])))
            frame = frame.assign(**{name: self._like_fitted(name, frame[name]) for name in frame})
        parts: dict[str, Array] = {
            target: np.ascontiguousarray(self._matrix(target, frame) - self.terms[target].mean)
            for target in targets
            if self.terms[target].labels
        }
        if "loc" in parts:
            parts["loc"] = np.column_stack([np.ones(len(frame)), parts["loc"]])
        if sample:
            parts["sample"] = frame[sample].cat.codes.to_numpy(float)
        return Design(**parts)


def _check_count(name: str, levels: int, most: int) -> None:
    if not 1 < levels <= most:
        raise InputError(f"The covariate {name!r} has {levels} level(s), and it must have from 2 to {most}.")


def _check_independent(formula: Formula, labels: Array, constant: Array, covariance: Array) -> None:
    if constant.any():
        raise InputError(f"In {formula}, the term {quote(labels[constant])} is constant. Leave it out.")
    sd = np.sqrt(np.diag(covariance))
    sizes, directions = np.linalg.eigh(covariance / np.outer(sd, sd))
    if (dependent := np.linalg.norm(directions[:, sizes < COLLINEAR], axis=1) > 1e-4).any():
        raise InputError(
            f"In {formula}, the terms {quote(labels[dependent])} are collinear: one is a weighted sum of the "
            "others. Leave one out."
        )

"""Formulas, which the library `formulae` reads and evaluates.

A formula may come from a saved fit, so it can call only the functions that are listed here.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError

OF_NUMPY = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
OF_FORMULAE = "I", "C", "S", "T", "poly", "bs", "cr", "cc", "center", "scale"
CONTRASTS = {"Treatment", "Sum"}
CALLABLE = {*OF_NUMPY, *(f"np.{name}" for name in OF_NUMPY), *OF_FORMULAE, *CONTRASTS}


@dataclass(frozen=True)
class Formula:
    setting: str  # the argument that stated it
    text: str
    columns: tuple[str, ...]  # those that its terms read
    sample: str | None  # the column of ``(1|sample)``

    def __str__(self) -> str:
        return f"{self.setting}={self.text!r}"


def _description(setting: str, text: str) -> Any:
    from formulae import model_description  # slow to import
    from formulae.scanner import Scanner

    try:
        tokens = Scanner(text).scan()
        description = model_description(text)
    except Exception as error:  # the parser has no one class of errors
        raise InputError(
            f"{setting}={text!r} is not a formula such as 'age + sex' ({error}). "
            "Put a name that has spaces or signs between backticks."
        ) from error
    for name, following in pairwise(tokens):
        if name.kind == "IDENTIFIER" and following.kind == "LEFT_PAREN" and name.lexeme not in CALLABLE:
            raise InputError(
                f"{setting} calls {name.lexeme}, and a formula can call only "
                f"{', '.join([*OF_NUMPY, *OF_FORMULAE])}. Make any other term a column of the covariates."
            )
    return description


def _contrasts(text: str) -> set[str]:
    """Find the names of contrasts that stand only as arguments, and so are no columns."""
    return {name for name in CONTRASTS if not re.search(rf"(^|[^,=\s])\s*\b{name}\b(?!\s*\()", text)}


def parsed(setting: str, text: Any) -> Formula:
    """Check a formula, without any data."""
    if not isinstance(text, str):
        raise InputError(f"{setting} must be text such as 'age + sex', not {text!r}.")
    return _parsed(setting, text.strip().removeprefix("~").strip())


@cache
def _parsed(setting: str, text: str) -> Formula:
    description = _description(setting, text)
    if description.response:
        raise InputError(f"{setting} takes only what follows the ~. The responses are the columns of X.")
    if "Intercept" not in [term.name for term in description.common_terms]:
        raise InputError(f"{setting} cannot drop the intercept, since each component has its own.")
    samples: list[str] = []
    for term in description.group_terms:
        plain = [type(part).__name__ for part in term.factor.components] == ["Variable"]
        if term.expr.name != "Intercept" or not plain or samples:
            raise InputError(f"{setting} has ({term.name}), and it takes one such term at most: (1|COLUMN).")
        samples.append(term.factor.name)
    names = {name for term in description.common_terms for name in term.var_names} - _contrasts(text) - {""}
    if "Intercept" in names:
        raise InputError(f"{setting} names a column Intercept, which is the model's own term. Rename it.")
    return Formula(setting, text, tuple(sorted(names)), samples[0] if samples else None)


class Encoder:
    """A formula's terms, with the levels, knots and bases that it has learnt from one table."""

    def __init__(self, formula: Formula, frame: pd.DataFrame) -> None:
        from formulae.environment import Environment
        from formulae.matrices import DesignMatrices

        self.formula = formula
        description = _description(formula.setting, formula.text)
        description.group_terms = []
        environment = Environment([OF_NUMPY | {"np": SimpleNamespace(**OF_NUMPY)}])
        self._common = self._checked(lambda: DesignMatrices(description, frame, environment).common)
        labels = [label for term in self._common.terms.values() for label in term.labels]
        if len(labels) != self._common.design_matrix.shape[1]:
            raise InputError(f"{formula} cannot be coded as it is written. Write a/b as a + a:b.")
        self.labels: list[str] = [label.replace(".0]", "]") for label in labels[1:]]
        # A contrast refuses rows that lack one of its levels, so these go with any others.
        own = frame[list(formula.columns)]
        firsts = [~own[name].duplicated().to_numpy() for name in own.select_dtypes("category")]
        self._every_level = own[np.any([np.arange(len(own)) == 0, *firsts], axis=0)]

    def _checked(self, work: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return work()
        except Exception as error:  # the library's terms have no one class of errors
            raise InputError(f"{self.formula} cannot be worked out from the covariates: {error}") from error

    def __call__(self, frame: pd.DataFrame) -> Array:
        """Return the terms (n, terms) of any rows, without the intercept."""
        if frame is self._common.data:
            return np.asarray(self._common.design_matrix[:, 1:], dtype=float)
        whole = pd.concat([frame[list(self.formula.columns)], self._every_level], ignore_index=True)
        common = self._checked(lambda: self._common.evaluate_new_data(whole))
        return np.asarray(common.design_matrix[: len(frame), 1:], dtype=float)

"""Rough fits of a mixture to some of the columns, and their scores."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmix._utils.arrays import Array, Params, concatenate, log_sum_exp, take
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.inference.em import starts
from bayesmix.inference.em.screening import rough_starts, screening_fit
from bayesmix.inference.em.search import FINALISTS, maximise
from bayesmix.inference.options import EMOptions
from bayesmix.kernels.linalg.dense import whitener
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.schema.algebra import eigen
from bayesmix.schema.scales import dense
from bayesmix.selection.columns.parts import Columns, Parts
from bayesmix.structures import find_structure

ROUGH = EMOptions(max_iter=60)  # what is left after so many steps is the crawl to a singular `scale`
FIRST_COUNTS = 4  # the least numbers of components, from which the search for that number sets out
SPARE_ROWS = 2.0 ** np.arange(13)  # that a shared matrix may be worth, from next to none to all


class Scored(NamedTuple):
    """The best model of some columns."""

    columns: Columns
    score: float  # an approximate log evidence
    model: Statement | None = None
    membership: Array = np.empty((0, 0))  # (K, n)


def gain_of_pooling(problem: Problem, params: Params) -> Array:
    """Return what each set's free matrices gain over their BIC if they are drawn about a shared one.

    BIC charges each component for a whole matrix, and so drops useful columns. Here each has the conjugate
    evidence of its rows under an inverse Wishart law, and only the shared matrix is charged for.
    """
    p = problem.table.p
    entries = p * (p + 1) / 2
    spreads = problem.family.spread(params).matrix
    counts = np.nan_to_num(params["weight"]) * problem.table.size
    white = whitener((params["weight"][..., None, None] * spreads).sum(axis=1, keepdims=True))
    ratios = eigen(white @ spreads @ white.mT)[0]
    df = p + SPARE_ROWS[:, None, None]
    evidence = special.multigammaln((df + counts) / 2, p) - special.multigammaln(df / 2, p)
    evidence += p * df / 2 * np.log(df)
    evidence -= (df + counts) / 2 * np.log(df[..., None] + counts[..., None] * ratios).sum(axis=-1)
    maximum = -counts / 2 * np.log(2 * np.e * ratios).sum(axis=-1)
    informed = (df * counts / (df + counts)).sum(axis=-1)  # the rows' worth that fix the shared matrix
    gains = (evidence - maximum).sum(axis=-1) - entries / 2 * np.log(informed)
    charged = problem.n_components * entries / 2 * math.log(problem.table.size)
    return log_sum_exp(gains) - math.log(len(gains)) + charged


def _for_columns(model: Statement, p: int) -> Statement:
    """Cut a model to so many continuous columns. Too few for its factors have a free matrix."""
    model = replace(model, n_skews=model.n_skews and min(model.n_skews, max(p, 1)))
    try:
        find_structure(model.covariance).check(p, int(model.n_components))
    except InputError:
        return replace(model, covariance="VVV")
    return model


def _from_partition(problem: Problem, membership: Array, rng: np.random.Generator) -> Params:
    labels = np.tile(membership.argmax(axis=0), (2 if problem.family.skewed else 1, 1))
    return starts.of_labels(problem, problem.table.fitted, labels, rng)


@dataclass(eq=False)
class Mixtures:
    """It remembers the best fit that it has met for each set of columns."""

    parts: Parts
    models: list[Statement]  # of which each set of columns gets the best; the cheapest comes first
    log_prior: dict[int, float]  # of each number of components
    pooled: bool  # whether free matrices are scored with `gain_of_pooling`
    rng: np.random.Generator
    best: dict[Columns, Scored] = field(default_factory=dict)
    tried: set[tuple[Columns, Columns | None, bool]] = field(default_factory=set)

    @np.errstate(all="ignore")
    def _fitted(
        self, model: Statement, table: Table, hints: list[Array], thorough: bool
    ) -> tuple[float, Array]:
        """Fit one model from some memberships, and from fresh starts unless there are several."""
        problem = model.checked(table)
        problem.degeneracy.check_enough_rows()
        given = [_from_partition(problem, each, self.rng) for each in hints]
        given += [rough_starts(problem, self.rng)] if len(given) < 2 else []
        given += (
            [take(maximise(problem, self.rng, EMOptions()).candidates, slice(FINALISTS))] if thorough else []
        )
        bonus = partial(gain_of_pooling, problem) if self.pooled and problem.structure.free else None
        found = screening_fit(problem, self.rng, ROUGH, concatenate(list(map(dense, given))), bonus)
        if found.degenerate:
            raise FitError("The fit is degenerate.")
        params = take(found.candidates, slice(1))
        (density,), (membership,) = problem.likelihood.by_row(table.fitted, params)
        score = problem.bic_score(density.sum()) + (bonus(params)[0] if bonus else 0)
        return score, membership[: problem.n_components]

    def _counts(self, near: Scored | None) -> list[int]:
        """List the numbers of components to try, which are next to a neighbour's."""
        if not (near and near.model):
            return list(self.log_prior)[:FIRST_COUNTS]
        return [count for count in self.log_prior if abs(count - int(near.model.n_components)) <= 1]

    def of(self, columns: Columns, near: Scored | None = None, thorough: bool = False) -> Scored:
        """Score some columns. The clusters of a `near` set are a start; `thorough` is EM's whole search."""
        if not columns:
            return Scored(columns, 0.0)
        best = self.best.get(columns, Scored(columns, -math.inf))
        if (attempt := (columns, near.columns if near and near.model else None, thorough)) in self.tried:
            return best
        self.tried.add(attempt)
        table = self.parts.table(columns)
        for count in self._counts(near):
            hints = [near.membership] if near and near.model and near.model.n_components == count else []
            for number, kind in enumerate(self.models if table.p else self.models[:1]):
                model = _for_columns(replace(kind, n_components=count), table.p)
                with suppress(FitError, InputError):  # too few rows for this model
                    score, membership = self._fitted(model, table, hints, thorough and not number)
                    hints = [*hints[:1], membership]
                    if score + self.log_prior[count] > best.score:
                        best = Scored(columns, score + self.log_prior[count], model, membership)
        self.best[columns] = best
        return best

"""The most probable set of relevant columns, and each column's probability from the sets next to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesmix._utils.arrays import Array
from bayesmix.selection.columns.candidates import Candidates
from bayesmix.selection.columns.contrasts import Contrasts
from bayesmix.selection.columns.mixtures import Scored
from bayesmix.selection.columns.parts import Columns

# A rival is fitted unless a regression on the memberships puts it this far behind, in log odds.
HOPELESS = -3.0
SHORTLIST = 3  # of the additions, and of the removals, that are fitted before the search takes a step
LONE_STARTS = 2  # columns with clusters of their own that the search starts from, or tries to add
MAX_STARTED = 30  # columns, up to which it also starts from all of them
CERTAIN = 700  # a log Bayes factor that stands for any larger one
STANDS_IN = 0.5  # the share of a column's variance that another must explain, to be tried in its place


@dataclass(frozen=True, eq=False)
class _Search:
    candidates: Candidates

    def log_prior(self, columns: Columns) -> float:
        """Every number of relevant columns is as likely, so that many columns of noise are no temptation."""
        return -math.log(math.comb(len(self.candidates.every), len(columns)))

    def _correction(self, one: Scored, other: Scored) -> float:
        contrasts = Contrasts(self.candidates.regressions, one)
        return sum(map(contrasts.correction, one.columns - other.columns)) if one.model else 0.0

    def log_odds(self, rival: Scored, current: Scored) -> float:
        prior = self.log_prior(rival.columns) - self.log_prior(current.columns)
        corrections = self._correction(rival, current) - self._correction(current, rival)
        return self.candidates.log_factor(rival, current) + corrections + prior

    @cached_property
    def alone(self) -> dict[int, float]:
        """The log Bayes factor of clusters in each column by itself, by the cheapest model."""
        mixtures = self.candidates.mixtures
        counts = dict(list(mixtures.log_prior.items())[:1])
        cheap = replace(mixtures, models=mixtures.models[:1], log_prior=counts, best={}, tried=set())
        nothing = mixtures.of(frozenset())
        return {
            j: self.candidates.log_factor(cheap.of(frozenset([j])), nothing) for j in self.candidates.every
        }

    def rough_odds(self, current: Scored) -> dict[int, float]:
        """Guess the log odds of toggling each column."""
        contrasts = Contrasts(self.candidates.regressions, current)
        odds = {}
        for j in sorted(self.candidates.every):
            factor = contrasts.rough_log_factor(j) if current.model else self.alone[j]
            prior = self.log_prior(current.columns ^ {j}) - self.log_prior(current.columns)
            odds[j] = prior + (-factor if j in current.columns else factor)
        return odds

    def _swaps(self, current: Scored) -> Iterator[Columns]:
        """Yield the sets in which a column takes the place of one that it all but repeats."""
        regressions = self.candidates.regressions
        least = -regressions.n / 2 * math.log(1 - STANDS_IN)
        for j in sorted(self.candidates.every - current.columns):
            with_all = regressions.linear_gain(j, current.columns)
            for i in sorted(current.columns):
                if with_all - regressions.linear_gain(j, current.columns - {i}) > least:
                    yield current.columns ^ {i, j}

    def _rivals(self, current: Scored, rough: dict[int, float]) -> Iterator[list[Columns]]:
        """Yield the likeliest neighbours, and then all that are not hopeless."""
        ranked = sorted(rough, key=rough.__getitem__, reverse=True)
        additions = [j for j in ranked if j not in current.columns and rough[j] > HOPELESS]
        removals = [j for j in ranked if j in current.columns]
        outside = sorted(self.candidates.every - current.columns, key=self.alone.__getitem__, reverse=True)
        lone = [j for j in outside[:LONE_STARTS] if self.alone[j] > HOPELESS]
        weak = [j for j in removals[:SHORTLIST] if rough[j] > HOPELESS]
        yield [current.columns ^ {j} for j in (*additions[:SHORTLIST], *weak)]
        yield [*(current.columns ^ {j} for j in (*additions, *lone, *removals)), *self._swaps(current)]

    def climb(self, current: Scored, peaks: list[Columns]) -> tuple[Scored, dict[Columns, float]]:
        """Move to better neighbours, until there is none or one of these peaks is met.

        Returns
        -------
        The last candidate, and its neighbours' log odds against it.
        """
        visited = set(peaks)
        odds: dict[Columns, float] = {}
        while current.columns not in visited:
            visited.add(current.columns)
            rough = self.rough_odds(current)
            odds = {current.columns ^ {j}: value for j, value in rough.items()}
            for sets in self._rivals(current, rough):
                rivals = {columns: self.candidates.mixtures.of(columns, current) for columns in sets}
                odds |= {columns: self.log_odds(rival, current) for columns, rival in rivals.items()}
                if better := [
                    each for each in rivals if odds[each] > 0 and (each in peaks or each not in visited)
                ]:
                    current = rivals[max(better, key=odds.__getitem__)]
                    break
        return current, odds

    def starts(self) -> Iterator[Scored]:
        mixtures = self.candidates.mixtures
        if len(self.candidates.every) <= MAX_STARTED:
            yield mixtures.of(self.candidates.every, thorough=True)
        for j in sorted(self.alone, key=self.alone.__getitem__, reverse=True)[:LONE_STARTS]:
            yield mixtures.of(frozenset([j]))
        pairs = ((i, j) for j in sorted(self.candidates.every) for i in range(j))
        regressions = self.candidates.regressions
        closest = max(pairs, key=lambda pair: regressions.linear_gain(pair[0], pair[1:]))
        yield mixtures.of(frozenset(closest))


def inclusion_probabilities(log_factors: Array) -> Array:
    """Sum over all sets of columns, as if their Bayes factors multiplied.

    The prior is that of a uniform rate at which columns are relevant. Given that rate they are independent.
    """
    rate, weight = special.roots_sh_legendre(len(log_factors) // 2 + 1)
    log_odds = special.logit(rate)[:, None] + np.clip(log_factors, -CERTAIN, CERTAIN)
    log_mass = np.log(weight) + len(log_factors) * np.log1p(-rate) + np.logaddexp(0, log_odds).sum(axis=1)
    return np.minimum(special.softmax(log_mass) @ special.expit(log_odds), 1)


def most_probable(candidates: Candidates) -> tuple[Scored, dict[int, float]]:
    """Return the columns that are more likely relevant than not, and each column's probability."""
    search = _Search(candidates)
    peaks: dict[Columns, tuple[Scored, dict[Columns, float]]] = {}
    for start in search.starts():
        if start.model:
            peak, odds = search.climb(start, list(peaks))
            peaks.setdefault(peak.columns, (peak, odds))
    best = candidates.mixtures.of(frozenset())
    for peak, _ in peaks.values():
        best = peak if search.log_odds(peak, best) > 0 else best
    best, odds = peaks.get(best.columns) or search.climb(best, [])
    odds |= {columns: search.log_odds(peak, best) for columns, (peak, _) in peaks.items()}
    log_factors = []
    for j in sorted(candidates.every):
        chosen = j in best.columns
        against = special.logsumexp([value for columns, value in odds.items() if (j in columns) != chosen])
        against -= search.log_prior(best.columns ^ {j}) - search.log_prior(best.columns)
        log_factors.append(-against if chosen else against)
    probabilities = dict(enumerate(inclusion_probabilities(np.array(log_factors)).tolist()))
    likely = frozenset(j for j, probability in probabilities.items() if probability > 0.5)
    median = best if likely == best.columns else candidates.mixtures.of(likely, best)
    return median if math.isfinite(median.score) else best, probabilities

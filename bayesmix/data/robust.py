"""What one column's values say about it: its centre, width, resolution and pile-ups."""

import math
import re
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array

MIN_LEVELS = 20  # in a column whose end levels may be limits
MIN_PILE = 5
MIN_PILE_SHARE = 0.002
PILE_RATIO = 2.5  # how much commoner than the levels beside it a limit must be
MAX_CODES = 9  # levels at each end of a column that may be codes
DETACHED = 2  # units between a pile-up and the other values, from which it is no limit of theirs
LONE_CODE = 10  # the same for a rare run of nines, or in a column of few levels


def is_nines(value: float) -> bool:
    """Tell whether this is one of the usual codes for a missing value: -9, 99, -999, 999.9 and so on."""
    size = abs(value)
    if size < 9 or math.ceil(math.log10(size)) - math.log10(size) > 0.05:  # most values, and far quicker
        return False
    return bool(re.fullmatch(r"-9|-?99+(\.9+)?", f"{value:.7g}"))


class Levels(NamedTuple):
    """A column's distinct values, in order, and how often each occurs."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, column: Array, frequency: Array | None) -> Levels:
        present = ~np.isnan(column)
        if frequency is None:
            (ordered := column[present]).sort()
            if (new := ordered[1:] != ordered[:-1]).all():
                return cls(ordered, np.broadcast_to(1, len(ordered)))
            first = np.flatnonzero(np.append(True, new))
            count = len(ordered)
            ordered = ordered[first]
            return cls(ordered, np.diff(first, append=count))
        values, which = np.unique(column[present], return_inverse=True)
        return cls(values, np.bincount(which, frequency[present]))

    def _reach(self, skipped: float) -> int | None:
        """Return levels that are sure to hold this many values."""
        return int(skipped) + 1 if self.counts.dtype.kind == "i" else None

    def _inner(self, skipped: float) -> tuple[float, float]:
        """Return the lowest and highest values that are left when this many are skipped at each end."""
        low, high = (
            int(np.searchsorted(np.cumsum(counts[: self._reach(skipped)]), skipped, side="right"))
            for counts in (self.counts, self.counts[::-1])
        )
        return self.values[min(low, len(self.values) - 1)], self.values[-1 - min(high, len(self.values) - 1)]

    @property
    def median(self) -> float:
        return sum(self._inner(self.counts.sum() / 2 * (1 - 1e-12))) / 2

    @property
    def unit(self) -> float:
        """The sd of a normal column, from the middle 90%: the middle half may be one tight cluster."""
        total = self.counts.sum()
        low, high = self._inner(np.ceil(0.05 * (total - 1)) if total >= len(self.counts) else 0.05 * total)
        if high > low:
            return (high - low) / 3.29
        distances = np.abs(self.values - self.median)
        return float(np.median(distances[distances > 0])) if distances.any() else 1.0

    @property
    def resolution(self) -> float:
        """The smallest gap, where ties show that the values are rounded; else 0."""
        return float(np.diff(self.values).min()) if len(self.values) > 1 and self.counts.max() > 1 else 0.0

    @property
    def _least_pile(self) -> float:
        return max(MIN_PILE, MIN_PILE_SHARE * self.counts.sum())

    def code(self, end: int) -> float | None:
        """Find a far-off value at the low (0) or high (-1) end: a lone pile-up, or a run of nines.

        The nines may have a few other codes beside them, as in 997, 998 and 999.
        """
        inwards = slice(None, None, 1 if end == 0 else -1)
        values = self.values[inwards]
        counts = self.counts[inwards]
        many = len(values) >= MIN_LEVELS
        for outer in range(1, min(MAX_CODES, len(values) - 2) + 1):
            nines = next((float(values[at]) for at in (outer - 1, 0) if is_nines(values[at])), None)
            count = counts[:outer].sum()
            piled_up = count >= MIN_PILE * outer and count >= self._least_pile
            if nines is None and not (piled_up and outer == 1 and (many or 2 * count < counts.sum())):
                continue
            inner = slice(outer, -MAX_CODES if many else None)
            unit = Levels(values[inner][inwards], counts[inner][inwards]).unit
            if (
                abs(values[outer] - values[outer - 1])
                > (DETACHED if piled_up and (many or nines) else LONE_CODE) * unit
            ):
                return nines or float(values[0])
        return None

    def piled_up(self, end: int) -> bool:
        """Tell whether the lowest (0) or the highest (-1) value is far too common to be a measurement."""
        if len(self.values) < MIN_LEVELS:
            return False
        count = self.counts[end]
        beside = self.counts[1:6] if end == 0 else self.counts[-6:-1]
        usual = beside.mean()
        least = self._least_pile
        return bool(count >= max(least, PILE_RATIO * usual, usual + 4 * np.sqrt(usual), 1.5 * beside.max()))


class Column(NamedTuple):
    """All that is kept of a column's levels, which can take twice its memory."""

    distinct: int
    commonest: float  # how often the commonest value occurs
    median: float = np.nan
    unit: float = np.nan
    resolution: float = 0.0
    ends: tuple[float, float] = (np.nan, np.nan)
    piled_up: tuple[bool, bool] = (False, False)
    codes: tuple[float | None, float | None] = (None, None)

    @classmethod
    def of(cls, column: Array, weight: Array | None, copies: Array | None) -> Column:
        """The centre and the width follow the rows' weights, and ties the numbers of their copies."""
        levels = Levels.of(column, weight)
        if not len(levels.values):
            return cls(0, 0)
        counted = levels if np.array_equal(weight, copies) else Levels.of(column, copies)  # type: ignore[arg-type]
        return cls(
            len(levels.values),
            counted.counts.max(),
            levels.median,
            levels.unit,
            counted.resolution,
            (levels.values[0], levels.values[-1]),
            (counted.piled_up(0), counted.piled_up(-1)),
            (counted.code(0), counted.code(-1)),
        )

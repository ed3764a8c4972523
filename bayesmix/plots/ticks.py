"""Ticks at round values in the user's units, as many as have room for their labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator

from bayesmix._utils.arrays import Array
from bayesmix.data.transforms import IDENTITY, Transform

# In units of the font's size: the width of a digit, the height of a label, and the gap between two labels.
DIGIT = 0.64
HEIGHT = 1.0
GAP = 0.9
MAX_BINS = 7
ENOUGH = 3  # ticks, short of which less round values are tried
MULTIPLES = (1,), (1, 3), (1, 2, 5)  # of the powers of ten, from the roundest
POWERS = 10.0 ** np.arange(20, -21, -1)


def _label(transform: Transform, place: float, _: Any) -> str:
    """Write a value in the user's units, with an exponent where it would have five zeros."""
    value = float(transform.inverse(np.array(place)))
    if value and not 1e-4 <= abs(value) < 1e5:
        digits, power = f"{value:.9e}".split("e")
        text = f"{float(digits):.10g}e{int(power)}"
    else:
        text = f"{value:z.10g}"
    return text.replace("-", "\N{MINUS SIGN}")


class Spaced(Locator):
    """It measures the axis each time that it is drawn, so the figure may be resized."""

    axis: Any

    def __init__(self, transform: Transform) -> None:
        self.transform = transform

    def _candidates(self, low: float, high: float) -> Iterator[Array]:
        """Yield sets of values in the user's units, each with those that are most wanted first."""
        transform = self.transform
        for multiples in MULTIPLES if transform != IDENTITY else ():
            sizes = np.outer(multiples, POWERS).ravel()
            if transform.domain[1] == 1:
                yield np.append(0.5, np.column_stack([sizes, 1 - sizes]))
            else:
                yield np.append(0, np.column_stack([sizes, -sizes]))
        ends = transform.inverse(np.array([low, high]))
        for bins in range(MAX_BINS, 0, -1):
            yield np.asarray(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*ends))

    def _with_room(self, places: Array, size_of_font: float) -> Array:
        """Keep each tick whose label clears those before it. The font's size is in the axis' units."""
        labels = self.axis.get_major_formatter().format_ticks(list(places))
        widths = [DIGIT * len(label) if self.axis.axis_name == "x" else HEIGHT for label in labels]
        reach = size_of_font * (np.array(widths) + GAP) / 2
        kept: list[int] = []
        for tick in range(len(places)):
            if (abs(places[kept] - places[tick]) >= reach[kept] + reach[tick]).all():
                kept.append(tick)
        return np.sort(places[kept])

    def __call__(self) -> Sequence[float]:
        axis = self.axis
        low, high = sorted(axis.get_view_interval())
        box = axis.axes.bbox
        points = 72 / axis.axes.figure.dpi * (box.width if axis.axis_name == "x" else box.height)
        size_of_font = axis.get_major_ticks(1)[0].label1.get_size() * (high - low) / max(points, 1)
        best = np.empty(0)
        for values in self._candidates(low, high):
            with np.errstate(all="ignore"):
                places = self.transform.forward(values)
            places = places[(low <= places) & (places <= high)]
            kept = self._with_room(places, size_of_font)
            if self.transform == IDENTITY and len(kept) < len(places):  # whose steps must stay even
                best = kept
            elif len(kept) >= ENOUGH or self.transform == IDENTITY:
                return kept.tolist()
            elif len(kept) > len(best):
                best = kept
        return best.tolist()


def space(axis: Axis, transform: Transform = IDENTITY) -> None:
    """Label an axis whose coordinate is a transform of the user's units."""
    axis.set_major_locator(Spaced(transform))
    if transform != IDENTITY:
        axis.set_major_formatter(FuncFormatter(partial(_label, transform)))

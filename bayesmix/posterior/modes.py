"""A posterior as modes over disjoint regions, each with its own draws and its own probability."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bayesmix._utils.arrays import Array, Params, batch_size, concatenate, evenly
from bayesmix.posterior.diagnostics import Diagnostics
from bayesmix.posterior.evidence import LogIntegral, combined

DOUBTFUL_MODE = 0.05  # the probability from which a rival can move a 90% interval, and so must converge too


class Mode(NamedTuple):
    """What an engine returns for each mode."""

    positions: Array  # (chains, draws, size)
    statistics: Params  # each (chains, draws); draws that are not from Markov chains have none
    diagnostics: Diagnostics
    mass: LogIntegral | None = None  # known already where there are several modes


def probabilities(modes: Sequence[Mode]) -> list[float]:
    return combined([mode.mass for mode in modes if mode.mass])[1].tolist() if len(modes) > 1 else [1.0]


def overall(diagnostics: Sequence[Diagnostics], shares: Sequence[float]) -> Diagnostics:
    """Return the first mode's diagnostics, with the first failure of each rival that matters."""
    elsewhere = tuple(
        f"In mode {number}: {problem}"
        for number, (rival, share) in enumerate(zip(diagnostics, shares))
        if number and share >= DOUBTFUL_MODE
        for problem in rival.problems[:1]
    )
    return replace(diagnostics[0], elsewhere=elsewhere)


def pooled(draws: Sequence[Params], shares: Sequence[float]) -> Params:
    """Return equally probable draws from all the modes, about as many as the first has."""
    if len(draws) == 1:
        return draws[0]
    total = batch_size(draws[0])
    return concatenate([evenly(own, max(round(total * share), 1)) for own, share in zip(draws, shares)])

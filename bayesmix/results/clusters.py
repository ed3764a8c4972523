"""Which components make up each cluster, and what the clusters are called."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import TINY, Array, Params, strided
from bayesmix._utils.display import quote
from bayesmix.errors import InputError
from bayesmix.model.problem import Problem

OVERLAP_ROWS = 20_000  # which give each overlap to 0.01


def joined(membership: Array, frequency: Array, count: int, n_apart: int = 0) -> Array:
    """Join the two clusters that overlap most, until `count` are left. Return each one's new number.

    The first `n_apart` never join one another.
    """
    together = membership.T * frequency @ membership
    size = frequency @ membership + TINY
    parts = np.eye(membership.shape[1])
    while len(parts) > count:
        # The share of the smaller one's rows that the other could have had.
        overlap = parts @ together @ parts.T / np.minimum.outer(parts @ size, parts @ size)
        overlap[:n_apart, :n_apart] = -1
        np.fill_diagonal(overlap, -1)
        i, j = sorted(np.unravel_index(overlap.argmax(), overlap.shape))
        parts[i] += parts[j]
        parts = np.delete(parts, j, axis=0)
    return parts.argmax(axis=0)


def owners(problem: Problem, draws: Params) -> Array:
    """Return the cluster of each component, and then that of each group outside them.

    With `n_subcomponents`, known classes have their own components, and the rest are joined by overlap.
    """
    span = problem.gate.n_subcomponents
    free = slice(problem.n_known, problem.n_components)
    owner = problem.gate.clusters(problem.n_components)
    if span > 1 and problem.n_known < problem.n_components:
        rows = strided(problem.table.fitted, OVERLAP_ROWS)
        membership = problem.likelihood.averaged(rows, draws)[1][:, free]
        owner[free] = problem.n_known // span + joined(
            membership, rows.frequency, membership.shape[1] // span
        )
    return owner


def merged(membership: Array, owner: Array, axis: int = -1) -> Array:
    """Return the clusters' memberships, from the components'."""
    if (owner == np.arange(len(owner))).all():
        return membership
    return np.moveaxis(np.moveaxis(membership, axis, -1) @ np.eye(owner.max() + 1)[owner], -1, axis)


def place_of(label: Any, labels: list[Any]) -> int:
    """Find a cluster by its label."""
    if not np.isscalar(label) or label not in labels:
        raise InputError(f"There is no cluster {label!r}. The clusters are {quote(labels, 30)}.")
    return labels.index(label)


def grouped(groups: Any, labels: list[Any]) -> Array:
    """Return each cluster's new number, from lists of the labels that are to be one cluster."""
    if not isinstance(groups, list | tuple) or not all(
        isinstance(each, list | tuple | set) for each in groups
    ):
        raise InputError(
            f"merge takes a number of clusters, or groups such as [[0, 2], [1, 3]]; not {groups!r}."
        )
    places = [[place_of(label, labels) for label in group] for group in groups if group]
    listed = [place for group in places for place in group]
    if len(set(listed)) < len(listed):
        raise InputError("A cluster can be in only one of the groups.")
    first = np.arange(len(labels))
    for group in places:
        first[group] = min(group)
    return np.unique(first, return_inverse=True)[1]


def joint_names(labels: list[Any], number: Array) -> tuple[Any, ...]:
    """Name each new cluster after its members."""
    members = ([label for label, own in zip(labels, number) if own == new] for new in range(number.max() + 1))
    return tuple(" + ".join(map(str, own)) if len(own) > 1 else own[0] for own in members)


def renamed(labels: list[Any], given: Any) -> tuple[Any, ...]:
    """Return the clusters' new labels, from a list of them or a dict by the old ones."""
    if isinstance(given, Mapping | pd.Series):
        names = list(labels)
        for old, new in given.items():
            names[place_of(old, labels)] = new
    elif isinstance(given, Iterable) and not isinstance(given, str | set):
        names = list(given)
    else:
        raise InputError(f"rename takes a list of names, or a dict such as {{0: 'low'}}; not {given!r}.")
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    if len(names) != len(labels):
        raise InputError(f"There are {len(labels)} clusters, and {len(names)} names.")
    if wrong := [name for name in names if not isinstance(name, str | int) or name == -1]:
        raise InputError(f"A name is text or a whole number, and -1 marks noise; not {quote(wrong)}.")
    if len(set(names)) < len(names):
        raise InputError("Two clusters would have one name. To join them, use merge.")
    return tuple(names)

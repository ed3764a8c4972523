"""A fit as a table of figures and as text."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params
from bayesmix._utils.display import quote
from bayesmix.data.kinds import DISCRETE
from bayesmix.model.fixed import fixed_text
from bayesmix.model.inputs import coords
from bayesmix.model.problem import Problem
from bayesmix.results.figures import Interval, in_given_order, number_form
from bayesmix.results.labels import DOUBTFUL
from bayesmix.schema.parameters import BY_FEATURE, OF_ITEMS, without_effects

SHARED = "shared"  # in place of the component, for a variable that belongs to none
MAX_PRINTED_COLUMNS = 8
MAX_PRINTED_SLOPES = 12
MAX_PRINTED_ITEMS = 24


def _entries(problem: Problem, draws: Params) -> Iterator[tuple[str, str, Array]]:
    """Yield each quantity's name, its feature if it has one, and its draws (S, K)."""
    family = problem.family
    columns = problem.table.fitted_names
    named = coords(problem)
    derived = {"centre": family.centre(draws), "width": np.sqrt(family.spread(draws).diagonal)}
    for name, value in ({"weight": draws["weight"]} | derived | without_effects(draws)).items():
        dims = family.dims_of(name)
        if name in OF_ITEMS:
            labels = itertools.product(*(named[dim] for dim in dims[1:]))
            yield from (
                (name, ":".join(map(str, own)), column.T)
                for own, column in zip(labels, value.reshape(*value.shape[:2], -1).T)
            )
        elif "component" not in dims:  # listed with every component
            for number, share in enumerate(value.reshape(len(value), -1).T):
                feature = str(number) if dims else ""
                yield name, feature, np.repeat(share[:, None], problem.n_components, axis=1)
        elif len(dims) == 1:
            yield name, "", value
        elif dims == BY_FEATURE:
            yield from ((name, column, value[..., j]) for j, column in enumerate(columns))
        elif dims[-1] in ("factor", "direction"):
            cells = np.ndindex(value.shape[2:])
            yield from ((name, f"{columns[i]}:{j}", value[..., i, j]) for i, j in cells)
        elif "uniqueness" not in draws:
            pairs = zip(*np.triu_indices(len(columns)))
            yield from ((name, f"{columns[i]}:{columns[j]}", value[..., i, j]) for i, j in pairs)
    for predictor in problem.space.predictors:
        for number, term in enumerate(predictor.terms.labels):
            name = predictor.name("slope")
            slope = draws[name][:, :, number]
            if predictor.target == "weight":
                yield name, term, slope
            else:
                moved = columns if predictor.target == "loc" else named["item"]
                yield from ((name, f"{column} ~ {term}", slope[..., j]) for j, column in enumerate(moved))


def quantities(problem: Problem, draws: Params, variables: Params) -> tuple[pd.MultiIndex, Array]:
    """List what a summary has, with its values (S, quantities). Any hyperparameters are among `variables`."""
    entries = list(_entries(problem, draws))
    keys: list[tuple[int | str, str, str]] = [
        (k, name, feature) for k in range(problem.n_components) for name, feature, _ in entries
    ]
    columns = [np.stack([value for *_, value in entries], axis=-1).reshape(-1, len(keys))]
    for name, dims, *_ in problem.prior.shared if variables else ():
        keys += [(SHARED, name, str(feature)) for feature in (coords(problem)[dims[0]] if dims else [""])]
        columns.append(variables[name].reshape(len(columns[0]), -1))
    return in_given_order(keys, ["component", "parameter", "feature"]), np.hstack(columns)


def cell(draws: Array, precision: float) -> str:
    """Return a median, and its 90% interval if there are draws, to about a hundredth of `precision`."""
    figures = np.quantile(draws, [0.5, 0.05, 0.95] if len(draws) > 1 else [0.5])
    return format(Interval(*figures), number_form(precision))


def clusters(
    problem: Problem, draws: Params, names: Array, sizes: Array, used: Array, merged: Array, places: list[int]
) -> tuple[pd.DataFrame, str]:
    """Make a column for each component under its cluster's title, and a note.

    `sizes` count each component's rows, and `used` tells which are not nearly empty. `merged` has the rows'
    memberships of the clusters. `places` are those of the continuous columns to show.
    """
    table = problem.table
    family = problem.family
    shown = {table.fitted_names[j]: j for j in places}
    widths = np.median(np.sqrt(family.spread(draws).diagonal), axis=0).min(axis=0)
    rows = {"rows" if table.weight is None else "weighted rows": [f"{size:.0f}" for size in sizes]}
    rows |= {"weight": []} | {f"{name} {feature}": [] for name in ("centre", "width") for feature in shown}
    slopes = items = 0
    implied = (
        {f"{item.name}[{item.levels[0]}]" for item in table.schema.items if len(item.levels) == 2}
        if table.schema
        else set()
    )
    for name, feature, value in _entries(problem, draws):
        if name in ("weight", *(shape.name for shape in family.shapes)):
            rows[name] = [
                cell(column, 1 if name == "weight" else 10 * max(abs(np.median(column)), 0.1) ** 0.5)
                for column in value.T
            ]
        elif name in ("centre", "width") and feature in shown:
            rows[f"{name} {feature}"] = [cell(column, widths[shown[feature]]) for column in value.T]
        elif name in OF_ITEMS:
            if name != "trait_slope" and feature not in implied and (items := items + 1) <= MAX_PRINTED_ITEMS:
                precision = 1 if name == "probability" else 10 * np.median(value) ** 0.5
                rows[f"{name} {feature}"] = [cell(column, precision) for column in value.T]
        elif name.endswith("_slope") and (slopes := slopes + 1) <= MAX_PRINTED_SLOPES:
            precision = np.abs(np.median(value, axis=0)).max() or 1
            rows[f"log odds ~ {feature}" if name == "weight_slope" else feature] = [
                cell(each, precision) for each in value.T
            ]
    cells = pd.DataFrame(rows, index=names).T

    notes = ["Medians, with 90% intervals."] if len(draws["weight"]) > 1 else []
    if table.p > len(shown):
        notes.append(f"These are the {len(shown)} most separating of {table.p} columns; summary() has all.")
    if items > MAX_PRINTED_ITEMS:
        notes.append("summary() has the rest of the discrete columns.")
    doubtful = (merged.max(axis=1) < DOUBTFUL).sum()
    notes.append(f"Rows whose label is less than {DOUBTFUL:.0%} sure: {doubtful}.")
    if not used.all():
        notes.append(f"Components in use: {used.sum()} of {len(used)}.")
        notes.append(f"Nearly empty: {', '.join(map(str, names[~used]))}.")
    return cells, " ".join(notes)


def data_notes(problem: Problem, draws: Params, names: Array, outside: int) -> str:
    """Write a line on each thing in the data that the fit had to allow for.

    `outside` rows have the label -1.
    """
    table = problem.table
    notes = []
    if table.distributed:
        notes.append(f"The counts of rows and cells are those in a sample of {table.n} rows.")
    if schema := table.schema:
        kinds = {kind: [item.name for item in schema.of_kind(kind)] for kind in DISCRETE} | {
            "continuous": list(table.columns)
        }
        notes.append(
            "Taken as " + "; ".join(f"{kind}: {quote(own, 30)}" for kind, own in kinds.items() if own) + "."
        )
    if problem.items and problem.items.n_traits:
        notes.append("The probabilities are those where the latent traits are 0. summary() has the slopes.")
    if schema and not (table.p or table.coding or table.classes):
        patterns = math.prod(item.size for item in schema.items)
        if problem.n_parameters >= patterns:
            notes.append(
                f"NOT IDENTIFIED: {patterns} patterns cannot fix {problem.n_parameters} parameters, "
                "so other classes fit as well. Use fewer classes or more columns."
            )
    if coding := table.coding:
        stated = " and ".join(map(str, coding.formulas.values()))
        typical = f", in a typical one of {len(coding.samples)} samples" if coding.sample else ""
        notes.append(f"With {stated}. Weights and centres are at the terms' means{typical}; see effects().")
    if missing := np.isnan(table.rows.cells).sum():
        notes.append(f"Missing cells, integrated out: {missing}.")
    if table.rows.limited:
        side = table.rows.side
        ends = {1: ("at or below", table.given_limits[0]), -1: ("at or above", table.given_limits[1])}
        piles = [
            f"{(side[:, j] == sign).mean():.1%} of {name} {words} {limit[j]:g}"
            for j, name in enumerate(table.columns)
            for sign, (words, limit) in ends.items()
            if np.isfinite(limit[j])
        ]
        notes.append(f"Censored at a limit: {'; '.join(piles)}.")
    shares = iter(draws["heap"].T if "heap" in draws else ())
    for row, copies, mass in table.heaps:
        cells = ", ".join(f"{value:g}" for value in table.in_given_units(np.array(row)))
        note = f"Ties: the row ({cells}) counts for {copies:.0f} rows, far more than those near it."
        if mass:
            note += (
                f" It is a point mass with the share {cell(next(shares), 1)}. The clusters' rows and "
                "weights are those of the rest, though its copies get the likeliest cluster's label."
            )
        notes.append(note)
    if (resting := np.flatnonzero(problem.degeneracy.on_ties(draws).mean(axis=0) > 0.5)).size:
        notes.append(
            f"On ties, and as narrow as the resolution allows: cluster {', '.join(map(str, names[resting]))}."
        )
    if problem.given_values:
        notes.append(f"Held fixed: {fixed_text(problem.given_values)}.")
    if "noise" in draws:
        notes.append(f"Share of background noise: {cell(draws['noise'], 0.1)}.")
    if outside:
        notes.append(f"Rows with the label -1: {outside}.")
    return "".join(f"{note}\n" for note in notes)

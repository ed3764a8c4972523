"""The data and the coords of a problem's PyMC model, which the compiled posterior and ArviZ need too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.data.rows import Rows
from bayesmix.model.problem import Problem

ITEM_INPUTS = "items", "item_slots", "trait_nodes"

type Coords = dict[str, Sequence[Any] | Array]


def row_inputs(problem: Problem, rows: Rows) -> Params:
    """Return the numbers that depend on the rows, by the names of their `pm.Data`."""
    offset = problem.likelihood.offset(rows, problem.n_components)
    of_items = (
        problem.items.inputs(rows.items) if problem.items else dict.fromkeys(ITEM_INPUTS, np.empty((0, 0)))
    )
    of_design = dict(zip(("design", "gate_design", "row_sample"), rows.design.parts))
    return (
        {
            "data": rows.values,
            "row_weight": rows.weight,
            "limits": rows.limits,
            "offset": offset,
        }
        | of_design
        | of_items
    )


def prior_inputs(problem: Problem) -> dict[str, tuple[tuple[str, ...], Array]]:
    """Return the priors' numbers, each after its dims."""
    inputs: dict[str, tuple[tuple[str, ...], Array]] = {}
    for name, declaration in problem.prior.declarations.items():
        dims = declaration.variable.dims
        inputs |= {declaration.data_name(key): (dims, value) for key, value in declaration.numbers.items()}
        if declaration.links and name in problem.prior.standardised:
            origin, unit = problem.prior.standardised[name]
            inputs |= {f"{name}_origin": (dims, origin), f"{name}_unit": (dims, unit)}
    return inputs


def fixed_inputs(problem: Problem) -> Params:
    """Return the numbers that do not depend on the rows."""
    table = problem.table
    for_draws = {"box": np.vstack([table.box, table.ends]), "heap_rows": table.heap_rows}
    of_priors = {name: value for name, (_, value) in prior_inputs(problem).items()}
    return for_draws | problem.space.constants | of_priors


def model_inputs(problem: Problem) -> Params:
    """Return every number that the PyMC model depends on."""
    return row_inputs(problem, problem.table.rows[problem.table.scored]) | fixed_inputs(problem)


def coords(problem: Problem) -> Coords:
    table = problem.table
    layout = problem.space.prior_layout
    columns = table.columns.to_flat_index()
    columns = columns.astype(str) if columns.to_numpy().dtype == object else columns
    index = table.index[table.scored]
    storable = index.to_numpy().dtype != object or index.inferred_type == "string"
    usable = index.is_unique and index.nlevels == 1 and storable
    paired = columns if any("pair" in each.dims for each in layout.variables) else columns[:0]
    named: Coords = {
        "feature": columns.to_numpy(),
        "other_feature": columns.to_numpy(),
        "pair": [f"{paired[j]}:{paired[i]}" for i in range(len(paired)) for j in range(i)],
        "point": range(len(table.point_masses)),
        "observation": index.to_numpy() if usable else range(len(index)),
    }
    if table.coding:
        named |= {each.name("term"): each.terms.labels for each in problem.space.predictors if each.slope}
        named |= {"sample_id": table.coding.samples.astype(str).tolist()} if table.coding.sample else {}
    if items := problem.items:
        named |= {dim: [str(item.name) for item in own] for dim, own in items.columns.items() if own}
        named |= {"level": items.schema.level_names} if len(items.levels) else {}
    named |= {dim: columns.to_numpy()[list(own)] for dim, own in problem.structure.column_sets.items()}
    return {dim: range(size) for dim, size in layout.sizes.items()} | named

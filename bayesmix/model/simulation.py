"""Draws of rows, labels and latent variables, given the parameters."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, batch_size, draw_labels, take
from bayesmix.data.design import NO_DESIGN, Design
from bayesmix.data.rows import Rows
from bayesmix.kernels.linalg.dense import cholesky
from bayesmix.model import point_masses
from bayesmix.model.effects import displacement, row_weights
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import continuous_part, shared
from bayesmix.schema.scales import Dense, dense, scale_of, with_scale

AVERAGED_ROWS = 4000  # which give a mean weight to 0.008 at worst
SIMULATED_CELLS = 2**22  # entries of the rows' own matrices that are held at once


def _component(problem: Problem, group: Array) -> Array:
    """Give a row outside the components the first one, for a draw that is then replaced."""
    return np.where(group < problem.n_components, group, 0)


def _own(params: Params, draw: Array, component: Array, design: Design) -> Params:
    """Return the parameters of each row's own draw and component, at its covariates."""
    own = continuous_part(with_scale(params, scale_of(params)))  # with `scale` in one form alone
    own = take(own, (draw, component))
    return own | {"loc": own["loc"] + displacement(params, draw, component, design)}


def _roots(params: Params, draw: Array, component: Array) -> Array | None:
    """Return each row's Cholesky factor of a dense `scale`. Rows that share one have it found once."""
    if not isinstance(scale := scale_of(params), Dense):
        return None
    shape = scale.scale.shape[:2]
    distinct, place = np.unique(np.ravel_multi_index((draw, component), shape), return_inverse=True)
    return cholesky(scale.scale[np.unravel_index(distinct, shape)])[place]


def group_weights(problem: Problem, params: Params, draw: Array, design: Design) -> Array:
    """Return the weights (..., n, G) of the gate's groups at each row's covariates, as `row_weights` does."""
    weight = row_weights(params, draw, design)
    return problem.gate.weights(take(shared(params), draw) | {"weight": weight})


def some_covariates(problem: Problem, n: int, rng: np.random.Generator) -> Design:
    """Draw the covariates of n of the fitted rows."""
    rows = problem.table.fitted
    if not rows.design:
        return NO_DESIGN
    return rows.design[rng.choice(len(rows), n, p=rows.frequency / rows.frequency.sum())]


def conditional_draws(
    problem: Problem, params: Params, rows: Rows, rng: np.random.Generator, completed: bool = False
) -> Params:
    """Draw ``label``, ``W`` and ``U`` of each row under each set of a batch, those that the family has.

    A row outside the components has the label -1 and no W or U.
    With `completed`, the result is ``rows`` with no cell left unseen.
    """
    from bayesmix.families.conditional import draw_latents  # SciPy is slow to import

    family = problem.family
    shape = (len(params["weight"]), len(rows))
    dims = problem.family.latent_dims
    family.require("missing cells" if completed else "latent variables")
    label = np.empty(shape, dtype=int)
    side = rows.side
    kept = []
    for sets, block, _, membership in problem.likelihood.pieces(rows, params):
        label[sets, block] = draw_labels(membership, rng)
    seen = np.clip(rows.values, *problem.table.ends)
    if not rows.p:
        return (
            {"rows": np.empty((*shape, 0))}
            if completed
            else {"label": np.where(label < problem.n_components, label, -1)}
        )
    for start in range(0, label.size, step := 2**20 // rows.p**2 + 1):
        draw, row = np.unravel_index(np.arange(start, min(start + step, label.size)), shape)
        own = dense(_own(params, draw, _component(problem, label[draw, row]), rows.design[row]))
        unseen = draw_latents(family, seen[row], side[row], own, rng)
        kept.append(unseen[2:] if completed else unseen[:2])
    parts = [np.concatenate(part).reshape(*shape, *part[0].shape[1:]) for part in zip(*kept)]
    if completed:
        for group, law in enumerate(problem.gate.outside(problem.table.box), problem.n_components):
            known = seen[np.nonzero(label == group)[1]]
            parts[0][label == group] = np.where(np.isnan(known), law.draw(len(known), rng), known)
        return {"rows": parts[0]}
    outside = label >= problem.n_components
    label[outside] = -1
    parts[0][outside] = np.nan
    parts[1][outside] = np.nan
    draws = {
        "label": label,
        "W": parts[0],
        "U": parts[1][..., 0] if len(dims.get("U", ())) == 1 else parts[1],
    }
    return {name: draws[name] for name in ("label", *dims)}


def latent_starts(problem: Problem, params: Params, rng: np.random.Generator) -> Params:
    """Return W and U for the latent model: a row's W for the other components comes from the prior."""
    family = problem.family
    draws = conditional_draws(problem, params, problem.table.rows, rng)
    if family.mixing:
        law = family.mixing(**{name: value[:, None] for name, value in family.shape_values(params).items()})
        own = draws["label"][..., None] == np.arange(problem.n_components)
        draws["W"] = np.where(own, draws["W"][..., None], law.draw(rng, own.shape))
    return {name: np.maximum(draws[name], 1e-12) for name in family.latent_dims}


def draw_items(
    problem: Problem, params: Params, draw: Array, group: Array, design: Design, rng: np.random.Generator
) -> Array:
    """Draw the discrete cells (n, J) of rows, each from its own draw and group."""
    items = problem.items
    if not items:
        return np.empty((0, 0))
    names = [name for name in items.parts if design or name != "item_slope"]
    own = {name: params[name][draw, _component(problem, group)] for name in names}
    cells = items.draw(own, design.terms("loc"), len(group), rng)
    outside = group >= problem.n_components
    cells[outside] = rng.integers([item.size for item in items.schema.items], size=cells[outside].shape)
    return cells


def simulate(
    problem: Problem,
    draws: Params,
    n: int,
    rng: np.random.Generator,
    label: Array | None = None,
    design: Design = NO_DESIGN,
    which: Array | None = None,
) -> Rows:
    """Draw rows that each come from one of the draws, and from their known class if they have one.

    They stop at the limits. Without a `design`, any covariates are drawn from the fitted rows'. `which` (n,)
    are the rows' draws, which are otherwise random.
    """
    gate = problem.gate
    weight = gate.weights(draws)
    table = problem.table
    design = design or some_covariates(problem, n, rng)
    pieces = [np.empty((0, table.p))]
    items = [table.items[:0]]
    step = (
        SIMULATED_CELLS
        // (
            sum(part[0, 0].size for part in scale_of(draws))
            + (problem.items.work if problem.items else 0)
            + weight.shape[1]
            + table.p * design.loc.shape[1]
            + weight.shape[1] * design.weight.shape[1]
        )
        + 1
    )
    for start in range(0, n, step):
        count = min(step, n - start)
        draw = rng.integers(len(weight), size=count) if which is None else which[start : start + step]
        own_design = design[start : start + step]
        odds = group_weights(problem, draws, draw, own_design)
        if label is not None:
            odds = odds * np.exp(gate.log_allowed(label[start : start + step], problem.n_components))
        group = draw_labels((odds / odds.sum(axis=1, keepdims=True)).T[None], rng)[0]
        own = draw, _component(problem, group)
        rows = problem.family.draw(_own(draws, *own, own_design), rng, _roots(draws, *own))
        for number, law in enumerate(gate.outside(table.box), problem.n_components):
            rows[group == number] = law.draw(int(np.sum(group == number)), rng)
        rows = np.clip(rows, *table.ends)
        point_masses.overwrite(rows, table, take(shared(draws), draw), rng)
        pieces.append(rows)
        items.append(draw_items(problem, draws, draw, group, own_design, rng))
    return replace(table.as_rows(np.concatenate(pieces), design=design), items=np.concatenate(items))


def replicate(problem: Problem, draws: Params, rows: Rows, rng: np.random.Generator) -> Array:
    """Draw a table's cells (S, n, columns) under each draw, with these rows' gaps, labels and covariates."""
    which, row = np.divmod(np.arange(batch_size(draws) * len(rows)), len(rows))
    label = rows.label[row] if len(rows.label) else None
    cells = simulate(problem, draws, len(row), rng, label, rows.design[row], which).cells
    return np.where(np.isnan(rows.cells), np.nan, cells.reshape(-1, *rows.cells.shape))


def overall_weights(problem: Problem, params: Params) -> Array:
    """Return the weights (..., G) of the gate's groups as shares of all rows, those of point masses too.

    Where they depend on covariates, they are averaged over the fitted rows.
    """
    weight = problem.gate.weights(params)
    if {"weight_slope", "weight_shift"} & params.keys():
        design = some_covariates(problem, AVERAGED_ROWS, np.random.default_rng(0))
        batch = params if weight.ndim > 1 else take(params, None)
        each = [
            group_weights(problem, batch, np.array([s]), design).mean(axis=0)
            for s in range(batch_size(batch))
        ]
        weight = np.reshape(each, weight.shape)
    return weight * point_masses.continuous_share(params)[..., None]

"""Draws of rows, labels and latent variables, given the parameters."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, draw_labels, take
from bayesmix.data.rows import Rows
from bayesmix.model import point_masses
from bayesmix.model.problem import Problem
from bayesmix.schema.parameters import by_component, shared
from bayesmix.schema.scales import dense

SIMULATED_CELLS = 2**22  # entries of the rows' own matrices that are held at once


def _component(problem: Problem, group: Array) -> Array:
    """Give a row outside the components the first one, for a draw that is then replaced."""
    return np.where(group < problem.n_components, group, 0)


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
    for start in range(0, label.size, step := 2**20 // rows.p**2 + 1):
        draw, row = np.unravel_index(np.arange(start, min(start + step, label.size)), shape)
        own = dense(take(by_component(params), (draw, _component(problem, label[draw, row]))))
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


def simulate(
    problem: Problem, draws: Params, n: int, rng: np.random.Generator, label: Array | None = None
) -> Array:
    """Draw rows (n, p) that each come from one of the draws, and from their known class if they have one.

    They stop at the limits.
    """
    gate = problem.gate
    weight = gate.weights(draws)
    table = problem.table
    pieces = [np.empty((0, table.p))]
    step = SIMULATED_CELLS // (table.p**2 + weight.shape[1]) + 1
    for start in range(0, n, step):
        draw = rng.integers(len(weight), size=min(step, n - start))
        odds = weight[draw]
        if label is not None:
            odds = odds * np.exp(gate.log_allowed(label[start : start + step], problem.n_components))
        group = draw_labels((odds / odds.sum(axis=1, keepdims=True)).T[None], rng)[0]
        rows = problem.family.draw(take(by_component(draws), (draw, _component(problem, group))), rng)
        for number, law in enumerate(gate.outside(table.box), problem.n_components):
            rows[group == number] = law.draw(int(np.sum(group == number)), rng)
        rows = np.clip(rows, *table.ends)
        point_masses.overwrite(rows, table, take(shared(draws), draw), rng)
        pieces.append(rows)
    return np.concatenate(pieces)


def overall_weights(problem: Problem, params: Params) -> Array:
    """Return the weights (..., G) of the gate's groups as shares of all rows, those of point masses too."""
    return problem.gate.weights(params) * point_masses.continuous_share(params)[..., None]

"""Draws of rows, labels and latent variables, given the parameters."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, by_component, group_weights, take
from bayesmix.data.rows import Rows
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import dense


def draw_labels(membership: Array, rng: np.random.Generator) -> Array:
    """(S, n), from memberships (S, K, n)."""
    level = rng.random((len(membership), 1, membership.shape[2]))
    return (membership[:, :-1].cumsum(axis=1) < level).sum(axis=1)


def conditional_draws(
    problem: Problem, params: Params, rows: Rows, rng: np.random.Generator, completed: bool = False
) -> Params:
    """``label``, ``W`` and ``U`` of each row under each set of a batch, those that the family has.

    Noise has the label -1 and no W or U. With `completed`, the result is ``rows`` with no cell left unseen.
    """
    from bayesmix.families.conditional import draw_latents  # SciPy is slow to import

    family = problem.family
    shape = (len(params["weight"]), len(rows))
    dims = problem.family.latent_dims
    family.require("missing cells" if completed else "latent variables")
    label = np.empty(shape, dtype=int)
    side = rows.side
    kept = []
    for sets, block, _, membership in likelihood.pieces(family, rows, params):
        label[sets, block] = draw_labels(membership, rng)
    noise = label == problem.n_components
    seen = np.clip(rows.values, *problem.table.ends)
    for start in range(0, label.size, step := 2**20 // rows.p**2 + 1):
        draw, row = np.unravel_index(np.arange(start, min(start + step, label.size)), shape)
        own = dense(take(by_component(params), (draw, label[draw, row] % problem.n_components)))
        unseen = draw_latents(family, seen[row], side[row], own, rng)
        kept.append(unseen[2:] if completed else unseen[:2])
    parts = [np.concatenate(part).reshape(*shape, *part[0].shape[1:]) for part in zip(*kept)]
    if completed:
        uniform = rng.uniform(*problem.table.box, size=(noise.sum(), rows.p))
        parts[0][noise] = np.where(np.isnan(known := seen[np.nonzero(noise)[1]]), uniform, known)
        return {"rows": parts[0]}
    label[noise] = -1
    parts[0][noise] = np.nan
    parts[1][noise] = np.nan
    draws = {
        "label": label,
        "W": parts[0],
        "U": parts[1][..., 0] if len(dims.get("U", ())) == 1 else parts[1],
    }
    return {name: draws[name] for name in ("label", *dims)}


def latent_starts(problem: Problem, params: Params, rng: np.random.Generator) -> Params:
    """W and U as the latent model has them: a row's W for the other components comes from the prior."""
    family = problem.family
    draws = conditional_draws(problem, params, problem.table.rows, rng)
    if family.mixing:
        law = family.mixing(**{name: value[:, None] for name, value in family.shape_values(params).items()})
        own = draws["label"][..., None] == np.arange(problem.n_components)
        draws["W"] = np.where(own, draws["W"][..., None], law.draw(rng, own.shape))
    return {name: np.maximum(draws[name], 1e-12) for name in family.latent_dims}


def simulate(
    problem: Problem, draws: Params, n: int, rng: np.random.Generator, allowed: Array | None = None
) -> Array:
    """Rows that each come from one of the draws. They stop at the limits. `allowed` is as in `Rows`."""
    weight = group_weights(draws)
    table = problem.table
    pieces = [np.empty((0, problem.table.p))]
    for start in range(0, n, step := 2**22 // (table.p**2 + weight.shape[1]) + 1):
        draw = rng.integers(len(weight), size=min(step, n - start))
        groups = np.arange(weight.shape[1])
        odds = weight[draw]
        if allowed is not None and len(allowed):
            odds = odds * (
                (allowed[start : start + step, :1] <= groups) & (groups <= allowed[start : start + step, 1:])
            )
        group = draw_labels((odds / odds.sum(axis=1, keepdims=True)).T[None], rng)[0]
        rows = problem.family.draw(take(by_component(draws), (draw, group % problem.n_components)), rng)
        noise = group == problem.n_components
        rows[noise] = rng.uniform(*table.box, size=(noise.sum(), table.p))
        rows = np.clip(rows, *table.ends)
        if "heap" in draws:
            heap = (draws["heap"][draw].cumsum(axis=1) < rng.random((len(draw), 1))).sum(axis=1)
            heaped = heap < len(table.heap_rows)
            rows[heaped] = table.heap_rows[heap[heaped]]
        pieces.append(rows)
    return np.concatenate(pieces)

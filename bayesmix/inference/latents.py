"""Draws of the labels and the latent variables, given the parameters."""

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, take
from bayesmix.problem import Problem


def draw_labels(membership: Array, rng: np.random.Generator) -> Array:
    """(S, n), from memberships (S, K, n)."""
    level = rng.random((len(membership), 1, membership.shape[2]))
    return (membership[:, :-1].cumsum(axis=1) < level).sum(axis=1)


def conditional_draws(problem: Problem, params: Params, rng: np.random.Generator) -> Params:
    """``label``, ``W`` and ``U`` of each row under each set of a batch, those that the family has."""
    from bayesmix.families.conditional import draw_latents  # SciPy is slow to import

    family, values, shape = problem.family, problem.table.values, (len(params["weight"]), problem.table.n)
    dims = family.latent_dims
    draws = {"label": np.empty(shape, dtype=int), "W": np.empty(shape)}
    draws["U"] = np.empty((*shape, min(family.most_shifts, problem.table.p) if "U" in dims else 0))
    for sets, rows, _, membership in likelihood.pieces(family, values, params):
        draws["label"][sets, rows] = draw_labels(membership, rng)
    for start in range(0, shape[0] * shape[1], step := 2**20 // problem.table.p**2):
        draw, row = np.unravel_index(np.arange(start, min(start + step, shape[0] * shape[1])), shape)
        own = take(params, (draw, draws["label"][draw, row]))
        draws["W"][draw, row], draws["U"][draw, row] = draw_latents(family, values[row], own, rng)
    if len(dims.get("U", ())) == 1:
        draws["U"] = draws["U"][..., 0]
    return {name: draws[name] for name in ("label", *dims)}


def latent_starts(problem: Problem, params: Params, rng: np.random.Generator) -> Params:
    """W and U as the latent model has them: a row's W for the other components comes from the prior."""
    family, draws = problem.family, conditional_draws(problem, params, rng)
    if family.mixing:
        law = family.mixing(**{name: value[:, None] for name, value in family.shape_values(params).items()})
        own = draws["label"][..., None] == np.arange(problem.n_components)
        draws["W"] = np.where(own, draws["W"][..., None], law.draw(rng, own.shape))
    return {name: np.maximum(draws[name], 1e-12) for name in family.latent_dims}

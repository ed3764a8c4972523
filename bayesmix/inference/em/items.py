"""EM for the discrete columns: its step, its starts and their variations."""

import numpy as np

from bayesmix._utils.arrays import TINY, Array, Params
from bayesmix.inference.em.covariates import LEAST_INFORMATION, MAX_STEP
from bayesmix.kernels.sweep.arguments import INFORMATION, SCORE, Sums
from bayesmix.model.item_space import DISPERSION, DISPERSION_BOUNDS, LEAST_RATE, ItemSpace
from bayesmix.model.items import Items
from bayesmix.model.space import Space

LEAST_PROBABILITY = 1e-12  # that of a level which a component lacks
# The precision of the penalty on a slope on a trait, without which the likelihood has no maximum.
RIDGE = 0.25
PRIOR_ROWS = 2  # of the table's own law, that each part of a start is given
FIRST_SLOPE = 1.0  # the sd of a start's slopes on the traits
RELAXED = 0.01  # the share of even odds that a start is given, since EM leaves a probability of 0 slowly
SPLIT = 0.5  # in logs: how far the halves of a split component move apart


def with_trait_ridge(items: Items | None, params: Params, sums: Sums) -> Sums:
    if items and items.n_traits:
        slope = params["trait_slope"]
        pull = RIDGE / (slope.shape[1] if items.tied_traits else 1) * slope.reshape(*slope.shape[:2], -1)
        sums.log_likelihood[:] -= (pull * slope.reshape(pull.shape)).sum(axis=(1, 2)) / 2
        sums.by_item[:, :, SCORE, items.parts["trait_slope"][0]] -= pull
    return sums


def _newton(score: Array, information: Array, most: float = MAX_STEP) -> Array:
    return np.clip(score / (information + LEAST_INFORMATION), -most, most)


def _levels_step(items: Items, values: Params, params: Params, score: Array, expected: Array) -> Params:
    """Scale each level's odds by its count over the expected one, which is exact if the odds are free."""
    free = slice(len(items.free))
    ordered = slice(len(items.free), None)
    observed = np.maximum(score + expected, 0)
    new = {}
    if len(items.free):
        odds = params["probability"][..., free] * (observed[..., free] + TINY) / (expected[..., free] + TINY)
        new["log_odds"] = np.log(np.maximum(items.free.normalised(odds), LEAST_PROBABILITY))
    if len(levels := items.ordinal):
        observed = observed[..., ordered]
        expected = expected[..., ordered]
        ratio = (observed.sum(axis=1, keepdims=True) + 1e-9) / (expected.sum(axis=1, keepdims=True) + 1e-9)
        shares = levels.normalised(expected * ratio + TINY)
        gap = levels.place - levels.totals(shares * levels.place)[..., levels.owner]
        information = levels.totals(observed) * levels.totals(shares * gap**2)
        new["tendency"] = values["tendency"] + _newton(levels.totals(observed * gap), information, 1)
        new["baseline"] = values["baseline"] + np.log(ratio)
    return new


def items_step(space: Space, values: Params, params: Params, sums: Sums) -> Params:
    """Return the items' variables after a step, with their slopes on any terms."""
    assert space.items
    items = space.items
    score, information = (items.unpacked(sums.by_item[:, :, slot]) for slot in (SCORE, INFORMATION))
    new = {}
    if "item_slope" in score:
        (predictor,) = (each for each in space.predictors if each.target == "item")
        total = information["item_slope"][:, :, :1] + LEAST_INFORMATION
        centre = information["item_slope"][:, :, 1:] / total
        step = predictor.terms.precision @ (
            score["item_slope"][:, :, 1:] - centre * score["item_slope"][:, :, :1]
        )
        # A skewed count's rows spread further than the terms' covariance says, so the step is halved.
        step /= 2 * total
        step /= np.maximum(
            np.linalg.norm(step * predictor.by_term(predictor.terms.unit), axis=2, keepdims=True), 1
        )
        new["item_slope"] = params["item_slope"] + step
    if "probability" in score:
        new |= _levels_step(items, values, params, score["probability"], information["probability"])
    if "rate" in score:
        ratio = 1 + score["rate"] / (information["rate"] + TINY)
        new["rate"] = np.maximum(params["rate"] * ratio, LEAST_RATE)
    if "dispersion" in score:
        step = _newton(score["dispersion"], information["dispersion"] + np.abs(score["dispersion"]), 1)
        new["dispersion"] = np.clip(params["dispersion"] * np.exp(step), *DISPERSION_BOUNDS)
    if "trait_slope" in score:
        own = np.array([score["trait_slope"], information["trait_slope"] + RIDGE])
        pull, stiffness = own.sum(axis=2, keepdims=True) if items.tied_traits else own
        new["trait_slope"] = params["trait_slope"] + _newton(pull, stiffness, 1) / items.n_traits
    return new


def _indicators(items: Items, codes: Array) -> Array:
    return 1.0 * (codes[:, items.levels.owner] == items.levels.number)


def item_features(items: Items, codes: Array) -> Array:
    """Return the items as standardised numbers for k-means, with 0 in a missing cell."""
    columns = []
    for item, column in zip(items.schema.items, codes.T):
        unordered = item.kind == "categorical" and len(item.levels) > 2
        own = (
            column[:, None] == np.arange(len(item.levels))
            if unordered
            else column[:, None] ** (1 if item.levels else 0.5)
        )
        seen = ~np.isnan(column[:, None])
        own = np.where(seen, own, 0.0)
        own = (own - own.sum(axis=0) / max(seen.sum(), 1)) * seen
        columns.append(own / (np.sqrt((own**2).mean(axis=0).sum()) + 1e-12))
    return np.hstack(columns)


def first_items(space: ItemSpace, codes: Array, member: Array, rng: np.random.Generator) -> Params:
    """Return the items' parameters for partitions (S, K, n)."""
    items = space.items
    levels = items.levels
    found = {}
    if len(levels):
        indicators = _indicators(items, codes)
        counts = member @ indicators + PRIOR_ROWS * levels.normalised(indicators.sum(axis=0) + 1)
        found["probability"] = levels.normalised(counts)
    if items.columns["count"]:
        own = codes[:, items.counts]
        found["rate"] = (member @ np.nan_to_num(own) + PRIOR_ROWS * space.means[items.counts]) / (
            member @ ~np.isnan(own) + PRIOR_ROWS
        )
    if count := len(items.columns["dispersed_count"]):
        found["dispersion"] = np.full((*member.shape[:2], count), DISPERSION.typical)
    if items.n_traits:
        slope = FIRST_SLOPE * rng.normal(size=(len(member), 1, *items.parts["trait_slope"][1]))
        found["trait_slope"] = slope.repeat(member.shape[1], axis=1)
    return found


def relaxed_items(items: Items | None, params: Params) -> Params:
    """Draw probabilities, rates and dispersions back from 0, where ascents stall."""
    if not items:
        return params
    found: Params = {name: params[name] + RELAXED for name in ("rate", "dispersion") if name in params}
    if "probability" in params:
        found["probability"] = items.levels.normalised(
            params["probability"] + RELAXED / items.levels.sizes[items.levels.owner]
        )
    return params | found


def split_items(
    items: Items,
    start: Params,
    kept: tuple[Array, Array],
    lost: tuple[Array, Array],
    rng: np.random.Generator,
) -> None:
    """Move two copies of a component in opposite ways."""
    for name in filter(start.__contains__, ("probability", "rate")):
        factor = np.exp(SPLIT * rng.normal(size=start[name][kept].shape))
        start[name][kept] *= factor
        start[name][lost] /= factor
    if "probability" in start:
        start["probability"] = items.levels.normalised(start["probability"])

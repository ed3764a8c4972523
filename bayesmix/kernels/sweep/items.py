"""The sweep's part for *items*, the discrete columns: independent given the component and any traits.

An item with levels has log odds for each, and a count has a log mean. Traits and covariates add a linear
predictor: to the log mean, or to each level's log odds times its place from the middle, as in Muraki's (1992)
partial credit model. Where that is the same for all rows, the log probabilities are tabled for each component
and each node of the traits' integral, and a row's log density is a sum over its levels' indicators.

Each row of `Data.item_slots` says where an item's entries are in `Parameters.item`. The levels' come first.
"""

import math
from typing import NamedTuple

from numba import types

from bayesmix._backend.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    add_totals,
    after,
    fill,
    float_pointer,
    floats_in,
    get,
    lanes_pointer,
    total,
    where,
)
from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, helper, inline, reads, routine
from bayesmix.kernels.special.elementary import digamma, exp, log
from bayesmix.kernels.sweep.arguments import INFORMATION, SCORE, Data
from bayesmix.kernels.sweep.blocks import gather, normalise

NONE = -1  # as a slot
TABLED = 48  # counts whose gamma functions are looked up
# What a row leaves for the way back: the score and information of its predictor, and its dispersion's score.
RESIDUAL, VARIANCE, DISPERSED, KEPT = range(4)


class Slots(NamedTuple):
    first: int  # of its log odds, or its log mean
    levels: int  # 0 for a count
    dispersion: int  # the logarithm of a negative binomial's
    traits: int  # the first of its slopes on them
    regression: int  # an intercept that stays 0, and then its slope on each term
    stride: int  # between those


class ItemBlock(NamedTuple):
    """The items' memory for one block of rows. L counts the levels of all of them."""

    components: int
    items: int
    levels: int
    nodes: int
    traits: int
    regressors: int
    width: int
    x: Pointer  # the design's rows
    y: Pointer  # (items,)
    indicator: Pointer  # (L,)
    density: Pointer  # (components,)
    posterior: Pointer  # (components, nodes)
    probability: Pointer  # (components, L), of levels that are not tabled
    kept: Pointer  # (components, items, KEPT)
    slots: Pointer  # this and the rest hold floats
    points: Pointer
    parameters: Pointer  # (components, width)
    sums: Pointer  # (components, 2, width)
    table: Pointer  # (components, nodes, L)
    counts: Pointer  # the same shape
    gammas: Pointer  # (components, items, TABLED, 2)


ITEM_BLOCK = types.NamedTuple([types.intp] * 7 + [lanes_pointer] * 7 + [float_pointer] * 7, ItemBlock)
ENTER = types.none(ITEM_BLOCK, reads(2))
ADD = types.none(ITEM_BLOCK, reads(2), types.intp, types.intp)
PULL = types.none(ITEM_BLOCK, lanes_pointer, lanes_pointer)
LEAVE = types.none(ITEM_BLOCK, array(3))
call_enter_items = caller(ENTER)
call_add_items = caller(ADD)
call_pull_items = caller(PULL)
call_leave_items = caller(LEAVE)


@helper
def items_at(start: Pointer, x: Pointer, data: Data, components: int, width: int) -> tuple[ItemBlock, int]:
    """Lay out an `ItemBlock`, and count its lanes."""
    items = len(data.item_slots)
    nodes, columns = data.trait_nodes.shape
    levels = 0
    for j in range(items):
        levels += int(data.item_slots[j, 1])
    density = after(start, items + levels)
    posterior = after(density, components)
    probability = after(posterior, components * nodes)
    kept = after(probability, components * levels)
    lanes = items + levels + components * (1 + nodes + levels + KEPT * items)
    parameters = floats_in(after(start, lanes))
    table = after(parameters, 3 * components * width)
    tabled = components * nodes * levels
    block = ItemBlock(
        components,
        items,
        levels,
        nodes,
        columns - 1,
        max(data.design.shape[1], 1),
        width,
        x,
        start,
        after(start, items),
        density,
        posterior,
        probability,
        kept,
        floats_in(data.item_slots),
        floats_in(data.trait_nodes),
        parameters,
        after(parameters, components * width),
        table,
        after(table, tabled),
        after(table, 2 * tabled),
    )
    return block, lanes + 1 + (2 * tabled + components * (3 * width + 2 * TABLED * items)) // WIDTH


@inline
def _slots(block: ItemBlock, j: int) -> Slots:
    first, levels, dispersion, traits, regression, stride = get(after(block.slots, 6 * j), 6)
    return Slots(int(first), int(levels), int(dispersion), int(traits), int(regression), int(stride))


@inline
def _is_tabled(slots: Slots) -> bool:
    return slots.levels > 0 and slots.regression == NONE


@inline
def _place(level: int, slots: Slots) -> float:
    return level - (slots.levels - 1) / 2


@inline
def _point(block: ItemBlock, node: int) -> Pointer:
    return after(block.points, node * (1 + block.traits) + 1)


@inline
def _table_levels(block: ItemBlock, k: int, node: int, slots: Slots) -> None:
    own = after(block.parameters, k * block.width)
    table = after(block.table, (k * block.nodes + node) * block.levels + slots.first)
    predictor = 0.0
    for trait in range(block.traits if slots.traits != NONE else 0):
        predictor += own[slots.traits + trait] * _point(block, node)[trait]
    highest = -math.inf
    for level in range(slots.levels):
        table[level] = own[slots.first + level] + _place(level, slots) * predictor
        highest = max(highest, table[level])
    mass = 0.0
    for level in range(slots.levels):
        mass += math.exp(table[level] - highest)
    log_mass = highest + math.log(mass)
    for level in range(slots.levels):
        table[level] -= log_mass


@inline
def _size(block: ItemBlock, k: int, slots: Slots) -> float:
    """Return the inverse of a negative binomial's dispersion, or 0 for a Poisson count."""
    return (
        math.exp(-block.parameters[k * block.width + slots.dispersion]) if slots.dispersion != NONE else 0.0
    )


@inline
def _table_gammas(gammas: Pointer, size: float) -> None:
    """Table ``log(size (size + 1) ... (size + y - 1) / y!)``, and its derivative in `size`."""
    gammas[0] = gammas[1] = 0.0
    for y in range(1, TABLED):
        factor = size + (y - 1) if size else 1.0
        gammas[2 * y] = gammas[2 * y - 2] + math.log(factor / y)
        gammas[2 * y + 1] = gammas[2 * y - 1] + 1 / factor


@routine(ENTER)
def enter_items(block: ItemBlock, parameters: Array) -> None:
    """Take one set of parameters (K, W), make the tables, and clear the sums."""
    for i in range(block.components * block.nodes * block.levels):
        block.table[i] = block.counts[i] = 0.0
    for i in range(2 * block.components * block.width):
        block.sums[i] = 0.0
    for k in range(block.components):
        for i in range(block.width):
            block.parameters[k * block.width + i] = parameters[k, i]
        for j in range(block.items):
            slots = _slots(block, j)
            if not slots.levels:
                _table_gammas(after(block.gammas, 2 * TABLED * (k * block.items + j)), _size(block, k, slots))
            for node in range(block.nodes if _is_tabled(slots) else 0):
                _table_levels(block, k, node, slots)


@inline
def _predictor(block: ItemBlock, k: int, slots: Slots) -> Lanes:
    predictor = fill(0.0)
    for term in range(1, block.regressors if slots.regression != NONE else 0):
        predictor += (
            block.parameters[k * block.width + slots.regression + term * slots.stride] * block.x[term]
        )
    return predictor


@inline
def _of_levels(block: ItemBlock, k: int, j: int, slots: Slots) -> Lanes:
    """Return the log probability of an item whose odds depend on the row."""
    predictor = _predictor(block, k, slots)
    indicator = after(block.indicator, slots.first)
    probability = after(block.probability, k * block.levels + slots.first)
    chosen = fill(0.0)
    for level in range(slots.levels):
        log_odds = block.parameters[k * block.width + slots.first + level] + _place(level, slots) * predictor
        probability[level] = log_odds
        chosen += indicator[level] * log_odds
    log_mass = normalise(probability, slots.levels)
    seen = where(block.y[j] >= 0.0, 1.0, 0.0)
    place = mean = square = fill(0.0)
    for level in range(slots.levels):
        probability[level] *= seen
        place += _place(level, slots) * indicator[level]
        mean += _place(level, slots) * probability[level]
        square += _place(level, slots) ** 2 * probability[level]
    kept = after(block.kept, KEPT * (k * block.items + j))
    kept[RESIDUAL] = place - mean
    kept[VARIANCE] = square - mean * mean
    return chosen - seen * log_mass


@inline
def _of_count(block: ItemBlock, k: int, j: int, slots: Slots) -> Lanes:
    seen = block.y[j] >= 0.0
    kept = after(block.kept, KEPT * (k * block.items + j))
    y = kept[RESIDUAL] = where(seen, block.y[j], 0.0)
    size = _size(block, k, slots)
    gammas = after(block.gammas, 2 * TABLED * (k * block.items + j))
    cells = floats_in(kept)
    for lane in range(WIDTH):
        count = cells[RESIDUAL * WIDTH + lane]
        if count < TABLED:
            value, slope = get(after(gammas, 2 * int(count)), 2)
        elif size:
            value = math.lgamma(count + size) - math.lgamma(size) - math.lgamma(count + 1)
            slope = digamma(count + size) - digamma(size)
        else:
            value = -math.lgamma(count + 1)
            slope = 0.0
        cells[VARIANCE * WIDTH + lane] = value
        cells[DISPERSED * WIDTH + lane] = slope
    log_mean = block.parameters[k * block.width + slots.first] + _predictor(block, k, slots)
    mean = exp(log_mean)
    if size:
        log_share = -log(1.0 + mean / size)
        density = kept[VARIANCE] + y * (log_mean + log_share - math.log(size)) + size * log_share
        share = size / (size + mean)
        kept[DISPERSED] = where(seen, share * (y - mean) - size * (kept[DISPERSED] + log_share), 0.0)
    else:
        density = kept[VARIANCE] + y * log_mean - mean
        share = fill(1.0)
    kept[RESIDUAL] = where(seen, share * (y - mean), 0.0)
    kept[VARIANCE] = where(seen, share * mean, 0.0)
    return where(seen, density, 0.0)


@routine(ADD)
def add_items(block: ItemBlock, items: Array, start: int, count: int) -> None:
    """Set each component's log `density` of a block of rows."""
    for j in range(block.items):
        slots = _slots(block, j)
        gather(block.y, j, items, j, start, count)
        for level in range(slots.levels):
            block.indicator[slots.first + level] = where(abs(block.y[j] - float(level)) < 0.5, 1.0, 0.0)
    for k in range(block.components):
        posterior = after(block.posterior, k * block.nodes)
        for node in range(block.nodes):
            table = after(block.table, (k * block.nodes + node) * block.levels)
            joint = fill(_point(block, node)[-1])
            for level in range(block.levels):
                joint += table[level] * block.indicator[level]
            posterior[node] = joint
        density = normalise(posterior, block.nodes) if block.traits else posterior[0]
        for j in range(block.items):
            slots = _slots(block, j)
            if not slots.levels:
                density += _of_count(block, k, j, slots)
            elif slots.regression != NONE:
                density += _of_levels(block, k, j, slots)
        block.density[k] = density


@inline
def _pull_by_row(block: ItemBlock, k: int, j: int, slots: Slots, weight: Lanes) -> None:
    score = after(block.sums, 2 * k * block.width)
    information = after(score, block.width)
    kept = after(block.kept, KEPT * (k * block.items + j))
    # A component that has no share of a row may have an infinite mean there.
    residual = where(abs(weight) > 0.0, weight * kept[RESIDUAL], 0.0)
    variance = where(abs(weight) > 0.0, weight * kept[VARIANCE], 0.0)
    for level in range(slots.first, slots.first + slots.levels):
        expected = total(weight * block.probability[k * block.levels + level])
        score[level] += total(weight * block.indicator[level]) - expected
        information[level] += expected
    if not slots.levels:
        score[slots.first] += total(residual)
        information[slots.first] += total(variance)
    if slots.dispersion != NONE:
        score[slots.dispersion] += total(weight * kept[DISPERSED])
        information[slots.dispersion] += total(weight * kept[DISPERSED] * kept[DISPERSED])
    for term in range(block.regressors if slots.regression != NONE else 0):
        score[slots.regression + term * slots.stride] += total(residual * block.x[term])
        information[slots.regression + term * slots.stride] += total(variance * block.x[term])


@routine(PULL)
def pull_items(block: ItemBlock, membership: Pointer, row_weight: Pointer) -> None:
    """Add a block of rows to the sums."""
    fours = block.levels // 4 * 4
    for k in range(block.components):
        weight = membership[k] * row_weight[0]
        for node in range(block.nodes):
            own = weight * block.posterior[k * block.nodes + node] if block.traits else weight
            counts = after(block.counts, (k * block.nodes + node) * block.levels)
            for level in range(0, fours, 4):
                a, b, c, d = get(after(block.indicator, level), 4)
                add_totals(after(counts, level), (own * a, own * b, own * c, own * d))
            for level in range(fours, block.levels):
                counts[level] += total(own * block.indicator[level])
        for j in range(block.items):
            slots = _slots(block, j)
            if not _is_tabled(slots):
                _pull_by_row(block, k, j, slots, weight)


@inline
def _add_tabled(block: ItemBlock, k: int, node: int, slots: Slots, out: Array) -> None:
    at = (k * block.nodes + node) * block.levels + slots.first
    rows = residual = mean = square = 0.0
    for level in range(slots.levels):
        rows += block.counts[at + level]
    for level in range(slots.levels):
        probability = math.exp(block.table[at + level])
        excess = block.counts[at + level] - rows * probability
        out[k, SCORE, slots.first + level] += excess
        out[k, INFORMATION, slots.first + level] += rows * probability
        residual += _place(level, slots) * excess
        mean += _place(level, slots) * probability
        square += _place(level, slots) ** 2 * probability
    for trait in range(block.traits if slots.traits != NONE else 0):
        z = _point(block, node)[trait]
        out[k, SCORE, slots.traits + trait] += z * residual
        out[k, INFORMATION, slots.traits + trait] += z * z * rows * (square - mean * mean)


@routine(LEAVE)
def leave_items(block: ItemBlock, out: Array) -> None:
    """Add the sums to one set's `by_item`. A level's information is taken to be its expected count."""
    for k in range(block.components):
        for i in range(block.width):
            out[k, SCORE, i] += block.sums[2 * k * block.width + i]
            out[k, INFORMATION, i] += block.sums[(2 * k + 1) * block.width + i]
        for j in range(block.items):
            slots = _slots(block, j)
            for node in range(block.nodes if _is_tabled(slots) else 0):
                _add_tabled(block, k, node, slots, out)


ROUTINES = enter_items, add_items, pull_items, leave_items

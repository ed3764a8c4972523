"""Each column's fitted density, and its posterior predictive check."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Seed, at_most, evenly, take
from bayesmix.inference.runtime import generator
from bayesmix.model.simulation import overall_weights, simulate
from bayesmix.plots import canvas
from bayesmix.results.fit import Fit
from bayesmix.results.margins import has_formula, marginal_densities
from bayesmix.results.palette import colour

DRAWS = 200
INTEGRATED_DRAWS = 40
MAX_ROWS = 10_000  # in each replicate, and of the data that it is compared with


def _finished(
    axes: Array, fit: Fit, columns: list[int], keys: list[tuple[Any, str]], inside: bool, adjusted: bool
) -> Any:
    for ax, j in zip(axes, columns):
        ax.set(xlim=canvas.view(fit, j, adjusted), ylabel="density")
        canvas.in_given_units(ax.xaxis, fit.table, j)
        ax.set_xlabel(
            canvas.adjusted_name(fit, j) if adjusted else canvas.column_name(fit.table, j), **canvas.AS_TEXT
        )
    canvas.legend(axes, keys, inside)
    canvas.name_lone_mode(axes, fit)
    return canvas.one_or_all(axes)


def plot_density(fit: Fit, columns: Any = None, *, prob: float = 0.9, ax: Axes | None = None) -> Any:
    """Draw the mixture's density in each column, with any credible band, and the clusters' parts of it."""
    check_between("prob", prob, 0, 1)
    table = canvas.with_densities(fit).problem.table
    family = fit.problem.family
    chosen = canvas.chosen_columns(fit, columns)
    count = DRAWS if has_formula(family, fit.draws, chosen[:1]) else INTEGRATED_DRAWS
    axes = canvas.panel_each(len(chosen), ax)
    draws = at_most(fit.draws, count)
    values = fit.adjusted(table.rows).values
    for panel, j in zip(axes, chosen):
        edges = canvas.bin_edges(fit, j)
        x = np.linspace(*canvas.view(fit, j), 300)
        weights = overall_weights(fit.problem, draws)
        parts = (
            marginal_densities(family, draws, [j], x[:, None]) * weights[:, : fit.problem.n_components, None]
        )
        outside = np.array([law.marginal_densities[j] for law in fit.problem.gate.outside(table.box)])
        total = parts.sum(axis=1) + (weights[:, fit.problem.n_components :] @ outside)[:, None]
        lower, median, upper = np.quantile(total, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
        heights = canvas.bin_heights(values[:, j], edges, table.frequency)
        panel.set_ylim(0, canvas.height_limit(table, j, edges, heights, upper))
        data = panel.stairs(heights, edges, fill=True, color="#E3E3E3")
        keys: list[tuple[Any, str]] = [
            (data, "data"),
            (panel.plot(x, median, color="#222222", zorder=3)[0], "mixture"),
        ]
        if len(total) > 1:
            keys.append(
                (
                    panel.fill_between(x, lower, upper, color="#222222", alpha=0.22, linewidth=0),
                    f"{prob:.0%} band",
                )
            )
        for cluster in range(fit.n_clusters):
            own = np.median(parts[:, fit.owners[: parts.shape[1]] == cluster].sum(axis=1), axis=0)
            keys.append(
                (
                    panel.plot(x, own, "--", color=colour(cluster), linewidth=1.3)[0],
                    canvas.cluster_name(fit, cluster),
                )
            )
    return _finished(axes, fit, chosen, keys, ax is not None, adjusted=True)


def plot_predictive(
    fit: Fit, columns: Any = None, *, prob: float = 0.9, seed: Seed = 0, ax: Axes | None = None
) -> Any:
    """Draw each column's histogram, against the central band of those of tables simulated from the fit."""
    check_between("prob", prob, 0, 1)
    table = canvas.with_densities(fit).problem.table
    rng = generator(seed)
    chosen = canvas.chosen_columns(fit, columns)
    rows = fit.plot_sample(MAX_ROWS).rows
    axes = canvas.panel_each(len(chosen), ax)
    draws = evenly(fit.draws, DRAWS)
    edges = [canvas.bin_edges(fit, j, adjusted=False) for j in chosen]
    heights = []
    n = int(np.clip(rows.frequency.sum(), 1, MAX_ROWS))
    for draw in range(DRAWS):
        replicate = simulate(fit.problem, take(draws, [draw]), n, rng).values
        heights.append(
            [canvas.bin_heights(replicate[:, j], own, np.ones(n)) for j, own in zip(chosen, edges)]
        )
    for panel, j, own, simulated in zip(axes, chosen, edges, zip(*heights)):
        lower, upper = np.quantile(simulated, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        band = panel.stairs(upper, own, baseline=lower, fill=True, color="#BBBBBB", linewidth=0)
        observed = canvas.bin_heights(np.clip(rows.values[:, j], *table.ends[:, j]), own, rows.frequency)
        panel.set_ylim(0, canvas.height_limit(table, j, own, observed, upper))
        data = panel.stairs(observed, own, color="#222222", linewidth=1.3)
    return _finished(
        axes,
        fit,
        chosen,
        [(data, "data"), (band, f"{prob:.0%} of simulated tables")],
        ax is not None,
        adjusted=False,
    )

"""The clusters' regression lines, and their shares by covariate or by sample."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, at_most, take
from bayesmix._utils.display import quote
from bayesmix.data.coding import Coding
from bayesmix.data.design import Design, Target
from bayesmix.errors import InputError
from bayesmix.model.effects import displacement
from bayesmix.plots import canvas
from bayesmix.results.coefficients import of_responses
from bayesmix.results.fit import Fit
from bayesmix.results.labels import PlotSample
from bayesmix.results.palette import colour

DRAWS = 400
POINTS = 100  # along a covariate that is a number
MAX_ROWS = 3000
MAX_VALUES = 2  # of a number that is drawn as a factor
DODGE = 0.6  # the width over which the clusters stand side by side at a level
MAX_UPRIGHT = 40  # letters in all the levels' names, past which they are turned
MAX_TICKS = 40


class Along(NamedTuple):
    """The values of one covariate at which something is drawn."""

    name: str
    values: Any
    is_factor: bool

    @classmethod
    def of(cls, column: pd.Series) -> Along:
        if column.dtype == "category":
            return cls(str(column.name), column.cat.categories, True)
        if len(levels := np.unique(column)) <= MAX_VALUES:
            return cls(str(column.name), pd.Index(levels), True)
        if len(levels) <= POINTS:  # which a formula may have made a factor
            return cls(str(column.name), levels, False)
        return cls(str(column.name), np.linspace(levels[0], levels[-1], POINTS), False)

    def place(self, values: Any, cluster: Any, n_clusters: int) -> Array:
        if not self.is_factor:
            return np.asarray(values, dtype=float)
        return self.values.get_indexer(values) + DODGE * ((cluster + 0.5) / n_clusters - 0.5)

    def draw(self, ax: Axes, figures: Array, cluster: int, n_clusters: int) -> None:
        """Draw the lower ends, the estimates and the upper ends (3, values) for one cluster."""
        x = self.place(self.values, cluster % n_clusters, n_clusters)
        lower, middle, upper = figures
        if self.is_factor:
            ax.vlines(x, lower, upper, color=colour(cluster), linewidth=1.6, zorder=3)
            ax.plot(x, middle, "o", color=colour(cluster), markersize=6, markeredgecolor="white", zorder=4)
        else:
            ax.fill_between(x, lower, upper, color=colour(cluster), alpha=0.2, linewidth=0)
            ax.plot(x, middle, color=colour(cluster), linewidth=1.6)

    def label(self, ax: Axes) -> None:
        ax.set_xlabel(self.name, **canvas.AS_TEXT)
        if self.is_factor:
            shown = slice(None, None, (len(self.values) - 1) // MAX_TICKS + 1)
            names = [str(level) for level in self.values[shown]]
            turn = 90 if sum(len(name) + 1 for name in names) > MAX_UPRIGHT else 0
            ax.set_xticks(np.arange(len(self.values))[shown], names, rotation=turn, **canvas.AS_TEXT)
            for level in range(1, len(self.values), 2):  # so that each level's clusters read as a group
                ax.axvspan(level - 0.5, level + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
            ax.set_xlim(-0.5, len(self.values) - 0.5)


def _chosen(given: Any, names: list[Any]) -> Any:
    if given is not None and given not in names:
        raise InputError(f"{given!r} is not among this plot's covariates, which are {quote(names)}.")
    return names[0] if given is None else given


def _typical(frame: pd.DataFrame) -> dict[str, Any]:
    return {
        name: column.sort_values().iloc[len(column) // 2] if column.dtype != "category" else column.mode()[0]
        for name, column in frame.items()
    }


def _settings(coding: Coding, name: str, values: Any) -> pd.DataFrame:
    """Give one covariate these values, and the others ones that are typical of all rows or of a sample."""
    if name != coding.sample:
        return pd.DataFrame(_typical(coding.frame) | {name: values}).drop(columns=coding.sample or [])
    own = {level: _typical(rows) for level, rows in coding.frame.groupby(name, observed=True)}
    return pd.DataFrame.from_dict(own, orient="index").loc[list(values)]


def _along(fit: Fit, target: Target, covariate: Any) -> tuple[Coding, Along]:
    coding = fit.table.coding
    if not (coding and target in coding.formulas):
        raise InputError(f"This plot needs a model with a {target}_formula.")
    formula = coding.formulas[target]
    columns = sorted(formula.columns, key=formula.text.find)
    return coding, Along.of(coding.frame[_chosen(covariate, [*columns, *filter(None, [formula.sample])])])


def plot_weights(fit: Fit, covariate: Any = None, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw each cluster's share against a covariate or by sample, with `prob` intervals.

    By default that is the first in `weight_formula`. Others are held at their medians or commonest levels.
    """
    coding, along = _along(canvas.with_densities(fit), "weight", covariate)
    table = fit.weights_at(_settings(coding, along.name, along.values), prob)
    figures = table[["lower", "estimate", "upper"]].to_numpy().reshape(len(along.values), -1, 3)
    axes = canvas.panels(1, 1, ax)
    panel: Axes = axes.item()
    clusters = np.array([*range(fit.n_clusters), *([-1] if canvas.has_noise(fit) else [])])
    for cluster in clusters:
        along.draw(panel, figures[:, cluster].T, cluster, len(clusters))
    along.label(panel)
    panel.set_ylabel("share")
    panel.set_ylim(bottom=-0.02 * panel.get_ylim()[1])
    canvas.legend(axes, canvas.cluster_keys(fit, clusters), inside=ax is not None)
    canvas.name_lone_mode(axes, fit)
    return panel


class Picture(NamedTuple):
    along: Along
    columns: list[int]  # that may be drawn against it
    lines: Array  # (S, K, values, p)
    x: Any  # the rows' own values of the covariate
    y: Array  # (rows, p): the rows, less what the other covariates add


def _of_formula(fit: Fit, covariate: Any, shown: PlotSample) -> Picture:
    coding, along = _along(fit, "loc", covariate)

    def design(values: Any) -> Design:
        return coding.design(_settings(coding, along.name, values), along.name == coding.sample, ["loc"])

    draws = at_most(fit.plausible, DRAWS)
    at = np.arange(len(draws["weight"]))[:, None, None], np.arange(fit.problem.n_components)[:, None]
    lines = fit.problem.family.centre(draws)[:, :, None] + displacement(draws, *at, design(along.values))
    x = coding.frame[along.name].iloc[shown.positions].to_numpy()
    adjusted = fit.adjusted(shown.rows, design(x))
    return Picture(along, list(range(fit.table.p)), lines, x, adjusted.values)


def _of_responses(fit: Fit, covariate: Any, shown: PlotSample) -> Picture:
    """Each line is drawn with the other covariates at its component's centre."""
    problem = fit.problem
    table = fit.table
    responses, covariates = fit.model.columns_by_role(table)
    names = table.columns[list(covariates)].tolist()
    own = names.index(_chosen(covariate, names))
    j = covariates[own]
    along = Along(canvas.column_name(table, j), np.linspace(table.box[0, j], table.box[1, j], POINTS), False)
    draws = at_most(fit.plausible, DRAWS)
    centre = problem.family.centre(draws)
    slope = of_responses(fit.model, problem, draws, centre)[:, :, 1:]
    lines = np.repeat(centre[:, :, None], POINTS, axis=2)
    lines[..., responses] += (along.values - centre[..., j, None])[..., None] * slope[:, :, None, own]
    rows = fit.adjusted(shown.rows)
    likeliest = problem.likelihood.by_row(shown.rows, take(fit.params, None))[1][
        0, : problem.n_components
    ].argmax(axis=0)
    others = (rows.values - centre.mean(axis=0)[likeliest])[:, covariates] * (np.array(covariates) != j)
    y = rows.values.copy()
    y[:, responses] -= np.vecmat(others, slope.mean(axis=0)[likeliest])
    return Picture(along, list(responses), lines, rows.values[:, j], y)


def plot_regression(
    fit: Fit, covariate: Any = None, columns: Any = None, *, prob: float = 0.9, ax: Axes | None = None
) -> Any:
    """Draw each component's centre against a covariate, with a `prob` band, over the rows.

    By default that is the first in `loc_formula`, or the first column that is no response. The other
    covariates are held at typical values, and the rows are adjusted for them.
    """
    check_between("prob", prob, 0, 1)
    shown = canvas.with_densities(fit).plot_sample(MAX_ROWS)
    canvas.chosen_columns(fit, columns)
    along, possible, lines, x, y = (_of_responses if fit.model.responses else _of_formula)(
        fit, covariate, shown
    )
    chosen = possible[: canvas.MAX_COLUMNS] if columns is None else canvas.chosen_columns(fit, columns)
    if not set(chosen) <= set(possible):
        raise InputError(f"Only the responses have lines: {quote(fit.table.columns[possible])}.")
    axes = canvas.panel_each(len(chosen), ax)
    figures = np.quantile(lines, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    place = along.place(x, shown.cluster % fit.n_clusters, fit.n_clusters)
    colours = [colour(cluster) for cluster in shown.cluster]
    for panel, j in zip(axes, chosen):
        size = np.clip(200 / np.sqrt(len(x)), 2.5, 16)
        panel.scatter(place, y[:, j], size, colours, alpha=0.15 if along.is_factor else 0.5, linewidths=0)
        panel.set_ylim(panel.get_ylim())  # a line may run far out where its cluster has no rows
        for k in range(fit.problem.n_components):
            along.draw(panel, figures[:, k, :, j], fit.owners[k], fit.n_clusters)
        along.label(panel)
        panel.set_ylabel(canvas.column_name(fit.table, j), **canvas.AS_TEXT)
        canvas.in_given_units(panel.yaxis, fit.table, j)
        if fit.model.responses:
            canvas.in_given_units(
                panel.xaxis,
                fit.table,
                [canvas.column_name(fit.table, each) for each in range(fit.table.p)].index(along.name),
            )
    canvas.legend(axes, canvas.cluster_keys(fit, shown.cluster), inside=ax is not None)
    canvas.name_lone_mode(axes, fit)
    return canvas.one_or_all(axes)

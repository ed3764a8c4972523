"""A selection's criterion against the number of components."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesmix.errors import InputError
from bayesmix.plots import canvas
from bayesmix.results.palette import colour
from bayesmix.selection.compare import CRITERIA, FROM_EM, check_criterion
from bayesmix.selection.selection import Selection

MAX_LINES = 12
MARKERS = "osD^v<>PXhp*"
NAMES = {
    "log_posterior": "log evidence + log prior",
    "log_evidence": "log evidence",
    "elpd_waic": "elpd by WAIC",
    "elpd_loo": "elpd by LOO",
}


def _lines(ax: Axes, table: Any, column: str) -> list[tuple[Any, str]]:
    varying = [
        name for name in ("family", "covariance", "transform") if name in table and table[name].nunique() > 1
    ] or ["family"]
    keys = []
    kinds = table[varying].agg(" ".join, axis=1)
    for number, kind in enumerate(kinds.unique()[:MAX_LINES]):
        own = table[kinds == kind].sort_values("n_components")
        style: dict[str, Any] = {
            "color": colour(number),
            "marker": MARKERS[number],
            "markersize": 5,
            "linewidth": 1.2,
        }
        keys.append((ax.plot(own["n_components"], own[column], **style)[0], kind))
        if column in ("log_evidence", "log_posterior"):
            reach = 2 * own["evidence_error"]
            ax.vlines(own["n_components"], own[column] - reach, own[column] + reach, colour(number))
    best = table[column].idxmin() if column in FROM_EM else table[column].idxmax()
    ax.plot(*table.loc[best, ["n_components", column]], "o", color="#222222", markersize=13, fillstyle="none")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    better = "lower" if column in FROM_EM else "higher"
    ax.set(xlabel="number of components", ylabel=f"{NAMES.get(column, column.upper())} ({better} is better)")
    return keys


def plot_selection(selection: Selection, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a line for each of the best twelve kinds of model, with a ring on the best.

    By default it shows the criterion that chose, for the models that have it, with bars of two errors.
    """
    if not isinstance(selection, Selection):
        raise InputError(f"plot_selection takes the result of select, not {type(selection).__name__}.")
    column = selection.ranks.columns[2]
    if criterion is not None:
        check_criterion(criterion)
        column = CRITERIA[criterion]
    table = selection.ranks if column in selection.ranks else selection.table
    if column not in table:
        raise InputError(f"This selection has no {criterion}.")
    if column == "log_evidence" and "log_prior" in table:
        table = table.assign(log_posterior=table["log_evidence"] + table["log_prior"])
        column = "log_posterior"
    usable = table[
        table[column].notna()
        & ((table["status"] != "degenerate") | (table["status"].iloc[0] == "degenerate"))
    ]
    axes = canvas.panels(1, 1, ax)
    canvas.legend(axes, _lines(axes.item(), usable, column), inside=ax is not None)
    return axes.item()

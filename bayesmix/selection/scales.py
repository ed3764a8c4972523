"""Weighing the models of a table against the same models of its logs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesmix.data.columns import transformed, wide_columns
from bayesmix.data.table import Table
from bayesmix.inference.em.logs import gain_of_logs
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.search import Tasks
from bayesmix.selection.selection import SCREENED_OUT, Selection, described
from bayesmix.selection.survey import LazyFits, by_em

type Grid = dict[str, Mixture]

SCREENED_COUNTS = 4  # numbers of components, of the grid's last family, that are tried on both scales
HOPELESS = 20  # in log-likelihood, past which the evidence cannot favour the other scale


def _gain(table: Table, grid: Grid, columns: list[str]) -> float:
    tasks = Tasks(table, 0)
    last = next(reversed(grid.values()))
    line = [
        model for model in grid.values() if (model.family, model.covariance) == (last.family, last.covariance)
    ]
    checked = (tasks.checked(model) for model in line[:SCREENED_COUNTS])
    problems = [model.problem(table) for model in checked if not isinstance(model, str)]
    return gain_of_logs(problems, columns) if problems else 0.0


def _reranked(ranks: pd.DataFrame, errors: pd.Series) -> pd.DataFrame:
    """Rank the models of both scales together. `errors` are of differences across the scales."""
    log_odds = (ranks["log_evidence"] + ranks["log_prior"]).where(ranks["status"] == "ranked")
    ranks = ranks.loc[log_odds.sort_values(ascending=False, kind="stable").index].copy()
    difference = (log_odds.max() - log_odds).reindex(ranks.index)
    other_scale = ranks["transform"] != ranks["transform"].iloc[0]
    ranks["difference"] = difference
    ranks["difference_error"] = ranks["difference_error"].mask(
        other_scale, np.hypot(errors, errors[ranks.index[0]])
    )
    ranks["probability"] = np.exp(-difference) / np.exp(-difference).sum()
    return ranks


def with_logs(table: Table, grid: Grid, rank: Callable[[Table, Grid], Selection], screen: bool) -> Selection:
    """Rank a grid by its evidences, and with it the same grid on logs if some columns call for them."""
    columns = wide_columns(table)
    if not columns or table.distributed:
        return rank(table, grid)
    gain = _gain(table, grid, columns) if screen else 0.0
    if gain < -HOPELESS:
        return rank(table, grid)
    stated = dict.fromkeys(columns, "log")
    logged = rank(
        transformed(table, stated),
        {f"log {name}": replace(model, transform=stated) for name, model in grid.items()},
    )
    makers: dict[str, Callable[[], Fit]] = {
        name: partial(logged.fits.__getitem__, name) for name in logged.fits
    }
    if gain > HOPELESS:
        plain = described(pd.DataFrame({"status": SCREENED_OUT}, list(grid)), grid, "")
        makers |= {name: partial(by_em, Tasks(table, 0), name, model) for name, model in grid.items()}
    else:
        found = rank(table, grid)
        plain = found.ranks
        makers |= {name: partial(found.fits.__getitem__, name) for name in found.fits}
    ranks = pd.concat([logged.ranks.assign(transform="log"), plain.assign(transform="none")])
    ranks["log_prior"] -= np.log(2)
    ranks = _reranked(ranks, ranks["evidence_error"]).rename_axis(columns=logged.ranks.columns.name)
    return type(logged)(ranks, LazyFits(makers))

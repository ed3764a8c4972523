"""`Selection`: the models of a grid, ranked."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arrays import Array, Seed, log_sum_exp
from bayesmix.errors import InputError
from bayesmix.model.statement import Statement
from bayesmix.results.fit import Fit
from bayesmix.schema.laws import CountLaw
from bayesmix.selection.compare import FROM_EM

SCREENED_OUT = "screened out"
CLOSE = 0.75  # the best model's probability, below which the choice is called close
MAX_DISPLAYED = 10
SHOWN = ["difference", "difference_error", "probability", "bic", "converged", "status"]


def log_prior_of(grid: Mapping[str, Statement], law: CountLaw) -> pd.Series:
    """Return each model's log prior probability, which depends only on its number of components."""
    counts = np.array([model.n_components for model in grid.values()])
    log_mass = law.log_mass(counts)
    if (ruled_out := counts[np.isinf(log_mass)]).size:
        raise InputError(f"{law} rules out K = {ruled_out[0]}. Give n_components the same range.")
    return pd.Series(log_mass - log_sum_exp(log_mass), list(grid))


def described(table: pd.DataFrame, grid: Mapping[str, Statement], heading: str) -> pd.DataFrame:
    """Add to a table of models the columns that say what each one is."""
    models = [grid[name] for name in table.index]
    table = table.assign(covariance=[str(model.covariance) for model in models])
    table.insert(0, "n_components", [model.n_components for model in models])
    table.insert(0, "family", [model.family for model in models])
    return table.rename_axis(index="model", columns=heading)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The models of a grid, ranked.

    Attributes
    ----------
    table
        A row for each model, best first. Its `status` says which were screened out, and which failed.
    fits
        The fits, by the table's names. A model that was screened out has its EM fit.
    """

    ranks: pd.DataFrame  # the columns of `table` that the choice rests on
    fits: Mapping[str, Fit]

    @property
    def table(self) -> pd.DataFrame:
        return self.ranks

    @property
    def best(self) -> Fit:
        """The fit of the model that ranks first."""
        return self.fits[self.ranks.index[0]]

    def recorded(self, seed: Seed, label_weight: float | None) -> Self:
        """Return the same ranking, whose best fit can `describe` how it was chosen."""
        best = replace(
            self.best,
            origin=self.best.origin.of_call(seed, label_weight=label_weight)._replace(choice=self._choice),
        )
        return replace(self, fits=ChainMap({self.ranks.index[0]: best}, self.fits))  # type: ignore[arg-type]

    @property
    def _choice(self) -> str:
        table = self.ranks[~self.ranks["status"].str.startswith("failed")]
        kinds = {
            "families": table["family"],
            "structures": table["covariance"],
            "transforms": table.get("transform", ()),
            "numbers of components": table["n_components"],
        }
        varied = [
            f"{name} {', '.join(map(str, sorted(set(own))))}"
            for name, own in kinds.items()
            if len(set(own)) > 1
        ]
        grid = f" ({'; '.join(varied)})" if varied else ""
        criterion = table.columns[2]
        if criterion != "log_evidence":
            return (
                f"This model had the best {criterion.removeprefix('elpd_').upper()} among {len(table)}{grid}."
            )
        best = table.iloc[0]
        return (
            f"This model had the highest posterior probability, {best['probability']:.2f}, among {len(table)}"
            f"{grid}, with evidences by {best['evidence_by']}."
        )

    @property
    def n_components_posterior(self) -> pd.Series:
        """The probability of each K, among the models whose evidence was computed; NaN where none was."""
        return self.ranks.groupby("n_components")["probability"].sum(min_count=1)

    def score_samples(self, X: Any, *, covariates: Any = None) -> Array:
        """Return the log predictive density, averaged over the models by their probabilities."""
        weights = self.ranks["probability"][self.ranks["probability"] > 1e-6]
        terms = [
            self.fits[name].score_samples(X, covariates=covariates) + np.log(weight / weights.sum())
            for name, weight in weights.items()
        ]
        return log_sum_exp(np.array(terms))

    @property
    def verdict(self) -> str:
        """The best model, and whatever makes that choice less than clear."""
        table = self.ranks
        criterion = self.ranks.columns[2]
        best = table.iloc[0]
        others = table.iloc[1:].dropna(subset="difference")
        sentences = [f"Best: {best.name}."]
        if len(sound := others[others["status"] != "degenerate"]):
            rival = sound.iloc[0]
            gap = rival["difference"]
            error = np.nan_to_num(rival["difference_error"])
            doubtful = criterion == "log_evidence" and best["probability"] < CLOSE
            if doubtful or gap < max(2 * error, 2 if criterion in FROM_EM else 1):
                spread = f" +- {error:.1f}" if error >= 0.05 else ""
                sentences.append(f"The choice is close: {rival.name} is {gap:.1f}{spread} behind.")
        vague = others[
            (others["difference_error"] > 1) & (others["difference"] < 2 * others["difference_error"])
        ]
        if criterion == "log_evidence" and (unsure := sorted(set(vague["family"]) - {best["family"]})):
            sentences.append(f"The evidences are too rough to rule out {', '.join(unsure)}.")
        if len(ahead := others[(others["status"] == "degenerate") & (others["difference"] < 0)]):
            sentences.append(f"{ahead.index[0]} scores better only because it is degenerate.")
        counts = table["n_components"]
        if counts.nunique() > 1 and best["n_components"] in {counts.max(), counts.min()} - {1}:
            beyond = "more" if best["n_components"] == counts.max() else "fewer"
            sentences.append(f"Its K is at the edge of the grid, so try {beyond} components too.")
        weighty = table[table["probability"] > 1 - CLOSE]
        for name, row in weighty[weighty["method"] != "em"].iterrows():
            if row["unreliable_because"] and criterion not in FROM_EM:
                sentences.append(f"The {criterion} of {name} is not reliable: {row['unreliable_because']}.")
        return " ".join(sentences)

    @property
    def _cells(self) -> pd.DataFrame:
        criterion = self.ranks.columns[2]
        beside = ["log_evidence", "evidence_error"] if self.ranks["evidence_error"].notna().any() else []
        wanted = dict.fromkeys([criterion, *beside, "log_prior", *SHOWN])
        shown = self.ranks[[name for name in wanted if name in self.ranks]]
        shown = shown[shown["status"] != SCREENED_OUT].rename_axis(index=None, columns=None)
        return shown.map(
            lambda cell: "" if pd.isna(cell) else f"{cell:.2f}" if isinstance(cell, float) else str(cell)
        )

    def _the_rest(self, shown: int) -> list[str]:
        hidden = len(self.ranks) - shown
        return [f"The attribute table has {hidden} more."] if hidden else []

    def __repr__(self) -> str:
        cells = self._cells
        heading = f"Models, {self.ranks.columns.name}:"
        return "\n".join([self.verdict, heading, cells.to_string(), *self._the_rest(len(cells))])

    def _repr_html_(self) -> str:
        cells = self._cells[:MAX_DISPLAYED]
        diagnostics = self.best.diagnostics
        verdict = diagnostics.ok, self.verdict, str(diagnostics)
        return display.card(f"Models, {self.ranks.columns.name}", cells, self._the_rest(len(cells)), verdict)

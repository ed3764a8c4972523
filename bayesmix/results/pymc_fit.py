"""`PyMCFit`: what `from_pymc` returns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import check_between
from bayesmix._utils.arrays import Array, Params, batch_size, log_sum_exp
from bayesmix._utils.display import quote
from bayesmix._utils.matching import best_orders
from bayesmix.data.table import Table
from bayesmix.errors import FitError, InputError
from bayesmix.inference.model_density import ModelDensity
from bayesmix.model import point_masses
from bayesmix.posterior import criteria, evidence
from bayesmix.results import idata, report
from bayesmix.results.clustering import Clustering
from bayesmix.results.figures import figures_table, in_given_order
from bayesmix.results.idata import MAX_POINTWISE
from bayesmix.results.report import SHARED

if TYPE_CHECKING:
    import xarray as xr

MAX_PRINTED = 24  # rows of variables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PyMCFit(Clustering[Array]):
    """The posterior of a mixture that was written in PyMC. Its rows are known by their positions.

    `params` and `draws` have the model's own variables, under their own names.
    """

    target: ModelDensity
    doubt: str  # why the evidence may be wrong, whatever the draws
    pivot: Array | None = None  # memberships (K, n), if the draws number the same clusters in several ways

    @property
    def table(self) -> Table:
        return self.target.reading.table

    @property
    def other_data(self) -> str:
        return self.target.reading.other_data

    @property
    def n_clusters(self) -> int:
        return self.target.symmetry.n_components

    @property
    def exchangeable(self) -> bool:
        """Whether the model was found to treat all its components alike."""
        return not self.target.symmetry.kinds.any()

    @property
    def _n_outside(self) -> int:
        return self.target.n_groups - self.n_clusters

    @property
    def _own_rows(self) -> Array:
        return np.arange(self.table.n)

    def _new_rows(self, X: Any, covariates: Any) -> tuple[Table, Array]:
        raise InputError(
            "A fit of a PyMC model knows only the rows of that model. "
            "For new ones, use pm.set_data and fit.idata."
        )

    def _work(self, rows: Array) -> int:
        return self.target.work

    def _by_row(self, draws: Params) -> Iterator[list[Array]]:
        for density, membership in self.target.by_row(self.target.position(draws)):
            if self.pivot is not None:
                own = membership[:, : self.n_clusters]
                own[:] = np.take_along_axis(own, best_orders(self.pivot @ own.mT)[..., None], axis=1)
            yield [density, membership]

    @cached_property
    def _of_fitted_rows(self) -> tuple[Array, Array]:
        log_density = np.full(self.table.n, -np.inf)
        membership = np.zeros((self.table.n, self.target.n_groups))
        for densities, memberships in self._by_row(self._thinned):
            log_density = np.logaddexp(log_density, log_sum_exp(densities))
            membership += memberships.sum(axis=0).T
        count = batch_size(self._thinned)
        return log_density - math.log(count), membership / count

    def _averaged(self, rows: Array) -> tuple[Array, Array]:
        density, membership = self._of_fitted_rows
        return density[rows], membership[rows]

    def _each_draw(self, rows: Array, draws: Params) -> Iterator[Array]:
        yield np.concatenate([membership[..., rows] for _, membership in self._by_row(draws)])

    @property
    def has_pointwise(self) -> bool:
        return not self.target.latents

    def _check_pointwise(self) -> None:
        if self.target.latents:
            raise FitError(
                f"Each row's density is conditional on its own {quote(self.target.latents)}, so a WAIC or "
                "LOO of it would not be the model's. Integrate such variables out, as MvMixture does."
            )

    def with_log_likelihood(self) -> Self:
        self._check_pointwise()
        return super().with_log_likelihood()

    def _term_blocks(self, draws: Params) -> Iterator[Array]:
        self._check_pointwise()
        table = self.table
        heap = draws["heap_and_rest"][:, :-1] if table.point_masses else None
        done = 0
        for densities, _ in self._by_row(draws):
            shares = {} if heap is None else {"heap": heap[done : done + len(densities)]}
            done += len(densities)
            yield point_masses.log_densities(
                table, table.values, shares, densities + table.log_jacobian(table.rows)
            )[:, table.scored]

    def _log_likelihoods(self, draws: Params) -> Array:
        return np.concatenate(list(self._term_blocks(draws)))

    def _term_moments(self) -> criteria.TermMoments:
        return criteria.TermMoments.of_draw_blocks(self._term_blocks(self.draws))

    def log_evidence(self) -> criteria.Evidence:
        """Return the log marginal likelihood of all the model's observed variables, by bridge sampling."""
        return self._evidence

    @cached_property
    def _evidence(self) -> criteria.Evidence:
        if improper := self.target.reading.improper:
            raise FitError(f"The prior of {quote(improper)} is flat, so the model has no evidence.")
        total = self._known_integral or evidence.of_lone_mode(
            self.target,
            self._leading_positions.reshape(self._needing_draws().chains, -1, self.target.size),
            True,
        )
        total = total._replace(
            log=total.log + point_masses.log_evidence(self.table) + self.table.total_log_jacobian
        )
        return criteria.sampled_evidence(total, True, self.diagnostics.ok, self.doubt)

    @cached_property
    def _leading_positions(self) -> Array:
        return self.target.position(self._needing_draws().values)

    def _dims(self, name: str, ndim: int) -> tuple[str, ...]:
        """Return a variable's own dims, or else names that say which axis was found to be the component."""
        if len(given := self.target.reading.dims.get(name, ())) == ndim:
            return given
        axes = self.target.exchange.axes.get(name, ())
        unnamed = idata.unnamed_dims(name, ndim)
        return tuple("component" if (axis,) == axes else dim for axis, dim in enumerate(unnamed))

    def _tree(self, log_likelihood: Array | None) -> "xr.DataTree":
        reading = self.target.reading
        posterior = self._needing_draws()
        shapes = self.target.deterministic_shapes
        small = [name for name, shape in shapes.items() if posterior.size * math.prod(shape) <= MAX_POINTWISE]
        drawn = posterior.values | self.target.deterministics(self._leading_positions, small)

        def labelled(arrays: Params, batch: int = 0) -> idata.Labelled:
            return {
                name: (self._dims(name, value.ndim - batch), value.copy()) for name, value in arrays.items()
            }

        observed = labelled(reading.observed_data)
        scored = len(self._frequency) == self.table.n
        row_dim = observed[reading.observed][0][0] if scored else "scored_row"
        terms = idata.log_likelihood_group(reading.observed, row_dim, log_likelihood, self._frequency)
        groups = {"posterior": labelled(drawn, 1), "log_likelihood": terms}
        fixed = {"observed_data": observed, "constant_data": labelled(reading.constant_data)}
        return idata.tree(posterior, reading.coords, groups, fixed)

    def _entries(self) -> dict[tuple[int | str, str, str], Array]:
        """Return the draws of every number, by its component, its variable and its other labels."""
        coords = self.target.reading.coords
        entries = {}
        for name, value in self.target.quantities(self._leading_positions).items():
            dims = self._dims(name, value.ndim - 1)
            axes = self.target.exchange.axes.get(name) or [
                axis for axis, dim in enumerate(dims) if dim == "component"
            ]
            sibling = next(
                (names.index(name) for names in self.target.exchange.siblings if name in names), SHARED
            )
            for cell in np.ndindex(value.shape[1:]):
                labels = [str(coords[dim][at]) if dim in coords else str(at) for dim, at in zip(dims, cell)]
                feature = ":".join(label for axis, label in enumerate(labels) if axis not in axes[:1])
                entries[cell[axes[0]] if axes else sibling, name, feature] = value[:, *cell]
        order = sorted(entries, key=lambda key: math.inf if key[0] == SHARED else key[0])
        return {key: entries[key] for key in order}

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the variables and the deterministics, but for those of single rows.

        Returns
        -------
        DataFrame
            As `Fit.summary` gives. A variable without a component is listed under ``"shared"``.
        """
        check_between("prob", prob, 0, 1)
        entries = self._entries()
        index = in_given_order(list(entries), ["component", "parameter", "feature"])
        values = np.stack(list(entries.values()), axis=1)
        return self._finished(figures_table(index, values, self._needing_draws().chains, prob))

    @property
    def _description(self) -> display.Description:
        sizes = np.bincount(self.membership.argmax(axis=1), self.table.frequency, self.n_clusters)
        names = self.titles
        cells = {"rows": {name: f"{size:.0f}" for name, size in zip(names, sizes)}}
        for (component, name, feature), draws in self._entries().items():
            if name in self.target.shapes:
                column = (
                    names[component] if isinstance(component, int) and component < len(names) else component
                )
                precision = 10 * draws.std() or 1
                cells.setdefault(f"{name} {feature}".strip(), {})[str(column)] = report.cell(draws, precision)
        notes = [
            "Medians, with 90% intervals." + (" summary() has the rest." if len(cells) > MAX_PRINTED else "")
        ]
        if not self.exchangeable:
            notes.append("The components are not all exchangeable, and only those that are were relabelled.")
        title = (
            f"PyMC mixture {self.target.reading.observed!r} of {self.n_clusters} components, fitted to "
            f"{self.table.n} rows and {self.table.p} columns"
        )
        shown = pd.DataFrame(cells).T.fillna("")[:MAX_PRINTED]
        return display.Description(title, shown, [*notes, *self._mode_notes], str(self.diagnostics))

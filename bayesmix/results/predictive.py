"""What a fit of one of the package's own models says of any rows: densities, draws and latent variables."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmix._utils.arguments import check_between, check_integer
from bayesmix._utils.arrays import Array, Params, Seed, at_most, evenly, take
from bayesmix.data.convert import like_input, matching
from bayesmix.data.covariates import check_given, covariate_frame, matched, of_new_rows
from bayesmix.data.design import NO_DESIGN, Design
from bayesmix.data.rows import Rows
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.inference.em.rivals import Rival
from bayesmix.inference.runtime import generator
from bayesmix.model import point_masses
from bayesmix.model.effects import displacement
from bayesmix.model.inputs import coords
from bayesmix.model.problem import Problem
from bayesmix.model.simulation import conditional_draws, simulate
from bayesmix.model.statement import Statement
from bayesmix.posterior import criteria
from bayesmix.results import pointwise
from bayesmix.results.clustering import Clustering
from bayesmix.results.clusters import grouped, joined, joint_names, merged, owners
from bayesmix.results.imputation import Imputation
from bayesmix.results.labels import lazy_for_dask
from bayesmix.results.maximum import MaximumLikelihood
from bayesmix.results.origin import Origin
from bayesmix.results.outcomes import Outcomes
from bayesmix.results.replicates import Replicates

if TYPE_CHECKING:
    import xarray as xr

MAX_LATENTS = 500_000_000  # numbers, which take 4 GB
MAX_IMPUTATIONS = 100_000
# Outlier scores are ranks among this many simulated rows, of densities averaged over this many draws.
REFERENCE_ROWS = 5000
REFERENCE_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictive(Clustering[Rows]):
    model: Statement
    problem: Problem
    maximum: MaximumLikelihood
    rival: Rival | None = None
    grouping: tuple[int, ...] = ()  # each component's cluster, if they were merged
    origin: Origin = field(default_factory=Origin.here)
    replicates: Replicates | None = None  # that `idata` holds

    @property
    def table(self) -> Table:
        return self.problem.table

    @property
    def n_clusters(self) -> int:
        return max(self.grouping) + 1 if self.grouping else self.problem.n_clusters

    @property
    def _n_outside(self) -> int:
        return self.problem.gate.n_outside

    @property
    def _own_rows(self) -> Rows:
        return self.table.rows

    def _work(self, rows: Rows) -> int:
        return self.problem.likelihood.work(rows, self.problem.n_components)

    def _new_rows(self, X: Any, covariates: Any) -> tuple[Table, Rows]:
        own = self.table
        is_block = isinstance(X, Table)  # of a Dask collection, with any known labels and covariates
        table = X if is_block else matching(own, X)
        covariates = X.covariates if is_block else of_new_rows(X, covariates, self.model.formulas)
        rows = own.rows_of(table, own.coding.design(matched(table, covariates)) if own.coding else NO_DESIGN)
        self.problem.family.check_rows(rows)
        return table, replace(rows, label=X.codes(own.classes)) if is_block else rows

    def _with_outcome(self, outcome: Any) -> Iterator[tuple[Rows, Outcomes]]:
        if not self.table.distributed:
            outcomes = Outcomes.of(self.table, outcome)
            trimmed = self._own_codes < 0 if self.maximum.least_density > -np.inf else False
            return iter(
                [(self._own_rows, outcomes._replace(frequency=np.where(trimmed, 0, outcomes.frequency)))]
            )

        from bayesmix.results.lazy import blocks_with_outcome  # Dask is an extra

        return ((block.rows, outcomes) for block, outcomes in blocks_with_outcome(self.table, outcome))

    def _averaged(self, rows: Rows) -> tuple[Array, Array]:
        if rows is self.table.rows:
            return self._of_own_rows
        draws = self._thinned_for(rows) if len(rows) > self.table.n else self._thinned
        density, membership = self.problem.likelihood.averaged(rows, draws)
        return density, merged(membership, self.owners)

    @property
    def _of_own_rows(self) -> tuple[Array, Array]:
        return self._of_fitted_rows[0], merged(self._of_fitted_rows[1], self.owners)

    @cached_property
    def _of_fitted_rows(self) -> tuple[Array, Array]:
        """The log densities, and the memberships of the components."""
        density, membership = self.problem.likelihood.averaged(self.table.rows, self._thinned)
        membership.flags.writeable = False
        return density, membership

    @cached_property
    def owners(self) -> Array:
        """For each component, and then each group outside them, its column of `membership`."""
        if self.grouping:
            return np.array([*self.grouping, *range(self.n_clusters, self.n_clusters + self._n_outside)])
        return owners(self.problem, self._thinned)

    @property
    def component_names(self) -> list[Any]:
        count = self.problem.n_components
        return super().component_names if self.n_clusters == count else list(range(count))

    def merge(self, clusters: Any) -> Self:
        """Return the same fit with fewer clusters, each made of one or more of its components.

        The density and the criteria stay as they were. Labels, memberships, profiles and plots follow the
        new clusters, and `cluster_of` says where each component went.

        Parameters
        ----------
        clusters
            How many are to be left; the two that overlap most are then joined, again and again. Or lists of
            the labels to join, such as ``[[0, 2], [1, 3]]``.
        """
        labels = self._cluster_labels
        owner = self.owners[: self.problem.n_components]
        if isinstance(clusters, int | np.integer):
            n_apart = int(owner[: self.problem.n_known].max(initial=-1)) + 1
            check_integer("The number of clusters", clusters, max(n_apart, 1), len(labels))
            membership = self._of_own_rows[1][:, : len(labels)]
            number = joined(membership, self.table.rows.frequency, int(clusters), n_apart)
        else:
            number = grouped(clusters, labels)
        names = joint_names(labels, number) if self.names or self.table.classes else ()
        return self._relabelled(grouping=tuple(number[owner].tolist()), names=names)

    @property
    def cluster_of(self) -> Array:
        """The label that each component's rows get. Components share one once they are merged."""
        return self.classes[self.owners[: self.problem.n_components]]

    def _each_draw(self, rows: Rows, draws: Params) -> Iterator[Array]:
        blocks = self.problem.likelihood.all_draws(rows, draws)
        return (merged(membership, self.owners, 1) for _, membership in blocks)

    def _unlabelled(self, rows: Rows) -> Rows:
        return replace(rows, label=rows.label[:0]) if len(rows.label) else rows

    def _codes(self, rows: Rows, density: Array, membership: Array) -> Array:
        codes = super()._codes(rows, density, membership)
        if self.maximum.least_density > -np.inf:
            trimmed = density + self.table.unseen_log_density(rows) < self.maximum.least_density
            codes[trimmed & ~np.isnan(rows.cells).all(axis=1)] = -1
        return codes

    def adjusted(self, rows: Rows, design: Design = NO_DESIGN) -> Rows:
        """Move rows to where their likeliest components would have them under other covariates.

        By default those are the terms' means, in a typical sample.
        """
        if not {"loc_slope", "loc_shift"} & self.params.keys():
            return rows
        params = take(self.params, None)
        likeliest = self.problem.likelihood.by_row(rows, params)[1][0].argmax(axis=0)
        inside = likeliest < self.problem.n_components
        at = np.zeros(1, dtype=int), np.where(inside, likeliest, 0)
        moved = displacement(params, *at, rows.design) - displacement(params, *at, design)
        return replace(rows, values=np.where(inside[:, None], rows.values - moved, rows.values))

    def _log_likelihoods(self, draws: Params) -> Array:
        return pointwise.log_likelihoods(self.problem, pointwise.scored_rows(self.problem), draws)

    def _term_moments(self) -> criteria.TermMoments:
        blocks = pointwise.in_blocks(self.problem, pointwise.scored_rows(self.problem), self.draws)
        return criteria.TermMoments.of_row_blocks(blocks)

    @cached_property
    def _term_corrections(self) -> Array:
        return pointwise.integration_gaps(self.problem, self.draws, pointwise.scored_rows(self.problem)).mean(
            axis=0
        )

    @lazy_for_dask
    def score_samples(self, X: Any, *, covariates: Any = None) -> Array:
        """Return the log (rows,) of the predictive density, in the data's units.

        A row that is a point mass gets the log of its probability.
        """
        rows = self._rows(X, covariates)
        mean = {"heap": self.draws["heap"].mean(axis=0, keepdims=True)} if "heap" in self.draws else {}
        density = self._averaged(rows)[0] + self.table.log_jacobian(rows)
        return point_masses.log_densities(self.table, rows.values, mean, density[None])[0]

    def sample(self, n: int = 1, seed: Seed = None, *, covariates: Any = None) -> Any:
        """Draw `n` independent predictive rows, in the form of the fitted data. They stop at the limits.

        With `covariates`, one is drawn for each of that table's rows. Without, those of a model that has
        any are drawn from the fitted rows.
        """
        design = NO_DESIGN
        if covariates is not None:
            check_given(self.model.formulas, covariates)
            assert self.table.coding
            frame = covariate_frame(covariates)
            if n not in (1, len(frame)):
                raise InputError(
                    f"One row is drawn for each of the covariates' {len(frame)}, so leave n out."
                )
            n = len(frame)
            design = self.table.coding.design(frame)
        check_integer("n", n, 0, MAX_LATENTS // len(self.table.all_columns))
        table = self.table
        rows = simulate(self.problem, self.draws, n, generator(seed), design=design)
        items = (
            [item.decoded(column) for item, column in zip(table.schema.items, rows.items.T)]
            if table.schema
            else []
        )
        return like_input(table, table.in_given_units(rows.values), None, items)

    def impute(
        self, X: Any = None, draws: int = 400, prob: float = 0.9, seed: Seed = 0, *, covariates: Any = None
    ) -> Imputation:
        """Fill in each missing cell of new rows, or of the fitted ones, from its predictive distribution.

        Returns
        -------
        Imputation
            Tables in the form of the input: `filled`, `sd`, and a `prob` interval's `lower` and `upper`.
        """
        check_integer("draws", draws, 2, MAX_IMPUTATIONS)
        check_between("prob", prob, 0, 1)
        table, rows = self.table_and_rows(X, covariates)
        return Imputation.of(self.problem, evenly(self.draws, draws), rows, table, prob, generator(seed))

    def latents(self, draws: int = 200, seed: Seed = None) -> "xr.Dataset":
        """Draw each row's ``label``, ``W`` and ``U``, those that the family has, from their exact law.

        A large W marks an outlier within its cluster, and a large U a row far out along the skew.
        Each draw uses another of the posterior's parameters, or else the fit's one set.
        """
        import xarray as xr

        check_integer("draws", draws, 1)
        table = self.table.in_memory("latents()")
        dims = ("draw", "observation", "feature")
        if draws * table.values.size > MAX_LATENTS:
            raise InputError(f"draws times cells must be at most {MAX_LATENTS:,}. Ask for fewer draws.")
        found = conditional_draws(self.problem, evenly(self.draws, draws), table.rows, generator(seed))
        dataset = xr.Dataset({name: (dims[: value.ndim], value) for name, value in found.items()})
        named = {
            "observation": table.index.to_flat_index().to_numpy(),
            "feature": coords(self.problem)["feature"],
        }
        return dataset.assign_coords({dim: named[dim] for dim in named if dim in dataset.dims})

    def outlier_score(self, X: Any = None, *, covariates: Any = None) -> Array:
        """Return the predictive probability (rows,) of a row that is more typical, in density, than each.

        It is uniform on 0 to 1 for rows from the model, and does not depend on the units.
        """
        table = self.table
        draws = at_most(self.draws, REFERENCE_DRAWS)

        def typicality(rows: Rows) -> Array:
            return self.problem.likelihood.averaged(rows, draws)[0] + table.unseen_log_density(rows)

        def with_gaps(rows: Rows, gaps: Array) -> Rows:
            values, items = np.split(np.where(gaps, np.nan, rows.cells), [table.p], axis=1)
            return replace(
                table.as_rows(values, design=rows.design), items=items if table.schema else rows.items
            )

        given = self._rows(X, covariates)
        simulated = simulate(self.problem, self.draws, REFERENCE_ROWS, generator(0))
        missing = np.isnan(given.cells)
        own = typicality(with_gaps(given, missing))
        score = np.zeros(len(given))
        patterns, which = np.unique(missing, axis=0, return_inverse=True)
        for number in np.flatnonzero(~patterns.all(axis=1)):  # each is ranked among rows like it
            reference = np.sort(typicality(with_gaps(simulated, patterns[number])))
            density = own[which == number]
            below = np.interp(density, reference, np.arange(1, REFERENCE_ROWS + 1) / (REFERENCE_ROWS + 1))
            # Past the last draw the tail is taken to fall with the density, which keeps far rows in order.
            score[which == number] = 1 - below / (1 + np.maximum(reference[0] - density, 0))
        return score

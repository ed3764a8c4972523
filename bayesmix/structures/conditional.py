"""Cluster-weighted models: another structure on the covariates, and a regression of the responses on them.

References
----------
Ingrassia, Minotti and Vittadini (2012), Local statistical modeling via a cluster-weighted approach with
elliptical distributions, Journal of Classification 29.
Subedi, Punzo, Ingrassia and McNicholas (2013), Clustering and classification via cluster-weighted factor
analyzers, Advances in Data Analysis and Classification 7.
"""

from dataclasses import dataclass, field

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal
from bayesmix.errors import InputError
from bayesmix.kernels.linalg.dense import inverse
from bayesmix.schema.algebra import NUMPY, Algebra
from bayesmix.schema.laws import Law, StudentT
from bayesmix.schema.scales import Dense, LowRank, Sketch, scale_of
from bayesmix.schema.variables import Variable
from bayesmix.structures.base import Moments, Structure, Values
from bayesmix.structures.charts import Chart
from bayesmix.structures.correlated import Correlated
from bayesmix.structures.diagonal import Diagonal
from bayesmix.structures.extent import Extent

RESIDUAL = {"variance": "residual", "vine": "residual_vine"}  # what the parts of its matrix are called here
REGRESSION = Variable("regression", ("component", "response", "covariate"), "real")
TAILS = 4  # of a slope's prior, since covariates that are correlated can have large slopes that cancel


def _among(variable: Variable, columns: str) -> Variable:
    dims = {"feature": columns, "pair": f"{columns}_pair"}
    return variable._replace(dims=tuple(dims.get(dim, dim) for dim in variable.dims))


def _block(matrices: Array, rows: tuple[int, ...], columns: tuple[int, ...]) -> Array:
    return matrices[..., np.array(rows)[:, None], columns]


def slopes_of(matrices: Array, responses: tuple[int, ...], covariates: tuple[int, ...]) -> Array:
    """Return the regression (..., responses, covariates) that these joint matrices imply."""
    return _block(matrices, responses, covariates) @ inverse(_block(matrices, covariates, covariates))


@dataclass(frozen=True)
class Conditional(Structure):
    """`regression` holds the slopes, in the columns' units."""

    inner: Structure
    tied: bool  # the residual matrix
    responses: tuple[int, ...] = field(repr=False)
    covariates: tuple[int, ...] = field(repr=False)

    @property
    def _residual(self) -> Correlated:
        return Correlated(Diagonal(*("EE" if self.tied else "VV")), self.tied)

    @property
    def column_sets(self) -> dict[str, tuple[int, ...]]:
        return {"response": self.responses, "covariate": self.covariates}

    @property
    def invariant(self) -> bool:
        return self.inner.invariant

    @property
    def chart(self) -> Chart | None:
        return self.inner.chart

    @property
    def polish(self) -> int:
        return self.inner.polish

    @property
    def parts(self) -> tuple[Variable, ...]:
        residual = (
            _among(part, "response")._replace(name=RESIDUAL[part.name]) for part in self._residual.parts
        )
        return *(_among(part, "covariate") for part in self.inner.parts), REGRESSION, *residual

    def sizes(self, p: int) -> dict[str, int]:
        sizes = self.inner.sizes(len(self.covariates))
        for dim, own in self.column_sets.items():
            sizes |= {dim: len(own), f"{dim}_pair": len(own) * (len(own) - 1) // 2}
        return sizes

    @staticmethod
    def _part(extent: Extent, columns: tuple[int, ...]) -> Extent:
        return extent._replace(origin=extent.origin[list(columns)], unit=extent.unit[list(columns)])

    def constants(self, extent: Extent) -> Params:
        """Each `place` takes some of the columns to their places among all."""
        own = self._part(extent, self.covariates)
        found = {"slope_unit": extent.unit[list(self.responses), None] / own.unit}
        for dim, columns in self.column_sets.items():
            found[f"{dim}_place"] = np.tile(np.eye(extent.p)[:, columns], (extent.n_components, 1, 1))
        return self.inner.constants(own) | found

    def default_laws(self, extent: Extent) -> dict[str, Law]:
        residual = self._part(extent, self.responses).variance_law(True)
        own = {"regression": StudentT(TAILS, 0, 1), "residual": residual}
        return self.inner.default_laws(self._part(extent, self.covariates)) | own

    def check(self, p: int, n_components: int) -> None:
        if self.inner.ties_loc:
            raise InputError(
                "With responses, the covariance must be one that leaves each component its own loc."
            )
        self.inner.check(len(self.covariates), n_components)

    def regular_at(self, values: Params) -> bool:
        return self.inner.regular_at(values)

    def _of_residual(self, values: Values) -> Values:
        return {name: values[here] for name, here in RESIDUAL.items()}

    def _loadings(self, values: Values, algebra: Algebra) -> Symbolic:
        """Return the change in every column for one in each covariate."""
        slopes = values["regression"] * values["slope_unit"]
        return values["covariate_place"] + algebra.matmul(values["response_place"], slopes)

    def compose(self, values: Values, algebra: Algebra) -> Values:
        matmul = algebra.matmul
        own = scale_of(self.inner.compose(values, algebra))
        loadings = self._loadings(values, algebra)
        if isinstance(own, LowRank):
            root = [loadings * own.uniqueness[..., None, :] ** 0.5, matmul(loadings, own.loadings)]
            left = algebra.xp.concatenate(root, axis=-1)
            explained = matmul(left, left.mT)
        else:
            explained = matmul(matmul(loadings, own.scale), loadings.mT)
        residual = self._residual.compose(self._of_residual(values), algebra)["scale"]
        return {
            "scale": explained
            + matmul(matmul(values["response_place"], residual), values["response_place"].mT)
        }

    def pullback(self, values: Params, grad: Params) -> Params:
        own = scale_of(self.inner.compose(values, NUMPY))
        loadings = self._loadings(values, NUMPY)
        pulled = grad["scale"] @ loadings
        grad_own = loadings.mT @ pulled
        if isinstance(own, LowRank):
            inner = {"uniqueness": diagonal(grad_own), "loadings": 2 * grad_own @ own.loadings}
        else:
            inner = {"scale": grad_own}
        grad_residual = {"scale": _block(grad["scale"], self.responses, self.responses)}
        of_residual = self._residual.pullback(self._of_residual(values), grad_residual)
        found = self.inner.pullback(values, inner) | {RESIDUAL[name]: of_residual[name] for name in RESIDUAL}
        return found | {
            "regression": 2 * (pulled @ own.matrix)[..., self.responses, :] * values["slope_unit"]
        }

    def _split(self, moments: Moments, values: Params) -> tuple[Params, Moments]:
        """Return the best regression and residual matrices, and the covariates' moments."""
        scatter = moments.scatter.scale
        slopes = slopes_of(scatter, self.responses, self.covariates)
        left = _block(scatter, self.responses, self.responses) - slopes @ _block(
            scatter, self.covariates, self.responses
        )
        residual = self._residual.guess(moments._replace(scatter=Dense(left)), {})
        found = {RESIDUAL[name]: residual[name] for name in RESIDUAL} | {
            "regression": slopes / values["slope_unit"]
        }
        own = Dense(_block(scatter, self.covariates, self.covariates))
        return found, moments._replace(scatter=own, loc=moments.loc[..., self.covariates])

    def guess(self, moments: Moments, constants: Params) -> Params:
        found, own = self._split(moments, constants)
        return found | self.inner.guess(own, constants)

    def update(self, moments: Moments, values: Params) -> Params:
        found, own = self._split(moments, values)
        if isinstance(present := scale_of(self.inner.compose(values, NUMPY)), LowRank):
            regression = present.regression
            own = own._replace(
                scatter=Sketch(own.scatter.diagonal, own.scatter.times(regression), regression)
            )
        return found | self.inner.update(own, values)

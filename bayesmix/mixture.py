"""`Mixture`: the model that a user states, and the way from it to a fit."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bayesmix._utils.arrays import Seed
from bayesmix.data.convert import is_dask
from bayesmix.data.supervision import Supervision
from bayesmix.errors import ConvergenceWarning, FallbackWarning, InputError
from bayesmix.fitting.initial import initial_starts
from bayesmix.fitting.methods import check_suits, maximum_likelihood, method_options, refine
from bayesmix.fitting.unknown_count import check_suits_auto, fit_unknown_count
from bayesmix.inference.em.search import climb
from bayesmix.inference.runtime import Runtime
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.results.fit import Fit
from bayesmix.structures.settings import Subspace

if TYPE_CHECKING:
    import pymc as pm

MAX_LATENT_VARIABLES = 10_000


@dataclass(frozen=True, repr=False)
class Mixture(Statement):
    """A finite mixture model. It is immutable, and holds no data.

    Parameters
    ----------
    family
        The law of a component, such as ``"normal"``, ``"t"``, ``"skew_t"`` or ``"gh"``. The manual's page
        on families has them all.
    n_components
        The number of components, K, or ``"auto"`` to sample it with everything else.
    covariance
        The structure of `scale`: a name such as ``"VVV"`` (free), ``"EEE"`` (tied) or ``"FFHF"``, or a
        `Factor`, `CommonFactor`, `Subspace` or `Cholesky`.
    equal_weights, tied_shape
        Whether the weights are fixed at 1/K, and whether all components share their shape parameters.
    n_subcomponents
        For a two-level mixture: the components for each of the K clusters.
    priors
        Priors to use in place of the defaults, which are scaled to the data.
    limits
        Values at or past these are censored: ``(low, high)`` for all columns, or a dict of such pairs by
        column, with None for no limit. ``"auto"`` finds pile-ups, and False switches censoring off.
    resolution
        The step to which values are rounded: a number, or a dict by column. ``"auto"`` takes the smallest
        gap of a column that has ties, and False switches the bound off.
    noise
        Whether to add a uniform background, whose rows get the label -1.
    weight_formula, loc_formula
        Terms of the covariates that the components' log odds and their locations depend on, such as
        ``"age + sex"``. The term ``(1|sample)`` gives each sample its own weights, or its own shifts.
    responses
        For a cluster-weighted model: the columns that each component regresses on the others. `covariance`
        is then the structure of those others.
    tied_residual
        Whether the components of such a model share the residual matrix of the responses.
    columns
        Each column's kind: ``"continuous"``, ``"binary"``, ``"categorical"``, ``"ordinal"``, ``"count"`` or
        ``"poisson"``. Give one word for all, or a dict by name. By default it is read off the column.
    transform
        ``"log"``, ``"logit"`` or an `Arcsinh`, for all continuous columns or as a dict by name.
    n_traits, tied_traits
        The number of latent traits that the binary and ordinal columns depend on within a component, and
        whether the components share their slopes on them.
    n_skews
        For a fundamental family, the number of columns of `skew`. The default is 2.
    sparse
        Whether to shrink the differences between the centres, for a table with many columns of noise.
    fixed
        Parameters to hold at known values: in every component, as in ``{"df": 4}``, or in one, as in
        ``{0: {"loc": 0, "scale": 1}}``.

    Examples
    --------
    >>> import bayesmix as bm
    >>> X = bm.datasets.load("faithful")
    >>> bm.Mixture("skew_t", n_components=2).fit(X, method="em", seed=1).params["weight"].round(2)
    array([0.36, 0.64])
    """

    def fit(
        self,
        X: Any,
        *,
        covariates: Any = None,
        method: str = "nuts",
        weights: Any = None,
        sampling_weights: bool | None = None,
        labels: Any = None,
        label_weight: float | None = None,
        init: Any = None,
        seed: Seed = None,
        progress: bool | None = None,
        cores: int | None = None,
        fallback: bool = True,
        **options: Any,
    ) -> Fit:
        """Fit the model to a table.

        Parameters
        ----------
        X
            A DataFrame or an array (n, p), or one column (n,). But for NUTS, it may be a Dask collection.
        covariates
            A table with the same rows, and the columns that the formulas name.
        method
            ``"nuts"`` samples the posterior, ``"advi"`` approximates it, ``"map"`` finds its mode, and
            ``"em"`` maximises the likelihood.
        weights
            A weight for each row. Whole numbers are frequencies. Others are sampling weights, which together
            count as their effective number of rows.
        sampling_weights
            True or False, to say which kind the weights are whatever their values.
        labels
            Each row's known class, with None, NaN or -1 where it is unknown.
        label_weight
            The labelled rows' share of the emphasis, from 0 to 1. The default is as 0.5: all rows alike.
        init
            An earlier fit, or a label for each row, to start from in place of a search.
        seed
            The same seed gives the same fit, whatever `cores` is.
        progress
            Whether to show a progress bar. By default, terminals and notebooks get one.
        cores
            How many cores to use. By default, all.
        fallback
            Whether to return the MAP or EM fit, with a warning, if the method gives nothing usable.
        **options
            For NUTS: `chains`, `draws`, `tune`, `target_accept`, `latent`. For ADVI: `mean_field`, `draws`,
            `batch_size`, `max_iter`, `tol`. For MAP and EM: `n_starts`, `max_iter`, `tol`;
            for EM also `trim`.

        Returns
        -------
        Fit
            It has `labels` (n,), `membership` (n, K), `params`, `diagnostics` and, with draws, `idata`.
            Where K is unknown it is an `AutoFit`, which also has `n_components_posterior` and `given`.

        Warns
        -----
        ConvergenceWarning
            If ``fit.diagnostics.ok`` is false.
        """
        settings = method_options(method, options)
        runtime = Runtime.of(seed, cores, progress)
        check_suits(X, method, settings)
        if self.is_auto:
            check_suits_auto(method, settings)
        if init is not None:
            self._check_dimensions()
            if self.is_auto or "n_starts" in options:
                raise InputError(
                    "init is the one start, so it needs a number as n_components, and no n_starts."
                )

        def work() -> Fit:
            marks = Supervision(weights, labels, label_weight, sampling_weights, covariates)
            problem = self.checked(self.table(X, marks))
            if options.get("latent"):
                _check_latent_size(_latent(problem))
            if self.is_auto:
                return fit_unknown_count(self, problem, settings, runtime)
            if init is None:
                start = maximum_likelihood(self, problem, settings, runtime)
            else:
                given = initial_starts(init, self, problem, X, covariates, runtime.rng)
                start = maximum_likelihood(self, problem, settings, runtime, given, climb)
            return refine(start, method, settings, runtime, fallback)

        fit = runtime.run("Fitting", work)
        fit = replace(fit, origin=fit.origin.of_call(seed, init, label_weight))
        if fit.fallback:
            warnings.warn(fit.fallback, FallbackWarning, stacklevel=2)
        if not fit.diagnostics.ok:
            warnings.warn(str(fit.diagnostics), ConvergenceWarning, stacklevel=2)
        return fit

    def to_pymc(self, X: Any, *, latent: bool = False, **marks: Any) -> "pm.Model":
        """Return the PyMC model that `fit` samples. Its observed variable is ``y``.

        With `latent`, ``W`` and ``U`` are random variables too, and only the labels are summed out.
        `covariates`, `weights`, `sampling_weights`, `labels` and `label_weight` are as for `fit`.
        """
        from bayesmix.pymc.model import build_model

        problem = self._in_memory(X, **marks)
        return build_model(_latent(problem) if latent else problem)

    def declare_parameters(self, X: Any, *, covariates: Any = None) -> dict[str, Any]:
        """Add the coords and priors to the PyMC model in context, and return the parameters by name."""
        from bayesmix.pymc.model import declare_parameters

        return declare_parameters(self._in_memory(X, covariates=covariates))

    def _in_memory(self, X: Any, **marks: Any) -> Problem:
        if self.is_auto:
            raise InputError(
                "A PyMC model has a fixed size. Use model.given(k), for a number k of components."
            )
        if is_dask(X):
            raise InputError("A PyMC model holds its rows in memory, so it cannot take a Dask collection.")
        self._check_dimensions()
        return self.checked(self.table(X, Supervision(**marks)))

    def _check_dimensions(self) -> None:
        if isinstance(self.covariance, Subspace) and self.covariance.undecided:
            raise InputError(
                "Give n_dimensions for each component, or use fit.model, which has those that were chosen."
            )


def _latent(problem: Problem) -> Problem:
    problem.family.require("latent=True")
    rows = problem.table.rows
    if rows.limits.size or rows.weight.size or rows.label.size or rows.design or problem.items:
        raise InputError(
            "latent=True takes no missing or censored cells, weights, labels, noise, covariates or "
            "discrete columns. fit.latents() does."
        )
    return replace(problem, latent=True)


def _check_latent_size(problem: Problem) -> None:
    if (size := problem.coordinates.layout.size) > MAX_LATENT_VARIABLES:
        raise InputError(
            f"latent=True would sample {size} variables, and the limit is {MAX_LATENT_VARIABLES}. "
            "Without it the posterior is the same, and fit.latents() draws W and U exactly."
        )

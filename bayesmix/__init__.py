"""Bayesian clustering of skewed, heavy-tailed data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bayesmix import datasets as datasets
    from bayesmix.mixture import Mixture as Mixture
    from bayesmix.model.logpdf import logpdf as logpdf
    from bayesmix.model.priors import Priors as Priors
    from bayesmix.results.fit import Fit as Fit

# Names load on first use, so that importing the package costs nothing.
_MODULES = {
    "model.logpdf": ["logpdf"],
    "errors": ["BayesmixError", "ConvergenceWarning", "FallbackWarning", "FitError", "InputError"],
    "mixture": ["Mixture"],
    "fitting.auto_fit": ["AutoFit"],
    "fitting.from_pymc": ["from_pymc"],
    "results.pymc_fit": ["PyMCFit"],
    "schema.laws": [
        *("Beta", "Dirichlet", "Gamma", "InverseGamma", "LKJ", "LogNormal", "Normal", "StudentT"),
        *("PooledWishart", "DiscreteUniform", "Geometric", "Poisson"),
    ],
    "data.transforms": ["Arcsinh"],
    "plots.items": ["plot_probabilities"],
    "plots.profiles": ["plot_profiles"],
    "results.classification": ["Classification"],
    "results.figures": ["Interval"],
    "model.priors": ["Priors"],
    "structures.settings": ["Cholesky", "CommonFactor", "Factor", "Subspace"],
    "selection.likelihood_ratio": ["likelihood_ratio_test"],
    "plots.clusters": ["plot_clusters", "plot_directions"],
    "plots.densities": ["plot_density", "plot_predictive"],
    "plots.memberships": ["plot_coclustering", "plot_membership"],
    "plots.covariates": ["plot_regression", "plot_weights"],
    "results.new_samples": ["NewSamples"],
    "plots.selection": ["plot_selection"],
    "io.read": ["read_table"],
    "io.load": ["load"],
    "results.fit": ["Fit"],
    "selection.compare": ["bayes_factor", "compare"],
    "selection.select": ["select"],
    "selection.columns.select": ["select_columns"],
    "selection.columns.result": ["ColumnSelection"],
    "selection.selection": ["Selection"],
}
_SUBMODULES = ["datasets", "distributions", "metrics", "risk", "sklearn"]
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"bayesmix.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bayesmix.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayesmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

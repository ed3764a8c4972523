"""The priors of a mixture, and their defaults."""

from typing import Any

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.families import FAMILIES
from bayesmix.schema.laws import (
    LKJ,
    Beta,
    Dirichlet,
    DiscreteUniform,
    Gamma,
    Geometric,
    InverseGamma,
    Law,
    LogNormal,
    Normal,
    Poisson,
    PooledWishart,
    StudentT,
)
from bayesmix.schema.variables import Variable

REAL = (Normal, StudentT)
POSITIVE = (LogNormal, Gamma, InverseGamma)
ALLOWED: dict[str, tuple[type[Law], ...]] = {
    "n_components": (DiscreteUniform, Geometric, Poisson),
    "weight": (Dirichlet,),
    "centre": REAL,
    "spread": (PooledWishart,),
    "variance": POSITIVE,
    "correlation": (LKJ,),
    "proportion": (Dirichlet,),
    "loading": (Normal,),
    "score": (Normal,),
    "excess": POSITIVE,
    "autoregression": REAL,
    "slant": REAL,
    "noise": (Beta,),
    "regression": REAL,
    "residual": POSITIVE,
    "weight_effect": REAL,
    "loc_effect": REAL,
    "weight_shift_sd": POSITIVE,
    "loc_shift_sd": POSITIVE,
    "item_effect": REAL,
    "probability": (Dirichlet,),
    "tendency": REAL,
    "rate": POSITIVE,
    "dispersion": POSITIVE,
    "trait_slope": (Normal,),
}
SAMPLED_THROUGH = {
    "vine": "correlation",
    "residual_vine": "correlation",
    "pivot": "loading",
    "location": "centre",
    "stick": "probability",
    "baseline_stick": "probability",
    "trait_pivot": "trait_slope",
    "trait_loading": "trait_slope",
}
BY_SUPPORT: dict[str, tuple[type[Law], ...]] = {"real": REAL, "positive": POSITIVE, "unit": (Beta,)}


def allowed_laws() -> dict[str, tuple[type[Law], ...]]:
    """List the kinds of law that each prior may be. A shape parameter's follow from its support."""
    shapes = (shape for family in FAMILIES.values() for shape in family.shapes)
    return ALLOWED | {shape.name: BY_SUPPORT[shape.prior.support] for shape in shapes}


class Priors:
    """Priors to use in place of the defaults. Each holds for every component.

    A law's parameter may itself be a law. It is then one unknown that the components share, with one value
    for each column if the prior has one.

    Parameters
    ----------
    n_components
        The number of components, where that is ``"auto"``.
    weight
        The mixture weights.
    centre
        Each coordinate of a component's centre, in the data's units.
    spread
        The components' free matrices together, unless `variance` or `correlation` is given.
    variance
        Each diagonal entry of a component's spread, in the data's units squared: for the normal
        family, its variances. Under a constrained structure, each diagonal entry of `scale`.
    correlation
        The correlations of that same matrix.
    proportion, loading, score, excess, autoregression
        The other parts of a constrained structure.
    slant
        Each coordinate of the skew on a scale without units: ``sinh |slant|`` is the length of the
        skew's part of the spread, relative to `scale`'s part.
    noise
        The share of background noise.
    regression, residual
        With `responses`: each slope, in the columns' robust sds, and each residual variance.
    weight_effect, loc_effect
        The change in a component's log odds, and in each column of its `loc`, for one sd of a formula's term.
    weight_shift_sd, loc_shift_sd
        The sds of the samples' shifts of those.
    probability, tendency
        A discrete column's probabilities; and an ordinal one's log odds of each level over the one before.
    rate, dispersion
        A count's mean; and a negative binomial's, whose variance is ``rate + dispersion rate^2``.
    trait_slope, item_effect
        The change in a discrete column's log odds or log mean, for one sd of a trait or of a formula's term.
    **shapes
        The family's shape parameters by name, such as `df`.

    Examples
    --------
    >>> Priors(centre=Normal(20, 10), variance=InverseGamma(3, 20))
    Priors(centre=Normal(mu=20, sigma=10), variance=InverseGamma(alpha=3, beta=20))
    """

    _laws: dict[str, Law]

    def __init__(self, **laws: Law | None) -> None:
        allowed = allowed_laws()
        for name, law in laws.items():
            if name not in allowed:
                raise InputError(f"There is no prior named {name!r}. Choose from {', '.join(allowed)}.")
            if law is not None and not isinstance(law, allowed[name]):
                choices = " or ".join(f"bayesmix.{kind.__name__}" for kind in allowed[name])
                raise InputError(f"The prior of {name} must be {choices}, not {law!r}.")
            if law is not None and name in ("loading", "score", "trait_slope") and law.parameters["mu"] != 0:
                raise InputError(f"The prior of {name} must have mu=0, because the factors can be rotated.")
        if laws.get("spread") and (laws.get("variance") or laws.get("correlation")):
            raise InputError("Give a prior for spread, or for its variance and correlation, but not both.")
        vars(self)["_laws"] = {name: law for name in allowed if (law := laws.get(name)) is not None}

    def without(self, name: str) -> Priors:
        return Priors(**{other: law for other, law in self.laws.items() if other != name})

    @property
    def laws(self) -> dict[str, Law]:
        """The priors that are set, by name."""
        return dict(self._laws)

    def __getattr__(self, name: str) -> Any:
        if name not in allowed_laws():
            raise AttributeError(f"There is no prior named {name!r}.")
        return self._laws.get(name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Priors cannot be changed. Make new ones.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Priors) and self._laws == other._laws

    def __hash__(self) -> int:
        return hash(tuple(self._laws.items()))

    def __repr__(self) -> str:
        return f"Priors({', '.join(f'{name}={law}' for name, law in self.laws.items())})"


def prior_name(variable: Variable) -> str:
    """Some priors are sampled through other variables, such as correlations through their vine."""
    return SAMPLED_THROUGH.get(variable.name, variable.name)


def default_laws(origin: Array, unit: Array) -> dict[str, Law]:
    """Return the default priors for a table with these robust centres and widths.

    The family and the structure add their own.
    """
    return {
        "weight": Dirichlet(1),
        "centre": StudentT(4, origin, 1.5 * unit),
        "proportion": Dirichlet(0.5),
        "autoregression": Normal(0, 1),
        "correlation": LKJ(1),
        "noise": Beta(1, 9),
    }

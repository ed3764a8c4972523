"""The prior of every variable of one model on one table, hyperpriors included, in PyMC's terms."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, batch_size
from bayesmix.errors import InputError
from bayesmix.model.effects import Predictor
from bayesmix.model.hierarchy import hierarchy, sparse_centres
from bayesmix.model.priors import Priors, default_laws, prior_name
from bayesmix.model.space import Space
from bayesmix.schema.laws import LKJ, Law, PooledWishart
from bayesmix.schema.variables import Layout, Variable

SPREAD = Variable("spread", ("component",), "matrix")
VOLUME = Variable("spread_volume", ("component",), "positive")
OF_COLUMNS = "feature", "covariate", "response", "count", "dispersed_count"
OF_SPREAD = "variance", "correlation"


class Link(NamedTuple):
    """How a distribution's parameter depends on a hyperparameter, given a constant."""

    source: str
    form: Literal["sum", "precision", "sd"] = "sum"
    new_axes: int = 0  # that the source needs after its own

    def value(self, constant: Symbolic, source: Symbolic) -> Symbolic:
        source = source[..., *[None] * self.new_axes] if self.new_axes else source
        if self.form == "sum":
            return constant + source
        return constant / source**2 if self.form == "precision" else (constant + source**2) ** 0.5


class Declaration(NamedTuple):
    """A variable's PyMC distribution. Where a parameter has a link, its number is the link's constant."""

    variable: Variable
    kind: str
    numbers: Params  # for each parameter, in the variable's own shape
    links: dict[str, Link]

    def data_name(self, parameter: str) -> str:
        """Name the `pm.Data` that holds a parameter's number."""
        return f"{self.variable.name}_{parameter}" + ("_constant" if parameter in self.links else "")


def _by_feature(variable: Variable) -> bool:
    """Tell whether its prior may differ by column. It may not by component, whose labels are arbitrary."""
    return bool(variable.dims) and variable.dims[-1] in OF_COLUMNS and variable.support != "simplex"


def _hyperpriors(variable: Variable, law: Law) -> dict[Variable, Law]:
    """List the variables that a law's parameters stand for, each after any that it depends on."""
    found: dict[Variable, Law] = {}
    for name, given in law.parameters.items():
        if isinstance(given, Law):
            dims = variable.dims[-1:] if _by_feature(variable) and variable.name != "slant" else ()
            hyper = Variable(f"{prior_name(variable)}_{name}", dims, given.support)
            found |= _hyperpriors(hyper, given) | {hyper: given}
    return found


def _declaration(variable: Variable, law: Law, space: Space) -> Declaration:
    layout = space.prior_layout
    pooled = isinstance(law, PooledWishart)
    if pooled and variable.name == "vine":  # it is declared with the variances
        return Declaration(variable, "PooledWishart", {}, {})
    shape = layout.shape(variable)
    prior = SPREAD.name if pooled else prior_name(variable)
    stated = {name: given for name, given in law.parameters.items() if name != "volume_strength"}
    links = {name: Link(f"{prior}_{name}") for name, given in stated.items() if isinstance(given, Law)}
    numbers: dict[str, Any] = stated | dict.fromkeys(links, 0.0)
    for name, value in numbers.items():
        if np.ndim(value) and not (_by_feature(variable) and len(value) == shape[-1]):
            wanted = (
                f"one number, or one for each feature ({shape[-1]})"
                if _by_feature(variable)
                else "one number"
            )
            raise InputError(f"In the prior of {prior}, {name} has {len(value)} numbers; give {wanted}.")
    kind = type(law).__name__
    if isinstance(law, LKJ):  # independent partial correlations give LKJ's density
        p = (1 + math.isqrt(1 + 8 * shape[-1])) // 2
        kind = "Beta"
        numbers = dict.fromkeys(("alpha", "beta"), numbers["eta"] + (p - 2 - np.tril_indices(p, -1)[1]) / 2)
        links = dict.fromkeys(numbers, links["eta"]) if links else {}
    if space.of_items and variable.name in space.of_items.levels_after:  # such sticks make a Dirichlet law
        if links:
            raise InputError("The prior of probability takes a number, and no law, as its a.")
        kind = "Beta"
        numbers = {"alpha": numbers["a"], "beta": numbers["a"] * space.of_items.levels_after[variable.name]}
    if variable.name.endswith("pivot"):  # the squared length of the normal entries that are left in a row
        kind = "Gamma"
        rate = 0.5 if links else 0.5 / numbers["sigma"] ** 2
        numbers = {"alpha": (shape[-1] - np.arange(shape[-1])) / 2, "beta": rate}
        links = {"beta": links["sigma"]._replace(form="precision")} if links else {}
    numbers = {name: np.full(shape, value, dtype=float) for name, value in numbers.items()}
    return Declaration(variable, kind, numbers, links)


def _of_deviations(variable: Variable, predictor: Predictor, layout: Layout) -> Declaration:
    shape = layout.shape(variable)
    link = Link(predictor.name("shift_sd"), "sd", int(predictor.target == "weight"))
    numbers = {"mu": np.zeros(shape), "sigma": np.full(shape, predictor.noise)}
    return Declaration(variable, "Normal", numbers, {"sigma": link})


@dataclass(frozen=True, eq=False)
class JointPrior:
    space: Space
    given: Priors
    sparse: bool = False

    def _prior_name(self, variable: Variable) -> str:
        """Free matrices have one law together, unless the user gave one to a part of them, or fixed one."""
        name = prior_name(variable)
        pooled = self.space.structure.free and not any(part in self.given.laws for part in OF_SPREAD)
        pooled &= "scale" not in self.space.fixed.values
        return SPREAD.name if pooled and name in OF_SPREAD else name

    @cached_property
    def priors(self) -> Priors:
        """One law for each of the model's priors: the user's, or else the default."""
        space = self.space
        laws = default_laws(space.table.origin, space.table.unit)
        laws |= space.structure.default_laws(space.extent) | space.family.default_laws(space.table.p)
        for predictor in space.predictors:
            laws |= predictor.default_laws
        laws |= space.of_items.default_laws if space.of_items else {}
        laws |= sparse_centres(space) if self.sparse else {}
        laws |= hierarchy(space, laws) | self.given.laws
        names = map(self._prior_name, space.prior_layout.variables)
        return Priors(**{name: laws[name] for name in names if name in laws})

    @property
    def applicable(self) -> Priors:
        """The user's priors, without those of variables that this model lacks."""
        return Priors(**{name: law for name, law in self.given.laws.items() if name in self.priors.laws})

    @cached_property
    def _laws(self) -> dict[Variable, Law]:
        laws = self.priors.laws
        variables = self.space.prior_layout.variables
        return {
            variable: laws[name] for variable in variables if (name := self._prior_name(variable)) in laws
        }

    @cached_property
    def hyperpriors(self) -> dict[Variable, Law]:
        found: dict[Variable, Law] = {}
        for variable, law in self._laws.items():
            if isinstance(law, PooledWishart):
                found |= _hyperpriors(SPREAD, law) | {VOLUME: law.volume(self.space.table.p)}
            else:
                found |= _hyperpriors(variable, law)
        return found

    @cached_property
    def shared(self) -> dict[Variable, Law]:
        """The hyperpriors of all that the components share."""
        return {variable: law for variable, law in self.hyperpriors.items() if variable != VOLUME}

    @property
    def top_level(self) -> dict[str, str]:
        """The variables whose laws depend on no unknown, each with the name of its prior."""
        found = {}
        for variable, law in (self.hyperpriors | self._laws).items():
            linked = any(isinstance(given, Law) for given in law.parameters.values())
            if not (linked or variable.name in self.space.fixed.idle):
                found[variable.name] = self._prior_name(variable)
        return found

    @cached_property
    def declarations(self) -> dict[str, Declaration]:
        """The declaration of every variable, by its name, with the hyperparameters first."""
        layout = self.space.prior_layout
        laws = self.hyperpriors | self._laws
        found = {}
        deviations = {predictor.name("deviation"): predictor for predictor in self.space.predictors}
        for variable in (*self.hyperpriors, *layout.variables):
            if variable in laws:
                found[variable.name] = _declaration(variable, laws[variable], self.space)
            elif variable.name in deviations:
                found[variable.name] = _of_deviations(variable, deviations[variable.name], layout)
            else:  # a chart's uniform prior, which users cannot replace
                beta = self.space.constants[f"{variable.name}_law"][0 if variable.tied else slice(None)]
                found[variable.name] = Declaration(variable, "Beta", {"alpha": beta, "beta": beta}, {})
        return found

    @cached_property
    def standardised(self) -> dict[str, tuple[Array, Array]]:
        """The locations, which are sampled as ``(value - mu)/sigma``, with their priors' typical figures."""
        locations = {
            variable: law
            for variable, law in self._laws.items()
            if prior_name(variable) in ("centre", "loc_effect")
        }
        locations |= {variable: law for variable, law in self.hyperpriors.items() if law.support == "real"}
        found = {}
        for variable, law in locations.items():
            shape = self.space.prior_layout.shape(variable)
            typical = law.typical_parameters
            found[variable.name] = np.full(shape, typical["mu"]), np.full(shape, typical["sigma"])
        for predictor in self.space.predictors:
            if predictor.shift == "loc_shift":
                zeros = self.declarations["loc_deviation"].numbers["mu"]
                found["loc_deviation"] = zeros, zeros + np.sqrt(predictor.noise + predictor.typical_sd**2)
        return found

    def hyperparameters_near(self, values: Params) -> Params:
        """Return hyperparameters to start from, for a batch of the other variables."""
        shape = self.space.prior_layout.shape
        count = batch_size(values)
        found = {each.name: np.full((count, *shape(each)), law.typical) for each, law in self.shared.items()}
        if VOLUME in self.hyperpriors:
            size = np.exp(np.log(values["variance"]).mean(axis=-1))
            found[VOLUME.name] = self.hyperpriors[VOLUME].typical * size / size.mean(axis=-1, keepdims=True)
        return found

    def bounds(self, layout: Layout) -> tuple[Array, Array]:
        """Return the lowest and the highest free coordinates that a search for peaks may try.

        A hierarchy's density is highest where all components are alike, however little mass is there. So the
        search may loosen it from its typical strength, and may not tighten it.
        """
        typical = {each.name: law.typical for each, law in self.hyperpriors.items()}
        low = {name: np.log(value) for name, value in typical.items() if name == "slant_sigma"}
        high = {name: np.log(value) for name, value in typical.items() if name == "spread_strength"}
        return layout.filled(-np.inf, low), layout.filled(np.inf, high)

    def check(self) -> None:
        """Refuse a prior of the wrong length, or of something that the model does not have."""
        used = list(self.priors.laws)
        if self.given.n_components:
            raise InputError("A prior on n_components needs n_components='auto'.")
        if unused := [name for name in self.given.laws if name not in used]:
            raise InputError(
                f"This model has no {' or '.join(unused)} to put a prior on; it has {', '.join(used)}."
            )
        _ = self.declarations

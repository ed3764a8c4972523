"""How covariates and samples move the components' log odds and their locations.

Each of the two has a *slope* for every term, and may have a *shift* for every sample. `weight` and `loc` are
then those at the terms' means, in a typical sample.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.data.coding import Terms
from bayesmix.data.design import Design, Target
from bayesmix.data.kinds import COUNTS, ORDERED
from bayesmix.data.table import Table
from bayesmix.schema.laws import Law, LogNormal, Normal, StudentT
from bayesmix.schema.parameters import dims_of
from bayesmix.schema.variables import Variable

LOG_ODDS_SD = 1.5  # of an effect: one sd of a term may multiply the odds of two components by 60, seldom more
# An effect on `loc` is usually small, which keeps a factor from pairing the clusters wrongly across its
# levels.
# Its tails are heavy, since a term may explain nearly all of a column.
EFFECT_SCALE = 0.25
TAILS = 2
# Samples typically differ by this much, in log odds and in a column's unit. Two sigmas are seven times that.
TYPICAL_SHIFT = {"weight": 0.5, "loc": 0.1}
SHIFT_LOG_SD = 1.0
RIDGE_SD = {"weight": 2.0, "loc": 0.25}  # of the penalty that identifies the shifts under EM
TYPICAL_WIDTH = {"weight": 1.0, "loc": 0.3}  # of one row's information about a shift
TYPICAL_COUNT = 4  # of components, so that the coordinates do not depend on their number
MAX_STRETCH = 10  # of a shift's sd by the doubt about it, which its prior bounds
LEAST_SD = 0.1  # of the typical one, for a start


@dataclass(frozen=True, eq=False)
class Predictor:
    """One formula's part of a model.

    The prior is on each slope's *effect*, the change for one unit of its term, and is the same for every
    component. Adding one number to all log odds changes nothing, so they are reported about their mean.

    A shift is normal about 0 with an unknown sd s. It is sampled as a *deviation*, ``shift sqrt(v + s^2)/s``,
    where v is about the variance of its estimate. That is the centred form if s is large and the non-centred
    one if s is small, so neither end has a funnel (Papaspiliopoulos, Roberts and Skold 2007).
    """

    target: Literal["weight", "loc", "item"]
    terms: Terms
    unit: Array  # of what it moves: (p,) for `loc`, (items,) for those, and () for the log odds
    rows_each: float  # that a component has in a sample, on average

    @classmethod
    def all_of(cls, table: Table) -> tuple[Self, ...]:
        found = []
        for target, terms in table.coding.terms.items() if table.coding else ():
            unit = table.unit if target == "loc" else np.ones(())
            found.append(cls(target, terms, unit, table.size / TYPICAL_COUNT / max(len(terms.between), 1)))
            if (
                target == "loc"
                and terms.labels
                and (moved := table.schema and table.schema.of_kind(*ORDERED, *COUNTS))
            ):
                found.append(cls("item", terms, np.ones(len(moved)), table.size / TYPICAL_COUNT))
        return tuple(each for each in found if each.unit.size)

    def name(self, part: str) -> str:
        return f"{self.target}_{part}"

    @property
    def slope(self) -> str | None:
        """The name of its slopes, if it has any."""
        return self.name("slope") if self.terms.labels else None

    @property
    def shift(self) -> str | None:
        """The name of its shifts, if it has any."""
        return self.name("shift") if len(self.terms.between) else None

    @property
    def sizes(self) -> dict[str, int]:
        sizes = {self.name("term"): len(self.terms.labels), "sample_id": len(self.terms.between)}
        return {dim: size for dim, size in sizes.items() if size}

    def by_term(self, values: Array) -> Array:
        """Give values (terms,) the axes of a slope."""
        return values[:, *[None] * self.unit.ndim]

    @property
    def em_variables(self) -> tuple[Variable, ...]:
        return tuple(Variable(name, dims_of(name), "real") for name in (self.slope, self.shift) if name)

    @property
    def prior_variables(self) -> tuple[Variable, ...]:
        found = [Variable(self.name("effect"), dims_of(self.slope), "real")] if self.slope else []
        if self.shift:  # a cluster may be absent from some samples, while the others hardly vary
            by = "feature" if self.target == "loc" else "component"
            found.append(Variable(self.name("shift_sd"), (by,), "positive"))
            found.append(Variable(self.name("deviation"), dims_of(self.shift), "real"))
        return tuple(found)

    @property
    def noise(self) -> Array:
        """The variance v."""
        return (TYPICAL_WIDTH[self.target] * self.unit) ** 2 / self.rows_each

    @property
    def typical_sd(self) -> Array:
        return TYPICAL_SHIFT[self.target] * self.unit

    @property
    def ridge(self) -> Array:
        """The precision of EM's penalty on a shift."""
        return (RIDGE_SD[self.target] * self.unit) ** -2.0

    @property
    def constants(self) -> Params:
        found = {self.name("term_unit"): self.terms.unit} if self.slope else {}
        return found | ({self.name("noise"): np.asarray(self.noise)} if self.shift else {})

    @property
    def default_laws(self) -> dict[str, Law]:
        effect = (
            StudentT(TAILS, 0, EFFECT_SCALE * self.unit) if self.target == "loc" else Normal(0, LOG_ODDS_SD)
        )
        if not self.shift:
            return {self.name("effect"): effect}
        return {
            self.name("effect"): effect,
            self.name("shift_sd"): LogNormal(np.log(self.typical_sd), SHIFT_LOG_SD),
        }

    def spread_over_samples(self, sd: Symbolic) -> Symbolic:
        """Give the shifts' sd the axes of a shift."""
        return sd[..., None, None, :] if self.target == "loc" else sd[..., None]

    def about_mean(self, values: Symbolic) -> Symbolic:
        return values - values.mean(axis=-2, keepdims=True) if self.target == "weight" else values

    def parameters(self, values: dict[str, Symbolic]) -> dict[str, Symbolic]:
        """Compose the slopes and shifts from the prior's variables and the constants."""
        found = {}
        if self.slope:
            unit = self.by_term(values[self.name("term_unit")])
            found[self.slope] = self.about_mean(values[self.name("effect")] / unit)
        if self.shift:
            sd = self.spread_over_samples(values[self.name("shift_sd")])
            shift = values[self.name("deviation")] * sd / (values[self.name("noise")] + sd**2) ** 0.5
            found[self.shift] = self.about_mean(shift)
        return found

    def variables_near(self, params: Params) -> Params:
        """Invert `parameters`, with the sd that the shifts show."""
        found = (
            {self.name("effect"): params[self.slope] * self.by_term(self.terms.unit)} if self.slope else {}
        )
        if self.shift:
            shift = params[self.shift]
            squares = (shift**2).mean(axis=(1, 2) if self.target == "loc" else 2)
            found[self.name("shift_sd")] = np.sqrt(squares + (LEAST_SD * self.typical_sd) ** 2)
            sd = self.spread_over_samples(found[self.name("shift_sd")])
            found[self.name("deviation")] = shift * np.sqrt(self.noise + sd**2) / sd
        return found

    def split(self, shift: Array, keeps_intercept: bool = False) -> tuple[Array, Array, Array]:
        """Split shifts (S, K, M, p) into an intercept, slopes of the samples' terms, and the least rest."""
        terms = self.terms
        design = np.column_stack(
            [np.full(len(terms.between), not keeps_intercept), terms.between * terms.of_sample]
        )
        unit = np.append(1, terms.unit)
        fitted = np.linalg.pinv(design / unit) / unit[:, None] @ shift
        return fitted[:, :, 0], fitted[:, :, 1:], shift - design @ fitted

    def with_unknown_sd(self, params: Params, rng: np.random.Generator) -> Params:
        """Widen draws that took the shifts' sd as known, as Student's t widens a normal law.

        What the samples' own terms could explain of the shifts is stretched, and no sample's total changes.
        """
        if not self.shift:
            return params
        shape = params[self.shift].shape
        shift = params[self.shift].reshape(*shape[:3], -1)
        intercept, slope, rest = self.split(shift)
        df = max(shape[2] - 1 - self.terms.of_sample.sum(), 1)
        excess = np.sqrt(shape[2] / rng.chisquare(df, (len(shift), 1, 1))).clip(max=MAX_STRETCH) - 1
        moved = {self.shift: (shift + excess[..., None] * (shift - rest)).reshape(shape)}
        if self.slope:
            moved[self.slope] = params[self.slope] - (excess[..., None] * slope).reshape(
                params[self.slope].shape
            )
        if self.target == "loc":
            return params | moved | {"loc": params["loc"] - excess * intercept}
        weight = params["weight"] * np.exp(-excess * intercept)[..., 0]
        return params | moved | {"weight": weight / weight.sum(axis=1, keepdims=True)}

    def rough_variances(self, counts: Array, widths: Array) -> Params:
        """Guess the posterior variances of its variables, from the components' rows (S, K) and variances."""
        of_mean = (
            widths / counts[..., None]
            if self.target == "loc"
            else 1 / counts.reshape(*counts.shape, *[1] * self.unit.ndim)
        )[:, :, None]
        samples = max(len(self.terms.between), 1)
        of_sd = np.full((len(counts), 1), 1 / samples)
        return {
            self.name("effect"): of_mean,
            self.name("deviation"): samples * of_mean,
            self.name("shift_sd"): of_sd,
        }

    def n_parameters(self, n_components: int) -> int:
        """Count as EM does. The intercept and each term of whole samples take the place of one shift."""
        shifts = max(len(self.terms.between) - 1 - int(self.terms.of_sample.sum()), 0)
        each = n_components - 1 if self.target == "weight" else self.unit.size * n_components
        return each * (len(self.terms.labels) + shifts)


def change(
    params: dict[str, Symbolic], target: Target, at: tuple, terms: Symbolic, sample: Symbolic
) -> Symbolic:
    """Return what covariates add to the log odds or to `loc`.

    `at` indexes any batch axis and the component. Its entries broadcast with `sample` and with the leading
    axes of `terms`. A `sample` of None is a typical one.
    """
    total: Symbolic = 0.0
    if (slope := params.get(f"{target}_slope")) is not None:
        total = (
            (slope[at] * terms[..., None]).sum(axis=-2)
            if target == "loc"
            else (slope[at] * terms).sum(axis=-1)
        )
    if (shift := params.get(f"{target}_shift")) is not None and sample is not None:
        total = total + shift[*at, sample]
    return total


def _samples(design: Design) -> Array | None:
    return design.sample.astype(int) if len(design.sample) else None


def displacement(params: Params, draw: Array, component: Array, design: Design) -> Array | float:
    """Return what each row's covariates add to the `loc` (n, p) of its own draw and component."""
    return change(params, "loc", (draw, component), design.terms("loc"), _samples(design)) if design else 0.0


def row_weights(params: Params, draw: Array, design: Design) -> Array:
    """Return `weight` (..., n, K) at each row's covariates, under draws that broadcast to (..., n)."""
    weight = params["weight"][draw]
    if not design:
        return weight
    sample = _samples(design)
    at = draw[..., None], np.arange(weight.shape[-1])
    with np.errstate(divide="ignore"):
        log_odds = np.log(weight) + change(
            params, "weight", at, design.weight[:, None], None if sample is None else sample[:, None]
        )
    odds = np.exp(log_odds - log_odds.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def n_regressors(params: Params) -> int:
    """Count the columns of `coefficients`."""
    return 1 + params["loc_slope"].shape[-2] if "loc_slope" in params else 1


def coefficients(params: dict[str, Symbolic], xp: Any = np) -> Symbolic:
    """Return `loc` and its slopes (..., K, p, 1 + terms), as the sweep takes them."""
    loc = params["loc"][..., None]
    if "loc_slope" in params:
        return xp.concatenate([loc, params["loc_slope"].mT], axis=-1)
    if "item_slope" in params:  # there is no continuous column, but the design has its terms
        return xp.concatenate([loc, params["item_slope"][..., :0].mT], axis=-1)
    return loc


def gate_slope_and_shift(params: dict[str, Symbolic], xp: Any = np) -> tuple[Symbolic, Symbolic]:
    """Return the sweep's two parameters of those names."""
    loc = params["loc"]
    of_weight = params["weight_shift"][..., None] if "weight_shift" in params else None
    of_loc = params.get("loc_shift")
    if of_weight is None and of_loc is None:
        shift = loc[..., None, :][..., :0, :]
    else:
        of_weight = xp.zeros_like(of_loc[..., :1]) if of_weight is None else of_weight  # type: ignore[index]
        of_loc = xp.zeros_like(of_weight * loc[..., None, :]) if of_loc is None else of_loc
        shift = xp.concatenate([of_weight, of_loc], axis=-1)
    return params.get("weight_slope", loc[..., :0]), shift

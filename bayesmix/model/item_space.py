"""The items' variables, for EM and for the sampler, and the way between them and the parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix._utils.arrays import TINY, Array, Params, Symbolic
from bayesmix.data.rows import Rows
from bayesmix.model.items import Items, times
from bayesmix.schema.algebra import Algebra, eigen
from bayesmix.schema.laws import Dirichlet, Law, LogNormal, Normal
from bayesmix.schema.parameters import dims_of
from bayesmix.schema.variables import Variable
from bayesmix.structures.charts import Trapezoid, below_diagonal

TENDENCY_SD = 1.0  # in log odds from level to level; two sds put nine rows in ten at one end of the scale
TRAIT_SLOPE_SD = 1.5  # a slope of 3 makes an item all but a threshold on the trait
RATE_LOG_SD = 1.5  # about the column's mean
DISPERSION = LogNormal(np.log(0.3), 1.5)  # from nearly Poisson to a standard deviation of twice the mean
DISPERSION_BOUNDS = 1e-6, 1e4  # of EM's search
LEAST_RATE = 1e-10
OF_TRAITS = {"pivot": "trait_pivot", "loading": "trait_loading"}


@dataclass(frozen=True, eq=False)
class ItemSpace:
    """The slopes on the traits are sampled in a `Trapezoid`, whose basis is the items' principal axes."""

    items: Items
    rows: Rows  # the fitted ones
    n_components: int

    @cached_property
    def sizes(self) -> dict[str, int]:
        items = self.items
        sizes = {dim: len(own) for dim, own in items.columns.items()}
        sizes |= {
            "level": len(items.levels),
            "free_level": len(items.free),
            "ordinal_level": len(items.ordinal),
        }
        sizes |= {"step": len(items.free.levels_after), "ordinal_step": len(items.ordinal.levels_after)}
        sizes |= {
            "trait": items.n_traits,
            "trait_below": len(below_diagonal(sizes["ordered_item"], items.n_traits)[0]),
        }
        return {dim: size for dim, size in sizes.items() if size}

    def _those_present(self, *variables: Variable) -> list[Variable]:
        counts = (Variable(name, dims_of(name), "positive") for name in ("rate", "dispersion"))
        return [
            each
            for each in (*variables, *counts)
            if all(dim in self.sizes or dim == "component" for dim in each.dims)
        ]

    @cached_property
    def em_variables(self) -> list[Variable]:
        return self._those_present(
            Variable("log_odds", ("component", "free_level"), "real"),
            Variable("baseline", ("ordinal_level",), "real", True),
            Variable("tendency", ("component", "ordinal_item"), "real"),
            Variable.each("trait_slope", ("ordered_item", "trait"), "real", self.items.tied_traits),
        )

    @cached_property
    def prior_variables(self) -> list[Variable]:
        return self._those_present(
            Variable("stick", ("component", "step"), "unit"),
            Variable("baseline_stick", ("ordinal_step",), "unit", True),
            Variable("tendency", ("component", "ordinal_item"), "real"),
            Variable.each("trait_pivot", ("trait",), "positive", self.items.tied_traits),
            Variable.each("trait_loading", ("trait_below",), "real", self.items.tied_traits),
        )

    @property
    def uncounted(self) -> int:
        """The components' mean tendency trades with the baseline."""
        return self.sizes.get("ordinal_item", 0)

    @property
    def levels_after(self) -> Params:
        return {"stick": self.items.free.levels_after, "baseline_stick": self.items.ordinal.levels_after}

    @cached_property
    def means(self) -> Array:
        """The mean (J,) of each item's counts, or of its levels' numbers."""
        seen = ~np.isnan(self.rows.items)
        return self.rows.frequency @ np.nan_to_num(self.rows.items) / (self.rows.frequency @ seen)

    @property
    def _principal_axes(self) -> Array:
        gaps = np.nan_to_num(self.rows.items - self.means)[:, self.items.ordered]
        gaps /= np.sqrt(self.rows.frequency @ gaps**2) + TINY
        axes = eigen(gaps.T * self.rows.frequency @ gaps)[1]
        return axes * np.where(np.cos(np.arange(len(axes)) / len(axes)) @ axes < 0, -1, 1)

    @cached_property
    def constants(self) -> Params:
        free = self.items.free
        ordinal = self.items.ordinal
        found = {"stick_matrix": free.stick_matrix[None]} if len(free) else {}
        if len(ordinal):
            owned = ordinal.owner == np.arange(len(ordinal.sizes))[:, None]
            found |= {
                "baseline_matrix": ordinal.stick_matrix[None],
                "ordinal_places": (owned * ordinal.place)[None],
            }
            found["same_item"] = 1.0 * (ordinal.owner[:, None] == ordinal.owner)[None]
        if self.items.n_traits:
            found["trait_basis"] = np.tile(self._principal_axes, (self.n_components, 1, 1))
        return found

    @property
    def default_laws(self) -> dict[str, Law]:
        laws: dict[str, Law] = {
            "probability": Dirichlet(1),
            "tendency": Normal(0, TENDENCY_SD),
            "dispersion": DISPERSION,
        }
        if "count" in self.sizes:
            laws["rate"] = LogNormal(np.log(self.means[self.items.counts]), RATE_LOG_SD)
        return laws | {"trait_slope": Normal(0, TRAIT_SLOPE_SD)}

    @property
    def bounds(self) -> dict[str, Array]:
        """The lowest and the highest free coordinate of some of the variables."""
        return {"dispersion": np.log(DISPERSION_BOUNDS), "rate": np.log([LEAST_RATE, np.inf])}

    # The sampler's variables

    def parameters(self, values: dict[str, Symbolic], algebra: Algebra) -> dict[str, Symbolic]:
        """Compose the parameters from the sampler's variables, expanded, and the constants."""
        xp = algebra.xp

        def log_shares(sticks: Symbolic, matrix: Symbolic) -> Symbolic:
            return times(
                xp.concatenate([xp.log(sticks + TINY), xp.log(1 - sticks + TINY)], axis=-1), matrix, algebra
            )

        parts = [xp.exp(log_shares(values["stick"], values["stick_matrix"]))] if "step" in self.sizes else []
        if "ordinal_step" in self.sizes:
            baseline = log_shares(values["baseline_stick"], values["baseline_matrix"])
            odds = xp.exp(baseline + times(values["tendency"], values["ordinal_places"], algebra))
            parts.append(odds / times(odds, values["same_item"], algebra))
        found: Params = {name: values[name] for name in ("rate", "dispersion") if name in self.items.parts}
        if parts:
            found["probability"] = xp.concatenate(parts, axis=-1)
        if self.items.n_traits:
            own = {name: values[here] for name, here in OF_TRAITS.items()} | {"basis": values["trait_basis"]}
            found["trait_slope"] = Trapezoid(self.items.tied_traits).decode(own, algebra)
        return found

    def variables_near(self, params: Params) -> Params:
        """Invert `parameters`."""
        items = self.items
        found = self.em_values(params)
        if "log_odds" in found:
            found["stick"] = items.free.sticks(np.exp(found["log_odds"]))
        if "baseline" in found:
            found["baseline_stick"] = items.ordinal.sticks(items.ordinal.softmax(found["baseline"]))
        if items.n_traits:
            own = {"root": params["trait_slope"], "basis": self.constants["trait_basis"]}
            found |= {
                OF_TRAITS[name]: value for name, value in Trapezoid(items.tied_traits).encode(own).items()
            }
        return found

    # EM's variables

    def em_values(self, params: Params) -> Params:
        """Return EM's variables, expanded, at or near a batch of parameters."""
        free = self.items.free
        ordinal = self.items.ordinal
        found: Params = {
            name: params[name] for name in ("rate", "dispersion", "trait_slope") if name in params
        }
        if len(free):
            found["log_odds"] = np.log(params["probability"][..., : len(free)] + TINY)
        if len(ordinal):
            logs = np.log(params["probability"][..., len(free) :] + TINY)
            found["baseline"] = logs.mean(axis=1, keepdims=True).repeat(logs.shape[1], axis=1)
            found["tendency"] = ordinal.totals(ordinal.place * (logs - found["baseline"])) / ordinal.totals(
                ordinal.place**2
            )
        return found

    def em_params(self, values: Params) -> Params:
        items = self.items
        ordinal = items.ordinal
        parts = [values["log_odds"]] if len(items.free) else []
        if len(ordinal):
            parts.append(values["baseline"] + ordinal.place * values["tendency"][..., ordinal.owner])
        found: Params = {
            name: values[name] for name in ("rate", "dispersion", "trait_slope") if name in items.parts
        }
        return found | (
            {"probability": items.levels.softmax(np.concatenate(parts, axis=-1))} if parts else {}
        )

    def em_gradient(self, params: Params, grad: Params) -> Params:
        """Return the gradient in `log_odds`, `baseline` and `tendency`, from that in the parameters."""
        if "probability" not in params:
            return {}
        ordinal = self.items.ordinal
        of_free, of_ordinal = np.split(
            grad["probability"] * params["probability"], [len(self.items.free)], axis=-1
        )
        found = {"log_odds": of_free, "baseline": of_ordinal}
        return found | ({"tendency": ordinal.totals(ordinal.place * of_ordinal)} if len(ordinal) else {})

"""All that `from_pymc` needs of a user's model, read once, so that later changes to the model do no harm."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable

from bayesmix._backend.pymc import has_own_transform, is_improper
from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix._utils.display import quote
from bayesmix.data.convert import as_table
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.model.inputs import Coords
from bayesmix.pymc.compiled import Compiled, compiled
from bayesmix.pymc.model import Standardised
from bayesmix.pymc.terms import Terms, observed_mixture, terms_of


@dataclass(frozen=True, eq=False)
class Reading:
    functions: Compiled
    observed: str  # the mixture's name
    table: Table  # its rows
    offset_may_be_empty: bool
    start: Array  # PyMC's initial point, as a position
    free_shapes: dict[str, tuple[int, ...]]  # of each free variable's unconstrained coordinates
    deterministics: tuple[str, ...]
    dims: dict[str, tuple[str, ...]]  # of the variables that have any
    coords: Coords
    observed_data: Params
    constant_data: Params
    improper: tuple[str, ...]  # the variables with flat priors
    doubt: str  # why the integral of the density may not be the model's evidence

    @property
    def other_data(self) -> str:
        """A digest of what the model explains beside the mixture's rows, or an empty string."""
        others = sorted(
            value.astype(float).tobytes()
            for name, value in self.observed_data.items()
            if name != self.observed
        )
        return hashlib.sha256(b"".join(others)).hexdigest() if others else ""


def _value(variable: Symbolic) -> Array:
    if isinstance(variable, SharedVariable):
        return np.array(variable.get_value())
    return np.array(variable.data if hasattr(variable, "data") else variable.eval(mode="FAST_COMPILE"))


def _table(model: pm.Model, mixture: Symbolic, values: Array, terms: Terms) -> Table:
    """Use the table that the variable was declared with, unless the model's data have changed since."""
    row_weight = terms.row_weight if terms.row_weight.size else np.ones(len(values))
    declared: Table | None = getattr(mixture.tag, "table", None)
    if declared is not None:
        declared = declared.scored_part
        pairs = (declared.values, values), (declared.rows.frequency, row_weight)
        if all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            return declared
    table = as_table(values)
    names = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(mixture.name, ())]
    if names and names[0] is not None and len(names[0]) == table.n:
        table = replace(table, index=pd.Index(names[0]))
    if names[1:] and names[1] is not None:
        table = replace(table, columns=pd.Index(names[1]), form="frame")
    weight = terms.row_weight if terms.row_weight.size else None
    return replace(table, weight=weight, limits=terms.limits if terms.limits.size else None)


def _doubt(model: pm.Model) -> str:
    if model.potentials:
        return f"the potential {quote([model.potentials[0].name])} may leave the prior without a total of 1"
    for variable in model.free_RVs:
        if has_own_transform(model, variable) and not isinstance(
            model.rvs_to_transforms[variable], Standardised
        ):
            return (
                f"the transform of {variable.name!r} may cut off part of its prior, which PyMC does not "
                "make up for; ordering K values leaves 1/K! of it"
            )
    if "axis" in model.coords:
        return "each order of the structure's axes gives a copy of every mode, and those were not counted"
    return ""


def read(model: pm.Model) -> Reading:
    if not isinstance(model, pm.Model):
        raise InputError(f"from_pymc takes a pm.Model, not {type(model).__name__}.")
    mixture = observed_mixture(model)
    if not model.free_RVs:
        raise InputError("The model has no free variable.")
    if discrete := [variable.name for variable in model.free_RVs if not variable.dtype.startswith("float")]:
        raise InputError(
            f"NUTS cannot sample the discrete variable {quote(discrete)}. Sum it out of the model."
        )
    observed = {variable.name: _value(model.rvs_to_values[variable]) for variable in model.observed_RVs}
    values = observed[mixture.name]
    if values.ndim not in (1, 2):
        raise InputError(f"The mixture's rows must have the shape (n,) or (n, p), not {values.shape}.")
    terms = terms_of(model, mixture, len(values))
    point = model.initial_point(0)
    starts = {variable.name: point[model.rvs_to_values[variable].name] for variable in model.free_RVs}
    free_shapes = {name: np.shape(start) for name, start in starts.items()}
    return Reading(
        functions=compiled(model, mixture, terms, list(free_shapes.values())),
        observed=mixture.name,
        table=_table(model, mixture, values, terms),
        offset_may_be_empty=terms.offset_may_be_empty,
        # Equal values under an ordering transform have no coordinates.
        start=np.nan_to_num(
            np.concatenate([np.ravel(start) for start in starts.values()]), posinf=0, neginf=0
        ),
        free_shapes=free_shapes,
        deterministics=tuple(variable.name for variable in model.deterministics),
        dims={name: tuple(dims) for name, dims in model.named_vars_to_dims.items() if None not in dims},
        coords={dim: list(labels) for dim, labels in model.coords.items() if labels is not None},
        observed_data=observed,
        constant_data={variable.name: _value(variable) for variable in model.data_vars},
        improper=tuple(variable.name for variable in model.free_RVs if is_improper(variable)),
        doubt=_doubt(model),
    )

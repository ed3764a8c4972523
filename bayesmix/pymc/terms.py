"""Finding the mixture in a user's model, and each row's density and memberships under it as graphs."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant

from bayesmix._backend.pymc import mixture_parts, parameters_of
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix._utils.display import quote
from bayesmix.errors import InputError
from bayesmix.pymc.sweep import SweptRV, absent, by_row


class Terms(NamedTuple):
    """A mixture of K components among G groups, over n rows."""

    total: Symbolic  # the log-likelihood, with `offset` added to each row's joint log density with each group
    offset: Symbolic  # an input (n, G)
    offset_may_be_empty: bool
    pointwise: Symbolic  # (n,), of one copy of each row
    membership: Symbolic  # (G, n)
    weight: Symbolic  # (..., G), which must add up to 1
    loc: Symbolic | None = None  # (K, p), where there may be groups past the components
    scale: Symbolic | None = None  # (K, p, p), where the sweep would read one triangle of it and say nothing
    row_weight: Array = np.empty(0)
    limits: Array = np.empty((0, 0))


def _is_mixture(variable: Symbolic) -> bool:
    return (
        isinstance(variable.owner.op, SweptRV)
        or bool(mixture_parts(variable))
        or hasattr(variable.tag, "log_joint")
    )


def observed_mixture(model: pm.Model) -> Symbolic:
    """Return the model's one observed mixture."""
    found = [variable for variable in model.observed_RVs if _is_mixture(variable)]
    if len(found) > 1:
        raise InputError(
            f"The model has several observed mixtures, {quote(each.name for each in found)}. Give one."
        )
    if not found:
        raise InputError(
            "The model has no observed mixture. Declare the rows by bayesmix.distributions.MvMixture or by "
            "pm.Mixture, which sum the labels out. Only the first takes missing cells."
        )
    return found[0]


def _numbers(variable: Symbolic) -> Array | None:
    """Return the value of a variable that is data, or None for any other."""
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value())
    return np.asarray(variable.data) if isinstance(variable, Constant) else None


def _of_sweep(op: SweptRV, parameters: list[Symbolic], rows: Symbolic, n: int) -> Terms:
    given = op.arguments(rows, parameters)
    pointwise, membership = by_row(op.kernel, given._replace(row_weight=absent(1)))
    offset = pt.dmatrix("offset")
    own = _numbers(given.offset)
    alone = own is not None and not own.size
    if alone:
        joined = offset
    else:
        joined = offset + (given.offset if own is None else np.broadcast_to(own, (n, own.shape[1])).copy())
    total = by_row(op.kernel, given._replace(offset=joined))[0].sum()
    terms = Terms(
        total,
        offset,
        alone,
        pointwise,
        membership,
        op.named(parameters)["weight"],
        given.coefficients[..., 0],
    )
    terms = terms._replace(scale=None if op.kernel.low_rank else given.scale)
    of_rows: dict[str, Any] = {name: _numbers(getattr(given, name)) for name in ("row_weight", "limits")}
    return terms._replace(**{name: value for name, value in of_rows.items() if value is not None})


def _of_log_joint(joint: Symbolic, weight: Symbolic) -> Terms:
    if joint.ndim != 2:
        raise InputError(
            "The mixture must have one component for each row. For rows of several columns, give it "
            "multivariate components, such as pm.MvNormal."
        )
    offset = pt.dmatrix("offset")
    total = pt.logsumexp(joint + offset, axis=1).sum()
    return Terms(
        total, offset, False, pt.logsumexp(joint, axis=1), pt.special.softmax(joint, axis=1).T, weight
    )


def terms_of(model: pm.Model, variable: Symbolic, n: int) -> Terms:
    """State an observed mixture's terms for its n rows, as graphs of the model's value variables."""
    rows = model.rvs_to_values[variable]
    if parts := mixture_parts(variable):
        weight, *components = model.replace_rvs_by_values([parts[0], *parts[1]])
        if len(components) > 1:
            densities = pt.stack([pm.logp(each, rows) for each in components], axis=-1)
        else:  # one distribution, whose last batch axis is the component
            densities = pm.logp(components[0], pt.expand_dims(rows, -components[0].owner.op.ndim_supp - 1))
        return _of_log_joint(pt.log(weight) + densities, weight)
    parameters = model.replace_rvs_by_values(parameters_of(variable))
    if isinstance(variable.owner.op, SweptRV):
        return _of_sweep(variable.owner.op, parameters, rows, n)
    return _of_log_joint(variable.tag.log_joint(rows, *parameters), parameters[0])

"""The log density of one component, for users."""

from typing import Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, diagonal, outer, take
from bayesmix.data.convert import as_table
from bayesmix.data.rows import NO_LIMITS, Rows
from bayesmix.errors import InputError
from bayesmix.families import find_family
from bayesmix.families.base import Family
from bayesmix.families.shifts import MAX_SHIFTS
from bayesmix.kernels.linalg.dense import whitener
from bayesmix.kernels.sweep.component import LONGEST_SKEW
from bayesmix.model.likelihood import Likelihood


def _checked(family: Family, given: dict[str, Any]) -> Params:
    if set(given) != set(family.parameter_names):
        wanted = ", ".join(family.parameter_names)
        raise InputError(f"The parameters of {family} are {wanted}; got {', '.join(given) or 'none'}.")
    params = {}
    for name in family.parameter_names:  # of which `loc` is the first
        try:
            value = np.array(given[name], dtype=float)
        except TypeError, ValueError:
            raise InputError(f"{name} must be numbers, not {given[name]!r}.") from None
        if name == "loc":
            p = value.size
        sizes = {"direction": min(value.shape[-1], MAX_SHIFTS) if value.ndim == 2 else 1}
        shape = tuple(sizes.get(dim, p) for dim in family.dims_of(name)[1:])
        if value.shape != shape and not value.size == np.prod(shape) == 1:
            raise InputError(f"{name} must have shape {shape}, to match loc; it has {value.shape}.")
        if not np.isfinite(value).all():
            raise InputError(f"{name} must be finite.")
        params[name] = value.reshape(shape)
    if negative := [shape.name for shape in family.shapes if shape.positive and params[shape.name] <= 0]:
        raise InputError(f"{negative[0]} must be positive.")
    if outside := [s.name for s in family.shapes if s.prior.support == "unit" and not 0 < params[s.name] < 1]:
        raise InputError(f"{outside[0]} must be between 0 and 1.")
    scale = params["scale"]
    size = np.sqrt(np.abs(diagonal(params["scale"])))
    if (np.abs(scale - scale.T) > 1e-8 * outer(size, size)).any() or not np.isfinite(whitener(scale)).all():
        raise InputError("scale must be symmetric and positive definite.")
    if (
        family.skewed
        and np.linalg.norm(whitener(scale) @ family.skew_matrix(params), axis=0).max() > LONGEST_SKEW
    ):
        raise InputError("scale is too near singular beside skew for the density to be computed.")
    return params


def logpdf(family: str, X: Any, **parameters: Any) -> Array:
    """Return the log density (n,) of each row of `X` under one component.

    Parameters
    ----------
    family
        A family's name.
    X
        Rows (n, p). A vector is one point if p > 1, and one column if p = 1.
        Missing cells are integrated out.
    **parameters
        `loc` (p,) and `scale` (p, p); then `skew` (p,) and the shape parameters, if the family has them.
        A fundamental family's `skew` is (p, q).

    Returns
    -------
    array (n,)
        The log densities, in the data's units.

    Examples
    --------
    >>> logpdf("skew_t", [0.55, 2.1], loc=0.5, scale=1.44, skew=2, df=4).round(4)
    array([-1.7981, -1.5638])
    """
    kind = find_family(family)
    params = _checked(kind, parameters)
    table = as_table(X)
    p = len(params["loc"])
    values = table.values.T if table.form in ("vector", "series") and table.n == p else table.values
    if values.shape[1] != p:
        raise InputError(f"loc has {p} entries, but the data have shape {np.shape(X)}.")
    kind.check_features(p)
    limits = np.full((2, p), NO_LIMITS) if np.isnan(values).any() else np.empty((0, 0))
    rows = Rows(values, limits=limits)
    kind.check_rows(rows)
    return Likelihood(kind.finer).by_row(
        rows,
        take(params | {"weight": np.ones(())}, (None, None)),
    )[0][0]

"""`MvMixture`: the compiled sweep as a distribution for users' own models."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc import Continuous, Distribution
from pymc.distributions.dist_math import check_parameters
from pytensor.compile import SharedVariable
from pytensor.graph import Variable

from bayesmix._backend.pymc import (
    batch_shape,
    distribution_class,
    register_support_point,
    variable_class,
    variable_inputs,
)
from bayesmix._utils.arrays import Symbolic
from bayesmix.data.convert import as_table
from bayesmix.data.rows import NO_LIMITS, Rows
from bayesmix.errors import InputError
from bayesmix.families import FAMILIES, find_family
from bayesmix.families.base import Family
from bayesmix.pymc.component import with_features, with_shapes_checked
from bayesmix.pymc.draws import rows_of_components, signature_of
from bayesmix.pymc.ops import Kernel
from bayesmix.pymc.sweep import Arguments, SweptRV


class MvMixtureRV(SweptRV):
    """Its parameters are `weight`, and then the family's."""

    family: ClassVar[Family]
    has_gaps: ClassVar[bool]

    @classmethod
    def named(cls, parameters: Sequence[Symbolic]) -> dict[str, Symbolic]:
        return dict(zip(cls.kernel.parameter_names, parameters, strict=True))

    @classmethod
    def rv_op(cls, *parameters: Symbolic, size: Any = None, rng: Any = None) -> Symbolic:
        inputs = variable_inputs(rng, size, parameters)
        inner = [variable.type() for variable in inputs]
        params = cls.named(inner[2:])
        shape = batch_shape(cls, inputs, inner)
        rng, label = pt.random.categorical(params["weight"], size=shape, rng=inner[0], return_next_rng=True)
        return cls(inputs=inner, outputs=[*rows_of_components(cls.family, params, label, shape, rng)])(
            *inputs
        )

    def arguments(self, rows: Symbolic, parameters: Sequence[Symbolic]) -> Arguments:
        """What differs by row goes in as the rows' own offset and location."""
        params = self.named(parameters)
        count, p, _ = params["scale"].shape
        of_rows = {}
        if params["weight"].ndim > 1:
            of_rows["offset"] = pt.broadcast_to(pt.log(params["weight"]), (rows.shape[0], count))
            params["weight"] = pt.ones(count)
        if params["loc"].ndim > 2:
            of_rows["row_loc"] = pt.broadcast_to(params["loc"], (rows.shape[0], count, p))
            params["loc"] = pt.zeros((count, p))
        if self.has_gaps:
            of_rows["limits"] = pt.broadcast_to(NO_LIMITS, (2, p))
        return Arguments.of(self.family, rows, params)._replace(**of_rows)

    def checked(self, arguments: Arguments, parameters: Sequence[Symbolic]) -> Arguments:
        params = self.named(parameters)
        conditions = params["weight"] >= 0, pt.isclose(params["weight"].sum(axis=-1), 1)
        weight = check_parameters(arguments.weight, *conditions, msg="weight >= 0, sum(weight) == 1")
        weight = check_parameters(
            weight, pt.isclose(params["scale"], params["scale"].mT), msg="scale is symmetric"
        )
        return arguments._replace(weight=with_shapes_checked(weight, self.family, params))


@register_support_point(MvMixtureRV)
def _support_point(op: MvMixtureRV, rv: Symbolic, _: Any, __: Any, *parameters: Symbolic) -> Symbolic:
    return pt.broadcast_to(op.named(parameters)["loc"][..., 0, :], rv.shape)


@cache
def _distribution(name: str, guard: float | None, has_gaps: bool) -> Any:
    kernel = Kernel(name)
    family = FAMILIES[name].with_guard(guard)
    signature = ",".join(signature_of(family.dims_of(each)) for each in kernel.parameter_names)
    variable = variable_class(
        "MvMixture", MvMixtureRV, signature, kernel=kernel, family=family, has_gaps=has_gaps
    )
    return distribution_class("MvMixture", Continuous, variable)


def _by_component(family: Family, weight: Symbolic, given: dict[str, Any]) -> list[Symbolic]:
    """Check the parameters' shapes, and give every component its own copy of any that they share."""
    if weight.ndim not in (1, 2):
        raise InputError("weight must have the shape (K,) or (n, K).")
    loc, scale = (pt.as_tensor(given[name]) for name in ("loc", "scale"))
    if scale.type.shape[-1:] == (1,) and loc.type.shape[-1:] not in ((), (1,), (None,)):
        raise InputError("The last axis of loc must be the columns. For one column, give loc[..., None].")
    params = [weight]
    for name, value in with_features(family, given).items():
        rank = len(family.dims_of(name))
        wanted = signature_of(family.dims_of(name)).lower().replace("k", "K").replace(",", ", ")
        if value.ndim > rank + (name == "loc"):
            raise InputError(f"{name} must have the shape {wanted}. Only weight and loc may differ by row.")
        lengths = {weight.type.shape[-1], value.type.shape[-rank] if value.ndim >= rank else None}
        if len(lengths - {None, 1}) > 1:
            raise InputError(
                f"{name} must have the shape {wanted}, and weight says that K is {weight.type.shape[-1]}."
            )
        params.append(value + pt.zeros((weight.shape[-1], *(1,) * (rank - 1))))
    return params


class MvMixture(Distribution):
    """A mixture of one family's components, with the labels and the latent variables integrated out.

    Its density and gradient come from one compiled pass over the rows.

    Parameters
    ----------
    family
        A family's name, such as ``"skew_t"``.
    weight
        The components' probabilities: (K,), or (n, K) for each row's own.
    loc
        (K, p), or (n, K, p) for each row's own.
    scale, skew, **shapes
        The family's other parameters: (K, p, p), (K, p) and (K,). One without K is shared.
    observed
        Rows (n, p). Missing cells are integrated out, and no cell is taken as censored.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> with pm.Model():
    ...     loc = pm.Normal("loc", shape=(3, 2))
    ...     y = MvMixture("y", "t", weight=np.ones(3) / 3, loc=loc, scale=np.eye(2), df=4, observed=np.eye(2))
    """

    def __new__(cls, name: str, family: str, *, observed: Any = None, **options: Any) -> Symbolic:
        if observed is None:
            return super().__new__(cls, name, family, **options)
        if isinstance(observed, Variable):
            values = observed.get_value() if isinstance(observed, SharedVariable) else observed.eval()
            if values.ndim != 2:
                raise InputError("observed must have the shape (n, p). For one column, that is (n, 1).")
            return super().__new__(cls, name, family, observed=observed, fitted=Rows(values), **options)
        table = as_table(observed)
        # PyMC would impute a NaN, so it is shown zeros while it declares the variable.
        data = pytensor.shared(np.nan_to_num(table.values), f"{name}_values", shape=table.values.shape)
        variable = super().__new__(cls, name, family, observed=data, fitted=Rows(table.values), **options)
        data.set_value(table.values.copy())
        variable.tag.table = table
        return variable

    @classmethod
    def dist(cls, family: str, *, fitted: Rows | None = None, **options: Any) -> Symbolic:
        """Make the unnamed variable. The `fitted` rows set the guard of a family that needs one."""
        kind = find_family(family)
        names = "weight", *kind.parameter_names
        foreign = {name for each in FAMILIES.values() for name in each.parameter_names} - set(names)
        if set(names) - set(options) or foreign & set(options):
            raise InputError(f"A mixture of {kind} takes the parameters {', '.join(names)}.")
        given = {name: options.pop(name) for name in names}
        params = _by_component(kind, pt.as_tensor(given["weight"]).astype("float64"), given)
        if fitted is None:
            return _distribution(family, None, False).dist(params, **options)
        kind.check_features(fitted.p)
        kind.check_rows(fitted)
        if (p := params[2].type.shape[-1]) not in (None, fitted.p):
            raise InputError(f"scale has {p} columns, and the observed rows have {fitted.p}.")
        for name, value, rank in ("weight", params[0], 2), ("loc", params[1], 3):
            if value.ndim == rank and (n := value.type.shape[0]) not in (None, 1, len(fitted)):
                raise InputError(f"{name} has {n} rows, and {len(fitted)} are observed.")
        if kind.guarded:
            count = int(params[0].shape[-1].eval(mode="FAST_COMPILE"))
            kind = kind.for_rows(len(fitted) / count, fitted.p)
        return _distribution(family, kind.guard, bool(np.isnan(fitted.values).any())).dist(params, **options)

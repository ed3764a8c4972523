"""The parameters that a fit reports, and their dims. Summaries, ArviZ's tree and PyMC all read them here."""

from bayesmix._utils.arrays import Params

BY_FEATURE = ("component", "feature")
DIMS: dict[str, tuple[str, ...]] = {
    "weight": ("component",),
    "loc": BY_FEATURE,
    "scale": (*BY_FEATURE, "other_feature"),
    "uniqueness": BY_FEATURE,
    "loadings": (*BY_FEATURE, "factor"),
    "skew": BY_FEATURE,
    "centre": BY_FEATURE,
    "width": BY_FEATURE,
    "noise": (),
    "heap": ("point",),
}
SHAPE_DIMS = ("component",)  # of a family's shape parameters, whose names are its own


def dims_of(name: str) -> tuple[str, ...]:
    """Return a parameter's dims, without those of a batch."""
    return DIMS.get(name, SHAPE_DIMS)


def core_dims(name: str) -> tuple[str, ...]:
    """Return a parameter's dims within one component."""
    return dims_of(name)[1:]


def by_component(params: Params) -> Params:
    """Pick the parameters that each component has."""
    return {name: value for name, value in params.items() if "component" in dims_of(name)}


def shared(params: Params) -> Params:
    """Pick the parameters that belong to no component."""
    return {name: value for name, value in params.items() if "component" not in dims_of(name)}

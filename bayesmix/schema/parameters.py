"""The parameters that a fit reports, and their dims. Summaries, ArviZ's tree and PyMC all read them here."""

from collections.abc import Iterable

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
    "weight_slope": ("component", "weight_term"),
    "weight_shift": ("component", "sample_id"),
    "loc_slope": ("component", "loc_term", "feature"),
    "loc_shift": ("component", "sample_id", "feature"),
    "item_slope": ("component", "item_term", "item"),
    "probability": ("component", "level"),
    "rate": ("component", "count"),
    "dispersion": ("component", "dispersed_count"),
    "trait_slope": ("component", "ordered_item", "trait"),
}
OF_ITEMS = "probability", "rate", "dispersion", "trait_slope"  # the discrete columns
EFFECTS = "weight_slope", "weight_shift", "loc_slope", "loc_shift", "item_slope"  # of covariates
SHAPE_DIMS = ("component",)  # of a family's shape parameters, whose names are its own


def dims_of(name: str) -> tuple[str, ...]:
    """Return a parameter's dims, without those of a batch."""
    return DIMS.get(name, SHAPE_DIMS)


def by_component(params: Params) -> Params:
    """Pick the parameters that each component has."""
    return {name: value for name, value in params.items() if "component" in dims_of(name)}


def effects(params: Params) -> Params:
    """Pick the covariates' effects."""
    return {name: params[name] for name in EFFECTS if name in params}


def without_effects(params: Params) -> Params:
    """Return the mixture at the covariates' means, in a typical sample."""
    return {name: value for name, value in params.items() if name not in EFFECTS}


def continuous_part(params: Params) -> Params:
    """Pick what each component has of the continuous columns, at the covariates' means."""
    return {
        name: value for name, value in by_component(without_effects(params)).items() if name not in OF_ITEMS
    }


def is_tilted(names: Iterable[str]) -> bool:
    """Tell whether parameters of these names need more of the sweep than a design matrix."""
    return any(name in EFFECTS and name not in ("loc_slope", "item_slope") for name in names)


def of_items(params: Params) -> Params:
    """Pick the discrete columns' parameters."""
    return {name: params[name] for name in OF_ITEMS if name in params}


def has_items(names: Iterable[str]) -> bool:
    return any(name in OF_ITEMS for name in names)


def carried(params: Params) -> Params:
    """Pick the parameters that are the same however a component is stated."""
    return shared(params) | effects(params) | of_items(params)


def shared(params: Params) -> Params:
    """Pick the parameters that belong to no component."""
    return {name: value for name, value in params.items() if "component" not in dims_of(name)}

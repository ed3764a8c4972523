"""What every family states: ``Y = loc + skew * T + sqrt(W) * N(0, scale)``."""

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.data.rows import Rows
from bayesmix.errors import InputError
from bayesmix.families.mixing import Mixing
from bayesmix.families.shifts import (
    BY_MIXING,
    HALF_NORMAL_MEAN,
    HALF_NORMAL_VARIANCE,
    RESTRICTED,
    Shift,
    truncated_sizes,
)
from bayesmix.families.source import NumpySource, Source
from bayesmix.kernels.sweep import covariates, items, whiten_dense, whiten_low_rank
from bayesmix.kernels.sweep.arguments import Routines
from bayesmix.schema.laws import Gamma, Law, Normal
from bayesmix.schema.parameters import dims_of, has_items, is_tilted
from bayesmix.schema.scales import Scale, scale_of

# A guard of g changes the density of about a share g of the rows. One of 1/n changes that of a row or so at
# any n, so its effect on the estimates falls faster than their standard errors do.
GUARDED_COLUMNS = 5  # past which the guard grows with the columns, as the peak's height does
LARGEST_GUARD = 0.05
INSTEAD = {
    "missing cells": "Leave those rows out, or use a family such as t or skew_t.",
    "censored cells": "Use a family such as t or skew_t; limits=False takes a pile-up at face value.",
    "latent=True": "Without it the posterior is the same.",
    "latent variables": "It is not a normal law given W and U.",
}


@dataclass(frozen=True)
class Shape:
    """A parameter of the law of W or of T. EM works with its free coordinate, such as its logarithm."""

    name: str
    prior: Law
    starts: tuple[float, ...]
    bounds: tuple[float, float]  # of EM's search
    information: Callable[..., Array | float]  # about one row's on EM's scale, given p and the shapes
    moves_loc: bool = False  # whether EM moves `loc` with it, so that the edge of a cluster stays in place

    @property
    def positive(self) -> bool:
        return self.prior.support == "positive"


def constant_information(p: int, **_: Array) -> float:
    """Return a row's information in the logarithm of a parameter that sets the precision of W."""
    return 0.5


def threshold_information(p: int, threshold: Array, **_: Array) -> Array:
    """Return a row's information in the threshold, while the edge of T's support stays where it is."""
    return truncated_sizes(np, p, threshold)[1]


DF = Shape("df", Gamma(2, 0.1), starts=(4, 10, 30), bounds=(0.2, 1e6), information=constant_information)
# Below -3 T is nearly exponential, and above 3 nearly normal. The likelihood is flat beyond both.
THRESHOLD = Shape(
    "threshold", Normal(0, 1.5), (-1, 0, 1), bounds=(-8, 4), information=threshold_information, moves_loc=True
)


def half_normal_sizes(_: Any, p: Symbolic, **__: Symbolic) -> tuple[float, float, float]:
    """Return the sizes of ``T = |U|``, as if W were 1: the true moments need not exist."""
    return HALF_NORMAL_MEAN, HALF_NORMAL_VARIANCE, 1.0


@dataclass(frozen=True, repr=False)
class Family:
    """The law of one component, as the routines that give its density and the parts that give its draws.

    Attributes
    ----------
    plain, censored
        The routines `prepare` and `terms` of `kernels.sweep.component`, without and with censored cells.
    mixing
        The law of W, given the shape parameters by name. Without one, W is 1.
    shift
        What T is. Without one, there is no `skew`.
    sizes
        Typical values (m, v, w) of the mean and variance of T and of W, given NumPy or
        ``pytensor.tensor``, p and the shape parameters. They define ``centre = loc + m skew`` and
        ``spread = w scale + v Delta Delta'``.
    peaked
        Whether the density can have a sharp peak at `loc`, which may draw `loc` on to a row.
    guarded, guard
        Where that peak has no bound, fits keep W from going far below a small number, the guard. `guarded`
        makes the family with a given guard. The family as it is defined has None.
    constants
        Numbers that `prepare` gets after the shape parameters.
    contains
        The families that are special cases or limits of this one, and of none of the others named.
    restricted
        Where the density is dear, the restricted family that is most like it.
    construct, own_moments
        Where there are no W and T to give them, or PyMC has no law for W: rows from the parameters and a
        `Source`, and `moments`.
    lacks
        What the family cannot do exactly, as the keys of `INSTEAD`; and ``"jumps"``.
    rule
        Where the density is a numerical integral, 0 for the usual rule and 1 for a slower, finer one.
    """

    name: str
    plain: tuple[Routine, Routine]
    censored: tuple[Routine, Routine] | None
    shapes: tuple[Shape, ...] = ()
    mixing: Callable[..., Mixing] | None = None
    shift: Shift | None = None
    sizes: Callable[..., tuple[Symbolic, Symbolic, Symbolic]] = half_normal_sizes
    peaked: bool = False
    guarded: Callable[[Symbolic], Family] | None = None
    guard: Symbolic = None
    constants: tuple[Symbolic, ...] = ()
    contains: tuple[str, ...] = ()
    restricted: str | None = None
    construct: Callable[[dict[str, Symbolic], Source], Symbolic] | None = None
    own_moments: Callable[[Params], tuple[Array, Array]] | None = None
    lacks: tuple[str, ...] = ()
    rule: int = 0

    def __post_init__(self) -> None:
        if self.shift is BY_MIXING and not self.sized:
            raise ValueError(
                f"In {self.name}, T is W, so it needs `sizes`: typical values of W's mean and variance."
            )

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, so that another process has its own parts."""
        return _named, (self.name, self.guard, self.rule, self.most_shifts)

    def with_guard(self, guard: Symbolic) -> Family:
        return self.guarded(guard) if self.guarded else self

    def with_skews(self, count: int) -> Family:
        """Return the family with this many columns of `skew`, if that is a matrix."""
        return replace(self, shift=self.shift.with_columns(count)) if self.shift else self

    def dims_of(self, name: str) -> tuple[str, ...]:
        """Return the dims of a mixture's parameter. Those of `skew` depend on the family."""
        return ("component", *self.shift.dims) if name == "skew" and self.shift else dims_of(name)

    def for_rows(self, size: float, p: int = 1) -> Family:
        """Return the family as it is fitted to components of this many rows and columns."""
        return self.with_guard(min(max(p / GUARDED_COLUMNS, 1) / size, LARGEST_GUARD))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the parameters of one component."""
        return ("loc", "scale", *(["skew"] if self.skewed else []), *(shape.name for shape in self.shapes))

    @property
    def most_shifts(self) -> int:
        """T has this many entries, or p if that is fewer."""
        return self.shift.most if self.shift else 0

    @property
    def skewed(self) -> bool:
        return self.shift is not None

    @property
    def has_own_margins(self) -> bool:
        """Whether some of the columns alone follow the same family, which is what missing cells need."""
        return "missing cells" not in self.lacks

    @property
    def has_skew_matrix(self) -> bool:
        return bool(self.shift and self.shift.sizes)

    @property
    def sized(self) -> bool:
        """Whether W's typical size may be other than 1."""
        return self.sizes is not half_normal_sizes

    @property
    def finer(self) -> Family:
        return replace(self, rule=1)

    @property
    def latent_dims(self) -> dict[str, tuple[str, ...]]:
        """W's law depends on the component, so each row has one for each; U is shared."""
        dims: dict[str, tuple[str, ...]] = {"W": ("observation", "component")} if self.mixing else {}
        if self.shift and self.shift.has_half_normal:
            dims["U"] = ("observation", *self.shift.normal_dims)
        return dims

    def check_features(self, p: int) -> None:
        if self.shift and p > self.shift.most_features:
            raise InputError(
                f"{self} takes at most {self.shift.most_features} columns, and the data have {p}. "
                f"Its restricted form, {self.restricted}, takes any number."
            )

    def require(self, feature: str) -> None:
        if feature in self.lacks:
            raise InputError(f"The family {self} does not support {feature}. {INSTEAD[feature]}")

    def check_rows(self, rows: Rows) -> None:
        if rows.limited:
            self.require("censored cells")
        if self.lacks and ((missing := np.isnan(rows.values)).any(axis=1) & ~missing.all(axis=1)).any():
            self.require("missing cells")

    def routines(
        self, censored: bool, low_rank: bool, names: Collection[str] = ()
    ) -> tuple[Routine | None, ...]:
        """List the routines that the sweep calls, for a mixture whose parameters have these `names`.

        Each takes seconds to compile, so it waits until it is needed.
        """
        whitening = whiten_low_rank if low_rank else whiten_dense
        return (
            *self.plain,
            *(self.censored if censored and self.censored else (None, None)),
            *whitening.ROUTINES,
            *(covariates.ROUTINES if is_tilted(names) else [None] * len(covariates.ROUTINES)),
            *(items.ROUTINES if has_items(names) else [None] * len(items.ROUTINES)),
        )

    def kernel(self, censored: bool, low_rank: bool, names: Collection[str] = ()) -> Routines:
        """Return the addresses of `routines`, as the sweep takes them."""
        routines = self.routines(censored, low_rank, names)
        addresses = [routine.address if routine else 0 for routine in routines]
        return Routines._make([*addresses, self.rule, int(low_rank)])

    @property
    def heavy_tailed(self) -> bool:
        """Whether its tails fall as a power, so that one wild row cannot pull a component apart."""
        return any(shape.name == "df" for shape in self.shapes)

    def compose(
        self, params: dict[str, Symbolic], mixing: Symbolic, half_normal: Symbolic, noise: Symbolic
    ) -> Symbolic:
        """Return Y from its parts: W (..., 1), |U| (..., q) and ``N(0, scale)`` (..., p)."""
        shift = self.shift.times(params["skew"], self.shift.latent(mixing, half_normal)) if self.shift else 0
        return params["loc"] + shift + mixing**0.5 * noise

    def rows(self, params: dict[str, Symbolic], source: Source) -> Symbolic:
        """Draw one row (..., p) from each component of a batch."""
        if self.construct:
            return self.construct(params, source)
        law = self.mixing_law(params)
        mixing, half_normal = (self.shift or RESTRICTED).draw(law, params, source)
        return self.compose(params, mixing, half_normal, source.noise())

    def draw(self, params: Params, rng: np.random.Generator, root: Array | None = None) -> Array:
        return self.rows(params, NumpySource(scale_of(params), params["loc"].shape, rng, root))

    def default_laws(self, p: int) -> dict[str, Law]:
        slant: dict[str, Law] = {"slant": Normal(0, self.shift.slant_sd(p))} if self.shift else {}
        return slant | {shape.name: shape.prior for shape in self.shapes}

    def shape_values(self, params: dict[str, Symbolic]) -> dict[str, Symbolic]:
        return {shape.name: params[shape.name] for shape in self.shapes}

    def kernel_shapes(self, params: dict[str, Symbolic]) -> list[Symbolic]:
        """List what `prepare` gets as `shape`: the shape parameters, and then the constants."""
        return [*self.shape_values(params).values(), *self.constants]

    def mixing_law(self, params: dict[str, Symbolic]) -> Mixing | None:
        """Return the law of W under these parameters, unless W is 1."""
        return self.mixing(**self.shape_values(params)) if self.mixing else None

    def size_arrays(self, params: dict[str, Symbolic], p: Symbolic = None, xp: Any = np) -> list[Symbolic]:
        """Return `sizes`, with one value for each component. Without `p`, it is the length of `loc`."""
        sizes = self.sizes(xp, params["loc"].shape[-1] if p is None else p, **self.shape_values(params))
        ones = xp.ones_like(params["weight"])
        return [size * ones for size in sizes]

    def skew_matrix(self, params: dict[str, Symbolic], xp: Any = np) -> Symbolic:
        """Return Delta (..., p, q)."""
        return self.shift.matrix(params["skew"], xp) if self.shift else xp.zeros((*params["loc"].shape, 0))

    def centre(self, params: Params) -> Array:
        if not self.shift:
            return params["loc"]
        return params["loc"] + self.size_arrays(params)[0][..., None] * self.shift.total(params["skew"])

    @np.errstate(all="ignore")
    def moments(self, params: Params) -> tuple[Array, Array]:
        """Return each column's mean and variance, which are not finite where they do not exist."""
        if self.own_moments:
            return self.own_moments(params)
        law = self.mixing_law(params)
        moments = (self.shift or RESTRICTED).moments(law, params)
        of_w, of_t, of_squared_t = (np.asarray(each)[..., None] for each in moments)
        variance = of_w * scale_of(params).diagonal
        if not self.shift:
            return np.where(np.isfinite(of_t), params["loc"], np.nan), variance
        total = self.shift.total(params["skew"])
        # The entries of T share W alone, so two of them covary by less than one varies.
        crossed = total**2 - self.shift.total(params["skew"] ** 2)
        variance = variance + total**2 * (of_squared_t - of_t**2)
        return params["loc"] + total * of_t, variance - np.where(
            crossed, crossed * HALF_NORMAL_VARIANCE * of_w, 0
        )

    def spread(self, params: Params) -> Scale:
        if not self.skewed and not self.sized:
            return scale_of(params)
        _, variance, size = self.size_arrays(params)
        return (
            scale_of(params).scaled(size).plus(np.sqrt(variance)[..., None, None] * self.skew_matrix(params))
        )


def _named(name: str, guard: float | None, rule: int, n_skews: int) -> Family:
    family: Family = pkgutil.resolve_name("bayesmix.families:FAMILIES")[name]
    family = family.with_guard(guard).with_skews(n_skews)
    return family.finer if rule else family

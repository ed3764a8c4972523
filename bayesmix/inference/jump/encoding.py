"""A problem as the arrays that the compiled chain reads, and that chain's components as variables again."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from bayesmix._backend.lanes import put
from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array, Params, diagonal, take
from bayesmix._utils.sources import PACKAGE, fingerprint
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES
from bayesmix.kernels.compiler import helper
from bayesmix.kernels.jump import laws
from bayesmix.kernels.jump.chain import HYPERPARAMETERS, NOISE, Given, Position
from bayesmix.kernels.jump.likelihood import SIZES
from bayesmix.kernels.jump.state import NOISE_LOGIT, PSI, Addresses, Shape, Slots
from bayesmix.kernels.linalg.matrices import CORRELATE
from bayesmix.kernels.sweep.mixture import sweep
from bayesmix.model.joint_prior import VOLUME
from bayesmix.model.problem import Problem
from bayesmix.schema.algebra import NUMPY
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.laws import Beta, Gamma, InverseGamma, Law, LogNormal, Normal, PooledWishart, StudentT
from bayesmix.structures.correlated import vine

KINDS = {
    Normal: laws.NORMAL,
    LogNormal: laws.NORMAL,
    StudentT: laws.STUDENT,
    Gamma: laws.GAMMA,
    InverseGamma: laws.INVERSE_GAMMA,
    Beta: laws.BETA,
}
SUPPORTS = {"real": laws.REAL, "positive": laws.POSITIVE, "unit": laws.UNIT}
DRAWN_FROM = 4  # times the work of plain rows; drawn cells cost four sweeps, and slow the mixing
# An empty component may draw a spread with so little of a column's variance left, given the others, that it
# is singular once written out. One such draw would make every average over draws NaN, so it gets a ridge.
SINGULAR = 1e-12
RIDGE = 1e-10
START_NOISE = 0.05
UNUSED = Normal(0, 1)  # holds the place of a law that a model lacks


@cache
def _sizes(name: str) -> Routine:
    """Compile a family's `sizes`, whose arguments vary in number, and so are written as text."""
    family = FAMILIES[name]

    def build() -> Callable[..., None]:
        given = family.sizes if isinstance(family.sizes, partial) else partial(family.sizes)
        shapes = {shape.name: f"shapes[{slot}]" for slot, shape in enumerate(family.shapes)}
        arguments = ", ".join(f"{key}={value}" for key, value in (given.keywords | shapes).items())
        found = f"formula(np, p, {arguments})" if family.sized else repr(family.sizes(np, 1))
        scope = {"__name__": __name__, "np": np, "put": put, "formula": helper(given.func)}
        exec(f"def sizes(out, p, shapes): put(out, {found})", scope)
        return cast(Callable[..., None], scope["sizes"])

    stamp = fingerprint(PACKAGE / "families" / "__init__.py", Path(inspect.getfile(_Numbers)))
    return Routine(f"sizes.{name}", SIZES, build, stamp)


def draws_unseen(problem: Problem, rows: Rows) -> bool:
    """Tell whether chains draw these rows' missing and censored cells, and do not integrate them out."""
    plain = not (len(rows.weight) or problem.gate.n_outside)
    return plain and problem.likelihood.cost_of_unseen(rows) > DRAWN_FROM


class _Numbers:
    """The hyperparameters' starting values, and then the priors' constants, in one growing list."""

    def __init__(self, problem: Problem) -> None:
        self.values: list[float] = []
        # Each hyperparameter's first slot, and whether it has one for each column.
        self.starts: dict[str, tuple[int, bool]] = {}
        for variable, law in problem.prior.shared.items():
            shape = problem.space.prior_layout.shape(variable)
            self.starts[variable.name] = self.add(np.broadcast_to(law.typical, shape)), bool(shape)

    def add(self, values: Any) -> int:
        start = len(self.values)
        self.values += np.ravel(values).tolist()
        return start

    def slot(self, name: str, law: Law, key: str, column: int = 0) -> int:
        """Return where one of a law's parameters is, for one column."""
        given = law.parameters[key]
        if isinstance(given, Law):
            start, by_column = self.starts[f"{name}_{key}"]
            return start + column if by_column else start
        return self.add(given[column] if isinstance(given, tuple) else given)

    def form(self, name: str, law: Law, column: int = 0) -> list[int]:
        slots = [self.slot(name, law, key, column) for key in law.parameters]
        return [KINDS[type(law)], SUPPORTS[law.support], *slots, *slots[: 3 - len(slots)]]


@dataclass(frozen=True, eq=False)
class Encoding:
    """`problem` may have any number of components. `log_mass` is that number's prior, from 0 to the most."""

    problem: Problem
    log_mass: Array

    @cached_property
    def shape(self) -> Shape:
        problem = self.problem
        family = problem.family
        p = problem.table.p
        layout = problem.space.prior_layout
        return Shape(
            p=p,
            slants=p if family.skewed else 0,
            shapes=len(family.shapes),
            constants=len(family.constants),
            shifts=min(family.most_shifts, p),
            classes=problem.n_known,
            outside=problem.gate.n_outside,
            hyperparameters=sum(int(np.prod(layout.shape(each))) for each in problem.prior.shared),
            most=len(self.log_mass) - 1,
        )

    @property
    def n_scalars(self) -> int:
        return self.shape.p + self.shape.slants + self.shape.shapes

    @property
    def width(self) -> int:
        return self.n_scalars + 2 + self.shape.p**2

    @cached_property
    def prior(self) -> tuple[Slots, Array, Array]:
        """The slots, the laws' forms, and the numbers that a chain starts with."""
        problem = self.problem
        shape = self.shape
        priors = problem.prior.priors.laws
        numbers = _Numbers(problem)
        counts = {"centre": shape.p, "slant": shape.slants}
        counts |= {each.name: 1 for each in problem.family.shapes} | {"variance": shape.p, "noise": 1}
        forms = [
            numbers.form(name, priors.get(name, UNUSED), column)
            for name, count in counts.items()
            for column in range(count)
        ]
        for variable, law in problem.prior.shared.items():
            forms += [numbers.form(variable.name, law, j) for j in range(shape.p if variable.dims else 1)]
        spread = priors.get("spread")
        pooled = isinstance(spread, PooledWishart)
        volume = problem.prior.hyperpriors.get(VOLUME, UNUSED)
        slots = Slots(
            concentration=numbers.slot("weight", priors["weight"], "a"),
            strength=numbers.slot("spread", priors["spread"], "strength") if pooled else -1,
            volume=numbers.add(list(volume.parameters.values())),
            eta=-1 if pooled else numbers.slot("correlation", priors["correlation"], "eta"),
            typical=numbers.add(np.broadcast_to(spread.parameters["variance"], shape.p) if spread else []),
            floor=numbers.add(problem.table.floor),
            constants=numbers.add(problem.family.constants),
            log_mass=numbers.add([*self.log_mass, -np.inf]),
        )
        return slots, np.array(forms, dtype=np.intp), np.array(numbers.values)

    def given(self, rows: Rows, guide: Array) -> Given:
        """Return what a chain on these rows reads. `guide` has a likely value for each of their cells."""
        family = self.problem.family
        bounds = np.empty((0, 0, 0))
        if draws_unseen(self.problem, rows):
            limit = np.select([rows.side > 0, rows.side < 0], list(rows.limits), np.inf)
            bounds = np.stack([rows.side + np.isnan(rows.values), limit], axis=-1)
            rows = Rows(guide, label=rows.label)
        maps = [each.address for each in family.shift.split_skew] if family.shift else [0, 0]
        addresses = Addresses(sweep.address, maps[0], maps[1], _sizes(family.name).address)
        outside = [law.log_density(rows) for law in self.problem.gate.outside(rows.box)]
        floats = {"values": rows.values, "limits": rows.limits, "guide": guide, "weight": rows.frequency}
        floats["outside"] = np.zeros(len(rows)) + sum(outside)
        floats["unseen"] = np.zeros(len(rows)) + self.problem.table.unseen_log_density(rows)
        arrays = {
            name: np.require(each, float, ["C", "W"]) for name, each in (floats | {"bounds": bounds}).items()
        }
        known = rows.label.astype(np.intp) if len(rows.label) else np.full(len(rows), -1, dtype=np.intp)
        slots, forms, _ = self.prior
        routines = family.kernel(rows.limited, False)
        return Given(self.shape, slots, addresses, routines, known=known, forms=forms, **arrays)

    def completed(self, values: Params) -> Params:
        """Add to one set of variables those that it lacks: no slant, and typical values of the others."""
        prior = self.problem.prior
        typical = {"slant": np.zeros(values["centre"].shape), "noise": np.array(START_NOISE)}
        for each in self.problem.family.shapes:
            typical[each.name] = np.full(len(values["weight"]), prior.priors.laws[each.name].typical)
        every = take(prior.hyperparameters_near(take(values, None)), 0) | typical | values
        return {name: every[name] for name in self.problem.coordinates.layout.names}

    def position(self, values: Params) -> Position:
        """Return a chain's state at one set of the model's variables."""
        shape = self.shape
        count = len(values["weight"])
        (spread,) = NUMPY.apply(CORRELATE, None, values["variance"], values["vine"])
        columns = [values["centre"], *([values["slant"]] if shape.slants else [])]
        columns += [
            BIJECTIONS[each.prior.support].free(values[each.name]) for each in self.problem.family.shapes
        ]
        columns += [np.log(values["weight"]), np.linalg.cholesky(spread).reshape(count, -1)]
        columns.append(values.get(VOLUME.name, np.ones(count)))
        components = np.zeros((shape.most + 1, self.width))
        components[:count] = np.column_stack(columns)
        numbers = self.prior[2].copy()
        for name, (start, _) in _Numbers(self.problem).starts.items():
            numbers[start : start + values[name].size] = values[name]
        shared = np.zeros(PSI + 2 * shape.p**2)
        if shape.outside:
            shared[NOISE_LOGIT] = BIJECTIONS["unit"].free(values["noise"])
        return Position(np.array([count], dtype=np.intp), components, numbers, shared)

    def values(self, components: Array, trace: Array) -> Params:
        """Return the model's variables, from sets of components (S, K, width) and their rows of a trace."""
        shape = self.shape
        p = shape.p
        factors = components[..., self.n_scalars + 1 : -1].reshape(*components.shape[:2], p, p)
        spread = factors @ factors.mT
        singular = (diagonal(factors) ** 2 < SINGULAR * diagonal(spread)).any(axis=-1)
        spread[singular] *= 1 + RIDGE * np.eye(p)
        values = {"weight": np.exp(components[..., self.n_scalars]), "centre": components[..., :p]}
        values |= {"variance": diagonal(spread), "vine": vine(spread)}
        if VOLUME in self.problem.prior.hyperpriors:
            values[VOLUME.name] = components[..., -1]
        if shape.slants:
            values["slant"] = components[..., p : 2 * p]
        for slot, each in enumerate(self.problem.family.shapes, p + shape.slants):
            values[each.name] = BIJECTIONS[each.prior.support].bound(components[..., slot])
        if shape.outside:
            values["noise"] = BIJECTIONS["unit"].bound(trace[:, NOISE])
        for name, (start, by_column) in _Numbers(self.problem).starts.items():
            at = HYPERPARAMETERS + start
            values[name] = trace[:, at : at + p] if by_column else trace[:, at]
        return values

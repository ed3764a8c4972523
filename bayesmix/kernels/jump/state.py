"""What the moves of a chain read and change.

A component is one row of numbers: its *scalars*, which are the centre, the slant and the shapes' free
coordinates; its log weight; the lower Cholesky factor (p, p) of its spread; and its volume, which multiplies
Psi. The moves see memory through pointers, since arrays would be reference-counted at every call.
"""

from typing import NamedTuple

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import inline
from bayesmix.kernels.sweep.arguments import Routines

# Slots of `State.shared`: then come the matrix Psi of the spreads' inverse Wishart law, and its inverse.
NOISE_LOGIT, DF, LOG_CONSTANT, LOG_DET_PSI, PSI = range(5)
# Slots of a chain's `tuning`: the Hamiltonian step, the visits of a collapsed run, and then one row's
# information in each block of coordinates. The same slots of its `record` sum the two moves' acceptance, and
# the blocks' mean squared gradients over their masses, which should be 1.
STEP, VISITS, CENTRE, FACTOR, NOISE, SLANT, SHAPES = range(7)


class Shape(NamedTuple):
    """The sizes of a model."""

    p: int
    slants: int  # p, or 0 for a symmetric family
    shapes: int
    constants: int  # numbers that the family's `prepare` gets after the shapes
    shifts: int  # columns of Delta
    classes: int  # the first components, which are known classes
    outside: int  # 1 if there is background noise
    hyperparameters: int
    most: int  # components


class Slots(NamedTuple):
    """Where things start among a prior's `numbers`. The hyperparameters come first."""

    concentration: int  # of the weights' Dirichlet law
    strength: int  # of a `PooledWishart`, or -1 if variances and correlations have their own laws
    volume: int  # (2,) the shape and the rate of its volumes' gamma law
    eta: int  # of the LKJ law, or -1
    typical: int  # (p,) the `PooledWishart`'s variance
    floor: int  # (p,)
    constants: int
    log_mass: int  # (most + 2,) of each number of components from 0


class Addresses(NamedTuple):
    """The routines that the likelihood calls. One that the family has no need of is 0."""

    sweep: int
    split_skew: int
    split_skew_pullback: int
    sizes: int


class Rows(NamedTuple):
    n: int
    size: float  # their total weight
    weighted: bool
    n_limits: int  # rows of `limits`: 0 or 2
    values: Pointer
    limits: Pointer
    guide: Pointer  # the values with a likely one in each unseen cell, which proposals read
    weight: Pointer
    excess: Pointer  # the weight less 1
    known: Pointer  # each row's class, or -1
    outside: Pointer  # each row's log density as noise
    unseen: Pointer  # a typical log density of the cells that the guide fills in


class Model(NamedTuple):
    shape: Shape
    slots: Slots
    addresses: Addresses
    routines: Routines
    rows: Rows
    forms: Pointer  # of the scalar laws, as in `laws.py`


class State(NamedTuple):
    count: Pointer  # K, as an integer
    components: Pointer
    numbers: Pointer
    shared: Pointer
    laws: Pointer  # the scalar laws, given the hyperparameters
    labels: Pointer  # integers; noise has -1
    proposal: Pointer  # room for another set of components
    scratch: Pointer  # room for `SCRATCH_MATRICES`, which any call may overwrite


class Members(NamedTuple):
    """Some of the rows."""

    rows: Pointer  # their numbers, in order
    size: int
    weight: float


SCRATCH_MATRICES = 3


@inline
def scalars(shape: Shape) -> int:
    """Count a component's scalars. Its log weight is the next entry."""
    return shape.p + shape.slants + shape.shapes


@inline
def width(shape: Shape) -> int:
    return scalars(shape) + 2 + shape.p * shape.p


@inline
def component_at(shape: Shape, components: Pointer, k: int) -> Pointer:
    return after(components, k * width(shape))


@inline
def factor_of(shape: Shape, component: Pointer) -> Pointer:
    return after(component, scalars(shape) + 1)


@inline
def volume_of(shape: Shape, component: Pointer) -> Pointer:
    return after(component, width(shape) - 1)

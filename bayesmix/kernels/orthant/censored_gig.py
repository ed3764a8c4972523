"""Censored rows of the families with ``T = W``: a sum over W of the censored normal density.

The trapezoidal rule in log W converges geometrically. Its range covers two laws that the true one lies
between: that of W given the plain cells, and given the row with its censored cells at their limits.
"""

from bayesmix._backend.lanes import (
    Lanes,
    Pointer,
    after,
    any_lane,
    fill,
    get,
    maximum,
    minimum,
    put,
    sqrt,
    stack_lanes,
    where,
)
from bayesmix.kernels.compiler import helper, inline, routine
from bayesmix.kernels.linalg.loops import invert_factor
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.orthant.lattice import MOST, SQUARE
from bayesmix.kernels.special.elementary import exp, log
from bayesmix.kernels.special.gig import SCORES_SIZE, Law, prepare_scores, put_scores
from bayesmix.kernels.sweep.component import (
    CENSORED,
    DISTANCE,
    LOG_DENSITY,
    MIN_SCORES,
    PRECISION,
    RULE,
    SHIFT,
    TERMS,
    call_prepare,
    call_terms,
)

MAX_NODES = 256
DEPTH = 13.0  # the usual range ends where the log density has fallen this far, and the finer twice as far
SCORES_AT = 8
HEAD = SCORES_AT + SCORES_SIZE
SLOTS = MIN_SCORES + SHIFT + 2 * MOST + SQUARE
normal_prepare = truncated.prepare_normal.by_name
normal_terms = truncated.terms.by_name


@inline
def _parts(constants: Pointer) -> tuple[Pointer, Pointer, Pointer]:
    """Return the censored columns' products with the skew, their own whitener, and the normal's constants."""
    return after(constants, HEAD), after(constants, HEAD + MOST), after(constants, HEAD + MOST + SQUARE)


@helper
def prepare_censored(
    constants: Pointer, p: int, stated: tuple[Law, tuple[Law, Law]], shape: Pointer, gram: Pointer
) -> None:
    index, chi, psi = stated[0]
    c = int(shape[CENSORED])
    crossed, whitener, inner = _parts(constants)
    for i in range(c):
        crossed[i] = gram[1 + i]
        for j in range(c):
            whitener[i * c + j] = gram[(1 + i) * (1 + c) + 1 + j]
    call_prepare(normal_prepare(), (inner, p, c, shape, whitener))
    invert_factor(whitener, c)
    plain = gram[0]  # the squared skew of the plain cells alone
    for i in range(c):
        entry = 0.0
        for j in range(i + 1):
            entry += whitener[i * c + j] * crossed[j]
        plain -= entry * entry
    log_z = prepare_scores(after(constants, SCORES_AT), stated[0], stated[1])
    put(constants, (c, index - (p - c) / 2, chi, psi, gram[0], max(plain, 0.0), log_z, shape[RULE]))


@helper
def _range(index: float, chi: Lanes, psi: float, depth: float) -> tuple[Lanes, Lanes]:
    """Return the range of log W, for W ~ GIG(index, chi, psi)."""
    larger = 0.5 * (sqrt(index * index + chi * psi) + abs(index))
    smaller = 0.25 * psi * chi / larger
    rising, falling = (larger, smaller) if index >= 0 else (smaller, larger)
    peak = log(2 / psi * rising)
    return peak - _reach(falling, rising, depth), peak + _reach(rising, falling, depth)


@inline
def _reach(steep: Lanes, gentle: Lanes, depth: float) -> Lanes:
    """Find where ``steep (e^u - 1 - u) + gentle (e^-u - 1 + u)`` reaches `depth`, by Newton's method."""
    u = minimum(log(2.0 + 2 * depth / steep) + 0.5, 1.0 + depth / gentle)
    for _ in range(4):
        up = exp(u)
        down = 1.0 / up
        u -= (steep * (up - 1.0 - u) + gentle * (down - 1.0 + u) - depth) / (
            steep * (up - 1.0) + gentle * (1.0 - down)
        )
    return u


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    censored, index, chi, psi, squared_skew, plain_skew, log_z, rule = get(constants, SCORES_AT)
    c = int(censored)
    crossed, whitener, inner = _parts(constants)
    q = 1 + c
    normal = after(stack_lanes(SLOTS), MIN_SCORES)
    distance = row[DISTANCE]
    projection = after(row, SHIFT + q)
    shift = after(row, SHIFT)
    square = after(row, SHIFT + 2 * q)
    plain = distance
    for i in range(c):
        entry = fill(0.0)
        for j in range(i + 1):
            entry += whitener[i * c + j] * projection[1 + j]
        plain -= entry * entry
    depth = DEPTH * (1 + rule)
    low, high = _range(index, chi + maximum(plain, 0.0), psi + plain_skew, depth)
    other_low, other_high = _range(index, chi + distance, psi + squared_skew, depth)
    low = minimum(low, other_low)
    high = maximum(high, other_high)
    # The second law is the narrower, and as sharp as the edge that the limit cuts.
    curvature = sqrt(index * index + (chi + distance) * (psi + squared_skew))
    step = maximum(0.9 / sqrt(curvature + 4.0), (high - low) * (1 / MAX_NODES)) * (1 / (1 + rule))

    for i in range(q * q):
        square[i] = fill(0.0)
        shift[i % q] = fill(0.0)
    mass = fill(0.0)
    log_unit = fill(-1e300)
    mean_log = fill(0.0)
    inverse = fill(0.0)
    for node in range(2 * MAX_NODES + 1):
        log_w = low + step * float(node)
        wanted = log_w < high + step
        if not any_lane(wanted):
            break
        log_w = where(wanted, log_w, high)
        root = exp(0.5 * log_w)
        w = root * root
        per_root = 1.0 / root
        normal[DISTANCE] = distance * per_root * per_root - 2.0 * projection[0] + w * squared_skew
        for i in range(c):
            normal[SHIFT + c + i] = projection[1 + i] * per_root - root * crossed[i]
        call_terms(normal_terms(), (normal, inner))
        log_term = normal[LOG_DENSITY] + index * log_w - 0.5 * (chi * per_root * per_root + psi * w)
        log_term = where(wanted, log_term, -1e300)
        higher = log_term > log_unit
        ratio = exp(-abs(log_term - log_unit))
        keep = where(higher, ratio, 1.0)
        term = where(higher, 1.0, ratio)
        log_unit = maximum(log_term, log_unit)
        mass = keep * mass + term
        mean_log = keep * mean_log + term * log_w
        inverse = keep * inverse + term * per_root * per_root
        square[0] = keep * square[0] + term * w
        for i in range(c):
            shift[1 + i] = keep * shift[1 + i] + term * per_root * normal[SHIFT + i]
            square[(1 + i) * q] = keep * square[(1 + i) * q] + term * root * normal[SHIFT + i]
            for j in range(i + 1):
                slot = (1 + i) * q + 1 + j
                square[slot] = keep * square[slot] + term * normal[SHIFT + 2 * c + i * c + j]
    per_mass = 1.0 / mass
    for i in range(q):
        shift[i] = shift[i] * per_mass if i else fill(1.0)
        for j in range(i + 1):
            square[i * q + j] *= per_mass
    row[LOG_DENSITY] = log(mass * step) + log_unit - log_z
    row[PRECISION] = inverse * per_mass
    put_scores(row, after(constants, SCORES_AT), mean_log * per_mass, row[PRECISION], square[0])

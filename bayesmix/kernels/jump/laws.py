"""Laws of single numbers, as densities of the free coordinate: the number, its logarithm or its logit.

A law's *form* is its kind, its support and the slots of its parameters among the prior's numbers. The laws
come in one order: a component's scalars, its p variances, the noise's share, and the hyperparameters.
"""

import math

from bayesmix._backend.lanes import Pointer, after, get, put
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.special.elementary import LOG_2PI

NORMAL, STUDENT, GAMMA, INVERSE_GAMMA, BETA = range(5)
REAL, POSITIVE, UNIT = range(3)
FORM_SIZE = 5
# A resolved law has its kind and three parameters, and then these.
CONSTANT, LOCATION, WIDTH, LAW_SIZE = range(4, 8)


@inline
def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@inline
def log_expit(x: float) -> float:
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))


@helper
def bound(forms: Pointer, row: int, x: float) -> float:
    """Return the number whose free coordinate is x."""
    support = forms[FORM_SIZE * row + 1]
    return x if support == REAL else math.exp(x if support == POSITIVE else log_expit(x))


@helper
def free(forms: Pointer, row: int, value: float) -> float:
    support = forms[FORM_SIZE * row + 1]
    return value if support == REAL else math.log(value if support == POSITIVE else value / (1 - value))


@inline
def depends_on(forms: Pointer, row: int, slot: int) -> bool:
    _, _, first, second, third = get(after(forms, FORM_SIZE * row), 5)
    return first == slot or second == slot or third == slot


@inline
def law_at(laws: Pointer, row: int) -> Pointer:
    return after(laws, LAW_SIZE * row)


@inline
def _log_gamma_moments(shape: float) -> tuple[float, float]:
    """Return roughly the mean and the variance of the logarithm of a standard gamma variable."""
    return math.log(shape + 0.5) - 1 / shape, 1 / shape**2 + 1 / (shape + 0.5)


@helper
def resolve(laws: Pointer, forms: Pointer, numbers: Pointer, row: int) -> None:
    """Read a law's parameters, and work out its constant and a normal law that is near it."""
    kind, _, first, second, third = get(after(forms, FORM_SIZE * row), 5)
    a = numbers[first]
    b = numbers[second]
    c = numbers[third]
    if kind == NORMAL:
        rest = -math.log(b) - LOG_2PI / 2, a, b
    elif kind == STUDENT:
        rest = -log_beta(a / 2, 0.5) - math.log(c * math.sqrt(a)), b, c * math.sqrt(1 + 2 / a)
    elif kind == BETA:
        mean, variance = _log_gamma_moments(a)
        other_mean, other_variance = _log_gamma_moments(b)
        rest = -log_beta(a, b), mean - other_mean, math.sqrt(variance + other_variance)
    else:
        mean, variance = _log_gamma_moments(a)
        location = mean - math.log(b)
        rest = a * math.log(b) - math.lgamma(a), location if kind == GAMMA else -location, math.sqrt(variance)
    put(law_at(laws, row), (kind, a, b, c, rest[0], rest[1], rest[2]))


@helper
def log_law(laws: Pointer, row: int, x: float) -> tuple[float, float]:
    """Return the log density of a free coordinate, and its slope."""
    kind, a, b, c, constant = get(law_at(laws, row), 5)
    if kind == NORMAL:
        z = (x - a) / b
        return constant - z * z / 2, -z / b
    if kind == STUDENT:
        z = (x - b) / c
        return constant - (a + 1) / 2 * math.log1p(z * z / a), -(a + 1) * z / (c * (a + z * z))
    if kind == BETA:
        log_share = log_expit(x)
        return constant + (a + b) * log_share - b * x, a - (a + b) * math.exp(log_share)
    sign = 1 if kind == GAMMA else -1
    term = b * math.exp(sign * x)
    return constant + sign * a * x - term, sign * (a - term)

import mpmath
import numba
import numpy as np
import pytest
from scipy import stats
from support import slope

from bayesmix._backend.lanes import WIDTH, fill, floats_in, keep_alive, lanes_in
from bayesmix.kernels.linalg import dense
from bayesmix.kernels.linalg.maps import SPLIT_EACH_SKEW, SPLIT_SKEW
from bayesmix.kernels.linalg.matrices import CORRELATE
from bayesmix.kernels.special import bessel, elementary, gig, student


@numba.njit
def special_functions(x, order):
    memory, table, out = np.empty(8 * WIDTH), np.empty(student.CDF_SIZE), np.empty((7, len(x)))
    lanes = lanes_in(memory)
    student.prepare_t_cdf(floats_in(table), order)
    for i in range(len(x)):
        for lane in range(WIDTH):
            floats_in(lanes)[lane] = x[i]
        value = lanes[0]
        lanes[0], lanes[1], lanes[2] = elementary.exp(value), elementary.log(value), elementary.log1p(value)
        lanes[3], lanes[4], lanes[5] = student.log_t_cdf(value, floats_in(table))
        lanes[6] = student.log_normal_cdf(value)[0]
        for slot in range(7):
            out[slot, i] = floats_in(lanes)[slot * WIDTH + i % WIDTH]
    keep_alive((memory, table))
    return out


def test_exp_and_log():
    x = np.random.default_rng(0).uniform(-699, 699, 5000)
    np.testing.assert_allclose(special_functions(x, 2.0)[0], np.exp(x), rtol=1e-15)
    x = np.concatenate([np.exp(x), np.linspace(0.01, 3, 3000)])
    np.testing.assert_allclose(special_functions(x, 2.0)[1:3], [np.log(x), np.log1p(x)], rtol=2e-15)


@pytest.mark.parametrize("order", [1.0, 1.7, 5.0, 33.3, 1000.0])
def test_t_cdf_and_its_derivatives(order):
    def log_cdf(x, order):
        tail = mpmath.betainc(order / 2, 0.5, 0, order / (order + x * x), regularized=True) / 2
        return mpmath.log(tail if x < 0 else 1 - tail)

    points = np.array([-1e6, -60, -7, -1.3, -0.02, 0.4, 3, 50])
    with mpmath.workdps(40):
        expected = [[mpmath.diff(log_cdf, (x, order), n) for x in points] for n in ((0, 0), (1, 0), (0, 1))]
    np.testing.assert_allclose(
        special_functions(points, order)[3:6], np.array(expected, float), rtol=1e-10, atol=1e-11
    )


def test_normal_cdf():
    points = np.concatenate([-np.logspace(-3, 6, 40), np.linspace(0, 40, 40)])
    expected = [float(mpmath.log(mpmath.ncdf(x))) for x in points]
    np.testing.assert_allclose(special_functions(points, 2.0)[6], expected, rtol=1e-12, atol=1e-12)


def test_a_singular_matrix_spares_its_batch():
    root = np.random.default_rng(0).normal(size=(2, 5, 7))
    matrices = root @ root.mT
    np.testing.assert_allclose(dense.cholesky(matrices), np.linalg.cholesky(matrices), atol=1e-12)
    matrices[0, 2, 2] = 0
    assert np.isnan(dense.inverse(matrices)[0]).any()
    np.testing.assert_allclose(dense.inverse(matrices)[1], np.linalg.inv(matrices[1]))


@pytest.mark.parametrize(
    ("function", "setting"),
    [
        (CORRELATE, ()),
        (SPLIT_SKEW, (True,)),
        (SPLIT_SKEW, (False,)),
        (SPLIT_EACH_SKEW, (True,)),
        (SPLIT_EACH_SKEW, (False,)),
    ],
)
@pytest.mark.parametrize("p", [1, 4])
def test_pullbacks(function, setting, p):
    rng = np.random.default_rng(p)
    inputs = [rng.uniform(0.5, 2, (2, p)), rng.uniform(0.2, 0.8, (2, p * (p - 1) // 2))]
    if setting:
        inputs = [*CORRELATE.forward(*inputs), rng.normal(size=(2, p))]
    cotangents = [rng.normal(size=output.shape) for output in function.forward(*setting, *inputs)]
    for slot, gradient in enumerate(function.pullback(*setting, *inputs, *cotangents)):
        direction = rng.normal(size=gradient.shape)
        direction = direction + direction.mT if direction.ndim == 3 else direction

        def total(value, slot=slot):
            outputs = function.forward(*setting, *inputs[:slot], value, *inputs[slot + 1 :])
            return sum((output * cotangent).sum() for output, cotangent in zip(outputs, cotangents))

        assert slope(total, inputs[slot], direction) == pytest.approx(
            (gradient * direction).sum(), rel=1e-6, abs=1e-7
        )


@numba.njit
def bessel_both_ways(order, x):
    memory, table = np.empty(8 * WIDTH), np.empty(1024)
    lanes = lanes_in(memory)
    bessel.prepare_bessel_table(floats_in(table), order, 0.3)
    lanes[0], lanes[1], lanes[2] = bessel.bessel_k(order, fill(x))
    lanes[3], lanes[4], lanes[5] = bessel.tabled_bessel_k(fill(np.log(x)), floats_in(table))
    out = np.array([floats_in(lanes)[slot * WIDTH] for slot in range(6)])
    keep_alive((memory, table))
    return out.reshape(2, 3)


@pytest.mark.parametrize("order", [0.0, 0.3, 1.0, 7.5, 60.0, 200.0])
@pytest.mark.parametrize("x", [1e-8, 1e-3, 0.5, 9.0, 400.0, 1e6])
def test_bessel_k(order, x):
    def scaled(order):
        return mpmath.log(mpmath.besselk(order, x)) + x

    with mpmath.workdps(30):
        expected = [
            scaled(order),
            mpmath.diff(scaled, order),
            mpmath.exp(scaled(mpmath.mpf(order) - 1) - scaled(order)),
        ]
    np.testing.assert_allclose(
        bessel_both_ways(order, x), [np.array(expected, float)] * 2, rtol=1e-10, atol=1e-10
    )


@pytest.mark.parametrize(
    ("index", "chi", "psi"), [(1, 0.05, 2), (-0.5, 1, 1), (0, 0.01, 0.01), (-8, 30, 0.5), (3, 80, 90)]
)
def test_gig_draws(index, chi, psi):
    draws = gig.draw_gigs(np.random.default_rng(0), index, chi, psi, 50_000)
    law = stats.geninvgauss(index, np.sqrt(chi * psi), scale=np.sqrt(chi / psi))
    assert stats.ks_2samp(draws, law.rvs(50_000, random_state=1)).pvalue > 1e-3

"""What the sweep takes beyond a plain mixture: an offset, a design matrix, a full Delta, and many shapes."""

import numpy as np
import pytest
from scipy import special, stats
from support import BY_NAME, slope

from bayesmix._backend.lanes import after, put
from bayesmix.families import FAMILIES, t
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.special.student import log_t_constant
from bayesmix.kernels.sweep.arguments import ByRow, Data, Parameters
from bayesmix.kernels.sweep.component import PREPARE, SCORE, TERMS, call_terms
from bayesmix.kernels.sweep.mixture import sweep

N, K, P, R, Q = 45, 2, 3, 4, 2


def swept(routines, data, parameters):
    by_row = ByRow(np.empty((1, N)), np.empty((1, parameters.weight.shape[1], N)))
    return sweep(routines, data, parameters, True, by_row), by_row


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    data = Data(
        2 * rng.normal(size=(N, P)),
        rng.random(N),
        offset=rng.normal(size=(N, K + 1)),
        design=rng.normal(size=(N, R)),
    )
    scale = BY_NAME["normal"].mixture(K, P, rng)["scale"]
    parts = (
        rng.dirichlet(np.ones(K + 1)),
        rng.normal(size=(K, P, R)) / 2,
        scale,
        rng.normal(size=(K, P, Q)),
        np.empty((K, 0)),
    )
    return data, Parameters(*(part[None] for part in parts))


def test_the_density_against_scipy(case):
    """With a full Delta, the unrestricted skew-normal is Arellano-Valle and Genton's fundamental one."""
    data, parameters = case
    joint = data.offset + np.log(parameters.weight[0])
    for k in range(K):
        delta = parameters.delta[0, k]
        residual = data.values - data.design @ parameters.coefficients[0, k].T
        whole = parameters.scale[0, k] + delta @ delta.T
        pulled = np.linalg.solve(whole, delta)
        skewing = stats.multivariate_normal(cov=np.eye(Q) - delta.T @ pulled).cdf(residual @ pulled)
        with np.errstate(divide="ignore"):
            joint[:, k] += (
                Q * np.log(2) + stats.multivariate_normal(cov=whole).logpdf(residual) + np.log(skewing)
            )
    _, by_row = swept(FAMILIES["unrestricted_skew_normal"].finer.kernel(False, False), data, parameters)
    np.testing.assert_allclose(by_row.log_density[0], special.logsumexp(joint, axis=1), atol=1e-6)
    np.testing.assert_allclose(by_row.membership[0].T, special.softmax(joint, axis=1), atol=1e-6)


@pytest.mark.parametrize("incomplete", [False, True])
def test_the_gradient(case, incomplete):
    data, parameters = case
    rng = np.random.default_rng(1)
    if incomplete:
        values = np.where(rng.random((N, P)) < 0.2, np.nan, data.values)
        data = data._replace(values=values, limits=np.array([[-1, -np.inf, -np.inf], [np.inf] * 3]))
    routines = FAMILIES["unrestricted_skew_normal"].finer.kernel(incomplete, False)
    sums, by_row = swept(routines, data, parameters)
    gradients = {
        "coefficients": sums.grad_location[..., :R],
        "delta": sums.grad_location[..., R:],
        "scale": sums.grad_scale,
        "offset": by_row.membership[0].T * data.weight[:, None],
    }
    for name, gradient in gradients.items():
        direction = rng.normal(size=gradient.shape)
        direction = direction + direction.mT if name == "scale" else direction
        owner = data if name == "offset" else parameters

        def total(value, name=name, owner=owner):
            given = [each._replace(**{name: value}) if each is owner else each for each in (data, parameters)]
            return swept(routines, *given)[0].log_likelihood[0]

        assert (gradient * direction).sum() == pytest.approx(
            slope(total, getattr(owner, name), direction), rel=1e-5
        )


def test_the_latent_sums_of_a_normal_regression_are_its_weighted_gram_matrix(case):
    data, parameters = case
    parameters = parameters._replace(delta=parameters.delta[..., :0])
    sums, by_row = swept(FAMILIES["normal"].kernel(False, False), data, parameters)
    for k in range(K):
        expected = data.design.T * (by_row.membership[0, k] * data.weight) @ data.design
        np.testing.assert_allclose(sums.latent[0, k], expected)


SHAPES = 9
t_terms = t.terms.by_name


@routine(PREPARE)
def prepare_many(constants, p, q, shape, squared_skew):
    """A t law whose df is the sum of j times shape j."""
    df = 0.0
    for j in range(SHAPES):
        df += (1 + j) * shape[j]
    constant, constant_slope = log_t_constant(df, float(p))
    put(constants, (p, df, constant, constant_slope))


@routine(TERMS)
def terms_many(row, constants):
    call_terms(t_terms(), (row, after(constants, 0)))
    for j in range(1, SHAPES):
        row[SCORE - j] = (1.0 + j) * row[SCORE]


def test_any_number_of_shapes(case):
    data, parameters = case
    shape, factors = np.random.default_rng(0).random((1, K, SHAPES)) / 4, 1 + np.arange(SHAPES)
    parameters = parameters._replace(delta=parameters.delta[..., :0])
    routines = t.T.kernel(False, False)
    plain, _ = swept(routines, data, parameters._replace(shape=(shape @ factors)[..., None]))
    many = routines._replace(prepare=prepare_many.address, terms=terms_many.address)
    sums, _ = swept(many, data, parameters._replace(shape=shape))
    np.testing.assert_allclose(sums.log_likelihood, plain.log_likelihood)
    np.testing.assert_allclose(sums.grad_shape, plain.grad_shape * factors)
    np.testing.assert_allclose(sums.grad_scale, plain.grad_scale)


def test_shapes_that_disagree_are_refused(case):
    data, parameters = case
    for wrong in data._replace(design=data.design[:, 1:]), data._replace(offset=data.offset[1:]):
        with pytest.raises(ValueError, match="must agree"):
            swept(FAMILIES["unrestricted_skew_normal"].kernel(False, False), wrong, parameters)

"""L-BFGS and the scaling of coordinates, on functions whose maxima are known."""

import numpy as np
from scipy import optimize

from bayesmix.inference.optimise.equilibrate import equilibrated
from bayesmix.inference.optimise.lbfgs import LBFGS, Point

UNBOUNDED = np.full(4, np.inf)


def rosenbrock(positions, _):
    gradient = -np.array([optimize.rosen_der(each) for each in positions])
    return Point(
        -optimize.rosen(positions.T), gradient, gradient / 1000, np.zeros(len(positions), dtype=bool)
    )


def climbed(bounds):
    optimiser = LBFGS(rosenbrock, np.random.default_rng(0).uniform(0, 2, (6, 4)), np.ones(4), bounds)
    optimiser.run(np.arange(6), 2000, 1e-12)
    assert optimiser.converged.all()
    return optimiser.position


def test_every_start_reaches_the_end_of_a_curved_valley():
    np.testing.assert_allclose(climbed((-UNBOUNDED, UNBOUNDED)), 1, atol=1e-4)


def test_a_bound_holds_as_it_does_in_scipy():
    high = np.array([0.8, np.inf, np.inf, np.inf])
    expected = optimize.minimize(
        optimize.rosen,
        np.full(4, 0.5),
        jac=optimize.rosen_der,
        bounds=[(None, end) for end in high],
        tol=1e-14,
    )
    np.testing.assert_allclose(climbed((-UNBOUNDED, high)), np.tile(expected.x, (6, 1)), atol=1e-4)


def test_scales_are_found_over_twelve_orders_of_magnitude():
    sd = 10.0 ** np.linspace(-6, 6, 7)
    found = equilibrated(lambda positions, _: (None, -positions / sd**2), np.zeros((2, 7)))
    np.testing.assert_allclose(found, np.tile(sd, (2, 1)), rtol=0.01)

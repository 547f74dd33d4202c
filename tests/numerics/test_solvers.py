import numpy as np
import pytest
from scipy.optimize import Bounds, nnls

from latentia.numerics.optimize import maximise
from latentia.numerics.predictor import predictor, predictor_gradient
from latentia.numerics.splines import ispline_basis, linear_weights


def test_isplines_match_those_of_bayes_probit_gt():
    expected = [
        [0.578125, 0.06625, 0.00125, 0.0, 0.0],
        [1.0, 0.955, 0.3584375, 0.017578125, 0.0],
        [1.0, 1.0, 0.9996875, 0.982265625, 0.729],
    ]
    basis = ispline_basis(np.array([0.5, 3.5, 9.5]), np.array([0, 2, 5, 10]))
    np.testing.assert_allclose(basis.T, expected, atol=1e-12)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_linear_weights_give_a_straight_line(degree):
    knots, x = np.array([1.0, 2, 5, 11]), np.linspace(1, 11, 50)
    np.testing.assert_allclose(
        linear_weights(knots, degree) @ ispline_basis(x, knots, degree), x - 1
    )


@pytest.mark.parametrize(
    ("terms", "splines", "people"), [(0, 0, 1), (3, 0, 1024), (0, 4, 7), (4, 5, 2500)]
)
def test_predictor_and_gradient_match_numpy(terms, splines, people):
    rng = np.random.default_rng(1)
    design, basis = rng.normal(size=(terms, people)), rng.random((splines, people))
    slopes, weights, score = rng.normal(size=terms), rng.random(splines), rng.normal(size=people)
    curve = weights @ basis if splines else np.ones(people)
    eta, spline = predictor(np.array([0.3]), slopes, weights, design, basis)
    np.testing.assert_allclose(eta, 0.3 + slopes @ design + np.log(curve), atol=1e-13)
    gradient = np.concatenate(predictor_gradient(score, spline, design, basis))
    np.testing.assert_allclose(
        gradient, np.r_[score.sum(), design @ score, basis @ (score / curve)]
    )


@pytest.mark.parametrize("seed", range(5))
def test_bounded_maximum_matches_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(30, 8)), rng.normal(size=30)
    bounds = Bounds(np.zeros(8), np.full(8, np.inf))
    found = maximise(
        lambda x: (-((a @ x - b) ** 2).sum() / 2, a.T @ (b - a @ x)), np.ones(8), bounds
    )
    expected = nnls(a, b)[0]
    assert found.converged
    np.testing.assert_allclose(found.point, expected, atol=1e-5)
    np.testing.assert_allclose(
        found.information, a[:, expected > 0].T @ a[:, expected > 0], atol=1e-7
    )

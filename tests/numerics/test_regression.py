import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LogisticRegression, QuantileRegressor

from latentia.numerics import lasso_path
from latentia.numerics.quantile_regression import check_loss, quantile_regression
from latentia.numerics.regression import LeastSquares, logistic_loss, newton, squared_loss


def example(seed, rows=120, terms=5):
    rng = np.random.default_rng(seed)
    matrix = np.vstack([np.ones(rows), rng.normal(size=(terms, rows))])
    return rng, matrix, matrix[1] - matrix[2] + rng.normal(size=rows), rng.exponential(size=rows)


def test_newton_matches_statsmodels():
    _, matrix, y, weights = example(0)
    ours, converged = newton(matrix, logistic_loss(1.0 * (y > 0)), weights)
    theirs = sm.GLM(y > 0, matrix.T, sm.families.Binomial(), var_weights=weights).fit(tol=1e-12)
    np.testing.assert_allclose(ours, theirs.params, rtol=1e-7)
    assert converged


@pytest.mark.parametrize("seed", range(12))
def test_the_quantile_fit_reaches_the_linear_programs_minimum(seed):
    rng, matrix, y, weights = example(seed)
    y, level = (
        [y, 1.0 * (y > 0), np.maximum(y, 0), 0 * y][seed % 4],
        rng.choice([0.02, 0.3, 0.5, 0.97]),
    )
    theirs = (
        QuantileRegressor(quantile=level, alpha=0)
        .fit(matrix[1:].T, y, weights)
        .predict(matrix[1:].T)
    )
    ours = quantile_regression(matrix, y, weights, level) @ matrix
    assert weights @ check_loss(y - ours, level) == pytest.approx(
        weights @ check_loss(y - theirs, level), rel=1e-6, abs=1e-9
    )


@pytest.mark.parametrize("size", [None, 2, 30])
def test_left_out_residuals_are_those_of_refitting(size):
    _, matrix, y, weights = example(1, rows=240)
    matrix, weights = np.vstack([matrix, matrix[1] + matrix[2]]), weights * (np.arange(240) % 5 > 0)
    groups = np.arange(240) // (size or 1)
    fit = LeastSquares(matrix, weights, groups if size else None)
    refits = [
        (y - LeastSquares(matrix, weights * (groups != g)).fit(y))[groups == g]
        for g in np.unique(groups)
    ]
    np.testing.assert_allclose(
        fit.left_out(y - fit.fit(y))[weights > 0], np.concatenate(refits)[weights > 0], rtol=1e-7
    )


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_lasso_matches_scikit_learn(is_binary):
    _, matrix, y, weights = example(2, terms=200)
    y, weights = 1.0 * (y > 0) if is_binary else y, weights / weights.sum()
    ours = lasso_path.Lasso(
        matrix.astype(np.float32), (logistic_loss if is_binary else squared_loss)(y), weights
    )
    assert ours.solve(0.06)
    options = {"alpha": 0.06, "tol": 1e-9, "max_iter": 100_000}
    theirs = (
        LogisticRegression(l1_ratio=1, solver="saga", **options) if is_binary else Lasso(**options)
    )
    theirs.fit(matrix[1:].T, y, sample_weight=weights)
    np.testing.assert_allclose(
        ours.eta, theirs.intercept_ + np.ravel(theirs.coef_) @ matrix[1:], atol=0.02
    )


def test_cross_validation_keeps_the_signal_and_little_noise():
    _, matrix, y, _ = example(3, rows=400, terms=300)
    fit = lasso_path.cross_validated(matrix, squared_loss(y), np.ones(400), np.arange(400) % 5)
    assert {1, 2} < set(fit.active)
    assert np.std(fit.predict(matrix) - matrix[1] + matrix[2]) < 0.3

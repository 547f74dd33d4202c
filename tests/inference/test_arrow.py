"""The effects' sparse algebra against dense matrices."""

import numpy as np
import pytest

from latentia.data.varying import Varying
from latentia.inference.multilevel.arrow import Information
from latentia.inference.multilevel.curvature import Curvature


@pytest.mark.parametrize("seed", range(12))
def test_the_information_and_all_that_follows_match_dense_algebra(seed):
    rng, rows, smooths = np.random.default_rng(seed), 120, 3 * (seed % 2)
    sites = np.array([rng.integers(4, size=rows), 4 + np.sort(rng.integers(30, size=rows))])
    varying = Varying(sites[seed % 3 == 0 :], rng.normal(size=(smooths, rows)), 34 + smooths)
    group = np.arange(rows) // (1 + seed % 4)
    bend = (group[:, None] == group) * 0.3 + np.diag(rng.random(rows))
    design = np.eye(varying.size) @ varying
    exact = design @ bend @ design.T
    curvature = Curvature(varying, group if seed % 4 else None, 0.0)
    information = curvature.information(lambda shift: (0.0, np.zeros(0), -bend @ shift))
    assert len(information.shared) < varying.size - 10
    np.testing.assert_allclose(information.dense(), exact, atol=1e-9)

    variances = rng.random(varying.size) * (rng.random(varying.size) > 0.2)
    widened = np.eye(varying.size) + variances[:, None] * exact
    expected, x = np.linalg.solve(widened, np.diag(variances)), rng.normal(size=varying.size)
    covariance, pairs = information.covariance(variances), np.nonzero(exact)
    left, first, second = covariance.kept()
    for ours, theirs in (
        (information @ x, exact @ x),
        (covariance @ x, expected @ x),
        (covariance.dense(), expected),
        (covariance.at(*pairs), expected[pairs]),
        (covariance.shrinkage, np.linalg.slogdet(widened)[1] / 2),
        (left.dense() - first.T @ second, exact - exact @ expected @ exact),
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_an_information_with_no_peak_is_bent_down():
    flat = Information(np.array([-5.0, 2.0]), np.arange(0), np.empty((0, 2)))
    for information in (flat, Information.of(flat.dense())):
        assert np.isnan(information.covariance(np.ones(2)).shrinkage)
        np.testing.assert_allclose(information.bent_down(np.ones(2)).diagonal, [1 / 6, 1 / 3])

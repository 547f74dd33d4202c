import numpy as np
import pytest
from scipy import stats

from latentia.data.units import Units, studentise

RNG = np.random.default_rng(0)
CLUSTER = np.repeat(np.arange(200), RNG.integers(1, 9, 200))
WEIGHTS = RNG.uniform(1, 3, len(CLUSTER))


@pytest.mark.parametrize("cluster", [None, CLUSTER])
def test_the_bootstrap_the_formula_and_the_jackknife_agree(cluster):
    rng = np.random.default_rng(1)
    units, y = Units(WEIGHTS / WEIGHTS.sum(), cluster), rng.normal(size=200)[CLUSTER] + WEIGHTS
    codes = np.arange(len(y)) if cluster is None else cluster
    means = [np.average(y, weights=WEIGHTS * (codes != code)) for code in np.unique(codes)]
    variance = units.covariance(y[None]).item()
    assert variance == pytest.approx(np.var(means) * (len(means) - 1), rel=0.02)
    assert variance == pytest.approx(np.var(units.resample(rng, 8000) @ y), rel=0.07)


def test_folds_keep_clusters_whole_and_share_out_a_rare_stratum():
    rare = np.isin(np.arange(len(CLUSTER)), np.searchsorted(CLUSTER, np.arange(10)))
    folds = Units(WEIGHTS, CLUSTER).folds(5, np.random.default_rng(1), rare)
    assert len(set(zip(CLUSTER, folds, strict=True))) == 200
    assert np.bincount(folds, rare).tolist() == [2] * 5


def test_with_few_units_the_widened_bootstrap_covers():
    rng, units = np.random.default_rng(2), Units(np.full(8, 1 / 8))
    draws = (units.resample(rng, 500) @ y for y in rng.normal(size=(1500, 8)))
    ranks = np.array([np.mean(studentise(each, 8, rng) < 0) for each in draws])
    assert stats.binomtest(int((abs(ranks - 0.5) > 0.475).sum()), 1500, 0.05).pvalue > 0.001

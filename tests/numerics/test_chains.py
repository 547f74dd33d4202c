import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

from latentia.numerics import chains as ours


def diagnostics(chains):
    return ours.diagnostics(chains[..., None])[0]


@pytest.mark.parametrize("seed", range(40))
def test_the_diagnostics_are_arvizs(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 6), rng.choice([8, 9, 51, 400, 1001])
    chains = lfilter([1], [1, -rng.choice([-0.7, 0, 0.5, 0.99])], rng.standard_t(3, shape))
    chains += rng.choice([0, 1]) * rng.normal(size=(shape[0], 1))
    chains = chains.round() if seed % 3 == 0 else chains
    expected = az.rhat(chains), az.ess(chains), az.ess(chains, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(
        diagnostics(chains), [*expected, az.ess(chains, method="mean")], rtol=1e-9
    )


def test_each_of_many_parameters_gets_its_own():
    draws = np.random.default_rng(1).normal(size=(4, 501, 70)).cumsum(axis=2) ** 3
    draws[1, 7, 40] = np.inf
    expected = [diagnostics(draws[..., k]) for k in range(70)]
    np.testing.assert_array_equal(ours.diagnostics(draws), expected)


def test_stuck_drifting_and_broken_chains_do_not_pass():
    assert not diagnostics(np.ones((4, 100)))[0] <= 1.01
    assert diagnostics(np.linspace(0, 1, 100)[None])[0] > 1.5
    assert np.isnan(diagnostics(np.full((4, 100), np.nan))).all()

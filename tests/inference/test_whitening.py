"""Coordinates for many sites, against a model whose posterior is known."""

import functools
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

from latentia.inference import sampling
from latentia.inference.compiled import CompiledDensity
from latentia.inference.progress import silence
from latentia.inference.transforms import GivenTheirScales
from latentia.inference.whitening import whiten_from_draws

SITES = 150


@pytest.fixture(scope="module")
def normal_sites():
    """Site means with known variances, so that everything is jointly normal."""
    rng = np.random.default_rng(1)
    counts, x = rng.integers(1, 40, SITES), rng.normal(size=SITES)
    y = 2 + x + rng.normal(size=SITES)
    transform = GivenTheirScales(1.0 * counts, 0.0 * counts, np.zeros((0, SITES)), 0)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=2)
        effect = pm.Normal("effect", 0, np.ones(SITES), transform=transform)
        pm.Normal("y", beta[0] + beta[1] * x + effect, counts**-0.5, observed=y)
    design = np.column_stack([np.ones(SITES), x, np.eye(SITES)])
    covariance = np.linalg.inv((design.T * counts) @ design + np.diag([0.01] * 2 + [1] * SITES))
    return model, covariance @ (design.T * counts) @ y, np.sqrt(np.diag(covariance))


def test_few_rows_whiten_many_sites_and_draws_leave_them_white(normal_sites):
    model = normal_sites[0]
    density = sampling.whitened(model, functools.partial(CompiledDensity, model), {})
    assert density.coordinates.rows.shape == (2, SITES + 2)
    z = np.random.default_rng(2).normal(size=(20_000, density.size))
    np.testing.assert_allclose(density(z[0])[1], -z[0], atol=1e-3)
    whiten_from_draws(density, z)
    np.testing.assert_allclose(density(z[0])[1], -z[0], atol=0.4)


def test_the_draws_of_many_sites_have_the_exact_means_and_spreads(normal_sites):
    model, mean, sd = normal_sites
    settings = {"draws": 2000, "more_draws": False, "chains": 4, "seed": 1}
    sample = sampling.sample(sampling.Target(lambda: model, {}), "nuts", silence, **settings)
    draws = np.concatenate([sample.idata["posterior"][x] for x in ("beta", "effect")], axis=2)
    assert not sample.failed
    np.testing.assert_allclose((draws.mean(axis=(0, 1)) - mean) / sd, 0, atol=0.06)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.07)


def test_sampling_leaves_arviz_unimported_and_nutpie_able_to_use_it():
    script = (
        "import sys; from latentia.inference import sampling, sampler\n"
        "assert not {'arviz', 'arviz_stats', 'matplotlib'} & set(sys.modules)\n"
        "later = sys.modules['nutpie.sample'].arviz.from_dict\n"
        "import arviz; assert later is arviz.from_dict"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

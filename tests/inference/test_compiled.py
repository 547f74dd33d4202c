"""The compiled density against PyMC's own."""

import numpy as np
import pymc as pm
import pytest

import latentia as lt
from latentia.inference import compiled as density
from latentia.inference.compiled import CompiledDensity


def compiled(model):
    point = model.initial_point()
    return CompiledDensity(
        model, {rv.name: point[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
    )


def assert_matches_pymc(model):
    ours, rng = compiled(model), np.random.default_rng(0)
    ours.whiten(0.3 * rng.normal(size=ours.size) + 1, 0.1 * rng.normal(size=(ours.size, ours.size)))
    z, start = rng.normal(size=ours.size), model.initial_point()
    pieces = np.split(ours.unwhiten(z), np.cumsum([x.size for x in start.values()]))
    point = {
        name: piece.reshape(x.shape)
        for (name, x), piece in zip(start.items(), pieces, strict=False)
    }
    value, gradient = ours(z)
    assert value == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point), rel=1e-12)
    np.testing.assert_allclose(
        gradient, model.compile_dlogp(mode="FAST_COMPILE")(point) @ ours.factor, rtol=1e-9
    )
    steps = 1e-5 * np.eye(ours.size)
    np.testing.assert_allclose(
        gradient, [(ours(z + h)[0] - ours(z - h)[0]) / 2e-5 for h in steps], rtol=1e-5, atol=1e-5
    )


def toy(data, power=2):
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 1)
        means = pm.Normal("means", shape=(2, 3))
        pm.Normal("y", (means**power).sum(), scale, observed=pm.Data("data", data))
    return model


def test_any_pymc_model_matches_and_a_changed_constant_is_not_missed():
    assert_matches_pymc(toy(np.arange(5.0)))
    assert_matches_pymc(toy(np.arange(5.0), power=3))


def test_the_pooled_model_matches():
    accuracy = {"specificity": lt.Validated(98, 100)}
    assert_matches_pymc(
        lt.PooledRegression.simulate(300, protocol="array", seed=1, **accuracy).model.pymc
    )


def test_counts_match():
    data = lt.PooledRegression.simulate(50, protocol="individual", seed=1).data.assign(trials=4)
    model = lt.PooledRegression(
        "result ~ 1", data, trials="trials", time="age", sensitivity=0.9, specificity=0.9
    )
    assert_matches_pymc(model.pymc)


def test_other_data_links_and_protocols_compile_nothing(screening, monkeypatch):
    compiled(screening.model.pymc)
    monkeypatch.setattr(
        density, "_jit_graph", lambda *_: pytest.fail("the graph was compiled again")
    )
    monkeypatch.setattr(density, "_loaded", {})
    for design in ({"beta": [0.1]}, {"beta": [0.1] * 9, "link": "logit"}, {"protocol": "array"}):
        other = compiled(lt.PooledRegression.simulate(777, seed=1, **design).model.pymc)
        assert np.isfinite(other(np.zeros(other.size))[0])
    assert [function.cache_hits for function in density._loaded.values()] == [1]

"""The compiled density against PyMC's own."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import latentia as lt
from latentia.inference import compiled as density
from latentia.inference import whole_graph
from latentia.inference.compiled import CompiledDensity
from latentia.inference.whitening import Coordinates


def compiled(model):
    point = model.initial_point()
    return CompiledDensity(
        model, {rv.name: point[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
    )


def assert_matches_pymc(model, is_dense=True):
    ours, rng = compiled(model), np.random.default_rng(0)
    centre, factor = 0.3 * rng.normal(size=ours.size) + 1, 0.1 * rng.normal(size=(ours.size,) * 2)
    dense = Coordinates(centre, 0 * centre, np.arange(ours.size), factor)
    sparse = Coordinates(centre, factor[0], np.array([2, 0]), factor[1:3])
    ours.whiten(dense if is_dense else sparse)
    factor = ours.coordinates.factor
    z, start = rng.normal(size=ours.size), model.initial_point()
    pieces = np.split(ours.unwhiten(z), np.cumsum([x.size for x in start.values()]))
    point = {
        name: piece.reshape(x.shape)
        for (name, x), piece in zip(start.items(), pieces, strict=False)
    }
    value, gradient = ours(z)
    assert value == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point), rel=1e-12)
    np.testing.assert_allclose(
        gradient, model.compile_dlogp(mode="FAST_COMPILE")(point) @ factor, rtol=1e-9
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


@pytest.fixture
def never_compiles(monkeypatch):
    monkeypatch.setattr(whole_graph, "_jit_graph", lambda *_: pytest.fail("a graph was compiled"))
    monkeypatch.setattr(whole_graph, "_kernels", {})


@pytest.mark.parametrize("power", [2, 3, -1])
def test_any_pymc_model_matches(never_compiles, power):
    assert_matches_pymc(toy(np.arange(5.0), power), is_dense=power == 2)


FIXED = np.array([[0.5, 0, -1], [0, 2, 0.25], [1, 1, 0]])
TERMS = {
    "products": lambda x: (
        (x @ FIXED).sum() + (FIXED @ x.T)[2, 1] + (x @ x.T)[0, 1] + FIXED[0] @ x[1]
    ),
    "indices": lambda x: (x[[0, 0, 1], [2, 2, 1]] * [1, 2, 3]).sum() + x.T[::-1].ravel()[1],
    "increments": lambda x: (
        x[0, 1:].inc(x[1, 0])[[1, 1]].inc(x[0])[0, [2, 0]].set(x[1, :2]) ** 2
    ).sum(),
    "joins": lambda x: (
        pt.concatenate([x, np.ones((2, 1)), x**2], axis=1).cumsum(axis=1)[1] ** 2
    ).sum(),
    "special": lambda x: (
        pt.erf(x) + pt.erfc(x / 3) + pt.expm1(x) + pt.gammaln(x**2) + abs(x) ** x
    ).sum(),
    "choices": lambda x: (
        pt.maximum(x, 1) + pt.minimum(x, x[0]) ** 2 + pt.switch((x > 1) | ~(x >= 0.8), x, -x)
    ).sum(),
    "mixtures": lambda x: pm.logp(pm.NormalMixture.dist([0.2, 0.3, 0.5], x[1], pt.exp(x[0])), 0.3),
    "laws": lambda x: (
        pm.logp(pm.StudentT.dist(pt.exp(x[0]), sigma=pt.softplus(x[1])), 2).sum()
        + pm.logp(pm.Binomial.dist(5, pt.sigmoid(x)), 2).sum()
    ),
}


@pytest.mark.parametrize("name", TERMS)
def test_each_kind_of_operation_matches(never_compiles, name):
    with pm.Model() as model:
        pm.Potential("term", TERMS[name](pm.Normal("x", shape=(2, 3))))
    assert_matches_pymc(model)


def test_parameters_out_of_range_have_no_density_and_far_tails_do(never_compiles):
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("scale", 1), observed=1.0)
        pm.Beta("share", 1, 0.1)
    ours = compiled(model)
    assert ours(np.array([-1.0, 0]))[0] == -np.inf
    (near, _), (far, slope) = (ours(np.array([1.0, x])) for x in (30, 330))
    assert (far - near, slope[1]) == pytest.approx((-30, -0.1))


def test_a_graph_with_no_tape_is_compiled_once_for_all_data(monkeypatch, request):
    monkeypatch.setattr(density, "_MOST_WORK", 0)
    assert_matches_pymc(toy(np.arange(5.0)))
    assert_matches_pymc(toy(np.arange(5.0), power=3))
    request.getfixturevalue("never_compiles")
    assert_matches_pymc(toy(np.arange(9.0)))
    assert [len(x.stats.cache_hits) for x in whole_graph._kernels.values()] == [1]


def test_an_unknown_operation_is_compiled_beside_the_kernels(binary):
    term = binary.model.pymc_with(lambda: pt.sin(pm.Normal("phase") + np.arange(600.0)))
    assert len(compiled(term).tape.steps) == 6
    assert_matches_pymc(term)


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


def test_other_data_priors_and_structures_compile_nothing(never_compiles):
    pooled = (
        {"beta": [0.1] * 9, "link": "logit"},
        {"protocol": "array"},
        {"sites": 9, "season": 1},
    )
    link = ({"link": "spline", "shrinkage": "adaptive_lasso"}, {"priors": {"x1": "Cauchy(0, 1)"}})
    for method, designs in ((lt.PooledRegression, pooled), (lt.LinkRegression, link)):
        for design in designs:
            other = compiled(method.simulate(777, seed=1, **design).model.pymc)
            assert np.isfinite(other(np.zeros(other.size))[0])

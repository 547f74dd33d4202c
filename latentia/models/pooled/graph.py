"""The PyMC model. Every number that depends on the data is `pm.Data`."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, factln
from pytensor.gradient import grad_not_implemented
from pytensor.tensor.exceptions import NotScalarConstantError

from latentia.inference.graphs import added_term
from latentia.inference.model import Term
from latentia.inference.multilevel.graph import add_effects
from latentia.inference.ops import KernelOp, Predictor
from latentia.inference.transforms import NearlyLinearWeights
from latentia.models.pooled import alike, sweep, twin
from latentia.models.pooled.accuracy import Accuracy
from latentia.models.pooled.baseline import STEP
from latentia.models.pooled.dilution import DILUTION
from latentia.models.pooled.simulation import draw_results

if TYPE_CHECKING:
    from latentia.models.pooled.model import PooledRegression


class GroupLogLikelihood(KernelOp):
    """The sweep's arguments, then each person's group. Only the first output has a gradient."""

    kernel = sweep.sum_out_statuses
    input_dtypes: ClassVar[tuple[str, ...]] = ("float64",) * 4 + ("int32",) * 9
    output_ndims = (1, 1, 3)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        _, score, accuracy_score = outputs
        try:
            # Under a plain sum all groups weigh the same, and nothing need be looked up.
            weight = pt.get_underlying_scalar_constant_value(cotangents[0])
            eta, accuracy = weight * score, weight * accuracy_score.sum(axis=0)
        except NotScalarConstantError:
            eta = cotangents[0][inputs[-1]] * score
            accuracy = (cotangents[0][:, None, None] * accuracy_score).sum(axis=0)
        rest = (grad_not_implemented(self, i, x) for i, x in enumerate(inputs[4:], start=4))
        return [eta, accuracy[1], accuracy[0], accuracy[2].sum(keepdims=True), *rest]


class ArrayLogLikelihood(GroupLogLikelihood):
    kernel = sweep.sum_out_arrays


class PoolRowLogLikelihood(GroupLogLikelihood):
    kernel = alike.sum_out_members
    input_dtypes = ("float64",) * 4 + ("int32",) * 5


def build(model: "PooledRegression", term: Term | None) -> Any:
    unknown = {f"unknown_{x.name}": list(x.unknown) for x in model.accuracies if x.unknown}
    with pm.Model(coords=model.coefficients.coords | unknown) as pymc:
        if model.baseline:
            pymc.add_coord("basis", range(len(model.basis)))
            pymc.add_coord("step", range(1, len(model.basis)))
        transforms = {STEP: NearlyLinearWeights(model.cohort.information ** (1 / 3) / 10)}
        free = {each.name: each.declare(transforms.get(each.name)) for each in model._parameters()}
        level, slopes = model.coefficients.declare(free)
        design = pm.Data("centred_design", model.matrix, borrow=True)
        basis = pm.Data("spline_basis", model.basis, borrow=True)
        eta, _ = Predictor()(level, slopes, _spline_weights(model, free), design, basis)
        if model.varying:
            likelihood = twin.Likelihood(model)
            integration = likelihood.integration()
            _, variances, mode = integration.rough(
                likelihood.with_offsets, likelihood.start, likelihood.bounds
            )
            eta = add_effects(eta, free, integration, variances, mode)
        if term:
            eta += added_term(term, len(model.data), model.cohort.rows[model.cohort.person_row])
        if model.estimates_dilution:
            dilution = free[DILUTION][None]
        else:
            dilution = pm.Data("known_dilution", np.array([model.dilution]))
        observe(model, eta, [*(_by_assay(each, free) for each in model.accuracies), dilution])
    return pymc


def _spline_weights(model: "PooledRegression", free: dict[str, Any]) -> Any:
    """A random walk in the log rate of onset, scaled to a curve of 1 at the reference time."""
    if model.baseline is None:
        return pt.zeros(0)
    walk = pt.concatenate([pt.zeros(1), pt.cumsum(free.get(STEP, pt.zeros(0)))])
    weights = pm.Data("neutral_weights", model.baseline.neutral_weights) * pt.exp(walk)
    total = (weights * pm.Data("reference_basis", model.baseline.reference_basis)).sum()
    return pm.Deterministic("spline_weight", weights / total, dims="basis")


def _by_assay(accuracy: Accuracy, free: dict[str, Any]) -> Any:
    values = pm.Data(f"known_{accuracy.name}", accuracy.by_assay(accuracy.typical))
    if not accuracy.unknown:
        return values
    is_unknown = accuracy.source < len(accuracy.unknown)
    source = pm.Data(f"{accuracy.name}_source", accuracy.source * is_unknown)
    mask = pm.Data(f"{accuracy.name}_is_unknown", is_unknown.astype(float))
    return pt.switch(mask, free[accuracy.name][source], values)


def observe(model: "PooledRegression", eta: Any, readings: list[Any]) -> None:
    """Add the results, with one log-likelihood for each connected group or row of counts."""
    cohort, layout = model.cohort, model.cohort.layout
    estimates_accuracy = any(each.unknown for each in model.accuracies)
    arrays = layout.structure(model.link.code, model.wanted_scores)
    structure = [pm.Data(name, array, borrow=True) for name, array in arrays.items()]
    ops = GroupLogLikelihood, ArrayLogLikelihood, PoolRowLogLikelihood
    kernel = next(op() for op in ops if op.kernel is layout.kernel)

    def group_logp(results: Any, eta: Any, se: Any, sp: Any, dilution: Any, *structure: Any) -> Any:
        logp = kernel(eta, se, sp, dilution, results, *structure)[0]
        if estimates_accuracy:
            return check_parameters(logp, se + sp > 1, msg="sensitivity + specificity > 1")
        return logp

    def count_logp(positives: Any, trials: Any, results: Any, *rest: Any) -> Any:
        each, negatives = group_logp(results, *rest).reshape((2, -1)), trials - positives
        ways = factln(trials) - factln(positives) - factln(negatives)
        return ways + positives * each[0] + negatives * each[1]

    def draw_tests(eta: Any, *rest: Any, rng: Any, size: Any) -> np.ndarray:
        return draw_results(cohort, model.link.probability(eta), rest[:3], rng)

    def draw_counts(trials: Any, _: Any, *rest: Any, rng: Any, size: Any) -> Any:
        def chance(eta: np.ndarray, *readings: np.ndarray) -> np.ndarray:
            own = [np.array(x) for x in (eta, *readings)]
            logs = layout.sweep(own[0], own[1:], model.link.code, sweep.SCORE)[0]
            return np.exp(logs[: len(cohort.rows)]).clip(max=1)

        p = np.vectorize(chance, signature="(n),(a),(a),(d)->(r)")(*rest[:4])
        return rng.binomial(trials.astype(int), p)

    parameters = [eta, *readings, *structure]
    own = (f"({name})" if x.ndim == 1 else f"({name},{name}_part)" for name, x in arrays.items())
    cores = f"(n),(a),(a),(d),{','.join(own)}".replace("test_assay", "t")
    if cohort.copies is None:
        observed = pm.Data("test_result", layout.results, dims="test", borrow=True)
        options = {"logp": group_logp, "random": draw_tests, "signature": f"{cores}->(t)"}
        pm.CustomDist(
            "result", *parameters, **options, dtype="int32", observed=observed, dims="test"
        )
    else:
        observed = pm.Data("positives", cohort.copies[: len(cohort.rows)], dims="row")
        counts = (
            pm.Data("trials", np.bincount(cohort.person_row, cohort.copies), dims="row"),
            pm.Data("test_result", layout.results),
        )
        options = {"logp": count_logp, "random": draw_counts, "signature": f"(r),(t),{cores}->(r)"}
        pm.CustomDist("result", *counts, *parameters, **options, observed=observed, dims="row")

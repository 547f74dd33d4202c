import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from latentia.inference.transforms import NearlyLinearWeights


@pytest.mark.parametrize("bend", [0.1, 1.0, 8.0])
@pytest.mark.parametrize("size", [1, 2, 7])
def test_nearly_linear_weights_invert_and_know_their_jacobian(bend, size):
    transform, u = NearlyLinearWeights(bend), pt.dvector()
    steps = transform.backward(u)
    outputs = [steps, transform.forward(steps), transform.log_jac_det(u)]
    evaluate = pytensor.function([u], outputs, mode="FAST_COMPILE")
    for point in 4 * np.random.default_rng(size).normal(size=(5, size)):
        _, back, log_determinant = evaluate(point)
        np.testing.assert_allclose(back, point, atol=1e-9)
        jacobian = [
            (evaluate(point + h)[0] - evaluate(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(size)
        ]
        assert log_determinant == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)

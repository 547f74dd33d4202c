"""Each hot kernel's time a row, on one core, beside the least that this machine would allow.

The floor is the longer of two times: reading the kernel's arrays once, and its exponentials and
logarithms alone, or else its multiply-adds at the rate of a matrix product.
"""

import functools
import timeit

import numpy as np

import latentia as lt
from benchmarks.common import TABLE_S1_BETA, figure, print_row
from latentia.inference.binomial import kernels
from latentia.models.pooled import sweep
from latentia.models.sensitivity import grid
from latentia.models.sensitivity.kernels import Law, bias_by_draw
from latentia.numerics import predictor, special
from latentia.numerics.jit import kernel
from latentia.numerics.threads import one_core

ROWS = 20_000


def seconds(function, *arguments):
    function(*arguments)
    return min(timeit.repeat(functools.partial(function, *arguments), number=5, repeat=20)) / 5


@kernel
def _special(which, x, out):
    for _ in range(ROWS // 250):
        for i in range(x.size * (which == 0)):
            out[i] = special.exp(x[i])
        for i in range(x.size * (which == 1)):
            out[i] = special.log(x[i])
        for i in range(x.size * (which == 2)):
            out[i] = special.mills_ratio(x[i])


def reading(numbers):
    """A row's time to read so many numbers, from wherever arrays of that size would lie."""
    x = np.ones(int(numbers * ROWS))
    return min(seconds(x.max), seconds(np.dot, *np.split(x, 2))) / ROWS


def cases(exp, log, mills, multiply_add):
    """Each one's name, time for all the rows, numbers read a row, and arithmetic a row."""
    rng, probit = np.random.default_rng(1), exp + mills
    for n in (ROWS, 50 * ROWS):
        model = lt.PooledRegression.simulate(n, seed=1, beta=TABLE_S1_BETA).model
        arrays, width = (model.matrix, model.basis), len(model.matrix) + len(model.basis)
        values = np.ones(1), np.ones(len(model.matrix)), np.ones(len(model.basis))
        both, scale = predictor.predictor(*values, *arrays), ROWS / n
        name, far = f"{width} terms, {n:,} rows", (width + 2) / scale
        forward = seconds(predictor.predictor, *values, *arrays)
        yield f"Predictor, {name}", forward * scale, (far, scale), log
        backward = seconds(predictor.predictor_gradient, *both, *arrays)
        yield f"Its gradient, {name}", backward * scale, (far, scale), width * multiply_add

    # A sweep has 3 multiply-adds for each edge. An array has about 8 for each column and row set.
    for name, protocol, size, products in (
        ("master pools of 5", "master", 5, 3),
        ("Dorfman pools of 5", "dorfman", 5, 6),
        ("8 × 12 arrays", "array", (8, 12), 8 * 256 / 8),
    ):
        model = lt.PooledRegression.simulate(ROWS, seed=1, protocol=protocol, pool_size=size).model
        values = model.fit_classical().values()
        (eta,), readings = model.predictors(values), [x[0] for x in model.readings(values)]
        spent = seconds(model.cohort.layout.sweep, eta, readings, model.link.code, sweep.SCORE)
        yield (
            f"Sweep, {name}",
            spent,
            (2, 1),
            probit + log / np.prod(size) + products * multiply_add,
        )

    for link, alone, with_slopes in (
        ("logit", exp, 2 * exp + log),
        ("power", 2 * exp + log, 5 * exp + 2 * log),
    ):
        own = lt.LinkRegression.simulate(ROWS, seed=1, link=link).model.likelihood
        eta, shape = rng.normal(size=(1, ROWS)), np.full((1, own.curve.size), 0.1)
        rest = own.curve.form, own.events, own.trials
        yield (
            f"Likelihood, {link} link",
            seconds(kernels.totals, eta, np.zeros(1), shape, *rest),
            (3, 1),
            alone,
        )
        yield (
            f"With its slopes, {link} link",
            seconds(kernels.row_terms, eta[0], shape[0], *rest),
            (7, 1),
            with_slopes,
        )

    p, inside, outside = rng.random((3, 1, ROWS))
    given = p[0].round(), Law(p), grid.side("emsm", 0.5, 2.0, 1, [1.0]), inside, outside
    yield "Sensitivity bias", seconds(bias_by_draw, *given), (4, 1), 12 * multiply_add


if __name__ == "__main__":
    with one_core():
        x, square = np.linspace(0.1, 3, 250), np.ones((400, 400))
        functions = [seconds(_special, which, x, 0 * x) / ROWS for which in range(3)]
        multiply_add = seconds(np.matmul, square, square.copy()) / 400**3
        print_row(
            "exp, log, Mills ratio, multiply-add: ns",
            *(figure(1e9 * x) for x in (*functions, multiply_add)),
        )
        print_row("kernel", "ns a row", "memory's floor", "arithmetic's", "over the floor")
        for name, spent, (numbers, scale), arithmetic in cases(*functions, multiply_add):
            each = spent / ROWS, reading(numbers) * scale, arithmetic
            print_row(name, *(figure(1e9 * x) for x in each), f"{each[0] / max(each[1:]):.1f}×")

"""The size of the paper's particle data, 11 million × 28, with the power link.

Each case runs in a process of its own, so that its peak memory is its own. Give a number of rows
to run another size, and --gpu to add the GPU.
"""

import argparse
import multiprocessing
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import latentia as lt
from benchmarks.common import print_row, timed

TERMS = 28
FORMULA = "y ~ " + " + ".join(f"x{j + 1}" for j in range(TERMS))


def write(path, rows, seed):
    """The true link is cloglog, which no power of the logit matches exactly."""
    beta = np.random.default_rng(seed).normal(0, 0.2, TERMS)
    design = {"true_link": "cloglog", "share": 0.53, "beta": beta}
    lt.LinkRegression.simulate(rows, seed=seed, **design).data.to_parquet(path)
    lt.LinkRegression.simulate(6000, seed=1).model.fit(seed=1).details()


def measure(path, rows, source, device):
    data = path
    if source == "frame":
        names = ["y", *FORMULA[4:].split(" + ")]
        data = pd.concat([pd.read_parquet(path, columns=[name]) for name in names], axis=1)
    model, declare = timed(lt.LinkRegression, FORMULA, data)
    fit, seconds = timed(model.fit, seed=1, device=device)
    twin, twin_seconds = timed(model.fit_classical)
    details = timed(fit.details)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    size = rows * (8 * TERMS + 1)
    shift = lt.compare(twin, fit).estimates["shift"].abs().max()
    print_row(
        source,
        device,
        *(f"{each:.1f}" for each in (declare, seconds, twin_seconds, details)),
        f"{peak / 1e9:.2f} ({peak / size:.2f}×)",
        f"{fit.method}, {lt.diagnose(fit)}",
        f"{shift:.2f}",
    )


def alone(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", type=int, nargs="?", default=11_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    times = ("read and declare s", "posterior s", "twin s", "effects, ARS and test s")
    print_row("from", "device", *times, "peak GB (× data)", "checks", "largest shift from twin")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "particles.parquet"
        alone(write, file, options.rows, options.seed)
        for case in [("Parquet", "cpu"), ("frame", "cpu"), *[("frame", "gpu")] * options.gpu]:
            alone(measure, file, options.rows, *case)

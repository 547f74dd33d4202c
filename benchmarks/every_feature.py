"""Every method's every step: at three sizes, on awkward shapes, and from the command line."""

import compileall
import functools
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import latentia as lt
from benchmarks import shapes
from benchmarks.common import (
    TABLE_S1_BETA,
    command_seconds,
    figure,
    median_seconds,
    print_row,
    run_parts,
)
from benchmarks.steps import STEPS

# By command: the class, its small and usual sizes, the simulator's arguments, and options.
METHODS = {
    "pooled": (
        lt.PooledRegression,
        (500, 10_000),
        lambda n: {"n": n, "beta": TABLE_S1_BETA},
        "--formula result~z1+z2 --pool pool --retest retest --time age --sensitivity 0.95 "
        "--specificity 0.98",
    ),
    "link": (
        lt.LinkRegression,
        (500, 20_000),
        lambda n: {"n": n, "noise": 18},
        "--formula y~x1+x2",
    ),
    "sensitivity": (
        lt.SensitivityBounds,
        (500, 5000),
        lambda n: {"n": n, "covariates": 20, "outcome": "binary"},
        "--formula y~x1+x2 --treatment t",
    ),
    "added-value": (
        lt.AddedValue,
        (500, 2000),
        lambda n: {"n": n},
        "--formula y~x1+x2 --extra marker",
    ),
    "robust-mean": (lt.RobustMean, (50, 2000), lambda d: {"n": 500, "d": d}, ""),
    "blocks": (lt.BlockClustering, (400, 4000), lambda d: {"n": 100, "shape": d}, ""),
    "ranks": (lt.RankCorrelation, (100, 1000), lambda n: {"n": n}, "--a a --b b"),
}
_MOST_GROWTH = 12


def with_empty_cache(folder):
    return os.environ | {
        "LATENTIA_CACHE_DIR": folder,
        "PYTENSOR_FLAGS": f"base_compiledir={folder}",
    }


def in_a_new_process(declare, passes, environment=None):
    """Seconds and megabytes, by pass and step."""
    job = pickle.dumps((declare.func.__name__, declare.args, declare.keywords, passes))
    command = [sys.executable, "-m", "benchmarks.steps"]
    printed = subprocess.check_output(command, input=job, env=environment)
    return np.moveaxis(np.array(json.loads(printed), dtype=float), -1, 0)


def sizes():
    totals = "all, warm", "in a new process", "with an empty cache", "peak MB", "if compiling"
    print_row("method and size", *STEPS, *totals)
    for name, (method, (small, usual), design, _) in METHODS.items():
        warm = []
        for size in (small, usual, 10 * usual):
            model = method.simulate(seed=1, **design(size)).model
            declare = functools.partial(method, **model.inputs, **model.arguments)
            with tempfile.TemporaryDirectory() as folder:
                (cold,), (cold_peaks,) = in_a_new_process(declare, 1, with_empty_cache(folder))
                (new, seconds), (peaks, _) = in_a_new_process(declare, 2, with_empty_cache(folder))
            sums = (np.nansum(x) for x in (seconds, new, cold))
            cells = *seconds, *sums, np.nanmax(peaks), np.nanmax(cold_peaks)
            print_row(f"{name}, {size:,}", *map(figure, cells))
            warm.append([seconds, peaks])
        for step, time, memory in zip(STEPS, *np.divide(warm[2], warm[1]), strict=True):
            if max(time, memory) > _MOST_GROWTH:
                print(f"{name}, {step}: {time:.0f} times the time, and {memory:.0f} the memory")


def awkward():
    print_row("shape", *STEPS, "peak MB")
    for name, cases in shapes.CASES.items():
        for kind, (make, size) in cases.items():
            (_, seconds), (_, peaks) = in_a_new_process(make(size), 2)
            print_row(f"{name}, {kind}", *map(figure, (*seconds, np.nanmax(peaks))))


def commands():
    for code in (["-c", "import latentia"], ["-m", "latentia", "--help"]):
        run = functools.partial(subprocess.check_output, [sys.executable, *code])
        print_row(" ".join(code[1:]), figure(median_seconds(run)))
    print_row("command", "empty cache", "later", "--classical")
    for name, (method, (small, _), design, options) in METHODS.items():
        with tempfile.TemporaryDirectory() as folder:
            data, environment = Path(folder) / "data.csv", with_empty_cache(folder)
            pd.DataFrame(method.simulate(seed=1, **design(small)).data).to_csv(data, index=False)
            command = [name, data, *options.split(), "--seed", 1]
            cold = command_seconds(command, environment)
            later = (
                median_seconds(functools.partial(command_seconds, command + extra, environment), 3)
                for extra in ([], ["--classical"])
            )
            print_row(name, figure(cold), *(f"{x:.2f}" for x in later))


if __name__ == "__main__":
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(Path(lt.__file__).parent, quiet=1)
    run_parts(sizes=sizes, awkward=awkward, commands=commands)

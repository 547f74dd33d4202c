"""What the benchmarks share."""

import functools
import multiprocessing
import os
import subprocess
import sys
import time

TABLE_S1_BETA = (0.5, 0.5, -0.5, -0.5, -0.5)


def timed(function, *arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def command_seconds(arguments, environment=None):
    run = [sys.executable, "-m", "latentia", *map(str, arguments)]
    return timed(subprocess.run, run, env=environment, check=True, capture_output=True)[1]


@functools.cache
def _pool():
    os.environ["OMP_NUM_THREADS"] = "1"
    return multiprocessing.get_context("spawn").Pool()


def in_parallel(function, seeds):
    return _pool().map(function, seeds, chunksize=2)


def smallest_ess(idata):
    import arviz as az

    return min(float(ess.min()) for ess in az.ess(idata).data_vars.values())


def print_row(*cells):
    """One row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)

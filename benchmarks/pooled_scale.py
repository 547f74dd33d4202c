"""Time and peak memory for a million people in pools, in a process of its own."""

import multiprocessing
import resource

import latentia as lt
from benchmarks.common import TABLE_S1_BETA, print_row, timed

CASES = [
    (1_000_000, "master", 5),
]


def measure(people, protocol, size):
    design = {"protocol": protocol, "pool_size": size, "beta": TABLE_S1_BETA, "seed": 21}
    lt.PooledRegression.simulate(2000, seed=1).model.fit(seed=1).model.fit_classical()
    simulation, declare = timed(lt.PooledRegression.simulate, people, **design)
    twin = timed(simulation.model.fit_classical)[1]
    fit, seconds = timed(simulation.model.fit, seed=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    times = (f"{each:.2f}" for each in (declare, twin, seconds))
    print_row(
        f"{people:,}", f"{protocol} {size}", *times, fit.method, f"{peak:.2f}", lt.diagnose(fit).ok
    )


if __name__ == "__main__":
    print_row(
        "people",
        "protocol",
        "simulate and declare s",
        "twin s",
        "posterior s",
        "engine",
        "GB",
        "ok",
    )
    for case in CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=case)
        process.start()
        process.join()

"""The memory of LOO, and a study's gain from a second worker."""

import subprocess
import sys

import latentia as lt
from benchmarks.common import TABLE_S1_BETA, peak_megabytes, print_row, run_parts, timed

LOO = {
    "Link, 20,000 × 20": (lt.LinkRegression, 20_000, {"noise": 18}),
    "Link, 1,000,000 × 20": (lt.LinkRegression, 1_000_000, {"noise": 18}),
    "Pooled, 20,000 people": (lt.PooledRegression, 20_000, {"beta": TABLE_S1_BETA}),
    "Pooled, 100,000 people": (lt.PooledRegression, 100_000, {"beta": TABLE_S1_BETA}),
}


def one_loo(name):
    """In a process of its own, whose peak counts the data and the fit too."""
    method, n, design = LOO[name]
    fit = method.simulate(n, seed=1, **design).model.fit(seed=1, chains=4, draws=1000)
    seconds = timed(fit.loo)[1]
    peak = peak_megabytes()
    print_row(name, f"{seconds:.1f} s", f"{peak:,.0f} MB")


def loo():
    print_row("LOO of 4,000 draws", "time", "peak memory")
    for name in LOO:
        code = f"from benchmarks.workflow_speed import one_loo; one_loo({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def workers():
    def study(count, replications):
        options = {"replications": replications, "seed": 1, "workers": count}
        return timed(lt.study, lt.PooledRegression, {"n": [1000, 4000]}, **options)

    study(1, 1)
    (one, alone), (two, together) = study(1, 60), study(2, 60)
    print_row("one worker", "two, with their start", "ratio", "identical")
    same = one.replications.equals(two.replications)
    print_row(f"{alone:.1f} s", f"{together:.1f} s", f"{alone / together:.2f}", same)


if __name__ == "__main__":
    run_parts(loo=loo, workers=workers)

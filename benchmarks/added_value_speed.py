"""The added value on TRACE, against refitting in a loop; and on a million people."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import latentia as lt
from benchmarks.common import peak_megabytes, print_row, timed

TRACE = Path(__file__).parents[2] / "shared/methods/added_value/data/trace.csv"
TERMS = ["age", "sex", "chf", "diabetes", "vf"]
FORMULA = f"dead_2y ~ {' + '.join(TERMS)}"
LOOPED = 400


def by_statsmodels(x, y, w, start):
    import statsmodels.api as sm

    return sm.GLM(y, x, sm.families.Binomial(), var_weights=w).fit(start).params


def by_newton(x, y, w, b):
    for _ in range(3):
        p = expit(x @ b)
        b = b + np.linalg.solve((x.T * (w * p * (1 - p))) @ x, x.T @ (w * (y - p)))
    return b


def loop(data, windows, refit):
    """The gain in each window, refitting both models from their optimum each time."""
    y, rng = data["dead_2y"].to_numpy(), np.random.default_rng(1)
    designs = [np.c_[np.ones(len(y)), data[terms]] for terms in (TERMS, [*TERMS, "wmi"])]
    starts, gains = [by_statsmodels(x, y, np.ones(len(y)), None) for x in designs], []
    for _ in range(LOOPED):
        w = rng.exponential(size=len(y))
        p1, p2 = (expit(x @ refit(x, y, w, b)) for x, b in zip(designs, starts, strict=True))
        inside = w * (abs(p1 - windows.scores[:, None]) <= windows.width)
        gains.append(inside @ ((y - p1) ** 2 - (y - p2) ** 2) / inside.sum(axis=1))
    return gains


def trace():
    data = pd.read_csv(TRACE)

    def seconds(fit):
        runs = (
            timed(lambda: getattr(lt.AddedValue(FORMULA, data, extra="wmi"), fit)().curve())
            for _ in range(6)
        )
        return np.median([run[1] for run in runs])

    twin, posterior = seconds("fit_classical"), seconds("fit")
    print_row("TRACE, 4,000 replicates", "seconds", "times the twin's")
    print_row("twin", f"{twin:.2f}", 1)
    print_row("posterior", f"{posterior:.2f}", f"{posterior / twin:.1f}")
    windows = lt.AddedValue(FORMULA, data, extra="wmi").windows
    by_statsmodels(np.ones((2, 1)), [0, 1], np.ones(2), None)
    for name, refit in {
        "statsmodels": by_statsmodels,
        "three NumPy Newton steps": by_newton,
    }.items():
        looped = timed(loop, data, windows, refit)[1] * 4000 / LOOPED
        print_row(f"a loop of {name}", f"{looped:.1f}", f"{looped / twin:.0f}")


def million(outcome):
    data, model, _ = lt.AddedValue.simulate(1_000_000, outcome=outcome, seed=1)
    rng, arguments = np.random.default_rng(2), model.arguments
    data = data.assign(**{f"x{j}": rng.normal(size=len(data)) for j in (3, 4, 5)})
    options = {name: arguments[name] for name in ("extra", "time", "horizon")}
    model, declaring = timed(lt.AddedValue, "y ~ x1 + x2 + x3 + x4 + x5", data, **options)
    times = (
        f"{declaring + timed(fit, seed=1)[1]:.0f} s" for fit in (model.fit_classical, model.fit)
    )
    print_row(outcome, *times, f"{peak_megabytes() / 1000:.2f} GB")


if __name__ == "__main__":
    trace()
    print_row("a million people, six terms", "twin", "posterior", "peak memory")
    for outcome in ("binary", "survival") if "--small" not in sys.argv else ():
        code = f"from benchmarks.added_value_speed import million; million({outcome!r})"
        subprocess.run([sys.executable, "-c", code], check=True)

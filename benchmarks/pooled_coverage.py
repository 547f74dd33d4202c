"""Coverage of 95% intervals for the coefficients and the curve, also where the baseline is bent."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import latentia as lt
from benchmarks.common import print_row

PEOPLE, AGES = 4000, np.array([10.0, 20, 30, 40, 48])
# Each maps the simulator's time, in which exp(α) is linear, to the age that the model is shown.
SHAPES = {
    "steady onset": lambda t: t,
    "early onset, then a plateau": lambda t: 50 * np.log1p(-0.98 * t / 50) / np.log(0.02),
    "late onset": lambda t: 50 * np.sqrt(t / 50),
}
SCENARIOS = [
    ("steady onset", "master", False),
    ("steady onset", "dorfman", True),
    ("early onset, then a plateau", "dorfman", False),
    ("late onset", "dorfman", False),
]


def replicate(seed, shape, protocol, validated):
    data, _, truth = lt.PooledRegression.simulate(
        PEOPLE, protocol=protocol, intercept=-0.8, seed=seed
    )
    rng, accuracy = np.random.default_rng([seed, 1]), {"sensitivity": 0.95, "specificity": 0.98}
    if validated:
        accuracy = {name: lt.Validated(rng.binomial(200, p), 200) for name, p in accuracy.items()}
    data["age"] = SHAPES[shape](data["age"])
    retest = "retest" if protocol == "dorfman" else None
    model = lt.PooledRegression(
        "result ~ z1 + z2", data, pool="pool", retest=retest, time="age", **accuracy
    )
    grid = np.linspace(0, 50, 100_001)
    survival = stats.norm.sf(np.log(np.interp(AGES, SHAPES[shape](grid), grid) / 50) - 0.8)

    def covers(table, true):
        return ((table["lower"] <= true) & (true <= table["upper"])).to_numpy()

    return [
        [
            covers(fit.summary(), truth).mean(),
            *covers(fit.baseline_survival(AGES), survival),
            lt.diagnose(fit).ok,
        ]
        for fit in (model.fit(seed=seed), model.fit_classical())
    ]


if __name__ == "__main__":
    replications = int(sys.argv[1]) if sys.argv[1:] else 60
    warnings.simplefilter("ignore", lt.FitWarning)
    print_row("baseline", "tests", "fit", "coefficients", *(f"S({age:g})" for age in AGES), "ok")
    for number, (shape, protocol, validated) in enumerate(SCENARIOS):
        seeds = range(1000 * number, 1000 * number + replications)
        shares = np.mean([replicate(seed, shape, protocol, validated) for seed in seeds], axis=0)
        for kind, row in pd.DataFrame(100 * shares, ["posterior", "twin"]).iterrows():
            print_row(
                shape,
                protocol + ", accuracy estimated" * validated,
                kind,
                *(f"{x:.0f}" for x in row),
            )

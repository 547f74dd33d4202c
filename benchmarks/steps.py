"""The process in which `every_feature` takes one model through the workflow, once or more."""

import json
import math
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import latentia as lt
from benchmarks.common import measured

STEPS = ("declare", "twin", "posterior", "predict", "diagnose", "LOO", "report", "save", "load")


def steps(method, arguments, options, folder):
    """Each one's seconds and peak megabytes. The first pass pays for the imports that it needs."""
    model, *declaring = measured(lambda: getattr(lt, method)(*arguments, **options))
    twin = measured(lambda: model.fit_classical(seed=1).summary())[1:]
    fit, *sampling = measured(model.fit, seed=1)
    has_loo, absent = fit.follows_pymc and model.evidence.has_loo, (math.nan, math.nan)
    return (
        declaring,
        twin,
        sampling,
        measured(fit.predict)[1:] if hasattr(fit, "predict") else absent,
        measured(lambda: lt.diagnose(fit))[1:],
        measured(fit.loo)[1:] if has_loo else absent,
        measured(lambda: lt.report(fit, path=folder / "report.html"))[1:],
        measured(fit.save, folder / "fit.nc")[1:],
        measured(lambda: lt.load(folder / "fit.nc"))[1:],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", lt.FitWarning)
    *declaration, passes = pickle.load(sys.stdin.buffer)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps([steps(*declaration, Path(scratch)) for _ in range(passes)]))

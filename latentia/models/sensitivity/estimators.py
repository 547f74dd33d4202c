"""The twins by name: the options that each takes, and its working models."""

import functools
from collections.abc import Mapping
from typing import Any

from latentia.data.errors import InputError, check_choice, check_count
from latentia.models.sensitivity import calibrated, crossfit, regularised
from latentia.models.sensitivity.plug_in import PlugIn
from latentia.models.sensitivity.study import ARMS, Study
from latentia.models.sensitivity.twin import Arm
from latentia.numerics.threads import in_threads

LABELS = {
    "held_out": "CAL with a held-out quantile",
    "cal": "CAL",
    "rcal": "RCAL",
    "crossfit": "cross-fitting",
    "plug_in": "logistic plug-in",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "cal": {"outcome_form": "linear"},
    "rcal": {"outcome_form": "linear", "interactions": False, "folds": 5},
    "crossfit": {"learner": "forest", "folds": 5},
}


def read_options(study: Study, method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - _DEFAULTS.get(method, {}):
        users = " or ".join(repr(key) for key, each in _DEFAULTS.items() if name in each)
        raise InputError(f"{name} is for method={users}, not {method!r}.")
    options = {**_DEFAULTS.get(method, {}), **given}
    if "folds" in options:
        options["folds"] = check_count("folds", options["folds"], 2, 100)
    if "interactions" in options:
        options["interactions"] = bool(options["interactions"])
    form = options.get("outcome_form", "linear")
    if check_choice("outcome_form", form, ("linear", "logistic")) == "logistic":
        study.require_binary("outcome_form='logistic'")
    if method == "plug_in":
        study.require_binary("method='plug_in'")
    if method not in ("rcal", "crossfit"):
        study.require_few_terms(f"method={method!r}")
    return options


def arms(
    study: Study,
    method: str,
    seed: int | None,
    options: Mapping[str, Any],
    predictions: Any,
    heteroscedastic: bool,
) -> list[Arm]:
    """The treated first. `predictions` are a learner's, for cross-fitting."""
    make: Any = PlugIn
    if method == "held_out":
        make = functools.partial(calibrated.HeldOut, heteroscedastic=heteroscedastic)
    elif method == "cal":
        make = functools.partial(calibrated.Paper, **options)
    elif method == "rcal":
        terms = regularised.prepare(study, options["interactions"], options["folds"], seed)
        form = options["outcome_form"]
        make = functools.partial(regularised.Regularised, terms=terms, outcome_form=form)
    elif method == "crossfit":
        make = functools.partial(crossfit.CrossFitted, predictions=predictions)
    return list(in_threads(functools.partial(make, study), ARMS.values()))

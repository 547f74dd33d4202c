"""nutpie, driven through its internals, which no other module touches."""

import importlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow

from latentia.numerics import tape


def _import_nutpie() -> Any:
    """It would import ArviZ, which takes over a second, for results that we do not ask for."""
    if "arviz" in sys.modules:
        return importlib.import_module("nutpie")
    later = sys.modules["arviz"] = types.ModuleType("arviz")
    try:
        return importlib.import_module("nutpie")
    finally:
        del sys.modules["arviz"]
        vars(later)["__getattr__"] = lambda name: getattr(importlib.import_module("arviz"), name)


nutpie = _import_nutpie()


def tape_model(size: int, table: np.ndarray, start: Callable[[int], np.ndarray], owner: Any) -> Any:
    """`owner` keeps alive what the table points to."""
    return nutpie.compile_pymc.CompiledPyMCModel(
        dims={},
        compiled_logp_func=tape.log_density(),
        compiled_expand_func=tape.keep_z(),
        initial_point_func=start,
        shared_data={"owner": owner},
        shared_var_keys={},
        user_data=table,
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )


def python_model(size: int, density: Callable[..., Any], start: Callable[[int], np.ndarray]) -> Any:
    return nutpie.compiled_pyfunc.from_pyfunc(
        size,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *_: lambda z: {"z": z},
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[(size,)],
        expanded_names=["z"],
        make_initial_point_fn=start,
    )


def start_nutpie(model: Any, **settings: Any) -> Any:
    """Start sampling in the background. nutpie's blocking call would swallow Ctrl-C."""
    return nutpie.sample(
        model, blocking=False, progress_bar=False, return_raw_trace=True, **settings
    )


def read_trace(
    trace: Any, statistics: Mapping[str, str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The draws of z after tuning and the renamed statistics, each by chain and draw."""
    draws, stats = ([pyarrow.record_batch(b) for b in part] for part in trace.get_arrow_trace())
    kept = ~stats[0]["tuning"].to_numpy(zero_copy_only=False)
    z = np.stack([batch["z"].flatten().to_numpy().reshape(len(kept), -1)[kept] for batch in draws])
    return z, {
        ours: np.stack([batch[theirs].to_numpy(zero_copy_only=False)[kept] for batch in stats])
        for ours, theirs in statistics.items()
    }

"""Parts of a PyMC model as NumPy functions of many draws. Nothing is compiled."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob import conditional_logp
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, graph_inputs

from latentia.data.errors import InputError
from latentia.inference.parametric import Values

PLAIN = pytensor.compile.Mode(linker="py", optimizer=None)
_DRAWS_A_CALL = 1024


@pytensor.config.change_flags(cxx="")
def _plain(
    inputs: Sequence[Any], outputs: Any, build: Any = pytensor.function, **options: Any
) -> Any:
    """Even in this mode, an Op with a graph inside would call the C compiler."""
    return build(list(inputs), outputs, mode=PLAIN, on_unused_input="ignore", **options)


def vectorise(
    inputs: Sequence[Any], outputs: Sequence[Any]
) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """Every input and output gains a leading axis of draws."""
    batches = [pt.tensor(shape=(None, *x.type.shape), dtype=x.dtype) for x in inputs]
    batched = vectorize_graph(list(outputs), dict(zip(inputs, batches, strict=True)))
    function = _plain(batches, batched)

    def call(arrays: list[np.ndarray]) -> Iterable[np.ndarray]:
        for result, output in zip(function(*arrays), outputs, strict=True):
            core = result.shape[result.ndim - output.ndim :]
            yield np.broadcast_to(result, (len(arrays[0]), *core))

    def evaluate(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        starts = range(0, len(arrays[0]), _DRAWS_A_CALL)
        with np.errstate(all="ignore"):
            results = [list(call([x[i : i + _DRAWS_A_CALL] for x in arrays])) for i in starts]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    return evaluate


def _at(
    model: Any, inputs: Sequence[Any], outputs: Mapping[str, Any], values: Values
) -> dict[str, np.ndarray]:
    arrays = [np.asarray(values[x.name], dtype=x.dtype) for x in model.free_RVs]
    results = vectorise(inputs, list(outputs.values()))(arrays)
    return dict(zip(outputs, results, strict=True))


def evaluate(model: Any, names: Iterable[str], values: Values) -> dict[str, np.ndarray]:
    """Named variables, from draws of the free ones."""
    return _at(model, model.free_RVs, {x: pt.as_tensor(model[x]) for x in names}, values)


def _log_densities(model: Any, observed: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    free = {variable: variable.type() for variable in model.free_RVs}
    given = free | {x: pt.as_tensor(model.rvs_to_values[x]).copy() for x in observed}
    logps = conditional_logp(given)
    return list(free.values()), {x.name: logps[value] for x, value in given.items()}


def log_prior(model: Any, values: Values, but: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """That of each free variable `but` some, and each potential's total."""
    inputs, logps = _log_densities(model, ())
    free = dict(zip(model.free_RVs, inputs, strict=True))
    logps |= {x.name: graph_replace(x.sum(), free, strict=False) for x in model.potentials}
    return _at(model, inputs, {k: x for k, x in logps.items() if k not in but}, values)


def log_likelihood(
    model: Any, values: Values, reduce: Callable[[Values], np.ndarray]
) -> np.ndarray:
    """What `reduce` makes of the observed variables' log densities, one draw at a time."""
    inputs, logps = _log_densities(model, model.observed_RVs)
    names = [x.name for x in model.observed_RVs]
    function = _plain(inputs, [logps[name] for name in names])
    results = []
    with np.errstate(all="ignore"):
        for point in zip(*(values[x.name] for x in model.free_RVs), strict=True):
            arrays = (x[None] for x in function(*point))
            results.append(reduce(dict(zip(names, arrays, strict=True))))
    return np.concatenate(results)


def observations(model: Any) -> dict[str, np.ndarray]:
    values = ((x.name, pt.as_tensor(model.rvs_to_values[x])) for x in model.observed_RVs)
    return {name: value.eval(mode=PLAIN) for name, value in values}


def sampled_density(model: Any, values: Values) -> np.ndarray:
    """The log density that a sampler records, which is that of the transformed variables."""
    points = {
        model.rvs_to_values[x]: transform.forward(x, *x.owner.inputs)
        if (transform := model.rvs_to_transforms[x])
        else x
        for x in model.free_RVs
    }
    logp = vectorize_graph(model.logp(), points)
    return _at(model, model.free_RVs, {"lp": logp}, values)["lp"]


def spreads(model: Any) -> list[Any]:
    """The free variables that are positive, as the spread of some effects is."""
    are_logged = (getattr(model.rvs_to_transforms[x], "name", "") == "log" for x in model.free_RVs)
    return [x for x, is_logged in zip(model.free_RVs, are_logged, strict=True) if is_logged]


def _is_standard(variable: Any) -> bool:
    op = variable.owner.op
    if getattr(op, "name", "") != "normal" or not variable.ndim:
        return False
    numbers = [list(graph_inputs([x])) for x in op.dist_params(variable.owner)]
    return [[np.ravel(getattr(x, "data", np.nan)).tolist() for x in each] for each in numbers] == [
        [[0]],
        [[1]],
    ]


def lower_levels(model: Any) -> list[str]:
    """The effects: free variables whose priors depend on others, or that are non-centred."""
    free, has_spread = set(model.free_RVs), bool(spreads(model))
    return [
        x.name
        for x in model.free_RVs
        if free.intersection(ancestors(x.owner.inputs)) or (has_spread and _is_standard(x))
    ]


def _forward(
    inputs: Sequence[Any], outputs: Sequence[Any], points: Iterable[Any], rng: np.random.Generator
) -> Values:
    """One draw of the outputs at each point."""
    given = {x: x.type() for x in inputs}
    forward, seed = graph_replace(list(outputs), given, strict=False), int(rng.integers(2**32))
    function = _plain(list(given.values()), forward, pm.compile, random_seed=seed)
    with np.errstate(all="ignore"):
        columns = zip(*(function(*point) for point in points), strict=True)
    return {x.name: np.array(column) for x, column in zip(outputs, columns, strict=True)}


def draw_outcomes(model: Any, values: Values, rng: np.random.Generator) -> Values:
    points = zip(*(values[x.name] for x in model.free_RVs), strict=True)
    return _forward(model.free_RVs, model.observed_RVs, points, rng)


def draw_prior(model: Any, count: int, rng: np.random.Generator) -> Values:
    free = _forward((), model.free_RVs, [()] * count, rng)
    derived = [x.name for x in model.deterministics]
    return {**free, **(evaluate(model, derived, free) if derived else {})}


def labelled(model: Any, variables: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Arrays by chain and draw, under the model's dimensions."""

    def dims(name: str, values: np.ndarray) -> tuple[str, ...]:
        named = model.named_vars_to_dims.get(name, ())
        own = (named[i] if i < len(named) else None for i in range(values.ndim - 2))
        return ("chain", "draw", *(dim or f"{name}_dim_{i}" for i, dim in enumerate(own)))

    dataset = xr.Dataset({name: (dims(name, x), x) for name, x in variables.items()})
    labels = {dim: list(model.coords[dim]) for dim in dataset.dims if model.coords.get(dim)}
    sample = {dim: np.arange(dataset.sizes[dim]) for dim in ("chain", "draw")}
    return dataset.assign_coords(sample | labels)


def added_term(term: Callable[[], Any], rows: int, places: np.ndarray) -> Any:
    """A user's term in the open model, at some places among the rows of the data."""
    values = pt.as_tensor(term())
    shape = tuple(values.shape.eval(mode="FAST_COMPILE").tolist())
    if shape != (rows,):
        raise InputError(
            f"The term must have one value for each of the {rows:,} rows of the data, not the "
            f"shape {shape}."
        )
    return values[pm.Data("term_row", places)]

"""One posterior from independent parts that were sampled one at a time."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.inference import convergence
from latentia.inference.findings import Finding

if TYPE_CHECKING:
    import xarray as xr

    from latentia.inference.engine import Sample


def join(samples: Mapping[str, "Sample"]) -> "xr.DataTree":
    """Longer runs are thinned to the shortest. What each part's own checks found is kept."""
    import xarray as xr

    length = min(each.idata["posterior"].sizes["draw"] for each in samples.values())

    def thinned(group: Any) -> xr.Dataset:
        picks = np.linspace(0, group.sizes["draw"] - 1, length).astype(int)
        return group.to_dataset().isel(draw=picks).assign_coords(draw=np.arange(length))

    trees = [each.idata for each in samples.values()]
    stats = [thinned(tree["sample_stats"]) for tree in trees]
    joined = xr.Dataset({"lp": sum(each["lp"] for each in stats)})
    if diverging := [each["diverging"] for each in stats if "diverging" in each]:
        joined["diverging"] = sum(diverging) > 0
    records = {
        name: {
            "engine": each.engine,
            "checked": convergence.checked(each.measures, each.idata["sample_stats"]),
            "findings": [
                vars(x)
                for x in convergence.convergence_findings(each.measures, each.idata["sample_stats"])
            ],
        }
        for name, each in samples.items()
    }
    groups = {
        "posterior": xr.merge(
            [thinned(tree["posterior"]) for tree in trees], join="exact", compat="equals"
        ),
        "sample_stats": joined.drop_attrs().assign_attrs(parts=json.dumps(records)),
        "constant_data": xr.merge(
            [tree["constant_data"].to_dataset() for tree in trees], join="exact", compat="equals"
        ),
    }
    return xr.DataTree.from_dict(groups)


def checked(stats: Any) -> str:
    parts = json.loads(stats.attrs["parts"]).items()
    return " ".join(
        f"The {name} model ({each['engine']}): {each['checked']}" for name, each in parts
    )


def findings(stats: Any) -> list[Finding]:
    parts = json.loads(stats.attrs["parts"]).items()
    found = ((name, Finding(**each)) for name, record in parts for each in record["findings"])
    return [replace(each, message=f"In the {name} model: {each.message}") for name, each in found]

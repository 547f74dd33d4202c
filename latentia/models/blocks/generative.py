"""The PyMC model: a mixture of two groups over tiles, few of which carry any signal.

Each recovered block is a tile, and a regular grid covers the rest. With T the tiles' aggregates in
units of their noise, T_i ~ Normal((l_i − offset) β, σ²). The labels l = ±1 are summed out, and so
is each β's choice between a spike and a slab.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from latentia.inference.parametric import Values
from latentia.inference.priors import Parameter, Prior
from latentia.inference.rowwise import VARIABLE, RowModel
from latentia.models.blocks.field import Field, cells
from latentia.models.blocks.recovery import contrast
from latentia.models.blocks.search import Found

if TYPE_CHECKING:
    from latentia.inference.engine import Sample
    from latentia.inference.progress import Report
    from latentia.inference.sampling import Guesses

TILES = "tile_signal"
PRIORS = {
    "share": Prior("Beta", (2.0, 2.0)),
    "offset": Prior("Normal", (0.0, 1.0)),
    "sigma": Prior("LogNormal", (0.0, 0.5)),
    "active": Prior("Beta", (1.0, 4.0)),
    "slab": Prior("LogNormal", (-0.7, 1.0)),
}
_MOST_TILES = 1024


def _tile_of_each_cell(field: Field, found: Found) -> np.ndarray:
    side = max(found.side // 2, 1) if found.method == "ma" else field.sides[len(field.sides) // 2]
    while np.prod(counts := -(-np.array(field.shape) // side)) > _MOST_TILES:
        side += 1 + side // 8
    tile = len(found.boxes) + np.ravel_multi_index(tuple(np.indices(field.shape) // side), counts)
    for number, box in enumerate(found.boxes):
        tile[cells(box)] = number
    return np.unique(tile.ravel()[field.is_live], return_inverse=True)[1]


class Tiles(RowModel):
    has_loo = False
    scores = "its tiles were chosen with the very rows that would be left out"

    def __init__(self, field: Field, found: Found, priors: Mapping[str, Prior]) -> None:
        tile, self.priors = _tile_of_each_cell(field, found), priors
        sizes, places = np.bincount(tile), (tile, np.flatnonzero(field.is_live))
        members = sparse.csr_array(
            (np.ones(len(tile), np.float32), places), (len(sizes), len(field.values))
        )
        sums = (members @ field.values).astype(float)
        groups = found.split
        noise = contrast(sums, groups)[1] * 2 * groups.std() * np.sqrt(field.rows)
        self.observations = np.array((sums / noise[:, None]).T, order="C")
        self.to_signal = (field.unit * noise / sizes)[: len(found.boxes)]
        # Together, all the spikes must say next to nothing of the labels.
        self.spike = min(0.25 / field.rows, 0.1 / len(sizes)) ** 0.5
        self.reference: np.ndarray | None = found.score
        """What fixes the sign. Without it, the draws have both signs, as the posterior does."""

    def seeing(self, observations: np.ndarray) -> Self:
        return self._replaced(observations=observations, reference=None)

    def _parameters(self) -> list[Parameter]:
        return [Parameter(name, [prior], [0.0], [1.0]) for name, prior in self.priors.items()]

    def first_labels(self) -> np.ndarray:
        if self.reference is not None:
            return np.where(self.reference > 0, 1.0, -1.0)
        centred = self.observations - self.observations.mean(axis=0)
        return np.where(np.linalg.svd(centred, full_matrices=False)[0][:, 0] > 0, 1.0, -1.0)

    def _guesses(self) -> "Guesses":
        start = self.first_labels() @ self.observations / len(self.observations)
        return {
            **super()._guesses(),
            TILES: (start, np.full(len(start), len(self.observations) ** -0.5)),
        }

    def _build_pymc(self) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(rows: Any, beta: Any, share: Any, offset: Any, sigma: Any) -> Any:
            terms = (rows**2).sum(axis=-1), (rows * beta).sum(axis=-1), (beta**2).sum(axis=-1)
            return _log_density(*terms, rows.shape[-1], share, offset, sigma, pt)

        def tile_logp(beta: Any, active: Any, narrow: Any, wide: Any) -> Any:
            spike, slab = (pm.logp(pm.Normal.dist(0, x), beta) for x in (narrow, wide))
            return pt.logaddexp(pt.log1p(-active) + spike, pt.log(active) + slab)

        blocks, tiles = len(self.to_signal), self.observations.shape[1]
        with pm.Model(coords={"block": range(1, blocks + 1), "tile": range(tiles)}) as pymc:
            share, offset, sigma, active, slab = (each.declare() for each in self._parameters())
            spike = pm.Data("spike", self.spike)
            # PyMC's own mixture draws its tiles one at a time.
            law = {"logp": tile_logp, "random": _draw_tiles}
            beta = pm.CustomDist(TILES, active, spike, spike + slab, **law, dims="tile")
            scales = pm.Data("to_signal", self.to_signal)
            pm.Deterministic("signal", beta[: scales.size] * scales, dims="block")
            observed = pm.Data("aggregates", self.observations, dims=("row", "tile"))
            forms = {"logp": logp, "random": _draw, "signature": "(k),(),(),()->(k)"}
            pm.CustomDist(
                VARIABLE,
                beta,
                share,
                offset,
                sigma,
                **forms,
                observed=observed,
                dims=("row", "tile"),
            )
        return pymc

    def _sample(self, method: str, device: str, report: "Report", **settings: Any) -> "Sample":
        from latentia.models.blocks import gibbs

        return gibbs.run(self, report, **settings)

    def aligned(self, values: Values, rng: np.random.Generator) -> Values:
        """Swapping the groups changes nothing else, so each draw takes the reference's side."""
        if self.reference is None:
            signs = rng.choice([-1.0, 1.0], len(values[TILES]))
        else:
            signs = np.where(values[TILES] @ (self.reference @ self.observations) < 0, -1.0, 1.0)
        beta = signs[:, None] * values[TILES]
        return {
            **values,
            TILES: beta,
            "offset": signs * values["offset"],
            "share": 0.5 + signs * (values["share"] - 0.5),
            "signal": beta[:, : len(self.to_signal)] * self.to_signal,
        }

    def memberships(self, values: Values) -> np.ndarray:
        """The probability of group 1, by draw and row."""
        beta = values[TILES]
        along = self.observations @ beta.T + values["offset"] * np.vecdot(beta, beta)
        return expit(logit(values["share"]) + 2 * along / values["sigma"] ** 2).T

    def log_likelihood(self, values: Values, observations: np.ndarray) -> np.ndarray:
        beta, rest = values[TILES], (values[x][:, None] for x in ("share", "offset", "sigma"))
        terms = (
            np.vecdot(observations, observations),
            beta @ observations.T,
            np.vecdot(beta, beta)[:, None],
        )
        return _log_density(*terms, beta.shape[1], *rest, np)  # type: ignore[call-arg]

    def draw(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        beta, rest = (
            values[TILES][:, None],
            (values[x][:, None] for x in ("share", "offset", "sigma")),
        )
        return _draw(beta, *rest, rng=rng, size=(len(beta), len(self.observations)))  # type: ignore[misc]


def _log_density(
    squares: Any, along: Any, length: Any, tiles: Any, share: Any, offset: Any, sigma: Any, xp: Any
) -> Any:
    up, down = (
        (2 * u * along - u**2 * length - squares) / (2 * sigma**2)
        for u in (1 - offset, -1 - offset)
    )
    return xp.logaddexp(xp.log(share) + up, xp.log1p(-share) + down) - tiles * xp.log(
        sigma * np.sqrt(2 * np.pi)
    )


def _draw_tiles(active: Any, narrow: Any, wide: Any, rng: Any, size: Any) -> np.ndarray:
    return np.where(rng.random(size) < active, wide, narrow) * rng.standard_normal(size)


def _draw(beta: Any, share: Any, offset: Any, sigma: Any, rng: Any, size: Any) -> np.ndarray:
    labels = np.where(rng.random(size) < share, 1.0, -1.0)
    noise = rng.standard_normal((*labels.shape, beta.shape[-1]))
    return (labels - offset)[..., None] * beta + np.asarray(sigma)[..., None] * noise

"""A PyMC model, with what the engines need to know to sample it well."""

import abc
import functools
from typing import TYPE_CHECKING, Any

from latentia.inference.priors import Parameter

if TYPE_CHECKING:
    from latentia.inference.engine import Sample
    from latentia.inference.progress import Report
    from latentia.inference.sampling import Guesses, Target
    from latentia.inference.streamed import Streamed

COSTLY = 2e6
"""Gradients that read this many numbers take milliseconds, and draws are no longer nearly free."""


class Sampled(abc.ABC):
    """A method's model is one. So is each part of a posterior that joins several."""

    @abc.abstractmethod
    def _parameters(self) -> list[Parameter]:
        """The free parameters of the PyMC model, with where to start them."""

    @abc.abstractmethod
    def _build_pymc(self) -> Any: ...

    @abc.abstractmethod
    def _gradient_cost(self) -> float:
        """Roughly how many numbers one gradient reads."""

    def _tries_laplace(self) -> bool:
        """Whether the data are large enough for `method="auto"` to start with Laplace."""
        return self._gradient_cost() >= COSTLY

    def _streamed(self) -> "Streamed | None":
        """The posterior in a form that weighs many draws at once, if there is one."""
        return None

    @functools.cached_property
    def pymc(self) -> Any:
        """The generative `pm.Model` that `fit()` samples."""
        built = self._build_pymc()
        self._as_built = _contents(built)
        return built

    def _is_edited(self) -> bool:
        if "pymc" not in vars(self):
            return False
        return list(map(id, _contents(self.pymc))) != list(map(id, vars(self).get("_as_built", ())))

    def _guesses(self) -> "Guesses":
        return {k: v for each in self._parameters() for k, v in each.guesses().items()}

    def _target(self, method: str, device: str) -> "Target":
        from latentia.inference.sampling import Target

        guesses = self._guesses()
        if device == "gpu":
            from latentia.inference.accelerated import JaxDensity

            return Target(lambda: self.pymc, guesses, density=JaxDensity)
        can_stream = method in ("auto", "laplace") and not self._is_edited()
        return Target(lambda: self.pymc, guesses, self._streamed() if can_stream else None)

    def _sample(self, method: str, device: str, report: "Report", **settings: Any) -> "Sample":
        """`settings` are a Job's."""
        from latentia.inference.sampling import sample

        method = "nuts" if method == "auto" and not self._tries_laplace() else method
        return sample(self._target(method, device), method, report, **settings)

    def __getstate__(self) -> dict[str, Any]:
        # A PyMC model does not pickle, and is quickly built again.
        return {key: value for key, value in vars(self).items() if key not in ("pymc", "_as_built")}


def _contents(model: Any) -> list[Any]:
    """The objects that an edit to a PyMC model adds to or replaces."""
    return [*model.named_vars.values(), *(v.get_value(borrow=True) for v in model.data_vars)]

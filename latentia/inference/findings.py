"""What a check has to say about a fit."""

from dataclasses import dataclass
from typing import Literal


class FitWarning(UserWarning):
    """A fit has finished, but should not be trusted as it stands."""


class FitError(RuntimeError):
    """Fitting could not start or finish."""


@dataclass(frozen=True)
class Finding:
    check: str
    severity: Literal["problem", "note"]
    """After a problem the fit should not be trusted. A note is worth knowing."""
    message: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.severity.capitalize()}: {self.message} {self.advice}".strip()

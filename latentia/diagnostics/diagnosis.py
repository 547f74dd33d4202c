"""Whether a fit can be trusted, in plain words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from latentia.data.errors import InputError
from latentia.inference.findings import Finding
from latentia.inference.fit import Fit


@dataclass(frozen=True, repr=False)
class Diagnosis:
    findings: tuple[Finding, ...]
    checked: str
    """What was looked at."""

    @property
    def ok(self) -> bool:
        """Whether no check found a problem. There may still be notes."""
        return all(finding.severity != "problem" for finding in self.findings)

    @property
    def verdict(self) -> str:
        return "No check found a problem." if self.ok else "Do not trust this fit as it stands."

    def __repr__(self) -> str:
        return "\n".join([f"{self.verdict} {self.checked}", *map(str, self.findings)])


def require_fits(caller: str, fits: Iterable[Any], least: int = 1) -> None:
    wrong = [type(fit).__name__ for fit in fits if not isinstance(fit, Fit)]
    if wrong:
        raise InputError(
            f"{caller} takes the results of model.fit(), model.fit_classical() or load(), "
            f"not a {wrong[0]}."
        )
    if len(list(fits)) < least:
        raise InputError(f"{caller} needs at least {least} fit{'s' * (least > 1)}.")


def diagnose(fit: Fit) -> Diagnosis:
    """Run the checks that apply to a fit."""
    require_fits("diagnose", [fit])
    return Diagnosis(fit.findings, fit.checked())

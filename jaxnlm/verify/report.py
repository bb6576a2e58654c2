"""The outcome of verification."""

from typing import Any, NamedTuple

import numpy as np


class Check(NamedTuple):
    """One comparison. `error` is None where the check does not apply, and `note` says why.

    An infinite `tolerance` marks a figure that is only stated.
    """

    name: str
    error: float | None
    tolerance: float
    note: str = ""

    @property
    def passed(self) -> bool:
        """False if the error is too large or NaN."""
        return self.error is None or self.error <= self.tolerance

    def __str__(self) -> str:
        if self.error is None:
            return f"skip  {self.name:<60} {self.note}"
        if self.tolerance == np.inf and self.passed:
            return f"info  {self.name:<60} off by {self.error:.1%}  {self.note}"
        figures = f"error {self.error:.1e}, allowed {self.tolerance:.1e}"
        return (
            f"{'ok  ' if self.passed else 'FAIL'}  {self.name:<60} {figures}  {self.note}".rstrip()
        )


class Report(NamedTuple):
    """A list of checks, true if none failed."""

    checks: tuple[Check, ...]

    @property
    def failures(self) -> list[Check]:
        """The checks that failed."""
        return [check for check in self.checks if not check.passed]

    @property
    def passed(self) -> bool:
        """Whether every check that applies holds."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        skipped = sum(check.error is None for check in self.checks)
        stated = sum(check.tolerance == np.inf and check.passed for check in self.checks)
        held = len(self.checks) - skipped - stated - len(self.failures)
        total = f"{held} hold, {len(self.failures)} fail, {skipped} do not apply"
        return "\n".join([*map(str, self.checks), total])


def compare(
    name: str, analytic: Any, reference: Any, tolerance: float, floor: float = 1e-12
) -> Check:
    """The largest difference, relative to the reference's largest entry or to `floor`."""
    analytic, reference = np.asarray(analytic), np.asarray(reference)
    error = np.abs(analytic - reference).max() / np.maximum(np.abs(reference).max(), floor)
    return Check(name, float(error), tolerance)

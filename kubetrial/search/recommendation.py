"""An experiment's conclusion. The store keeps it as JSON, so fields may only ever be added."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from kubetrial.spec import Assignments

Verdict = Literal["proven gain", "trade-off", "no proven gain", "no baseline", "unconfirmed"]


class _Record(BaseModel):
    # Unknown fields are ignored, so that an older release can read what a newer one stored.
    model_config = ConfigDict(
        frozen=True, extra="ignore", use_attribute_docstrings=True, defer_build=True
    )


class Estimate(_Record):
    """What one metric measured over repeated runs of one configuration."""

    mean: float
    low: float | None
    """The lower end of the mean's 95% confidence interval, or None if that is unknown."""
    high: float | None
    """The upper end."""
    runs: int
    """How many measurements the mean rests on."""


class Recommendation(_Record):
    assignments: Assignments
    """The settings to use. They are the baseline's if nothing better held up."""
    values: dict[str, Estimate]
    """Their metrics: from the confirmation runs if `confirmed`, and otherwise from the search."""
    baseline: dict[str, Estimate] | None
    """The same for the baseline, or None if there is none or it never produced values."""
    confirmed: bool
    """Whether the settings were run again, never failed, and kept within bounds on average."""
    verdict: Verdict
    """How the confirmation runs compare with the baseline's.

    - `proven gain`: better on an objective and worse on none, by more than noise explains, or
      within bounds where the baseline is not.
    - `trade-off`: better on one objective and worse on another.
    - `no proven gain`: noise could explain any gain.
    - `no baseline`: confirmed, with nothing to compare against.
    - `unconfirmed`: the choice rests on the search's trials alone.
    """
    summary: str
    """The verdict as one plain sentence."""

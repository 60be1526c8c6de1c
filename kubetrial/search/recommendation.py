"""An experiment's conclusion. The store keeps it as JSON, so fields may only ever be added."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from kubetrial.spec import Assignments

Outcome = Literal["proven gain", "trade-off", "no proven gain", "no baseline", "unconfirmed"]
Obstacle = Literal["does not hold", "baseline fails", "cluster busy", "redeployed"]
"""What kept a run from a proof, where that was more than a lack of evidence."""
Direction = Literal["lower", "higher", "no change"]


class _Record(BaseModel):
    """Is the base of the models that are stored as JSON."""

    # Unknown fields are ignored, so that an older release can read what a newer one stored.
    model_config = ConfigDict(
        frozen=True, extra="ignore", use_attribute_docstrings=True, defer_build=True
    )


class Estimate(_Record):
    """Holds what one metric measured over repeated runs of one configuration."""

    mean: float
    low: float | None
    """The lower end of the mean's 95% confidence interval, or None if that is unknown."""
    high: float | None
    """The upper end."""
    runs: int
    """How many measurements the mean rests on."""


class ConfirmationRun(_Record):
    """Records one run that was made after the search."""

    assignments: Assignments
    baseline: bool
    """Whether these are the baseline's settings."""
    values: dict[str, float] | None
    """None if the run failed."""
    broken: tuple[str, ...] = ()
    """The metrics on which a candidate was beyond a bound."""
    spikes: tuple[str, ...] = ()
    """The metrics whose value means leave out, as the baseline had a spike at the time."""
    seconds_set_aside: float = 0
    """How much of the run its values leave out, as the node was slow in those moments."""


class Recommendation(_Record):
    """Says which settings to use, and how far the runs prove them."""

    assignments: Assignments
    """The settings to use. They are the baseline's if nothing better held up."""
    values: dict[str, Estimate]
    """Their metrics: from the confirmation runs if `confirmed`, and otherwise from the search."""
    baseline: dict[str, Estimate] | None
    """The same for the baseline, or None if there is none or it never produced values."""
    confirmed: bool
    """Whether the settings were run again, never failed, and kept within bounds."""
    verdict: Outcome
    """How the confirmation runs compare with the baseline's.

    - `proven gain`: better on an objective and worse on none, by more than noise explains, or
      within bounds where the baseline is not.
    - `trade-off`: better on one objective and worse on another.
    - `no proven gain`: noise could explain any gain.
    - `no baseline`: confirmed, with nothing to compare against.
    - `unconfirmed`: the choice rests on the search's trials, or its bounds could not be proven.
    """
    summary: str
    """The verdict in plain words, with the reason if nothing was proven."""
    confidence: float | None = None
    """The confidence with which every bound was shown to hold, or None if that was not shown."""
    changes: dict[str, Direction] = {}
    """How each metric compares with the baseline's. A difference within noise is `no change`."""
    noisy: bool = False
    """Whether nothing was proven and the baseline itself varied too much from run to run."""
    runs: tuple[ConfirmationRun, ...] = ()
    """Every confirmation run in order, with those that failed and those of rejected candidates."""

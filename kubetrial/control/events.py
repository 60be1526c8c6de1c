"""What a run tells whoever listens: the terminal, Prefect's log, and Prefect's automations."""

from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.site import Plan
from kubetrial.store import TrialRecord


@dataclass(frozen=True)
class Planned:
    """The checks have passed, and nothing has been changed yet."""

    plan: Plan


@dataclass(frozen=True)
class PhaseChanged:
    phase: str
    message: str


@dataclass(frozen=True)
class TrialChanged:
    trial: TrialRecord


@dataclass(frozen=True)
class TrialWaiting:
    number: int
    what: str


@dataclass(frozen=True)
class Progressed:
    done: int
    total: int
    """Trials in all, confirmation included, as far as can be told."""
    best: TrialRecord | None
    seconds_left: float | None


@dataclass(frozen=True)
class Warned:
    message: str


Event = Planned | PhaseChanged | TrialChanged | TrialWaiting | Progressed | Warned
Sink = Callable[[Event], None]

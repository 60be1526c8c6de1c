"""What a run tells whoever listens: the terminal, Prefect's log, and Prefect's automations."""

from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.redaction import redact
from kubetrial.store import ExperimentPhase, TrialRecord
from kubetrial.trials.backend import Plan


@dataclass(frozen=True)
class Planned:
    """The checks have passed, and nothing has been changed yet."""

    plan: Plan


@dataclass(frozen=True)
class PhaseChanged:
    """The experiment has moved to another phase."""

    phase: ExperimentPhase
    message: str


@dataclass(frozen=True)
class TrialChanged:
    """A trial's record has been stored, with a new phase or a result."""

    trial: TrialRecord


@dataclass(frozen=True)
class TrialWaiting:
    """A running trial has begun to wait for something, such as a pod to be ready."""

    number: int
    what: str


@dataclass(frozen=True)
class Progressed:
    """How many trials are done, the best so far, and the time that is left."""

    done: int
    total: int
    """Trials in all, confirmation included, as far as can be told."""
    best: TrialRecord | None
    """None during confirmation, which may be trying other settings."""
    seconds_left: float | None


@dataclass(frozen=True)
class Warned:
    """Something that the user should know, and that does not stop the run."""

    message: str


Event = Planned | PhaseChanged | TrialChanged | TrialWaiting | Progressed | Warned
Listener = Callable[[Event], None]


class Events:
    """Hands each event of a run to all its listeners, in the thread in which it happened."""

    def __init__(self, *listeners: Listener) -> None:
        self.listeners = list(listeners)

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def warn(self, message: str) -> None:
        self.emit(Warned(redact(message)))

"""A `Site` offers places for trials, and a `Bench` is one attempt at a trial in one of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from kubetrial.errors import InputError
from kubetrial.metrics import Surroundings
from kubetrial.objects import Object, Ref
from kubetrial.spec import Experiment
from kubetrial.store import Claim, Journal
from kubetrial.templates import RenderedTrial, Window
from kubetrial.waiting import Stop


@dataclass(frozen=True)
class Action:
    action: Literal["create", "update", "delete", "noop"]
    ref: Ref
    note: str = ""

    def __str__(self) -> str:
        return f"{self.action} {self.ref}{self.note and ': '}{self.note}"


@dataclass(frozen=True)
class Plan:
    where: str
    actions: tuple[Action, ...]
    warnings: tuple[str, ...] = ()


def no_blocks(name: str) -> str:
    raise InputError(f"block {name} can only be read within a flow")


@dataclass(frozen=True)
class Tenancy:
    """What a run brings to a site."""

    claim: Claim
    journal: Journal
    stop: Stop
    warn: Callable[[str], None]
    read_block: Callable[[str], str] = no_blocks
    """Gives the value of a Prefect Secret block."""


@dataclass(frozen=True)
class Attempt:
    experiment: Experiment
    trial: RenderedTrial
    number: int
    token: str
    """Marks what this attempt creates, and no other attempt's."""
    stop: Stop
    report: Callable[[str], None]
    """Takes a description of what the attempt is waiting for."""


class Bench(Protocol):
    """Each step may raise `TrialFailure`, `InfrastructureFault`, `InputError` or `Stopped`."""

    def adopt(self) -> bool:
        """Take over this attempt from a run that died, if its Job is still there to be read."""

    def setup(self) -> None: ...

    def patch(self) -> None: ...

    def stabilize(self) -> None:
        """Wait until the new settings, and only they, are being served."""

    def run(self) -> Window: ...

    def surroundings(self, window: Window) -> Surroundings: ...

    def verify(self, window: Window) -> None:
        """Raise if anything happened during the window that makes the values worthless."""


class Site(Protocol):
    def plan(self, experiment: Experiment) -> Plan:
        """Check that the experiment can run here, changing nothing."""

    def look(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        """Those of the objects that can be looked at, with None for the missing."""

    def enter(self, tenancy: Tenancy) -> None:
        """Begin a run. Everything below needs this first."""

    def places(self, experiment: Experiment) -> list[str]:
        """Make up to `experiment.at_once` places ready. Call again when that may have changed."""

    def bench(self, attempt: Attempt) -> Bench: ...

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        """Remove what a trial created. `failure` is the reason for which it failed, if it did."""

    def restore(self, *, kept_too: bool = False) -> None:
        """Undo all that the journal holds. It works after a stop, and `places` may follow it."""

    def disown(self) -> None:
        """Empty the journal, leaving everything as it is now."""

    def leave(self) -> None:
        """End the run, and let others in."""

"""A `Backend` offers workers for trials, and a `TrialExecutor` makes one attempt on one of them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedTrial, Window
from kubetrial.metrics import TrialEnvironment
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.usage import TrialUsage
from kubetrial.store import Journal, RunLock
from kubetrial.waiting import Stop

_MOST_NAMED = 3


@dataclass(frozen=True)
class Action:
    """One change that a run would make to an object, as `plan` lists it."""

    action: Literal["create", "update", "delete", "noop"]
    ref: Ref
    note: str = ""

    def __str__(self) -> str:
        return f"{self.action} {self.ref}{self.note and ': '}{self.note}"

    def to_object(self) -> Object:
        return {"action": self.action, **self.ref.to_object(), "note": self.note}


@dataclass(frozen=True)
class Plan:
    """Where a run would happen, what it would change there, and what to warn of first."""

    where: str
    actions: tuple[Action, ...]
    warnings: tuple[str, ...] = ()
    sandboxes_that_fit: int | None = None
    """How many trials on copies have room at once, if anything is known to limit that."""

    def in_brief(self) -> list[str]:
        """A line for each action, or one for many objects that are created for one purpose."""
        purposes = Counter(each.note for each in self.actions if each.action == "create")
        lines = []
        for each in self.actions:
            if each.action == "create" and purposes[each.note] > _MOST_NAMED:
                lines.append(f"create {purposes[each.note]} objects{each.note and ': '}{each.note}")
            else:
                lines.append(str(each))
        return list(dict.fromkeys(lines))


def no_blocks(name: str) -> str:
    raise InputError(f"block {name} can only be read within a flow")


@dataclass(frozen=True)
class BackendContext:
    """What a backend needs from the run that uses it, such as the journal of its changes."""

    lock: RunLock
    journal: Journal
    stop: Stop
    warn: Callable[[str], None]
    read_block: Callable[[str], str] = no_blocks
    """Gives the value of a Prefect Secret block."""


@dataclass(frozen=True)
class AttemptInputs:
    """What an executor needs to make one attempt at one trial."""

    experiment: Experiment
    trial: RenderedTrial
    number: int
    token: str
    """Marks what this attempt creates, and no other attempt's."""
    stop: Stop
    report: Callable[[str], None]
    """Takes a description of what the attempt is waiting for."""
    bounded: tuple[Metric, ...] = ()
    """The metrics whose `min` or `max` this trial fails by, with relative bounds worked out."""
    may_reuse_pods: bool = False
    """Whether it only guides the search, so that the last trial's pods will do if resized."""
    soak_seconds: float = 0
    """For how long to repeat the load while memory climbs. By default it runs once."""


@dataclass(frozen=True)
class WorkerInfo:
    """Describes a worker: a namespace or a local slot that runs one trial at a time."""

    name: str
    properties: dict[str, str]
    exclusive: frozenset[str]
    """What a trial here must have to itself."""


class TrialExecutor(Protocol):
    """Carries out the five steps of one attempt, on a cluster or on the local machine.

    Each step may raise `TrialFailure`, `InfrastructureFault`, `InputError` or `Stopped`.
    """

    def adopt(self) -> bool:
        """Take over this attempt from a run that died, if its Job is still there to be read."""

    def setup(self) -> None: ...

    def patch(self) -> None: ...

    def stabilize(self) -> None:
        """Wait until the new settings, and only they, are being served."""

    def run(self) -> Window: ...

    def usage(self) -> TrialUsage:
        """End the measuring of the application, and give what is known, even after a failure."""

    def environment(self, window: Window) -> TrialEnvironment: ...

    def verify(self, window: Window) -> None:
        """Raise if anything happened during the window that makes the values worthless."""


class Backend(Protocol):
    """Where an experiment's trials run: a cluster, the local machine, or a hosted model.

    It plans a run, makes an executor for each attempt, and restores what the run changed.
    """

    def plan(self, experiment: Experiment) -> Plan:
        """Check that the experiment can run here, changing nothing."""

    def get_objects(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        """Get the objects, with None for one that is gone. Unreadable ones are left out."""

    def enter(self, context: BackendContext) -> None:
        """Begin a run. Everything below needs this first."""

    def places(self, experiment: Experiment) -> list[str]:
        """Make up to `experiment.at_once` places ready. Call again when that may have changed."""

    def executor(self, attempt: AttemptInputs) -> TrialExecutor: ...

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        """Remove what a trial created. `failure` is the reason for which it failed, if it did."""

    def restore(self, *, kept_too: bool = False) -> None:
        """Undo all that the journal holds. It works after a stop, and `places` may follow it."""

    def disown(self) -> None:
        """Empty the journal, leaving everything as it is now."""

    def leave(self) -> None:
        """End the run, and let others in."""


@runtime_checkable
class WorkerBackend(Backend, Protocol):
    """A backend whose workers can be listed, reserved one by one, and used by another process."""

    address: str
    """Tells it from every other backend, for every run."""

    def offers(self, experiment: Experiment) -> list[WorkerInfo]:
        """Every place that the experiment may use, changing nothing."""

    def occupy(self, place: str) -> None:
        """Make an offered place ready. If another run has it, the reason is `WorkerBusy`."""

    def vacate(self, place: str) -> None:
        """Put an offered place back, and let other runs have it."""

    def join(
        self, context: BackendContext, experiment: Experiment, place: str, number: int
    ) -> None:
        """In place of `enter`: act for a run in another process, on a place that it holds."""

    def originals(self, experiment: Experiment, trial: RenderedTrial) -> Object:
        """All that decides the trial's result besides the experiment's own text."""

    def silence(self) -> float:
        """For how many seconds the backend has not answered."""

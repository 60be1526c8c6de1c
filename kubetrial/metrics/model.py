"""What a metric source needs from the place where a trial ran, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from kubetrial.objects import Object
from kubetrial.spec import Credential, MetricTarget, Selector
from kubetrial.templates.model import PodSpan


@dataclass(frozen=True)
class Measurement:
    """The value that one metric gave for one trial."""

    name: str
    value: float
    error: float | None = None
    """The value's standard deviation, if the metric reports one."""
    attempts_remaining: int = 0


@dataclass(frozen=True)
class Reply:
    """An HTTP reply that has been read in full."""

    status: int
    body: bytes
    retry_after: float = 0
    """The seconds until the server's rate limit resets, if it says."""


class PartialOutput(str):
    """A pod's output of which an earlier part may be missing."""


class Unreachable(Exception):
    """No HTTP reply came from the server itself."""


class TrialEnvironment(Protocol):
    """The cluster or the local machine, as seen after a trial's Job.

    Any method may raise `InfrastructureFault`, `InputError` or `Stopped`.
    """

    def target(self, target: MetricTarget) -> Object:
        """The named object, or the matching ones as a list with `items`."""

    def pods(self) -> Sequence[PodSpan]:
        """The pods that ran in the trial's namespace during the window."""

    def logs(self, container: str) -> Sequence[str]:
        """The output of each pod of the Job: one container's, or with no name all of theirs."""

    def services(self, selector: Selector) -> Sequence[Object]:
        """The Services of the trial's namespace that match."""

    def credential(self, source: Credential) -> str:
        """A secret value, already registered for redaction."""

    def get(self, url: str, headers: Mapping[str, str], timeout: float) -> Reply:
        """Fetch as a pod of the trial's namespace would, Service names included.

        Raises `Unreachable`.
        """

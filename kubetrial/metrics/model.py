"""What a metric source needs from the place where a trial ran, what it gives, and how it fails.

Sources say only what they saw and what the user could do about it. The collection decides whether
to try again, adds the metric's name, and turns each problem into one of the package-wide errors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.templates.model import PodSpan
from kubetrial.redaction import redact
from kubetrial.spec import Credential, MetricTarget, Selector
from kubetrial.spec.objects import Object


@dataclass(frozen=True)
class Measurement:
    """The value that one metric gave for one trial."""

    name: str
    value: float
    error: float | None = None
    """The value's standard deviation, if the metric reports one."""
    attempts_remaining: int = 0
    note: str = ""
    """What is behind the number, if the source can say."""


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


_LONGEST_EXCERPT = 200


class MetricProblem(KubetrialError):
    """Says why a source gave no number, and what the user could do about it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}."


class NoValue(MetricProblem):
    """This trial produced nothing usable."""


class Misconfigured(MetricProblem, InputError):
    """No trial could succeed until the user changes something."""


class Outage(MetricProblem):
    """The monitoring system is away, and may have the value when it comes back."""


class RateLimited(Outage):
    """The monitoring system has said when it will answer again."""

    def __init__(self, cause: str, fix: str, seconds: float) -> None:
        super().__init__(cause, fix)
        self.seconds = seconds


def excerpt(text: str | bytes) -> str:
    """Outside text on one short line. It is masked first, as half a secret would not be."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    line = "".join(filter(str.isprintable, " ".join(redact(text).split())[: _LONGEST_EXCERPT + 1]))
    return line if len(line) <= _LONGEST_EXCERPT else f"{line[:_LONGEST_EXCERPT]}…"

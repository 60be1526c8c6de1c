"""The interface to wherever models are served, which Kubernetes and SageMaker both implement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

from kubetrial.spec.objects import Object, Ref
from kubetrial.store import HostingLocation
from kubetrial.trials.backend import Action

TargetName = Literal["kubernetes", "sagemaker"]

AT_ONCE = 8
"""How many models or variants are worked on together."""


@dataclass(frozen=True)
class HostedResource:
    """An endpoint, a variant or a model, with its state, as `kubetrial status` lists it."""

    kind: str
    name: str
    state: str
    facts: Mapping[str, Any] = field(default_factory=dict)


class HostingTarget(Protocol):
    """A place where models are served.

    One is made for each `DesiredState`, and used in this order. Every step can be repeated.
    As in a trial, a `TrialFailure` is caused by the spec, and an `InfrastructureFault` is not.
    """

    @property
    def address(self) -> str:
        """The URL that takes invocations."""

    @property
    def location(self) -> HostingLocation:
        """Where this pass puts things."""

    @property
    def autoscaled(self) -> set[str]:
        """The variants whose counts an autoscaler owns, as `observe` saw them."""

    def observe(self, records: list[Object]) -> None:
        """Read what exists, given the Model resources. Raises if it is not ours to change."""

    def plan(self) -> list[Action]:
        """What `switch` would do."""

    def unused(self) -> list[Ref]:
        """What `prune` would delete."""

    def old_endpoints(self) -> list[str]:
        """The names of the desired state's `kept_endpoints` that still exist."""

    def warnings(self) -> list[str]:
        """What someone who applies the file should know besides the plan."""

    def has_model(self, name: str) -> bool:
        """Whether `observe` saw the model."""

    def provide(self, name: str) -> Object:
        """Make what backs a Model resource, and return any more fields for its status."""

    def switch(self) -> None:
        """Bring up the variants, and once they serve, send the traffic to them."""

    def prune(self) -> None:
        """Delete what is ours and no longer desired, dependants first, and see it gone."""

    def parts(self) -> list[HostedResource]:
        """The endpoint and its variants, as `observe` saw them."""

    def verify(self, since: datetime) -> None:
        """Raise if an instance is known to have crashed since then."""

"""The interface to wherever models are served, which Kubernetes and SageMaker both implement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

from kubetrial.backends import Action
from kubetrial.objects import Object

TargetName = Literal["kubernetes", "sagemaker"]

AT_ONCE = 8
"""How many models or variants are worked on together."""


@dataclass(frozen=True)
class HostedResource:
    """One live piece of a deployment."""

    kind: str
    name: str
    state: str
    facts: Mapping[str, Any] = field(default_factory=dict)


class HostingTarget(Protocol):
    """Made for one `DesiredState`, and used in this order. Every step can be repeated.

    A `TrialFailure` blames the spec and an `InfrastructureFault` the surroundings, as in a trial.
    """

    @property
    def address(self) -> str:
        """The URL that takes invocations."""

    def observe(self) -> list[Action]:
        """What `switch` and `prune` would do. Raises if something not ours is in the way."""

    def has_model(self, name: str) -> bool:
        """Whether `observe` saw the model."""

    def provide(self, model: Object) -> Object:
        """Make what backs a Model resource, and return any more fields for its status."""

    def switch(self) -> None:
        """Bring up the variants, and once they serve, send the traffic to them."""

    def prune(self) -> None:
        """Delete what is ours and no longer desired, dependants first, and see it gone."""

    def parts(self) -> list[HostedResource]:
        """The endpoint and its variants, as `observe` saw them."""

    def verify(self, since: datetime) -> None:
        """Raise if an instance is known to have crashed since then."""

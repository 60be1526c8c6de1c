"""The one interface behind `status`, `pause`, `resume`, `free` and `destroy`.

Each call works through the store, so it works from any terminal, whether or not a run is live.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from kubetrial.backends import Plan


@dataclass(frozen=True)
class Item:
    """One part of what is managed, such as a trial or an object in the cluster."""

    id: str
    """Differs between an item and its replacement."""
    kind: str
    name: str
    state: str
    labels: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Inspection:
    kind: str
    name: str
    namespace: str
    cluster: str
    phase: str
    message: str
    holder: str | None
    """The live run, if there is one."""
    items: tuple[Item, ...] = ()


class Managed(Protocol):
    def inspect(self, *, items: bool = True) -> Inspection:
        """How things stand. Without `items`, only the store is asked."""

    def pause(self) -> None:
        """Let work under way end, and start no more."""

    def resume(self) -> bool:
        """Undo `pause`. True if no run is live, so that the caller must start one."""

    def free(self, warn: Callable[[str], None]) -> None:
        """Stop managing, and leave everything as it is now."""

    def plan_destroy(self) -> Plan:
        """What `destroy` would do."""

    def destroy(self, warn: Callable[[str], None], *, purge: bool) -> None:
        """Remove what we own and restore what we changed. `purge` deletes our records too."""

"""The one interface behind `status`, `pause`, `resume`, `free` and `destroy`.

Each call works through the store, so it works from any terminal, whether or not a run is live.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from kubetrial.trials.backend import Plan

_FINISHED_TRIALS_SHOWN = 10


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
    """How an experiment or a hosting deployment stands, as `status` shows it."""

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
    """What the managing commands can do to an experiment or a hosting deployment."""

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


def without_early_trials(items: Sequence[Item]) -> tuple[list[Item], str]:
    """Leaves out all but the last few finished trials, and says how many those were."""
    finished = [item for item in items if item.kind == "Trial" and item.metadata.get("finishedAt")]
    early = {item.id: item.state for item in finished[:-_FINISHED_TRIALS_SHOWN]}
    counts = ", ".join(f"{count} {state}" for state, count in Counter(early.values()).items())
    summary = f"and earlier trials: {counts}" if early else ""
    return [item for item in items if item.id not in early], summary

"""Reports the items that have appeared, changed or gone since the last look.

An observer is pulled rather than pushing into a buffer, so a slow reader loses nothing and blocks
nothing. A look that fails reports nothing, not even losses, and the next one carries on.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.errors import KubetrialError
from kubetrial.experiments.operations.managed import Item, Managed, without_early_trials
from kubetrial.spec.objects import Ref

Listing = Callable[[], Sequence[Item]]


@dataclass(frozen=True)
class ItemChanges:
    """What has appeared, changed or gone between two looks."""

    found: dict[str, Item] = field(default_factory=dict)
    """By key, the items that are new or in a new state."""
    lost: dict[str, Item] = field(default_factory=dict)
    """By key, the last state of those that have gone or been replaced."""
    problem: str = ""


def cached(listing: Listing, seconds: float) -> Listing:
    """Lets several observers share one listing, asked for at most once in that time."""
    latest: Sequence[Item] = ()
    expires = 0.0

    def shared() -> Sequence[Item]:
        nonlocal latest, expires
        if time.monotonic() >= expires:
            latest = listing()
            expires = time.monotonic() + seconds
        return latest

    return shared


@dataclass
class Observer:
    """Remembers the items of its last look, to report what differs at the next."""

    listing: Listing
    select: Mapping[str, str]
    """Labels that an item must have."""
    key: Callable[[Item], str]
    _known: dict[str, Item] = field(default_factory=dict)

    def poll(self) -> ItemChanges:
        try:
            listed = self.listing()
        except KubetrialError as error:
            return ItemChanges(problem=str(error))
        before = self._known
        self._known = {
            item.id: item for item in listed if self.select.items() <= item.labels.items()
        }
        changed = (
            i for i in self._known.values() if i.id not in before or before[i.id].state != i.state
        )
        gone = (item for item in before.values() if item.id not in self._known)
        return ItemChanges({self.key(i): i for i in changed}, {self.key(i): i for i in gone})


def changes_of(
    subject: Managed, select: Mapping[str, str], interval: float, *, everything: bool = True
) -> Iterator[ItemChanges]:
    """Look at once, and then at every interval for as long as a run is live.

    Without `everything`, most of the trials that had finished by the first look are left out.
    """
    live = True
    hidden: set[str] | None = None

    def inspect() -> Sequence[Item]:
        nonlocal live, hidden
        inspection = subject.inspect()
        live = inspection.holder is not None
        if hidden is None:
            shown = inspection.items if everything else without_early_trials(inspection.items)[0]
            hidden = {item.id for item in inspection.items} - {item.id for item in shown}
        return [item for item in inspection.items if item.id not in hidden]

    listing = cached(inspect, interval / 2)
    keys: dict[str, Callable[[Item], str]] = {
        "trial": lambda item: f"Trial {item.name}",
        "resource": lambda item: str(Ref("", item.kind, item.labels["namespace"], item.name)),
    }
    observers = [
        Observer(listing, {**select, "item": sort}, key)
        for sort, key in keys.items()
        if select.get("item", sort) == sort
    ]
    while observers:
        yield from (observer.poll() for observer in observers)
        if not live:
            return
        time.sleep(interval)

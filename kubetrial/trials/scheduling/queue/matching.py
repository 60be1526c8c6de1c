"""One matching pass: handing workers to waiting trials, in the order of the queue.

A trial that cannot start yet reserves one worker that could take it, and the trials behind it pass
that worker over. The worker therefore drains, and a large trial is never starved by small ones.

All workers are compared at once. A set of workers is an integer with a bit for each. A column keeps
one such set for each binary digit, so a question about any number of workers takes one step for
each digit of their numbers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.spec.scheduling import amount_of


class Column:
    """Stores a number for each worker, such as its free CPU, and selects workers by it."""

    def __init__(self) -> None:
        self._values: Counter[int] = Counter()
        self._digits: list[int] = []

    def __getitem__(self, index: int) -> int:
        return self._values[index]

    def __setitem__(self, index: int, value: int) -> None:
        """A negative value is held as 0."""
        value = max(value, 0)
        changed, self._values[index] = self._values[index] ^ value, value
        self._digits += [0] * (value.bit_length() - len(self._digits))
        for digit in range(changed.bit_length()):
            if changed >> digit & 1:
                self._digits[digit] ^= 1 << index

    def at_least(self, amount: int, among: int) -> int:
        """Those of the workers whose number is at least the amount."""
        enough = among
        for ones in self._digits:
            enough = enough & ones if amount & 1 else enough | ones
            amount >>= 1
        return 0 if amount else enough & among

    def least(self, among: int) -> int:
        """The index of the worker with the lowest number, and of several the first."""
        for ones in reversed(self._digits):
            among = among & ~ones or among
        return first(among)

    def greatest(self, among: int) -> int:
        for ones in reversed(self._digits):
            among = among & ones or among
        return first(among)


def first(workers: int) -> int:
    return (workers & -workers).bit_length() - 1


@dataclass(frozen=True)
class Worker:
    """Describes a place that can run trials: its properties, and how many it takes at once."""

    id: str
    """The same for every run that may use it."""
    properties: dict[str, str] = field(default_factory=dict)
    slots: int = 1
    """How many trials it runs at once. 0 is no limit."""
    away: str = ""
    """Why it takes no new trial for now, if so."""


@dataclass(frozen=True)
class Requirements:
    """Lists what a trial needs of a worker, sorted by how each property is matched."""

    minimum: dict[str, int] = field(default_factory=dict)
    exact: dict[str, str] = field(default_factory=dict)
    priority: dict[str, str] = field(default_factory=dict)
    undeclared: dict[str, str] = field(default_factory=dict)


class WorkerPool:
    """Hands out workers during one matching pass, and tracks what each has left.

    Each run offers its own view of the workers, and a trial uses up every view of its worker.
    `last_used` orders the workers by their use, lowest first, and is kept up to date.
    """

    def __init__(self, offers: Mapping[str, Sequence[Worker]], last_used: dict[str, int]) -> None:
        self._workers: list[Worker] = []
        self._last_used, self._clock = last_used, max(last_used.values(), default=0)
        self._offered: dict[str, int] = defaultdict(int)
        self._views: dict[str, list[int]] = defaultdict(list)
        self._having: dict[str, int] = defaultdict(int)
        self._equal: dict[tuple[str, str], int] = defaultdict(int)
        self._numeric: dict[str, int] = defaultdict(int)
        self._capacity: dict[str, Column] = defaultdict(Column)
        self._left: dict[str, Column] = defaultdict(Column)
        self._recency, self._running = Column(), Column()
        self._present = self._full = self._reserved = 0
        for run, workers in offers.items():
            for worker in workers:
                self._add(run, worker)

    def place(
        self, run: str, demand: Requirements, *, pack: bool = False, home: str = ""
    ) -> str | None:
        """Hand out a worker: `home` if that can be, else the least, or most, recently used."""
        open_ = self._offered[run] & self._present & ~self._reserved
        if not (capable := open_ and self._capable(demand, open_)):
            return None
        fitting = capable & ~self._full
        for name, amount in demand.minimum.items():
            fitting = fitting and self._left[name].at_least(amount, fitting)
        if not fitting:
            self._reserved |= self._every_view(self._workers[self._running.least(capable)].id)
            return None
        fitting = fitting & self._every_view(home) or fitting
        for preferred in demand.priority.items():
            fitting = fitting & self._equal[preferred] or fitting
        chosen = self._workers[(self._recency.greatest if pack else self._recency.least)(fitting)]
        self.occupy(chosen.id, demand)
        self._clock = self._last_used[chosen.id] = self._clock + 1
        for index in self._views[chosen.id]:
            self._recency[index] = self._clock
        return chosen.id

    def occupy(self, worker: str, demand: Requirements) -> None:
        """Count a trial as running there."""
        for index in self._views.get(worker, ()):
            self._running[index] += 1
            if self._running[index] == self._workers[index].slots:
                self._full |= 1 << index
            for name, amount in demand.minimum.items():
                self._left[name][index] -= amount

    def capable(self, run: str, demand: Requirements) -> list[Worker]:
        """The workers that could take the trial if they were idle."""
        return list(self._listed(self._capable(demand, self._offered[run])))

    def obstacle(self, run: str, demand: Requirements) -> str | None:
        """Why no worker could ever take the trial, if that is so."""
        among = everyone = self._offered[run]
        met: list[str] = []
        for name, wanted, suited in self._tests(demand, everyone):
            if not suited:
                offered = {w.properties.get(name) for w in self._listed(everyone)} - {None}
                has = ", ".join(sorted(map(str, offered))[:8])
                return f"no worker has {wanted}" + (has and f" (they have {name} {has})")
            if not (among := among & suited):
                return f"no worker has {wanted} as well as {' and '.join(met)}"
            met.append(wanted)
        return None

    def holdup(self, run: str, demand: Requirements) -> str:
        """What a trial that some worker could take is waiting for."""
        capable = self._capable(demand, self._offered[run])
        if not (present := capable & self._present):
            away = {worker.away for worker in self._listed(capable)}
            return f"a worker to come back: {'; '.join(sorted(away)[:3])}"
        if not (free := present & ~self._full):
            return f"a free worker: {present.bit_count()} could take it, with no slot left"
        for name, amount in demand.minimum.items():
            left = self._left[name]
            most, free = left[left.greatest(free)], left.at_least(amount, free)
            if not free:
                return f"{name} {amount}: the most that a free worker has left is {most}"
        return "its turn: a trial ahead of it has reserved the worker"

    def _add(self, run: str, worker: Worker) -> None:
        index = len(self._workers)
        self._workers.append(worker)
        self._views[worker.id].append(index)
        self._offered[run] |= 1 << index
        self._present |= (not worker.away) << index
        if worker.id not in self._last_used:
            self._clock = self._last_used[worker.id] = self._clock + 1
        self._recency[index] = self._last_used[worker.id]
        for name, value in worker.properties.items():
            self._having[name] |= 1 << index
            self._equal[name, value] |= 1 << index
            if (amount := amount_of(value)) is not None:
                self._numeric[name] |= 1 << index
                self._capacity[name][index] = self._left[name][index] = amount

    def _capable(self, demand: Requirements, among: int) -> int:
        for _, _, suited in self._tests(demand, among):
            if not (among := among & suited):
                break
        return among

    def _tests(self, demand: Requirements, among: int) -> Iterator[tuple[str, str, int]]:
        """Each property's name, what is wanted of it in words, and the workers that have that."""
        for name, value in demand.exact.items():
            yield name, f"{name} {value}", among & self._equal[name, value]
        for name, value in demand.undeclared.items():
            suited = self._equal[name, value] | ~self._having[name]
            yield name, f"{name} exactly {value}", among & suited
        for name in demand.priority:
            yield name, f"a property {name}", among & self._having[name]
        for name, amount in demand.minimum.items():
            suited = self._capacity[name].at_least(amount, among & self._numeric[name])
            yield name, f"{name} of at least {amount}", suited

    def _every_view(self, worker: str) -> int:
        return sum(1 << index for index in self._views.get(worker, ()))

    def _listed(self, workers: int) -> Iterator[Worker]:
        while workers:
            yield self._workers[first(workers)]
            workers &= workers - 1

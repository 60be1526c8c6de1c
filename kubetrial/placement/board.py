"""The queue, and who holds which worker: all that several runs must agree on.

A run never sends changes. It states everything that it offers and wants, again and again, and is
told how things stand. A lost reply or a repeated request therefore cannot leak capacity, which is
not counted anywhere: what a worker has left follows from the tickets that hold it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.objects import Object
from kubetrial.placement.matching import Demand, Pool, Worker


@dataclass(frozen=True)
class Ticket:
    number: int
    demand: Demand = field(default_factory=Demand)
    priority: int = 0
    key: str = ""
    """Of the tickets that share one, a single one runs, and the others get its result."""
    home: str = ""
    """A worker to prefer."""
    turn: int = 0
    """Raising it gives back the worker, and waits for another without losing rank."""


@dataclass(frozen=True)
class Client:
    """A run. One with a higher epoch replaces another of its id, which has died."""

    id: str
    epoch: int
    workers: tuple[Worker, ...]
    pack: bool = False
    timeout: float = 60
    """Seconds of silence after which it has gone, and all that it held is given back."""
    retain: float = 60
    """Seconds for which another run's result is kept for it."""


@dataclass
class Answer:
    """By ticket number."""

    workers: dict[int, str] = field(default_factory=dict)
    results: dict[int, Object] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    """Tickets that the run believes to hold a worker, and that do not."""
    waiting: dict[int, str] = field(default_factory=dict)
    """What each is waiting for, if the run asked."""


@dataclass
class _Entry:
    ticket: Ticket
    rank: int
    worker: str = ""
    result: Object | None = None
    retained_until: float = 0


@dataclass
class _Account:
    client: Client
    seen: float
    entries: dict[int, _Entry] = field(default_factory=dict)


@dataclass
class Board:
    accounts: dict[str, _Account] = field(default_factory=dict)
    last_used: dict[str, int] = field(default_factory=dict)
    submitted: int = 0
    changed: bool = False

    def sync(
        self,
        now: float,
        client: Client,
        tickets: Sequence[Ticket],
        holding: Collection[int] = (),
        results: Mapping[str, Object] | None = None,
        *,
        explain: bool = False,
    ) -> Answer:
        """Take a run's whole statement. `results` are those of its finished trials, by key."""
        account = self.accounts.get(client.id)
        if account and account.client.epoch > client.epoch:
            return Answer(lost=set(holding))
        if account is None or account.client.epoch < client.epoch:
            account = self.accounts[client.id] = _Account(client, now)
            self.changed = True
        self.changed |= account.client != client
        account.client, account.seen = client, now
        self._expire(now)
        lost = {n for n in holding if n not in account.entries or not account.entries[n].worker}
        self._restate(account, [ticket for ticket in tickets if ticket.number not in lost])
        if results:
            self._share(results, now)
        answer = Answer(lost=lost)
        if self.changed or explain:
            pool = self._match()
            answer.waiting = self._explain(account, pool) if explain else {}
        for number, entry in account.entries.items():
            if entry.worker:
                answer.workers[number] = entry.worker
            elif entry.result is not None:
                answer.results[number] = entry.result
        return answer

    def touch(self, now: float, client: Client) -> None:
        """A sign of life from a run that is busy with something else."""
        if account := self._account_of(client):
            account.seen = now

    def leave(self, client: Client) -> None:
        if self._account_of(client):
            del self.accounts[client.id]
            self.changed = True

    def _account_of(self, client: Client) -> _Account | None:
        account = self.accounts.get(client.id)
        return account if account and account.client.epoch == client.epoch else None

    def _entries(self) -> list[tuple[Client, _Entry]]:
        return [(a.client, entry) for a in self.accounts.values() for entry in a.entries.values()]

    def _expire(self, now: float) -> None:
        for account in list(self.accounts.values()):
            if now - account.seen > account.client.timeout:
                self.leave(account.client)
        for _, entry in self._entries():
            if entry.result is not None and now > entry.retained_until:
                entry.result, self.changed = None, True

    def _restate(self, account: _Account, tickets: Sequence[Ticket]) -> None:
        earlier, account.entries = account.entries, {}
        for ticket in tickets:
            entry = earlier.get(ticket.number)
            if entry is None:
                self.submitted += 1
                entry, self.changed = _Entry(ticket, self.submitted), True
            elif entry.ticket.turn != ticket.turn:
                entry, self.changed = _Entry(ticket, entry.rank), True
            account.entries[ticket.number] = entry
        for number, entry in earlier.items():
            if account.entries.get(number) is not entry:
                self.changed = True
                if entry.worker:
                    self.last_used[entry.worker] = max(self.last_used.values(), default=0) + 1

    def _share(self, results: Mapping[str, Object], now: float) -> None:
        for client, entry in self._entries():
            if entry.ticket.key in results and not entry.worker:
                entry.result, entry.retained_until = results[entry.ticket.key], now + client.retain

    def _match(self) -> Pool:
        offers = {name: account.client.workers for name, account in self.accounts.items()}
        known = {worker.id for workers in offers.values() for worker in workers}
        self.last_used = {name: use for name, use in self.last_used.items() if name in known}
        pool = Pool(offers, self.last_used)
        for _, entry in self._entries():
            if entry.worker:
                pool.occupy(entry.worker, entry.ticket.demand)
        for client, entry in self._queue():
            ticket = entry.ticket
            placed = pool.place(client.id, ticket.demand, pack=client.pack, home=ticket.home)
            entry.worker = placed or ""
        self.changed = False
        return pool

    def _queue(self) -> list[tuple[Client, _Entry]]:
        """The tickets that need a worker, in their order. A joined one needs none."""
        entries = [pair for pair in self._entries() if pair[1].result is None]
        led = {entry.ticket.key for _, entry in entries if entry.worker}
        queue = []
        for client, entry in sorted(entries, key=lambda pair: pair[1].rank):
            if not entry.worker and not (entry.ticket.key and entry.ticket.key in led):
                led.add(entry.ticket.key)
                queue.append((client, entry))
        return sorted(queue, key=lambda pair: -pair[1].ticket.priority)

    def _explain(self, account: _Account, pool: Pool) -> dict[int, str]:
        queued = {id(entry) for _, entry in self._queue()}
        return {
            number: pool.holdup(account.client.id, entry.ticket.demand)
            if id(entry) in queued
            else "the result of an identical trial"
            for number, entry in account.entries.items()
            if not entry.worker and entry.result is None
        }

"""The queue, and who holds which worker: all that several runs must agree on.

A run never sends changes. It states everything that it offers and wants, again and again, and is
told how things stand. A lost reply or a repeated request therefore cannot leak capacity, which is
not counted anywhere: what a worker has left follows from the trials that hold it.

This is stored in Redis as JSON, so its fields keep their names: `ticket` is a queued trial, and
`accounts` are the runs.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.spec.objects import Object
from kubetrial.trials.scheduling.queue.matching import Requirements, Worker, WorkerPool


@dataclass(frozen=True)
class QueuedTrial:
    """Describes a trial to the queue: what it needs of a worker, and how urgent it is."""

    number: int
    demand: Requirements = field(default_factory=Requirements)
    priority: int = 0
    key: str = ""
    """Of the trials that share one, a single one runs, and the others get its result."""
    home: str = ""
    """A worker to prefer."""
    turn: int = 0
    """Raising it gives back the worker, and waits for another without losing rank."""


@dataclass(frozen=True)
class QueueUser:
    """Describes a run to the queue: its workers, and its timeouts.

    One with a higher epoch replaces another of its id, which has died.
    """

    id: str
    epoch: int
    workers: tuple[Worker, ...]
    pack: bool = False
    timeout: float = 60
    """Seconds of silence after which it has gone, and all that it held is given back."""
    retain: float = 60
    """Seconds for which another run's result is kept for it."""


@dataclass
class QueueReply:
    """Tells a run, by trial number, which trials have got a worker or a shared result."""

    workers: dict[int, str] = field(default_factory=dict)
    results: dict[int, Object] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    """Trials that the run believes to hold a worker, and that do not."""
    waiting: dict[int, str] = field(default_factory=dict)
    """What each is waiting for, if the run asked."""


@dataclass
class _TrialState:
    """Records a queued trial's place in line, and the worker or the result that it has got."""

    ticket: QueuedTrial
    rank: int
    worker: str = ""
    result: Object | None = None
    retained_until: float = 0


@dataclass
class _RunState:
    """Records a run's trials, and when the queue last heard from it."""

    client: QueueUser
    seen: float
    entries: dict[int, _TrialState] = field(default_factory=dict)


@dataclass
class SchedulingQueue:
    """Holds the trials of every run that shares a scheduler, and assigns workers to them."""

    accounts: dict[str, _RunState] = field(default_factory=dict)
    last_used: dict[str, int] = field(default_factory=dict)
    submitted: int = 0
    changed: bool = False

    def sync(
        self,
        now: float,
        client: QueueUser,
        trials: Sequence[QueuedTrial],
        holding: Collection[int] = (),
        results: Mapping[str, Object] | None = None,
        *,
        explain: bool = False,
    ) -> QueueReply:
        """Replace a run's workers and trials. `results` are its finished trials', by key."""
        run = self.accounts.get(client.id)
        if run and run.client.epoch > client.epoch:
            return QueueReply(lost=set(holding))
        if run is None or run.client.epoch < client.epoch:
            run = self.accounts[client.id] = _RunState(client, now)
            self.changed = True
        self.changed |= run.client != client
        run.client, run.seen = client, now
        self._expire(now)
        lost = {n for n in holding if n not in run.entries or not run.entries[n].worker}
        self._restate(run, [trial for trial in trials if trial.number not in lost])
        if results:
            self._share(results, now)
        answer = QueueReply(lost=lost)
        if self.changed or explain:
            pool = self._match()
            answer.waiting = self._explain(run, pool) if explain else {}
        for number, entry in run.entries.items():
            if entry.worker:
                answer.workers[number] = entry.worker
            elif entry.result is not None:
                answer.results[number] = entry.result
        return answer

    def touch(self, now: float, client: QueueUser) -> None:
        """Record the heartbeat of a run that is busy with something else."""
        if run := self._state_of(client):
            run.seen = now

    def leave(self, client: QueueUser) -> None:
        if self._state_of(client):
            del self.accounts[client.id]
            self.changed = True

    def _state_of(self, client: QueueUser) -> _RunState | None:
        run = self.accounts.get(client.id)
        return run if run and run.client.epoch == client.epoch else None

    def _entries(self) -> list[tuple[QueueUser, _TrialState]]:
        return [(a.client, entry) for a in self.accounts.values() for entry in a.entries.values()]

    def _expire(self, now: float) -> None:
        for run in list(self.accounts.values()):
            if now - run.seen > run.client.timeout:
                self.leave(run.client)
        for _, entry in self._entries():
            if entry.result is not None and now > entry.retained_until:
                entry.result, self.changed = None, True

    def _restate(self, run: _RunState, trials: Sequence[QueuedTrial]) -> None:
        earlier, run.entries = run.entries, {}
        for trial in trials:
            entry = earlier.get(trial.number)
            if entry is None:
                self.submitted += 1
                entry, self.changed = _TrialState(trial, self.submitted), True
            elif entry.ticket.turn != trial.turn:
                entry, self.changed = _TrialState(trial, entry.rank), True
            run.entries[trial.number] = entry
        for number, entry in earlier.items():
            if run.entries.get(number) is not entry:
                self.changed = True
                if entry.worker:
                    self.last_used[entry.worker] = max(self.last_used.values(), default=0) + 1

    def _share(self, results: Mapping[str, Object], now: float) -> None:
        for client, entry in self._entries():
            if entry.ticket.key in results and not entry.worker:
                entry.result, entry.retained_until = results[entry.ticket.key], now + client.retain

    def _match(self) -> WorkerPool:
        offers = {name: run.client.workers for name, run in self.accounts.items()}
        known = {worker.id for workers in offers.values() for worker in workers}
        self.last_used = {name: use for name, use in self.last_used.items() if name in known}
        pool = WorkerPool(offers, self.last_used)
        for _, entry in self._entries():
            if entry.worker:
                pool.occupy(entry.worker, entry.ticket.demand)
        for client, entry in self._queue():
            trial = entry.ticket
            placed = pool.place(client.id, trial.demand, pack=client.pack, home=trial.home)
            entry.worker = placed or ""
        self.changed = False
        return pool

    def _queue(self) -> list[tuple[QueueUser, _TrialState]]:
        """The trials that need a worker, in order. One that awaits an identical one needs none."""
        entries = [pair for pair in self._entries() if pair[1].result is None]
        led = {entry.ticket.key for _, entry in entries if entry.worker}
        queue = []
        for client, entry in sorted(entries, key=lambda pair: pair[1].rank):
            if not entry.worker and not (entry.ticket.key and entry.ticket.key in led):
                led.add(entry.ticket.key)
                queue.append((client, entry))
        return sorted(queue, key=lambda pair: -pair[1].ticket.priority)

    def _explain(self, run: _RunState, pool: WorkerPool) -> dict[int, str]:
        queued = {id(entry) for _, entry in self._queue()}
        return {
            number: pool.holdup(run.client.id, entry.ticket.demand)
            if id(entry) in queued
            else "the result of an identical trial"
            for number, entry in run.entries.items()
            if not entry.worker and entry.result is None
        }

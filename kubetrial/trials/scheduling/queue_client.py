"""One run's use of the scheduling queue, with an entry for each trial that waits or runs."""

import itertools
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from kubetrial.errors import InfrastructureFault, Stopped
from kubetrial.files.templates import TemplateError, render_placement
from kubetrial.spec.objects import Object
from kubetrial.spec.reasons import Reason
from kubetrial.store import TrialPhase, TrialRecord
from kubetrial.trials import status
from kubetrial.trials.context import RunContext
from kubetrial.trials.scheduling.cache import ResultCache
from kubetrial.trials.scheduling.queue import (
    PropertyRules,
    QueuedTrial,
    QueueReply,
    QueueStorage,
    QueueUnavailable,
    QueueUser,
    Requirements,
    Unplaceable,
    Worker,
    WorkerPool,
)
from kubetrial.trials.scheduling.workers import RegisteredWorker, WorkerRegistry
from kubetrial.waiting import Stop

_OUTAGE_TIMEOUT = 300.0  # with a backend or a cluster that does not answer
_AVOID_FOR = 5.0  # before asking again for a namespace that another run holds
_TOUCH_EVERY = 1.0


@dataclass
class _Submission:
    """Pairs a trial with its entry in the queue, and the time at which it was submitted."""

    trial: TrialRecord
    queued: QueuedTrial
    since: float


class QueueClient:
    """Tells the queue of one run's workers and trials, and learns which trial gets which worker."""

    def __init__(
        self, run: RunContext, registry: WorkerRegistry, storage: QueueStorage, cache: ResultCache
    ) -> None:
        self._run, self._registry, self._storage, self._cache = run, registry, storage, cache
        self._simple = registry.scheduling.simple
        self._properties = PropertyRules(registry.scheduling, run.events.warn)
        self._submitted: dict[int, _Submission] = {}
        self._turns = itertools.count()
        self._results: dict[str, Object] = {}
        self._workers: dict[str, RegisteredWorker] | None = None
        self._avoided: dict[str, tuple[float, str]] = {}
        self._listed_at = self._explained = time.monotonic()
        self._cut_off_since: float | None = None
        self._over = Stop()
        self._client = QueueUser(
            run.lock.uid,
            run.lock.epoch,
            workers=(),
            pack=self._simple.allocation_strategy == "most_recently_used",
            timeout=self._simple.client_action_timeout_s,
            retain=self._simple.retain_completed_for_s,
        )

    def join(self) -> None:
        threading.Thread(target=self._keep_alive, name="queue", daemon=True).start()

    def leave(self) -> None:
        self._over.set()
        with suppress(QueueUnavailable):  # the client timeout then gives everything back
            self._storage.change(lambda queue, _: queue.leave(self._client))

    def __len__(self) -> int:
        return len(self._submitted)

    @property
    def workers(self) -> dict[str, RegisteredWorker]:
        """Found when first needed, so that a finished experiment touches nothing."""
        if self._workers is None:
            workers = self._registry.available(self._run.record.definition)
            self._workers, self._listed_at = {p.spec.id: p for p in workers}, time.monotonic()
            self._pool = WorkerPool({"": [worker.spec for worker in workers]}, {})
        return self._workers

    def capacity(self, at_once: int) -> int:
        """How many trials to have at once. Suggestions that wait for a worker would grow stale."""
        registry = self._registry
        uniform = self._workers is not None and registry.is_uniform(self._run.record.definition)
        forwarded = registry.scheduling.forwarding and registry.scheduling.forwarding.at_once
        slots = sum(worker.spec.slots for worker in self.workers.values()) if uniform else at_once
        return min(at_once, slots, forwarded or at_once)

    def forget_workers(self) -> None:
        self._workers = None

    def avoid(self, worker: RegisteredWorker, why: str) -> None:
        self._avoided[worker.spec.id] = (time.monotonic() + _AVOID_FOR, why)

    def priority(self, trial: TrialRecord) -> int:
        with suppress(TemplateError):  # `submit` will fail the trial
            return self._placement(trial)[1]
        return 0

    def submit(self, trial: TrialRecord) -> TrialRecord | None:
        """Queue a trial, unless its verdict is known without running it."""
        where = (trial.context, trial.namespace)
        home = next((name for name, p in self.workers.items() if (p.context, p.place) == where), "")
        # A trial that was under way goes back to its place, where its Job may still be running.
        home = "" if trial.phase == TrialPhase.RETRYING else home
        queued = QueuedTrial(trial.number, home=home, turn=next(self._turns))
        try:
            if not trial.decided:
                properties, priority = self._placement(trial)
                demand = self._properties.demand(properties, self._run.record.name, trial.role)
                capable = self._capable(demand)
                reusable = trial.in_search and self._registry.configured
                cache = reusable and self._registry.scheduling.cache and not trial.attempt
                if cache and (cached := self._cache.cached(trial, capable)):
                    return cached
                key = self._cache.key(trial, capable) if reusable and not home else ""
                queued = replace(queued, demand=demand, priority=priority, key=key)
        except TemplateError as error:
            return status.refused(trial, Unplaceable(f"spec.placement: {error}"))
        except Unplaceable as failure:
            return status.refused(trial, failure)
        self._submitted[trial.number] = _Submission(trial, queued, time.monotonic())
        return None

    def withdraw(self, number: int) -> TrialRecord:
        """Take a trial out of the queue, which frees any worker that it holds."""
        return self._submitted.pop(number).trial

    def trial(self, number: int) -> TrialRecord:
        return self._submitted[number].trial

    def waiting(self, holding: Collection[int]) -> list[int]:
        return [number for number in self._submitted if number not in holding]

    def share(self, key: str, trial: TrialRecord) -> None:
        """Pass a verdict on to the identical trials that are waiting for it."""
        if key and trial.counts and self._registry.configured:
            self._results[key] = self._cache.result(trial)

    def unplaceable(self, holding: Collection[int]) -> dict[int, Unplaceable | InfrastructureFault]:
        """The waiting trials that have lost every worker that could take them."""
        found: dict[int, Unplaceable | InfrastructureFault] = {}
        waiting, interval = self.waiting(holding), self._simple.fallback_match_interval_s
        since = min((self._submitted[number].since for number in waiting), default=time.monotonic())
        if 0 < interval <= time.monotonic() - max(self._listed_at, since):
            self.forget_workers()
        for number in waiting:
            try:
                if min(map(self._silence, self._capable_of(number))) > _OUTAGE_TIMEOUT:
                    problem = (
                        f"no cluster that could take it has answered for {_OUTAGE_TIMEOUT:g} s"
                    )
                    found[number] = InfrastructureFault(Reason.WORKER_SILENT, problem)
            except Unplaceable as failure:
                found[number] = failure
        return found

    def has_alternative(self, number: int) -> bool:
        """Whether a worker that answers could take the trial."""
        with suppress(Unplaceable):
            return any(not self._silence(worker) for worker in self._capable_of(number))
        return False

    def exchange(self, holding: Collection[int]) -> QueueReply:
        """Send the queue all our workers and trials, and return its assignments."""
        now, interval = time.monotonic(), self._simple.worker_match_logging_interval_s
        overdue = [n for n in self.waiting(holding) if now - self._submitted[n].since >= interval]
        explain = bool(overdue) and 0 < interval <= now - self._explained
        workers = self.workers.values() if self.waiting(holding) else (self._workers or {}).values()
        client = replace(self._client, workers=tuple(map(self._current, workers)))
        trials = [submitted.queued for submitted in self._submitted.values()]
        try:
            answer = self._storage.change(
                lambda queue, at: queue.sync(
                    at, client, trials, holding, self._results, explain=explain
                )
            )
        except QueueUnavailable as error:
            return self._wait_out(error)
        self._results, self._cut_off_since = {}, None
        self._explained = now if explain else self._explained
        for number in filter(answer.waiting.__contains__, overdue):
            self._run.events.warn(f"trial {number} is waiting for {answer.waiting[number]}")
        return answer

    def _wait_out(self, error: QueueUnavailable) -> QueueReply:
        if self._cut_off_since is None:
            self._cut_off_since = time.monotonic()
            self._run.events.warn(f"{error}; running trials go on, and others wait")
        if time.monotonic() - self._cut_off_since > _OUTAGE_TIMEOUT:
            raise error
        return QueueReply()

    def _placement(self, trial: TrialRecord) -> tuple[dict[str, str], int]:
        experiment = self._run.record.definition
        return render_placement(experiment, trial.assignments, number=trial.number)

    def _capable_of(self, number: int) -> list[RegisteredWorker]:
        return self._capable(self._submitted[number].queued.demand)

    def _capable(self, demand: Requirements) -> list[RegisteredWorker]:
        workers = self.workers
        if obstacle := self._pool.obstacle("", demand):
            raise Unplaceable(obstacle)
        return [workers[worker.id] for worker in self._pool.capable("", demand)]

    def _silence(self, worker: RegisteredWorker) -> float:
        silence = self._run.sessions[worker.context].silence()
        return silence if silence > self._simple.worker_timeout_s else 0

    def _current(self, worker: RegisteredWorker) -> Worker:
        until, why = self._avoided.get(worker.spec.id, (0, ""))
        if self._silence(worker):
            return replace(worker.spec, away=f"the cluster of {worker.place} does not answer")
        return replace(worker.spec, away=why) if time.monotonic() < until else worker.spec

    def _keep_alive(self) -> None:
        """Send heartbeats, as the scheduler's own thread may spend long on a suggestion."""
        with suppress(Stopped):
            while True:
                self._over.sleep(_TOUCH_EVERY)
                with suppress(QueueUnavailable):
                    self._storage.change(lambda queue, now: queue.touch(now, self._client))

"""Puts submitted trials on workers, and decides what follows when an attempt ends.

Attempts run in threads, each through a launcher that the flow provides. Whether a launcher returns
or raises says little, as Prefect may fail around a trial that went well, so the outcome is always
read from the store.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from typing import Self

from kubetrial.errors import Fault, InfrastructureFault, KubetrialError, Stopped
from kubetrial.spec.reasons import Reason
from kubetrial.store import TrialPhase, TrialRecord, TrialRole
from kubetrial.trials import status
from kubetrial.trials.context import RunContext
from kubetrial.trials.events import Event, TrialChanged, TrialWaiting
from kubetrial.trials.scheduling.attempt import Launcher, RunningAttempt
from kubetrial.trials.scheduling.cache import ResultCache
from kubetrial.trials.scheduling.queue import QueueStorage
from kubetrial.trials.scheduling.queue_client import QueueClient
from kubetrial.trials.scheduling.workers import RegisteredWorker, WorkerRegistry

log = logging.getLogger(__name__)

ATTEMPTS = 3
"""With no scheduler file: attempts at one trial that the infrastructure may spoil."""
GIVEN_UP_IN_A_ROW = 3
_LAUNCH_ATTEMPTS = 15  # about five minutes for Prefect's server to come back
_CHECK_EVERY = 0.25


class TrialScheduler:
    """Runs trials on workers, and repeats those that the infrastructure spoils.

    `forward`, if given, is used in place of `launch` for all but a trial's leftover teardown.
    """

    def __init__(
        self,
        run: RunContext,
        workers: WorkerRegistry,
        storage: QueueStorage,
        launch: Launcher,
        forward: Launcher | None = None,
    ) -> None:
        self._run, self._workers = run, workers
        self._launch, self._forward = launch, forward or launch
        self._threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="trial")
        self._cache = ResultCache(run)
        self._queue = QueueClient(run, workers, storage, self._cache)
        self._running: dict[int, RunningAttempt] = {}
        self._abandoned: list[RunningAttempt] = []
        """Attempts that we have gone on without. Their workers stay out of use until they end."""
        self._backlog: list[TrialRecord] = []
        self._finished: list[TrialRecord] = []
        self._faults: Counter[int] = Counter()
        self._failed_launches: Counter[int] = Counter()
        self._given_up = 0

    def __enter__(self) -> Self:
        self._run.events.listeners.append(self._notice)
        self._queue.join()
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        try:
            self._run.stop.set()
            self._threads.shutdown()
        finally:
            self._queue.leave()
        if isinstance(error, Stopped) and self._run.error:
            raise self._run.error from None

    @property
    def active(self) -> int:
        """How many trials are running, or waiting for a worker."""
        return len(self._queue)

    def capacity(self, replicas: int) -> int:
        """How many trials may be active at once: `replicas`, or fewer if workers are lacking."""
        return self._queue.capacity(replicas)

    def requeue(self, unfinished: Iterable[TrialRecord] = ()) -> None:
        """Put these trials, and all that are not running, in the order of today's definition."""
        queue = self._queue
        queue.forget_workers()
        waiting = [*map(queue.withdraw, queue.waiting(self._running)), *self._backlog, *unfinished]
        self._backlog = sorted(
            map(self._dropped_if_outside, waiting),
            key=lambda trial: (not trial.namespace, -queue.priority(trial), trial.number),
        )

    def next_unfinished(self) -> TrialRecord | None:
        """A trial that is due another attempt, or that an earlier run has left.

        Side by side, another attempt waits for its batch to end and then runs alone, because what
        spoiled the last one may have been the batch itself, as when the loads fall behind.
        """
        if not self._backlog:
            return None
        is_retry = self._backlog[0].phase == TrialPhase.RETRYING
        if is_retry and self._run.record.definition.spec.search.side_by_side:
            active = (*self._running, *self._queue.waiting(self._running))
            if any(self._queue.trial(number).role != TrialRole.SOAK for number in active):
                return None
        return self._backlog.pop(0)

    def submit(self, trial: TrialRecord) -> None:
        """Store a trial and queue it for a worker, unless its verdict is known without a run."""
        if trial.phase == TrialPhase.CREATED:
            self._run.save(trial)
        if verdict := self._queue.submit(trial):
            self._finish(verdict)
        elif not self._run.record.definition.spec.placement.priority:
            self.place()  # with priorities, the trials that are still to come may go first

    def place(self) -> None:
        """Match the waiting trials to workers, and start an attempt at each that has got one."""
        queue = self._queue
        for number, fault in queue.unplaceable(self._running).items():
            trial = queue.withdraw(number)
            if isinstance(fault, InfrastructureFault):
                self._give_up(trial, fault)
            else:
                self._finish(status.refused(trial, fault))
        self._abandoned = [each for each in self._abandoned if not each.future.done()]
        for attempt in self._abandoned:
            queue.avoid(attempt.worker, f"trial {attempt.trial.number} has not let go of it")
        reply = queue.exchange(self._running)
        for number in reply.lost:
            problem = "the scheduler gave its worker away, having heard nothing from this run"
            self._running[number].token.cancel(
                InfrastructureFault(Reason.DEADLINE_EXCEEDED, problem)
            )
        for number, result in reply.results.items():
            self._finish(self._cache.adopted(queue.withdraw(number), result))
        for number, worker in reply.workers.items():
            if number not in self._running:
                self._start(number, queue.workers.get(worker))

    def wait(self) -> None:
        """Wait a moment for an attempt to end, and deal with all that have."""
        if futures := [attempt.future for attempt in self._running.values()]:
            wait(futures, timeout=_CHECK_EVERY, return_when=FIRST_COMPLETED)
        elif self.active:
            self._run.stop.sleep(_CHECK_EVERY)
        for number, attempt in list(self._running.items()):
            if not attempt.future.done():
                attempt.enforce_timeouts(partial(self._queue.has_alternative, number))
            if attempt.future.done() or attempt.token.abandoned:
                self._run.stop.check()
                self._abandoned.append(self._running.pop(number))
                self._queue.withdraw(number)
                self._after(attempt, self._run.trials.get(number))
        if not self.active:
            self.place()  # other runs may be waiting for our workers, or for our results

    def take_finished(self) -> list[TrialRecord]:
        """The trials that have got their verdict and been torn down since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def _notice(self, event: Event) -> None:
        match event:
            case TrialChanged(TrialRecord(number=number)) | TrialWaiting(number):
                if attempt := self._running.get(number):
                    attempt.heard_from()

    def _dropped_if_outside(self, trial: TrialRecord) -> TrialRecord:
        """Ranges are narrowed for a reason, so a waiting trial outside them is only torn down."""
        if not (trial.decided or self._run.record.definition.admits(trial.assignments)):
            fault = Fault(Reason.OUT_OF_RANGE, "the experiment no longer allows these assignments")
            trial = status.failed(trial, fault, "infrastructure")
            self._run.save(trial)
        return trial

    def _start(self, number: int, worker: RegisteredWorker | None) -> None:
        if worker is None:  # it has gone since it was offered
            self._backlog.insert(0, self._queue.withdraw(number))
            return
        trial = self._queue.trial(number)
        if not trial.decided and (trial.context, trial.namespace) != (worker.context, worker.place):
            trial = trial.but(context=worker.context, namespace=worker.place)
            self._run.save(trial, quietly=True)
        setbacks = self._faults[number] + self._failed_launches[number]
        delay = min(2**setbacks, 30) if setbacks else 0
        log.debug("trial %d goes to worker %s, after %d s", number, worker.spec.id, delay)
        attempt = RunningAttempt(self._run, self._workers, self._cache, trial, worker)
        self._running[number] = attempt
        attempt.start(self._threads, self._launch if trial.decided else self._forward, delay)

    def _after(self, attempt: RunningAttempt, trial: TrialRecord) -> None:
        fault = attempt.fault
        if trial.decided and fault and not trial.finished_at:  # the journal has what is left
            self._run.save(trial := status.torn_down(trial, fault))
        if trial.finished_at:
            self._given_up = 0
            self._queue.share(attempt.key, trial)
            self._finished.append(trial)
        elif trial.phase == TrialPhase.RETRYING and trial != attempt.trial:
            self._after_fault(trial)
        elif fault and fault.reason == Reason.WORKER_BUSY:
            self._queue.avoid(attempt.worker, fault.message)
            self._backlog.insert(0, trial)
        elif fault:
            self._run.save(trial := status.retrying(trial, fault))
            self._after_fault(trial)
        else:
            self._after_failed_launch(trial, attempt.future.exception())

    def _finish(self, trial: TrialRecord) -> None:
        self._run.save(trial)
        self._finished.append(trial)

    def _after_fault(self, trial: TrialRecord) -> None:
        self._queue.forget_workers()  # a worker may be what was lost
        self._faults[trial.number] += 1
        workers, used = self._workers, self._faults[trial.number]
        allowed = workers.scheduling.simple.max_job_retries + 1 if workers.configured else ATTEMPTS
        log.debug("trial %d has lost %d of %d attempts", trial.number, used, allowed)
        waited_for = trial.reason == Reason.CLUSTER_FULL or self._target_is_gone(trial.reason)
        if used < allowed and not waited_for:
            self._backlog.insert(0, trial)
        else:
            self._give_up(trial, Fault(trial.reason, trial.message, trial.logs))

    def _give_up(self, trial: TrialRecord, fault: Fault) -> None:
        self._finish(status.torn_down(status.failed(trial, fault, "infrastructure")))
        self._given_up += 1
        ever_worked = any(other.values for other in self._run.trials.all())
        hopeful = ever_worked or fault.reason == Reason.CLUSTER_FULL  # smaller settings may fit
        if self._given_up >= GIVEN_UP_IN_A_ROW or not hopeful or self._target_is_gone(fault.reason):
            raise KubetrialError(
                f"trial {trial.number} could not be measured, through no fault of its settings: "
                f"{fault}\nPut that right and run it again; no budget was spent on it."
            )

    def _target_is_gone(self, reason: str) -> bool:
        """Whether what we patch has stayed away, with no setup to create it and no other place."""
        experiment = self._run.record.definition
        may_help = (
            self._workers.configured or experiment.at_once > 1 or experiment.trial.setup_tasks
        )
        return reason == Reason.PATCH_TARGET_MISSING and not may_help

    def _after_failed_launch(self, trial: TrialRecord, error: BaseException | None) -> None:
        self._failed_launches[trial.number] += 1
        said = f"trial {trial.number} did not run to its end ({error or 'no reason was given'})"
        if self._failed_launches[trial.number] >= _LAUNCH_ATTEMPTS:
            raise KubetrialError(f"{said}; check Prefect's server, and run it again")
        self._run.events.warn(f"{said}; trying again")
        self._backlog.insert(0, trial)

"""An attempt that has a worker: the thread that runs it, and the timeouts that watch over it."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from contextvars import copy_context

from kubetrial.errors import Fault, InfrastructureFault, KubetrialError, Stopped
from kubetrial.spec.reasons import Reason
from kubetrial.spec.scheduling import Simple
from kubetrial.store import TrialRecord
from kubetrial.trials.attempt import Attempt, AttemptToken
from kubetrial.trials.context import RunContext
from kubetrial.trials.scheduling.cache import ResultCache
from kubetrial.trials.scheduling.workers import RegisteredWorker, WorkerRegistry

Launcher = Callable[[Attempt], object]
"""Runs an attempt to its end. What it returns is ignored, as the outcome is in the store."""

_SHORTEST_SILENCE_TIMEOUT = 15.0  # several heartbeats, which a healthy but busy machine may miss


def silence_timeout(simple: Simple) -> float:
    """The seconds of silence after which a running trial is taken from its worker."""
    return max(simple.worker_timeout_s, _SHORTEST_SILENCE_TIMEOUT)


class RunningAttempt:
    """The scheduler's handle on an attempt that runs in a thread of its own."""

    def __init__(
        self,
        run: RunContext,
        workers: WorkerRegistry,
        cache: ResultCache,
        trial: TrialRecord,
        worker: RegisteredWorker,
    ) -> None:
        self._run, self._workers, self._cache = run, workers, cache
        self.trial, self.worker = trial, worker
        self.token = AttemptToken(run.stop)
        self.key = ""
        """The key under which its result is shared with identical trials."""
        self._heard_at: float | None = None
        self._cancelled_at: float | None = None

    def start(self, threads: Executor, launch: Launcher, delay: float) -> None:
        self.future: Future[None] = threads.submit(copy_context().run, self._work, launch, delay)

    def heard_from(self) -> None:
        self._heard_at = time.monotonic()

    def enforce_timeouts(self, has_alternative: Callable[[], bool]) -> None:
        """Cancel an attempt that has timed out, and abandon it if it ignores that."""
        simple, now = self._workers.scheduling.simple, time.monotonic()
        silence, longest = self._silence(), simple.max_action_executing_timeout_s
        if silence > silence_timeout(simple) and has_alternative():
            problem = f"the cluster of {self.worker.place} has not answered for {silence:.0f} s"
            self.token.cancel(InfrastructureFault(Reason.WORKER_SILENT, problem))
        if longest and self._heard_at is not None and now - self._heard_at > longest:
            problem = f"nothing was heard of it within max_action_executing_timeout_s, {longest} s"
            self.token.cancel(InfrastructureFault(Reason.EXECUTION_TIMEOUT, problem))
        if self.token.fault:
            self._cancelled_at = self._cancelled_at or now
            if now - self._cancelled_at > simple.unacknowledged_kill_timeout_s:
                self.token.abandon()

    @property
    def fault(self) -> InfrastructureFault | None:
        """What ended the attempt from outside its steps, if anything did."""
        error = self.future.exception() if self.future.done() else None
        return self.token.fault or (error if isinstance(error, InfrastructureFault) else None)

    def _silence(self) -> float:
        return self._run.sessions[self.worker.context].silence()

    def _work(self, launch: Launcher, delay: float) -> None:
        self.token.sleep(delay)
        alone = self.worker.spec.slots == 1
        attempt = Attempt(self._run, self.trial.number, self.token, alone=alone)
        if self.trial.decided:  # only its teardown is left
            launch(attempt)
            return
        with self._run.step():
            self._acquire_worker()
        try:
            self.heard_from()
            launch(attempt)
        finally:
            self._release_worker()

    def _acquire_worker(self) -> None:
        trial = self.trial
        try:
            for context, session in self._run.sessions.items():
                if context != trial.context and trial.attempt and not session.silence():
                    with suppress(Fault):  # an earlier attempt's Job may still be running there
                        session.backend.teardown(trial.number, "")
            self.key = self._cache.note(trial, self.worker)
            self._workers.acquire(self.worker)
        except (Fault, Stopped):
            raise
        except Exception as error:
            self._run.fail(error)
            raise

    def _release_worker(self) -> None:
        try:
            with self._run.step():
                reachable = not (self.token.fault and self._silence())
                self._workers.release(self.worker, restore=reachable)
        except Stopped:
            return  # restoring does it
        except KubetrialError as error:
            self._run.events.warn(f"{self.worker.place} stays ours for now: {error}")

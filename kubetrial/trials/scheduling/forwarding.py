"""Having a worker of a work pool run a trial, and following it through the store.

The run keeps its lock and its Leases, and delegates to the worker the right to write for one
attempt. Whatever becomes of the worker, the run withdraws that right and tears the attempt down, so
a trial never runs twice at once and every result is stored once.
"""

import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from kubetrial.errors import InfrastructureFault, Stopped
from kubetrial.spec.reasons import Reason
from kubetrial.spec.scheduling import Simple
from kubetrial.store import (
    DelegatedTrial,
    Delegation,
    DelegationStatus,
    StoreError,
    TrialPhase,
    TrialRecord,
)
from kubetrial.trials import status, steps
from kubetrial.trials.attempt import Attempt
from kubetrial.trials.events import TrialChanged, TrialWaiting
from kubetrial.trials.scheduling.attempt import silence_timeout
from kubetrial.waiting import Stop, backoff

_POLL = 0.25
_ASK_EVERY = 2.0
_WORKER_START_TIMEOUT = 600.0  # a new node, and the pull of a large image
_WORKER_STOP_TIMEOUT = 10.0  # Prefect leaves a cancelled run 30 s, and restoring needs the rest


class RemoteState(NamedTuple):
    """Says whether the flow run of a forwarded attempt has been picked up, and has ended."""

    taken: bool
    over: bool
    said: str


class Upstream(Protocol):
    """Starts attempts on other machines. The flows implement it with a Prefect work pool."""

    def submit(self, trial: TrialRecord, delegation: str, stop: Stop) -> str:
        """Queue an attempt, and return its handle. Raises `InfrastructureFault`."""

    def progress(self, handle: str) -> RemoteState | None:
        """None if the upstream does not answer."""

    def abandon(self, handle: str, why: str, *, crashed: bool) -> None:
        """Show the attempt as ended, if it does not show so yet."""


def forward(upstream: Upstream, simple: Simple, attempt: Attempt) -> None:
    """Have a worker make the attempt, and tear the attempt down here if the worker does not."""
    try:
        with attempt.run.step():
            _ForwardedAttempt(upstream, simple, attempt).follow_to_end()
    except InfrastructureFault as fault:
        attempt.trial = attempt.run.trials.get(attempt.trial.number)
        if not attempt.trial.decided:
            attempt.save(status.retrying(attempt.trial, fault))
        if not attempt.trial.finished_at:
            steps.teardown(attempt)


class _ForwardedAttempt:
    """Submits one attempt to a work pool, and follows it until it ends or its worker is lost."""

    def __init__(self, upstream: Upstream, simple: Simple, attempt: Attempt) -> None:
        self._upstream, self._simple = upstream, simple
        self._run, self._token = attempt.run, attempt.token
        self._trial = self._before = attempt.trial
        delegated = DelegatedTrial(
            experiment_id=attempt.run.record.id,
            number=attempt.trial.number,
            journal_part=attempt.session.journal.part,
            alone=attempt.alone,
        )
        self._delegation = Delegation(attempt.run.lock, delegated)

    def follow_to_end(self) -> None:
        handle = ""
        try:
            handle = self._upstream.submit(self._trial, self._delegation.id, self._token)
            self._await_worker(handle)
            self._follow()
        except (InfrastructureFault, Stopped) as ending:
            lost = isinstance(ending, InfrastructureFault) and ending.reason == Reason.WORKER_LOST
            if lost or not self._recall():
                self._upstream.abandon(handle, str(ending), crashed=lost)
            raise
        finally:
            for _ in backoff(Stop(), 0 if self._run.stop.is_set() else _WORKER_START_TIMEOUT):
                with suppress(StoreError):  # which is what fences the worker, so it must be done
                    self._delegation.discard()
                    break

    def _await_worker(self, handle: str) -> None:
        """A full pool is waited for without limit, as any other queue is."""
        number, interval = self._trial.number, self._simple.worker_match_logging_interval_s
        asked = logged = queued = time.monotonic()
        what = "a worker of the work pool"
        while not ((state := self._state()) and state.holder):
            self._run.events.emit(TrialWaiting(number, f"waiting for {what}"))
            self._token.sleep(_POLL)
            if (now := time.monotonic()) - asked < _ASK_EVERY:
                continue
            asked, progress = now, self._upstream.progress(handle)
            if progress and progress.over and not ((s := self._state()) and s.holder):
                raise InfrastructureFault(
                    Reason.WORKER_LOST, f"its flow run did not start it: {progress.said}"
                )
            if progress and not progress.taken:
                queued = now
            elif now - queued > _WORKER_START_TIMEOUT:
                raise InfrastructureFault(
                    Reason.WORKER_LOST, f"no worker started it in {_WORKER_START_TIMEOUT:g} s"
                )
            what = "its flow run to start" if progress and progress.taken else what
            if 0 < interval <= now - logged:
                logged = now
                self._run.events.warn(f"trial {number} is waiting for {what}")

    def _follow(self) -> None:
        last, heard = None, time.monotonic()
        while True:
            state, now = self._state(), time.monotonic()
            self._relay(state, last)
            if state is None or state != last:  # a store that is down is not its silence
                last, heard = state or last, now
            if state and state.ended:
                return self._raise_unless_ended(state)
            if state and state.holder:
                if state.holder.dead and self._state() == state:
                    raise InfrastructureFault(Reason.WORKER_LOST, f"{state.holder} has died")
                if now - heard > silence_timeout(self._simple):
                    silent = f"{state.holder} has been silent for {now - heard:.0f} s"
                    raise InfrastructureFault(Reason.WORKER_LOST, silent)
            self._token.sleep(_POLL)

    def _relay(self, state: DelegationStatus | None, last: DelegationStatus | None) -> None:
        with suppress(StoreError):
            if (trial := self._run.trials.get(self._trial.number)) != self._trial:
                self._trial = trial
                self._run.events.emit(TrialChanged(trial))
        if state and state.doing and not (last and last.doing == state.doing):
            self._run.events.emit(TrialWaiting(self._trial.number, state.doing))

    def _raise_unless_ended(self, state: DelegationStatus) -> None:
        trial = self._trial
        if not (
            trial.finished_at or (trial.phase == TrialPhase.RETRYING and trial != self._before)
        ):
            raise InfrastructureFault(Reason.WORKER_LOST, f"{state.holder} gave up: {state.doing}")

    def _recall(self) -> bool:
        """Tell the worker to stop, and wait until it has. Returns whether one did."""
        timeout: float = self._simple.unacknowledged_kill_timeout_s
        with suppress(StoreError, Stopped):
            self._delegation.recall()
            began = time.monotonic()
            for _ in backoff(Stop(), timeout, longest=_POLL):
                state = self._delegation.state()
                hurried = (
                    self._run.stop.is_set() and time.monotonic() - began > _WORKER_STOP_TIMEOUT
                )
                if state.ended or hurried or not state.holder or state.holder.dead:
                    return state.ended
        return False

    def _state(self) -> DelegationStatus | None:
        with suppress(StoreError):
            return self._delegation.state()
        return None

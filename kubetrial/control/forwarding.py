"""Having a worker of a work pool run a trial, and following it through the store.

The run keeps its claim and its Leases, and lends them with a warrant. Whatever becomes of the
worker, the run takes the warrant back and tears the attempt down, so a trial never runs twice at
once and every result is stored once.
"""

import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from kubetrial.control import status
from kubetrial.control.events import TrialChanged, TrialWaiting
from kubetrial.control.flight import fatal_silence
from kubetrial.control.leash import current_leash
from kubetrial.control.run import Run
from kubetrial.control.steps import Steps
from kubetrial.errors import InfrastructureFault, Stopped
from kubetrial.store import Standing, StoreError, Terms, TrialRecord, Warrant
from kubetrial.waiting import Stop, backoff

LOST = "WorkerLost"
_POLL = 0.25
_ASK_EVERY = 2.0
_START_PATIENCE = 600.0  # a new node, and the pull of a large image
_STOP_PATIENCE = 10.0  # Prefect leaves a cancelled run 30 s, and restoring needs the rest


class Progress(NamedTuple):
    """A forwarded attempt as its upstream sees it."""

    taken: bool
    over: bool
    said: str


class Upstream(Protocol):
    def submit(self, trial: TrialRecord, warrant: str, stop: Stop) -> str:
        """Queue an attempt, and return its handle. Raises `InfrastructureFault`."""

    def progress(self, handle: str) -> Progress | None:
        """None if the upstream does not answer."""

    def abandon(self, handle: str, why: str, *, crashed: bool) -> None:
        """Show the attempt as ended, if it does not show so yet."""


def forward(run: Run, upstream: Upstream, number: int) -> None:
    """A launcher."""
    try:
        with run.step():
            _Forwarded(run, upstream, number).see_through()
    except InfrastructureFault as fault:
        steps = Steps(run, number)
        if not steps.trial.finished_at:
            steps.spoil(fault)
            steps.teardown()


class _Forwarded:
    def __init__(self, run: Run, upstream: Upstream, number: int) -> None:
        self._run, self._upstream, self._leash = run, upstream, current_leash.get()
        self._simple = run.scheduling.simple
        self._trial = self._before = run.trials.get(number)
        part, alone = run.station(self._trial).journal.part, self._leash.alone
        terms = Terms(experiment_id=run.record.id, number=number, journal_part=part, alone=alone)
        self._warrant = Warrant(run.claim, terms)

    def see_through(self) -> None:
        handle = ""
        try:
            handle = self._upstream.submit(self._trial, self._warrant.id, self._leash)
            self._await_deputy(handle)
            self._follow()
        except (InfrastructureFault, Stopped) as ending:
            lost = isinstance(ending, InfrastructureFault) and ending.reason == LOST
            if lost or not self._recall():
                self._upstream.abandon(handle, str(ending), crashed=lost)
            raise
        finally:
            for _ in backoff(Stop(), 0 if self._run.stop.is_set() else _START_PATIENCE):
                with suppress(StoreError):  # which is what fences the deputy, so it must be done
                    self._warrant.discard()
                    break

    def _await_deputy(self, handle: str) -> None:
        """A full pool is waited for without limit, as any other queue is."""
        number, interval = self._trial.number, self._simple.worker_match_logging_interval_s
        asked = logged = queued = time.monotonic()
        what = "a worker of the work pool"
        while not ((standing := self._standing()) and standing.holder):
            self._run.emit(TrialWaiting(number, f"waiting for {what}"))
            self._leash.sleep(_POLL)
            if (now := time.monotonic()) - asked < _ASK_EVERY:
                continue
            asked, progress = now, self._upstream.progress(handle)
            if progress and progress.over and not ((s := self._standing()) and s.holder):
                raise InfrastructureFault(LOST, f"its flow run did not start it: {progress.said}")
            if progress and not progress.taken:
                queued = now
            elif now - queued > _START_PATIENCE:
                raise InfrastructureFault(LOST, f"no worker started it in {_START_PATIENCE:g} s")
            what = "its flow run to start" if progress and progress.taken else what
            if 0 < interval <= now - logged:
                logged = now
                self._run.warn(f"trial {number} is waiting for {what}")

    def _follow(self) -> None:
        last, heard = None, time.monotonic()
        while True:
            standing, now = self._standing(), time.monotonic()
            self._relay(standing, last)
            if standing is None or standing != last:  # a store that is down is not its silence
                last, heard = standing or last, now
            if standing and standing.ended:
                return self._judge(standing)
            if standing and standing.holder:
                if standing.holder.dead and self._standing() == standing:
                    raise InfrastructureFault(LOST, f"{standing.holder} has died")
                if now - heard > fatal_silence(self._simple):
                    silent = f"{standing.holder} has been silent for {now - heard:.0f} s"
                    raise InfrastructureFault(LOST, silent)
            self._leash.sleep(_POLL)

    def _relay(self, standing: Standing | None, last: Standing | None) -> None:
        with suppress(StoreError):
            if (trial := self._run.trials.get(self._trial.number)) != self._trial:
                self._trial = trial
                self._run.emit(TrialChanged(trial))
        if standing and standing.doing and not (last and last.doing == standing.doing):
            self._run.emit(TrialWaiting(self._trial.number, standing.doing))

    def _judge(self, standing: Standing) -> None:
        trial = self._trial
        if not (trial.finished_at or (trial.phase == status.RETRYING and trial != self._before)):
            raise InfrastructureFault(LOST, f"{standing.holder} gave up: {standing.doing}")

    def _recall(self) -> bool:
        """Tell the deputy to stop, and wait until it has. Returns whether one did."""
        patience: float = self._simple.unacknowledged_kill_timeout_s
        with suppress(StoreError, Stopped):
            self._warrant.recall()
            began = time.monotonic()
            for _ in backoff(Stop(), patience, longest=_POLL):
                standing = self._warrant.standing()
                hurried = self._run.stop.is_set() and time.monotonic() - began > _STOP_PATIENCE
                if standing.ended or hurried or not standing.holder or standing.holder.dead:
                    return standing.ended
        return False

    def _standing(self) -> Standing | None:
        with suppress(StoreError):
            return self._warrant.standing()
        return None

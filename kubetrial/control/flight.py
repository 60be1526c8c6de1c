"""One attempt at a trial on its worker: the thread that runs it, and the timeouts that watch it."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from contextvars import copy_context

from kubetrial.control.fleet import Post
from kubetrial.control.leash import SILENT, Leash, current_leash
from kubetrial.control.reuse import Reuse
from kubetrial.control.run import Run
from kubetrial.errors import Fault, InfrastructureFault, KubetrialError, Stopped
from kubetrial.spec.scheduling import Simple
from kubetrial.store import TrialRecord

Launcher = Callable[[int], object]

_LEAST_SILENCE = 15.0  # several heartbeats, which a healthy but busy machine may well miss


def fatal_silence(simple: Simple) -> float:
    """The seconds of silence after which a running trial is taken from its worker."""
    return max(simple.worker_timeout_s, _LEAST_SILENCE)


class Flight:
    def __init__(self, run: Run, reuse: Reuse, trial: TrialRecord, post: Post) -> None:
        self._run, self._reuse = run, reuse
        self.trial, self.post = trial, post
        self.leash = Leash(run.stop, alone=post.worker.slots == 1)
        self.key = ""
        """Under which its result may be shared."""
        self._updated: float | None = None
        self._pulled: float | None = None

    def start(self, threads: Executor, launch: Launcher, delay: float) -> None:
        self.future: Future[None] = threads.submit(copy_context().run, self._fly, launch, delay)

    def heard_from(self) -> None:
        self._updated = time.monotonic()

    def watch(self, has_alternative: Callable[[], bool]) -> None:
        """Pull the leash of an attempt that has timed out, and cut it if that is ignored."""
        simple, now = self._run.scheduling.simple, time.monotonic()
        silence, longest = self._station_silence(), simple.max_action_executing_timeout_s
        if silence > fatal_silence(simple) and has_alternative():
            problem = f"the cluster of {self.post.place} has not answered for {silence:.0f} s"
            self.leash.pull(InfrastructureFault(SILENT, problem))
        if longest and self._updated is not None and now - self._updated > longest:
            problem = f"nothing was heard of it within max_action_executing_timeout_s, {longest} s"
            self.leash.pull(InfrastructureFault("ExecutionTimeout", problem))
        if self.leash.fault:
            self._pulled = self._pulled or now
            if now - self._pulled > simple.unacknowledged_kill_timeout_s:
                self.leash.cut()

    @property
    def fault(self) -> InfrastructureFault | None:
        """What ended the attempt from outside its steps, if anything did."""
        error = self.future.exception() if self.future.done() else None
        return self.leash.fault or (error if isinstance(error, InfrastructureFault) else None)

    def _station_silence(self) -> float:
        return self._run.stations.entered[self.post.context].silence()

    def _fly(self, launch: Launcher, delay: float) -> None:
        run, trial = self._run, self.trial
        current_leash.set(self.leash)
        self.leash.sleep(delay)
        if trial.decided:
            launch(trial.number)
            return
        with run.step():
            self._arrive()
        try:
            self.heard_from()
            launch(trial.number)
        finally:
            self._depart()

    def _arrive(self) -> None:
        run, trial = self._run, self.trial
        try:
            for context, station in run.stations.entered.items():
                if context != trial.context and trial.attempt and not station.silence():
                    with suppress(Fault):  # an earlier attempt's Job may still be running there
                        station.site.teardown(trial.number, "")
            self.key = self._reuse.note(trial, self.post)
            run.fleet.arrive(self.post)
        except (Fault, Stopped):
            raise
        except Exception as error:
            run.fail(error)
            raise

    def _depart(self) -> None:
        run = self._run
        try:
            with run.step():
                run.fleet.depart(self.post, tidy=not (self.leash.fault and self._station_silence()))
        except Stopped:
            return  # restoring does it
        except KubetrialError as error:
            run.warn(f"{self.post.place} stays ours for now: {error}")

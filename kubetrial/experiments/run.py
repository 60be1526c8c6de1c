"""The life of one run of an experiment: taking its lock, following requests, and ending.

Leaving the run restores the backends whatever has happened, unless the user has asked to keep
things as they are. Which trials run in between is the experiment flow's business.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from kubetrial.errors import KubetrialError, Stopped
from kubetrial.experiments import rounds
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.redeploys import REDEPLOYED, RedeployWatch
from kubetrial.experiments.study import Study
from kubetrial.redaction import redact
from kubetrial.report import Findings, Result
from kubetrial.store import (
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    RunLock,
    StoreError,
    TrialRecord,
    TrialRole,
    heartbeat,
)
from kubetrial.trials.backend import no_blocks
from kubetrial.trials.context import RunContext
from kubetrial.trials.events import Events, PhaseChanged, Planned
from kubetrial.trials.status import interrupted
from kubetrial.waiting import Stop

_STEPS_END_TIMEOUT = 25  # Prefect kills a cancelled run after 30 s


class ExperimentRun:
    """One run of an experiment. Entering it takes the lock, and leaving it restores the cluster."""

    def __init__(
        self,
        plan: RunPlan,
        stop: Stop,
        events: Events,
        read_block: Callable[[str], str] = no_blocks,
    ) -> None:
        self.plan, self.stop, self.events, self._read_block = plan, stop, events, read_block
        self._experiments, self._sessions = Experiments(plan.database), plan.sessions
        self.replicas = 0
        """How many trials may run at once: none while the experiment is paused."""
        self._generation = 0
        self._restored = self._is_back = False

    def __enter__(self) -> Self:
        plan = self.plan
        with ExitStack() as stack:
            lock = RunLock(plan.database, plan.identity.subject, plan.experiment.name)
            stack.callback(lock.release)
            resumed = rounds.to_resume(plan.database, plan.identity, plan.request)
            self._opened = self._open_round(lock, resumed)
            self.context = RunContext(
                lock, self._opened, self._sessions.entered, self.stop, self.events
            )
            stack.enter_context(heartbeat(lock, self.stop, self._refresh))
            self.events.emit(Planned(plan.changes))
            stack.callback(self._sessions.close)
            self._sessions.enter(lock, self.stop, self.events.warn, self._read_block)
            for problem in self._sessions.missed:
                self.events.warn(problem)
            if resumed is None and self._sessions.entries():
                self._sessions.restore()  # an earlier round's trials would pass for this one's
            self._redeploys = RedeployWatch(plan)
            self._exit, self._began = stack.pop_all(), time.monotonic()
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        with self._exit:
            try:
                self.restore()
                self._restore_late_changes()
            finally:
                if error is not None:
                    self._report_ending(error)

    @property
    def record(self) -> ExperimentRecord:
        return self.context.record

    @property
    def elapsed(self) -> float:
        """Seconds since the run began, not counting pauses."""
        return time.monotonic() - self._began

    def unfinished(self) -> list[TrialRecord]:
        """The trials that an earlier run has left or, if the user gave trials, just those."""
        stored = self.context.trials.all()
        given = [
            TrialRecord(number=number, role=TrialRole.SEARCH, assignments=each, requested=True)
            for number, each in enumerate(self.plan.requested, len(stored) + 1)
        ]
        for trial in given:
            self.context.save(trial)
        return given or [trial for trial in stored if trial.finished_at is None]

    def capacity(self, workers: int) -> int:
        """How many trials to have at once, given how many the workers take.

        Side by side, a trial that had to wait for room would miss its batch.
        """
        fitting = self.plan.changes.sandboxes_that_fit
        if fitting and self.record.definition.spec.search.side_by_side:
            return min(workers, fitting)
        return workers

    def was_changed(self) -> bool:
        """Whether the definition has changed, or a pause begun or ended, since `load_study`."""
        with suppress(StoreError):
            self._refresh()
        self.stop.check()
        return self.record.generation != self._generation

    def load_study(self) -> Study:
        """Take up the experiment as it is stored now, and rebuild the search from its trials."""
        record, requested = self.record, bool(self.plan.requested)
        self._generation = record.generation
        self.replicas = record.definition.at_once if record.wanted == "run" else 0
        trials = self.context.trials.all()
        study = Study(record, trials, self.plan.warm_start, only_requested=requested)
        outdated: dict[str, object] = {} if requested else {"recommendation": None, "obstacle": ""}
        if self._opened.obstacle == "redeployed" and not requested:
            study.halt("redeployed", REDEPLOYED)
            outdated["obstacle"] = "redeployed"
        phase = ExperimentPhase.RUNNING if self.replicas else ExperimentPhase.PAUSING
        self._set_phase(phase, "", **outdated)
        self.events.emit(study.progress(self.replicas))
        return study

    def tell(self, study: Study, trial: TrialRecord) -> None:
        """Pass a finished trial on, and end the study if the workload has changed under it."""
        study.tell(trial)
        if not self.plan.requested and self._redeploys.has_changed():
            study.halt("redeployed", REDEPLOYED)

    def should_wait(self) -> bool:
        """Whether the run has been paused with work still to do, and so waits to be resumed."""
        return not (self.replicas or self._opened.definition.at_once == 0 or self._did_as_asked())

    def wait_for_resume(self) -> None:
        """Put the cluster back for the length of the pause."""
        self._sessions.restore()
        self._set_phase(ExperimentPhase.PAUSED, f"`kubetrial resume {self.record.name}` goes on")
        paused = time.monotonic()
        while self.record.generation == self._generation:
            self.stop.sleep(0.2)
        self._began += time.monotonic() - paused

    def conclude(self, study: Study) -> None:
        """Store the final phase and the recommendation."""
        if not (self.replicas or self._did_as_asked()):
            self._set_phase(ExperimentPhase.PAUSED, "Its replicas is 0.")
        elif self.plan.requested and self._opened.phase == ExperimentPhase.COMPLETED:
            self._set_phase(ExperimentPhase.COMPLETED, self._opened.message)
        elif self.plan.requested:
            more = f"`kubetrial resume {self.record.name}` goes on with the search"
            self._set_phase(ExperimentPhase.PAUSED, f"The requested trials have run; {more}.")
        else:
            phase, message, best = study.conclusion()
            obstacle, _ = study.obstacle(best) or ("", "")
            recommendation = best and best.model_dump(mode="json")
            self._set_phase(phase, message, recommendation=recommendation, obstacle=obstacle)

    def restore(self) -> None:
        """Stop every trial, and put the backends back. Only the first call does anything."""
        self.stop.set()
        if self._restored:
            return
        self._restored = True
        self.context.await_steps(_STEPS_END_TIMEOUT)
        if self.record.wanted == "free":
            return
        if self._sessions.entries():
            self.events.emit(PhaseChanged(ExperimentPhase.RESTORING, "putting everything back"))
        self._put_back()

    def result(self) -> Result:
        record, trials = self._experiments.get(self.record.id), self.context.trials.all()
        if self.plan.requested and record.phase == ExperimentPhase.COMPLETED:
            # The stored message is that of the earlier search.
            own = Findings(record, trials, None, len(self.plan.requested)).verdict
            record = record.but(message=own.summary)
        return Result(record, trials)

    def _put_back(self) -> None:
        try:
            self._sessions.restore()
        except Stopped:
            raise
        except KubetrialError as error:
            again = f"`kubetrial destroy {self.record.name}` tries again, and keeps the results"
            raise KubetrialError(f"{error}\n{again}") from error
        self._is_back = True

    def _restore_late_changes(self) -> None:
        """Restoring does not wait long for a step, and by now every trial's thread has ended."""
        if self._is_back and any(not entry.kept for entry in self._sessions.entries()):
            self._put_back()

    def _open_round(self, lock: RunLock, resumed: ExperimentRecord | None) -> ExperimentRecord:
        plan = self.plan
        if resumed is None:
            return self._experiments.add_round(lock, plan.identity, plan.experiment, plan.settings)
        rounds.redefine(plan.database, resumed, plan.request, plan.settings)
        self._experiments.want(resumed.id, "run")
        return self._experiments.get(resumed.id)

    def _did_as_asked(self) -> bool:
        given = self.context.trials.all()[-len(self.plan.requested) :]
        return bool(self.plan.requested) and all(trial.finished_at for trial in given)

    def _refresh(self) -> None:
        """Notice what other terminals have asked for."""
        if self._experiments.generation(self.record.id) != self.record.generation:
            self.context.record = self._experiments.get(self.record.id)
            if self.record.wanted in ("free", "destroy"):
                self.stop.set(f"stopped by `kubetrial {self.record.wanted}`")

    def _set_phase(self, phase: ExperimentPhase, message: str, **more: object) -> None:
        lock = self.context.lock
        self._experiments.report(lock, self.record.id, phase=phase, message=message, **more)
        self.events.emit(PhaseChanged(phase, message))

    def _report_ending(self, error: BaseException) -> None:
        failed = isinstance(error, Exception) and not isinstance(error, Stopped)
        with suppress(KubetrialError):  # the store may be the very thing that failed
            for trial in self.context.trials.all():
                if trial.finished_at is None:
                    self.context.save(interrupted(trial, restored=not self._sessions.entries()))
            phase = ExperimentPhase.FAILED if failed else ExperimentPhase.STOPPED
            self._set_phase(phase, redact(str(error)))

"""One run of an experiment: its claim on the store, its hold on its sites, and its end.

Creating a `Run` checks everything and changes nothing. Entering it begins the run, and leaving it
restores the sites whatever has happened, unless the user has asked to keep things as they are.
"""

from contextlib import ExitStack, suppress
from dataclasses import replace
from types import TracebackType
from typing import Self

from kubetrial.control.compatibility import refuse_if_invalidating
from kubetrial.control.events import PhaseChanged, Planned
from kubetrial.control.fleet import Fleet
from kubetrial.control.request import Request, find
from kubetrial.control.stage import Stage, current_stage
from kubetrial.control.stations import HOME, Station, Stations
from kubetrial.control.status import interrupted
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.metrics import check_sources
from kubetrial.placement import connect
from kubetrial.redaction import redact
from kubetrial.report import Result, observation_of
from kubetrial.search import Observation
from kubetrial.spec.scheduling import Scheduling
from kubetrial.store import (
    Claim,
    Database,
    ExperimentRecord,
    Experiments,
    TrialRecord,
    Trials,
    heartbeat,
    holder_of,
    refuse_if_claimed,
)
from kubetrial.waiting import Stop

_DEFAULT = Scheduling(name="default")


class Run(Stage):
    def __init__(self, request: Request, stop: Stop | None = None) -> None:
        super().__init__(stop)
        self.request, self.experiment = request, request.definition
        self.requested = request.trials()
        given, notes = request.scheduling()
        self.identity, site, settings = request.locate()
        self.settings, self.scheduling = settings.but(scheduler=given), given or _DEFAULT
        self.stations = Stations(self.identity, site, self.settings)
        self.fleet = Fleet(self.stations, self.scheduling, local=request.local)
        self.database = Database()
        if self.scheduling.forwarding and not self.database.shared:
            raise InputError(
                f"forwarded trials need a store that the workers can share, not {self.database}; "
                "set KUBETRIAL_STORE to a PostgreSQL URL, here and on every worker"
            )
        self._experiments = Experiments(self.database)
        live = holder_of(self.database, self.identity.subject) is not None
        self._previous = self._compatible_round(live=live)
        self.earlier = self._earlier_results()
        check_sources(self.experiment)
        plan = self.fleet.plan(self.experiment)
        self.plan = replace(plan, warnings=(*notes, *plan.warnings))
        self.backend = connect(self.scheduling)
        self._exit = ExitStack()
        self._restored = False

    def refuse_if_live(self) -> None:
        refuse_if_claimed(self.database, self.identity.subject, self.experiment.name)

    def saved_scheduler(self) -> str | None:
        """A name for the scheduler that a flow can be given, with no password in it."""
        given = self.settings.scheduler
        return self._experiments.save_scheduling(given) if given else None

    def hand_to_live_run(self) -> bool:
        """If the experiment is being run, have that run follow this request instead."""
        if self._previous is None or not holder_of(self.database, self.identity.subject):
            return False
        if self.request.confirm is None:
            self.settings = self.settings.but(confirm=self._previous.settings.confirm)
        following = self._previous.settings.scheduler
        if self.settings.scheduler not in (None, following):
            raise InputError(
                f"{self.identity.name} is running, and cannot change its scheduler meanwhile; "
                "stop it first, or drop --scheduler"
            )
        self.settings = self.settings.but(scheduler=following)
        self._redefine(self._previous)
        return True

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.claim = Claim(self.database, self.identity.subject, self.experiment.name)
            stack.callback(self.claim.release)
            self.record = self._open_round()
            self.trials = Trials(self.database, self.record.id)
            stack.enter_context(heartbeat(self.claim, self.stop, self.refresh))
            stack.callback(current_stage.reset, current_stage.set(self))
            self.emit(Planned(self.plan))
            stack.callback(self.stations.close)
            self.stations.enter(self.claim, self.stop, self.warn, self.read_block)
            for problem in self.stations.missed:
                self.warn(problem)
            if self._previous is None and self.stations.entries():
                self.stations.restore()  # an earlier round's trials would pass for this one's
            self._exit = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with self._exit:
            try:
                self.restore()
            finally:
                if error is not None:
                    self._report_ending(error)

    def restore(self) -> None:
        """Stop every trial, and put the site back. Only the first call does anything."""
        self.stop.set()
        if self._restored:
            return
        self._restored = True
        self.await_steps(25)
        if self.record.wanted == "free":
            return
        if self.stations.entries():
            self.emit(PhaseChanged("Restoring", "putting everything back"))
        try:
            self.stations.restore()
        except Stopped:
            raise
        except KubetrialError as error:
            again = f"`kubetrial destroy {self.record.name}` tries again, and keeps the results"
            raise KubetrialError(f"{error}\n{again}") from error

    def station(self, trial: TrialRecord) -> Station:
        """A context that is out of reach has left nothing that we could tear down."""
        return self.stations.entered.get(trial.context) or self.stations.entered[HOME]

    def set_phase(self, phase: str, message: str = "", **more: object) -> None:
        self._experiments.report(self.claim, self.record.id, phase=phase, message=message, **more)
        self.emit(PhaseChanged(phase, message))

    def result(self) -> Result:
        return Result(self._experiments.get(self.record.id), self.trials.all())

    def _compatible_round(self, *, live: bool = False) -> ExperimentRecord | None:
        """The round to carry on with. One that has no results yet is simply replaced by another."""
        previous = None if self.request.new else self._experiments.latest(self.identity)
        if previous is None:
            return None
        trials = Trials(self.database, previous.id).all()
        try:
            refuse_if_invalidating(previous.definition, self.experiment)
        except InputError:
            if live or any(trial.values for trial in trials):
                raise
            return None
        return previous

    def _earlier_results(self) -> list[Observation]:
        """What `warmStart` names: another experiment, or this one's previous round."""
        if not (name := self.experiment.spec.search.warm_start):
            return []
        if name == self.identity.name:
            rounds = self._experiments.matching(**self.identity._asdict())
            sources = [r for r in rounds if not self._previous or r.id != self._previous.id][-1:]
        else:
            nearby = self._experiments.latest(self.identity._replace(name=name))
            sources = [nearby or find(self.database, name)]
        trials = (trial for source in sources for trial in Trials(self.database, source.id).all())
        return [observation_of(trial) for trial in trials if trial.counts]

    def _redefine(self, record: ExperimentRecord) -> None:
        seed = record.settings.seed if self.request.seed is None else self.request.seed
        experiment, settings = self.experiment, self.settings.but(seed=seed)
        if self.requested:  # the search is later resumed on its own terms
            budget = self.request.budget or record.definition.spec.budget
            experiment = replace(self.request, budget=budget).definition
            settings = settings.but(
                confirm=record.settings.confirm, scheduler=record.settings.scheduler
            )
        self._experiments.redefine(record.id, experiment, settings)

    def _open_round(self) -> ExperimentRecord:
        self._previous = self._compatible_round()  # again, now that nobody else can change it
        if self._previous is None:
            return self._experiments.add_round(
                self.claim, self.identity, self.experiment, self.settings
            )
        self._redefine(self._previous)
        self._experiments.want(self._previous.id, "run")
        return self._experiments.get(self._previous.id)

    def refresh(self) -> None:
        """Notice what other terminals have asked for."""
        if self._experiments.generation(self.record.id) != self.record.generation:
            self.record = self._experiments.get(self.record.id)
            if self.record.wanted in ("free", "destroy"):
                self.stop.set(f"stopped by `kubetrial {self.record.wanted}`")

    def _report_ending(self, error: BaseException) -> None:
        failed = isinstance(error, Exception) and not isinstance(error, Stopped)
        with suppress(KubetrialError):  # the store may be the very thing that failed
            for trial in self.trials.all():
                if trial.finished_at is None:
                    self.save(interrupted(trial, restored=not self.stations.entries()))
            self.set_phase("Failed" if failed else "Stopped", redact(str(error)))

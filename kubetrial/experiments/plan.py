"""Checking a request against the store and the backend, before anything is changed."""

from dataclasses import replace

from kubetrial.errors import InputError
from kubetrial.experiments import rounds
from kubetrial.experiments.request import Request
from kubetrial.metrics import check_sources
from kubetrial.store import Database, Experiments, holder_of, refuse_if_locked
from kubetrial.trials.scheduling.queue import connect
from kubetrial.trials.scheduling.workers import WorkerRegistry
from kubetrial.trials.sessions import BackendSessions


class RunPlan:
    """A request that has passed every check, with its backends and workers. It changes nothing."""

    def __init__(self, request: Request) -> None:
        if request.experiment.spec.scope.canary:  # its patches would reach the live workload
            raise InputError(
                f"{request.experiment.name} is the record of a canary, and cannot be run or "
                "resumed; start another with `kubetrial canary`"
            )
        self.requested = request.trials()
        scheduling, notes = request.scheduling()
        self.identity, backend, settings = request.locate()
        self.settings = settings.but(scheduler=scheduling)
        self.sessions = BackendSessions(self.identity, backend, self.settings)
        self.workers = WorkerRegistry(self.sessions, scheduling, local=request.local)
        self.database = Database()
        if self.workers.scheduling.forwarding and not self.database.shared:
            raise InputError(
                f"forwarded trials need a store that the workers can share, not {self.database}; "
                "set KUBETRIAL_STORE to a PostgreSQL URL, here and on every worker"
            )
        live = holder_of(self.database, self.identity.subject) is not None
        self._resumed = rounds.to_resume(self.database, self.identity, request, live=live)
        self.request = request = rounds.with_earlier_budget(request, self._resumed)
        self.experiment = request.definition
        self.settings = self.settings.but(file_budget=request.budget and request.experiment.budget)
        self.warm_start = rounds.warm_start(self.database, self.identity, request, self._resumed)
        check_sources(self.experiment)
        changes = self.workers.plan(self.experiment)
        self.changes = replace(changes, warnings=(*notes, *changes.warnings))
        """What the run would create and patch."""
        self.queue = connect(self.workers.scheduling)
        self._rounds_before, self._used = self._rounds(), False

    def for_next_run(self) -> "RunPlan":
        """This plan or, as its backends serve only one run, a new one with which to resume."""
        if not self._used:
            self._used = True
            return self
        still_new = self.request.new and self._rounds() == self._rounds_before
        return RunPlan(replace(self.request, new=still_new))

    def refuse_if_live(self) -> None:
        self.database.refuse_if_read_only()
        refuse_if_locked(self.database, self.identity.subject, self.experiment.name)

    def saved_scheduler(self) -> str | None:
        """A name for the scheduler that a flow can be given, with no password in it."""
        given = self.settings.scheduler
        return Experiments(self.database).save_scheduling(given) if given else None

    def hand_to_live_run(self) -> bool:
        """If the experiment is being run, have that run follow this request instead."""
        if self._resumed is None or not holder_of(self.database, self.identity.subject):
            return False
        current = self._resumed.settings
        if self.settings.scheduler not in (None, current.scheduler):
            raise InputError(
                f"{self.identity.name} is running, and cannot change its scheduler meanwhile; "
                "stop it first, or drop --scheduler"
            )
        confirm = current.confirm if self.request.confirm is None else self.request.confirm
        settings = self.settings.but(confirm=confirm, scheduler=current.scheduler)
        rounds.redefine(self.database, self._resumed, self.request, settings)
        return True

    def _rounds(self) -> int:
        return len(Experiments(self.database).matching(**self.identity._asdict()))

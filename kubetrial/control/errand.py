"""One attempt at a forwarded trial, on the worker that has picked it up."""

import time
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Self

from kubetrial.control.events import Event, TrialChanged, TrialWaiting
from kubetrial.control.leash import Leash, current_leash
from kubetrial.control.stage import Stage, current_stage
from kubetrial.control.stations import Station, cluster_site
from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.redaction import opened, redact
from kubetrial.site import Tenancy, WorkerSite
from kubetrial.store import (
    LOCAL,
    Database,
    Deputy,
    Experiments,
    Journal,
    TrialRecord,
    Trials,
    heartbeat,
)


class Errand(Stage):
    claim: Deputy

    def __init__(self, warrant: str) -> None:
        super().__init__()
        self._warrant, self._exit = warrant, ExitStack()
        self.sinks.append(self._tell_the_run)

    def __enter__(self) -> Self:
        database = Database()
        self.claim = Deputy(database, self._warrant)
        with ExitStack() as stack:
            stack.push(self._sign_off)
            terms = self.claim.terms
            self.record = Experiments(database).get(terms.experiment_id)
            self.trials, self.number = Trials(database, self.record.id), terms.number
            self._leash = Leash(self.stop, alone=terms.alone)
            self._beat, self._heard = self.claim.principal_beat(), time.monotonic()
            stack.enter_context(heartbeat(self.claim, self.stop, self._check_on_the_run))
            stack.callback(current_stage.reset, current_stage.set(self))
            stack.callback(current_leash.reset, current_leash.set(self._leash))
            self._visit(stack, Journal(self.claim, terms.journal_part, shared=True))
            self._exit = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._exit.__exit__(kind, error, _)

    def station(self, trial: TrialRecord) -> Station:
        return self._station

    def _visit(self, stack: ExitStack, journal: Journal) -> None:
        trial, experiment = self.trials.get(self.number), self.record.definition
        for secret in (obj for obj in experiment.resources if obj["kind"] == "Secret"):
            opened(secret)
        site = self._site(trial.context or self.record.settings.context)
        self._station = Station(site, journal)
        stack.callback(site.leave)
        tenancy = Tenancy(self.claim, journal, self.stop, self.warn, self.read_block)
        site.visit(tenancy, experiment, trial.namespace, self.number)

    def _site(self, context: str | None) -> WorkerSite:
        """With no such context, the worker's own cluster: visiting checks that it is the one."""
        record = self.record
        if record.cluster == LOCAL:
            from kubetrial.local import LocalSite  # each site is slow to import

            return LocalSite()
        with suppress(InputError):
            return cluster_site(record.identity, record.settings, context)
        return cluster_site(record.identity, record.settings, None)

    def _tell_the_run(self, event: Event) -> None:
        if isinstance(event, TrialWaiting | TrialChanged):
            self.claim.doing = event.what if isinstance(event, TrialWaiting) else ""

    def _check_on_the_run(self) -> None:
        if (beat := self.claim.principal_beat()) != self._beat:
            self._beat, self._heard = beat, time.monotonic()
        scheduling = self.record.settings.scheduler
        assert scheduling, "only a scheduler forwards trials"
        if time.monotonic() - self._heard > (limit := scheduling.simple.client_action_timeout_s):
            problem = f"the experiment's run has been silent for {limit} s"
            self._leash.pull(InfrastructureFault("DeadlineExceeded", problem))

    def _sign_off(self, kind: object, error: BaseException | None, _: object) -> None:
        if problem := self.error or error:
            self.claim.doing = redact(str(problem) or type(problem).__name__)
        self.claim.release()

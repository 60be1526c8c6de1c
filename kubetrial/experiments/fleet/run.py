"""The steps of one fleet run: scan, pick, and tune each workload as `tune` alone would.

The run stores what it picked, and each workload's outcome as soon as it is known. A run that was
cut short is thus resumed with the same workloads, although a new scan might rank them otherwise.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.experiments.fleet.report import FleetReport
from kubetrial.experiments.fleet.request import FleetRequest
from kubetrial.experiments.request import RunOptions
from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
from kubetrial.files.scheduler import SchedulerFile, read_schedulers
from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.redaction import redact
from kubetrial.spec.objects import Ref
from kubetrial.store import (
    Busy,
    Database,
    ExperimentPhase,
    RunLock,
    heartbeat,
    holder_of,
    now,
)
from kubetrial.store.fleets import FleetMember, FleetRecord, Fleets
from kubetrial.waiting import Stop
from kubetrial.workloads.scan.ranking import RankedWorkload
from kubetrial.workloads.scan.run import Scan, scan_cluster

log = logging.getLogger(__name__)

Runner = Callable[[Tuning], object]
"""Takes one workload to its verdict."""


class FleetRun:
    """One run over many workloads. Entering it takes the lock on its selection."""

    def __init__(self, request: FleetRequest, stop: Stop, say: Callable[[str], None]) -> None:
        self.request, self._say, self._outer = request, say, stop
        self.stop = stop.child()
        """Stops the experiments. The end of the time budget sets it too."""
        self._config, self._database = Kubeconfig.load(request.run.context), Database()
        self._run_options, scheduler = request.run, request.run.scheduler
        if scheduler is not None and not isinstance(scheduler, SchedulerFile):
            self._run_options = replace(request.run, scheduler=read_schedulers(scheduler))
        selection = request.selection(self._config.namespace)
        self.record = FleetRecord(
            cluster=self._config.server, selection=selection, started_at=now()
        )
        self.summaries: dict[Ref, str] = {}
        """For each workload that was picked, sentences on its load, bounds and sandbox."""
        self._saving = threading.Lock()

    def __enter__(self) -> Self:
        name, subject = f"the fleet of `{self.record.selection}`", self.record.subject
        if holder := holder_of(self._database, subject):
            raise Busy(f"{name} is already being run by {holder}; wait for that, or stop it")
        with ExitStack() as stack:
            self._lock = RunLock(self._database, subject, name)
            stack.callback(self._lock.release)
            stack.enter_context(heartbeat(self._lock, self._outer))
            self._api = stack.enter_context(connected(self._config))
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def scan(self) -> Scan:
        found = scan_cluster(self._api, self.request.scan_options)
        if not found.rows:
            raise InputError(f"there is no workload for `{self.record.selection}`; widen that")
        for line in (found.headline, found.basis, *found.warnings):
            self._say(line)
        return found

    def pick(self, found: Scan) -> list[FleetMember]:
        """The workloads to tune, in the order to start them. One left out takes no place."""
        stored = (r for r in Fleets(self._database).all() if r.subject == self.record.subject)
        earlier = () if self.request.run.new else next(stored, self.record).members
        if any(member.state == "unfinished" for member in earlier):
            self._say("Resuming the last run, with the same workloads.")
            members = [self._checked(member) for member in earlier]
            turn = {m.ref: m.state != "unfinished" for m in earlier}
        else:
            members, turn = list(self._best(found)), {}
        self.record = self.record.but(members=tuple(members))
        picked = [member for member in members if member.state == "unfinished"]
        return sorted(picked, key=lambda member: turn.get(member.ref, False))

    def begin(self) -> None:
        """Store what was picked, and start the time budget."""
        Fleets(self._database).save(self._lock, self.record)
        if seconds := self.request.seconds:
            why = f"the time budget of {self.request.time_budget} ran out"
            timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self.stop.set, (why,))
            timer.daemon = True
            timer.start()
            self._exit.callback(timer.cancel)

    def tune(self, member: FleetMember, run: Runner) -> None:
        """Bring one workload's result up to date. Whatever goes wrong becomes its outcome."""
        try:
            self.stop.check()
            member = self._tuned(member, run)
        except Stopped as why:
            state = "unfinished" if self.stop.is_set() else "skipped"
            member = member.but(state=state, message=str(why))
        except Exception as error:
            log.debug("%s failed", member.ref, exc_info=True)
            known = isinstance(error, KubetrialError)
            member = member.but(
                state="failed", message=redact(str(error) if known else repr(error))
            )
        self._say(": ".join(filter(None, (f"{member.ref} is {member.state}", member.message))))
        with self._saving:
            members = (member if m.ref == member.ref else m for m in self.record.members)
            self.record = self.record.but(members=tuple(members))
            Fleets(self._database).save(self._lock, self.record)

    def report(self) -> FleetReport:
        return FleetReport.of(self._database, self.record)

    def _best(self, found: Scan) -> Iterator[FleetMember]:
        names: set[tuple[str, str]] = set()
        for row in found.rows:
            if len(names) == self.request.top:
                return
            member = self._candidate(row, names)
            if member.state == "unfinished":
                names.add((row.ref.namespace, row.ref.name))
            yield member

    def _candidate(self, row: RankedWorkload, taken: set[tuple[str, str]]) -> FleetMember:
        member = FleetMember(ref=row.ref, estimated_saving=row.estimated_saving)
        reason = row.reason
        if (row.ref.namespace, row.ref.name) in taken:
            reason = "another workload here has its name, and so would its experiment"
        return member.but(state="skipped", message=reason) if reason else self._checked(member)

    def _checked(self, member: FleetMember) -> FleetMember:
        """The member as yet to be tuned, or as skipped if no experiment can be drafted for it."""
        if member.state == "skipped":
            return member
        self._outer.check()
        try:
            tuning = self._tuning(member, self._run_options)
            drafted = tuning.outline
        except KubetrialError as error:
            return member.but(state="skipped", message=redact(str(error)), experiment_id=None)
        self.summaries[member.ref] = " ".join([drafted.summary, *tuning.sandbox.description()])
        return member.but(
            state="unfinished", message="", experiment_id=None, warnings=tuple(drafted.warnings)
        )

    def _tuned(self, member: FleetMember, run: Runner) -> FleetMember:
        tuning = self._tuning(member, self._run_options)  # again, as its turn may come hours later
        last = tuning.last_round()
        if last and last.wanted == "pause":
            return member.but(state="skipped", message=f"`kubetrial pause {last.name}` holds it")
        if last and last.phase == ExperimentPhase.FAILED:
            tuning = self._tuning(member, replace(self._run_options, new=True))
        run(tuning)

        record = tuning.last_round()
        assert record, "a run stores its round"
        if record.phase != ExperimentPhase.COMPLETED:
            why = f"{record.message} See `kubetrial trials {record.name} -n {record.namespace}`."
            return member.but(state="failed", message=why, experiment_id=record.id)
        return member.but(state="unchanged" if record == last else "tuned", experiment_id=record.id)

    def _tuning(self, member: FleetMember, run: RunOptions) -> Tuning:
        ref = member.ref
        request = TuningRequest(
            workload=f"{ref.kind.lower()}/{ref.name}",
            namespace=ref.namespace,
            history=self.request.history,
            run=run,
        )
        tuning = Tuning(request)
        tuning.given_options = self.request.options_for(tuning.workload)
        return tuning

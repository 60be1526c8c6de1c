"""A stored hosting deployment, as the verbs manage it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.control.hosting.custody import (
    Custody,
    Report,
    api_of,
    claimed,
    goal_of,
    refuse_if_lent,
)
from kubetrial.control.hosting.run import HostingRun
from kubetrial.control.managed import Inspection, Item
from kubetrial.errors import InputError, KubetrialError
from kubetrial.hosting.reconciler import reconciling
from kubetrial.hosting.target import Part
from kubetrial.reader.hosting import KIND
from kubetrial.site import Plan
from kubetrial.store import Claim, Database, HostingRecord, Hostings, Wanted, holder_of
from kubetrial.waiting import Stop

_HANDOVER_PATIENCE = 120


class ManagedHosting:
    def __init__(self, database: Database, record: HostingRecord) -> None:
        self._database, self._hostings = database, Hostings(database)
        self.record = record

    def enforcement(self) -> HostingRun:
        return HostingRun(self._database, self._refresh())

    def inspect(self, *, items: bool = True) -> Inspection:
        record, holder = self._refresh(), holder_of(self._database, self.record.subject)
        phase, message = record.phase, record.message
        if record.experiment and holder:
            phase, message = "UnderExperiment", f"experiment {record.experiment} is using it"
        elif record.wanted == "pause":
            phase = "Paused"
        elif not holder and (record.experiment or phase in ("Created", "Reconciling", "Deleting")):
            verb = "destroy" if record.wanted == "destroy" else "resume"
            phase, message = "Stopped", f"its run died; `kubetrial {verb} {record.name}` goes on"
        try:
            parts = self._parts() if items and record.phase != "Destroyed" else []
        except KubetrialError as error:
            parts, message = [], f"{message} (cannot look at it now: {error})"
        labels = {"item": "resource", "namespace": record.namespace, "target": record.target}
        return Inspection(
            KIND,
            record.name,
            record.namespace,
            record.cluster,
            phase,
            message,
            str(holder) if holder else None,
            tuple(
                Item(f"{p.kind} {p.name}", p.kind, p.name, p.state, labels, p.facts) for p in parts
            ),
        )

    def pause(self) -> None:
        self._refuse_if_destroyed()
        self._hostings.want(self.record.identity, "pause")

    def resume(self) -> bool:
        self._refuse_if_destroyed()
        self._hostings.want(self.record.identity, "run")
        return not holder_of(self._database, self.record.subject)

    def free(self, warn: Report) -> None:
        self._refuse_if_destroyed()
        with self._taken_over("free", Stop()) as claim:
            self._hostings.change(claim, self.record, phase="Freed", experiment="")

    def plan_destroy(self) -> Plan:
        record = self._refresh()
        goal = goal_of(record, record.desired, deleting=True)
        with reconciling(api_of(record), goal, record.target) as reconciler:
            return Plan(str(record.identity), tuple(reconciler.observe()))

    def destroy(self, warn: Report, *, purge: bool) -> None:
        stop = Stop()
        api = api_of(self.record).but(stop=stop)
        with self._taken_over("destroy", stop) as claim:
            custody = Custody(claim, self._refresh(), api, lambda what: None)
            custody.change(experiment="")
            custody.destroy()
            if purge:
                self._hostings.delete(claim, self.record.identity)

    def restore(self, experiment: str | None = None) -> bool:
        """Undo what that experiment, or any, has left by dying. False if there is nothing."""

        def is_due() -> bool:
            return bool(left := self._refresh().experiment) and experiment in (None, left)

        if not is_due() or holder_of(self._database, self.record.subject):
            return False
        with claimed(self._database, self.record, stop := Stop(), _HANDOVER_PATIENCE) as claim:
            if is_due():
                api = api_of(self.record).but(stop=stop)
                Custody(claim, self.record, api, lambda what: None).restore()
        return True

    @contextmanager
    def _taken_over(self, wanted: Wanted, stop: Stop) -> Iterator[Claim]:
        """Have a live pass stop, and then act in its place."""
        refuse_if_lent(self._database, self.record)
        self._hostings.want(self.record.identity, wanted)
        with claimed(self._database, self.record, stop, _HANDOVER_PATIENCE) as claim:
            yield claim

    def _parts(self) -> list[Part]:
        record = self.record
        goal = goal_of(record, (record.failure and record.serving) or record.desired)
        with reconciling(api_of(record), goal, record.target) as reconciler:
            reconciler.observe()
            return reconciler.parts()

    def _refuse_if_destroyed(self) -> None:
        if self._refresh().wanted == "destroy":
            raise InputError(f"{self.record.name} was destroyed; `kubetrial apply` brings it back")

    def _refresh(self) -> HostingRecord:
        self.record = self._hostings.get(self.record.identity) or self.record
        return self.record

"""What `status`, `pause`, `resume`, `free` and `destroy` do to a hosting deployment."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.operations.managed import Inspection, Item
from kubetrial.files.hosting import KIND
from kubetrial.hosting.controller import (
    HostingController,
    Reporter,
    api_of,
    desired_state,
    locked,
    refuse_if_under_experiment,
)
from kubetrial.hosting.reconciler import reconciling
from kubetrial.hosting.run import HostingRun
from kubetrial.hosting.targets.interface import HostedResource
from kubetrial.store import (
    Database,
    HostingPhase,
    HostingRecord,
    Hostings,
    RunLock,
    Wanted,
    holder_of,
)
from kubetrial.trials.backend import Plan
from kubetrial.waiting import Stop

_LOCK_TIMEOUT = 120


class ManagedHosting:
    """Lets `status`, `pause`, `resume`, `free` and `destroy` act on a hosting deployment."""

    def __init__(self, database: Database, record: HostingRecord) -> None:
        self._database, self._hostings = database, Hostings(database)
        self.record = record

    def enforcement(self) -> HostingRun:
        return HostingRun(self._database, self._refresh())

    def inspect(self, *, items: bool = True) -> Inspection:
        record, holder = self._refresh(), holder_of(self._database, self.record.subject)
        phase, message = record.phase, record.message
        if record.experiment and holder:
            phase, message = (
                HostingPhase.UNDER_EXPERIMENT,
                f"experiment {record.experiment} is using it",
            )
        elif record.wanted == "pause":
            phase = HostingPhase.PAUSED
        elif not holder and (
            record.experiment
            or phase in (HostingPhase.CREATED, HostingPhase.RECONCILING, HostingPhase.DELETING)
        ):
            verb = "destroy" if record.wanted == "destroy" else "resume"
            phase, message = (
                HostingPhase.STOPPED,
                f"its run died; `kubetrial {verb} {record.name}` goes on",
            )
        try:
            parts = self._parts() if items and record.phase != HostingPhase.DESTROYED else []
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

    def free(self, warn: Reporter) -> None:
        self._refuse_if_destroyed()
        with self._taken_over("free", Stop()) as lock:
            self._hostings.change(lock, self.record, phase=HostingPhase.FREED, experiment="")

    def plan_destroy(self) -> Plan:
        record = self._refresh()
        desired = desired_state(record, record.desired, deleting=True)
        with reconciling(api_of(record), desired, record.target) as reconciler:
            return Plan(str(record.identity), tuple(reconciler.preview()))

    def destroy(self, warn: Reporter, *, purge: bool) -> None:
        self.plan_destroy()  # which refuses another account's credentials before anything is stored
        stop = Stop()
        api = api_of(self.record).but(stop=stop)
        with self._taken_over("destroy", stop) as lock:
            controller = HostingController(lock, self._refresh(), api, lambda what: None)
            controller.change(experiment="")
            controller.destroy()
            if purge:
                self._hostings.delete(lock, self.record.identity)

    @contextmanager
    def _taken_over(self, wanted: Wanted, stop: Stop) -> Iterator[RunLock]:
        """Ask a live pass to stop, and then take its lock."""
        refuse_if_under_experiment(self._database, self.record)
        self._hostings.want(self.record.identity, wanted)
        with locked(self._database, self.record, stop, _LOCK_TIMEOUT) as lock:
            yield lock

    def _parts(self) -> list[HostedResource]:
        record = self.record
        desired = desired_state(record, (record.failure and record.serving) or record.desired)
        with reconciling(api_of(record), desired, record.target) as reconciler:
            reconciler.observe()
            return reconciler.parts()

    def _refuse_if_destroyed(self) -> None:
        if self._refresh().wanted == "destroy":
            raise InputError(f"{self.record.name} was destroyed; `kubetrial apply` brings it back")

    def _refresh(self) -> HostingRecord:
        self.record = self._hostings.get(self.record.identity) or self.record
        return self.record

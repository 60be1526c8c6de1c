"""The right to change one hosting deployment, and the memory that outlasts a pass.

An apply, a schedule, a destroy and an experiment all take the same claim, so that only one of them
acts at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kubetrial.errors import Fault, InfrastructureFault, InputError, KubetrialError, Stopped
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.reconciler import Reconciler, RollOut, reconciling
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.connection import CONNECT_TIMEOUT
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.objects import Object
from kubetrial.reader.hosting import HostingDeployment
from kubetrial.reasons import Reason
from kubetrial.redaction import redact
from kubetrial.store import (
    Busy,
    Database,
    HostingPhase,
    HostingRecord,
    Hostings,
    RunLock,
    heartbeat,
    holder_of,
)
from kubetrial.waiting import Stop, backoff

Report = Callable[[str], None]

_NOT_THE_SPECS_FAULT = (Reason.API_UNAVAILABLE, Reason.ENDPOINT_BUSY)


def connect(kubeconfig: Kubeconfig) -> Api:
    """A cluster that is down before we start is reported, not waited for."""
    api = Api.connect(kubeconfig)
    try:
        api.but(timeout=CONNECT_TIMEOUT).clock()
    except InfrastructureFault as fault:
        raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
    return api


def api_of(record: HostingRecord) -> Api:
    kubeconfig = Kubeconfig.load(record.context)
    if kubeconfig.server != record.cluster:
        raise InputError(
            f"{record.name} is on {record.cluster}, but {kubeconfig} is another cluster; "
            "set KUBECONFIG to the file that it was applied with"
        )
    return connect(kubeconfig)


def desired_state(
    record: HostingRecord, document: Object, *, deleting: bool = False
) -> DesiredState:
    deployment = HostingDeployment.model_validate(document)
    return DesiredState(deployment, record.namespace, record.uid, record.traces, deleting)


@dataclass
class HostingController:
    lock: RunLock
    record: HostingRecord
    api: Api
    report: Report
    roll_out: RollOut = Reconciler.roll_out
    delete_unused: bool = True

    def change(self, **changes: Any) -> None:
        self.record = Hostings(self.lock.database).change(self.lock, self.record, **changes)

    def reconciler(self, desired: DesiredState) -> AbstractContextManager[Reconciler]:
        target = self.record.target
        return reconciling(self.api, desired, target, self.report, delete_unused=self.delete_unused)

    def reconcile(self, document: Object, served: Report = lambda address: None) -> dict[str, str]:
        """Make this spec the live one. `served` gets the address once it has the traffic."""
        desired = desired_state(self.record, document)
        if desired.trace not in self.record.traces:
            self.change(traces=(*self.record.traces, desired.trace))
        with self.reconciler(desired) as reconciler:
            names = self.roll_out(reconciler, served)
        if self.delete_unused:
            self.change(traces=(desired.trace,))
        return names

    def enforce(self) -> dict[str, str]:
        """Roll out the desired spec or, if that is known to fail, keep the last good one up."""
        with self._in_phase(HostingPhase.RECONCILING):
            if not self.record.failure:
                try:
                    return self.reconcile(self.record.desired, self._promote)
                except Fault as fault:
                    repair = self.record.desired == self.record.serving
                    if repair or fault.reason in _NOT_THE_SPECS_FAULT:
                        raise
                    self.change(failure=_explained(fault))
            raise KubetrialError(self._fall_back())

    def restore(self) -> None:
        """Put back what served before an experiment."""
        assert self.record.serving, "only a deployment that serves is tuned"
        with self._in_phase(HostingPhase.RECONCILING):
            self.reconcile(self.record.serving, self._in_service)

    def destroy(self) -> None:
        desired = desired_state(self.record, self.record.desired, deleting=True)
        with self._in_phase(HostingPhase.DELETING), self.reconciler(desired) as reconciler:
            reconciler.observe()
            reconciler.prune()
        self.change(
            phase=HostingPhase.DESTROYED, serving=None, previous=None, failure="", traces=()
        )

    def _promote(self, address: str) -> None:
        if self.record.desired != self.record.serving:
            self.change(previous=self.record.serving, serving=self.record.desired)
        self._in_service(address)

    def _in_service(self, address: str) -> None:
        self.change(phase=HostingPhase.IN_SERVICE, message=address, experiment="")

    def _fall_back(self) -> str:
        """Returns a line that sums up the failure, and below it the model's last output."""
        standing = "Nothing has served yet"
        if self.record.serving:
            standing = "The last good version is serving"
            try:
                self.reconcile(self.record.serving)
            except Fault as fault:
                standing = f"The last good version is in trouble too: {fault}"
        cause, _, output = self.record.failure.partition("\n")
        summary = (
            f"{self.record.name} did not roll out: {cause.rstrip('.')}. {standing}. "
            "This spec is not tried again until you change it, or apply it with --retry."
        )
        return f"{summary}\nLast output:\n{output}" if output else summary

    @contextmanager
    def _in_phase(self, phase: HostingPhase) -> Iterator[None]:
        self.change(phase=phase, message="")
        try:
            yield
        except KubetrialError as error:
            with suppress(KubetrialError):  # the store may be the very thing that failed
                ending = HostingPhase.STOPPED if isinstance(error, Stopped) else HostingPhase.FAILED
                self.change(phase=ending, message=redact(str(error)).partition("\n")[0])
            raise


@contextmanager
def locked(
    database: Database, record: HostingRecord, stop: Stop, timeout: float
) -> Iterator[RunLock]:
    """Hold the deployment's claim, waiting that long for a pass under way, but for no experiment.

    `stop` is set if someone else asks to free or destroy the deployment meanwhile.
    """
    hostings, lock = Hostings(database), _take(database, record, stop, timeout)
    asked = hostings.wanted(record.identity)

    def follow() -> None:
        nonlocal asked
        if asked != (asked := hostings.wanted(record.identity)) and asked in ("free", "destroy"):
            stop.set(f"stopped by `kubetrial {asked}`")

    try:
        with heartbeat(lock, stop, follow):
            yield lock
    finally:
        lock.release()


def refuse_if_under_experiment(database: Database, record: HostingRecord) -> None:
    stored = Hostings(database).get(record.identity)
    if stored and stored.experiment and holder_of(database, record.subject):
        raise Busy(
            f"{record.name} is under experiment {stored.experiment}; wait for that, or stop it"
        )


def _take(database: Database, record: HostingRecord, stop: Stop, timeout: float) -> RunLock:
    for _ in backoff(stop, timeout, longest=0.5):
        refuse_if_under_experiment(database, record)
        with suppress(Busy):
            return RunLock(database, record.subject, record.name)
    holder = holder_of(database, record.subject) or "another run"
    raise Busy(f"{record.name} is being reconciled by {holder}; wait for that, or stop it")


def _explained(fault: Fault) -> str:
    return redact(f"{' '.join(str(fault).split())}\n{fault.logs}".strip())

"""Changes one hosting deployment under its lock, and stores what later passes need to know.

An apply, a schedule, a destroy and an experiment all take the same lock, so that only one of them
acts at a time.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from kubetrial.errors import Fault, InfrastructureFault, InputError, KubetrialError, Stopped
from kubetrial.files.hosting import HostingDeployment
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.reconciler import Reconciler, RollOut, reconciling
from kubetrial.kube.client.api import CONNECT_TIMEOUT, Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object
from kubetrial.spec.reasons import Reason
from kubetrial.store import (
    Busy,
    Database,
    HostingLocation,
    HostingPhase,
    HostingRecord,
    Hostings,
    RunLock,
    heartbeat,
    holder_of,
)
from kubetrial.waiting import Stop, backoff

Reporter = Callable[[str], None]

log = logging.getLogger(__name__)

_SHORTAGES = (
    Reason.CLUSTER_FULL,
    Reason.INSUFFICIENT_CAPACITY,
    Reason.NOT_SCHEDULED,
    Reason.QUOTA_EXCEEDED,
)
# A trial retries these. Here they are caused by a wrong image, Secret or account in the file.
_WRONG_REFERENCES = (
    Reason.IMAGE_PULL_FAILED,
    Reason.POD_NOT_CREATED,
    Reason.POD_NOT_STARTED,
    "CreateContainer",
)


def connect(kubeconfig: Kubeconfig) -> Api:
    """Connect to the cluster. If it is down, say so at once rather than wait for it."""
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
    serving = HostingDeployment.model_validate(record.serving) if record.serving else None
    return DesiredState(deployment, record.namespace, record.uid, record.traces, deleting, serving)


@dataclass
class HostingController:
    """Runs passes over a deployment whose lock is held, and records how each one ended."""

    lock: RunLock
    record: HostingRecord
    api: Api
    report: Reporter
    roll_out: RollOut = Reconciler.roll_out
    delete_unused: bool = True
    adopt: bool = False
    delete_old_endpoints: bool = False

    def change(self, **changes: Any) -> None:
        self.record = Hostings(self.lock.database).change(self.lock, self.record, **changes)

    def reconciler(self, desired: DesiredState) -> AbstractContextManager[Reconciler]:
        target = self.record.target
        return reconciling(self.api, desired, target, self.report, delete_unused=self.delete_unused)

    def reconcile(
        self, document: Object, served: Reporter = lambda address: None
    ) -> dict[str, str]:
        """Make this spec the live one. `served` gets the address once it has the traffic."""
        desired = desired_state(self.record, document)
        if document == self.record.desired:
            desired = replace(
                desired, adopt=self.adopt, delete_old_endpoints=self.delete_old_endpoints
            )
        for location in desired.kept_endpoints:  # before another spec is the one that serves
            self._remember(location)
        with self.reconciler(desired) as reconciler:
            reconciler.remember = self._remember
            names = self.roll_out(reconciler, served)
            if self.delete_unused:
                self.change(traces=(*desired.kept_endpoints, reconciler.target.location))
        return names

    def enforce(self) -> dict[str, str]:
        """Roll out the desired spec or, if that is known to fail, keep the last good one up."""
        with self._in_phase(HostingPhase.RECONCILING):
            if not self.record.failure:
                try:
                    return self.reconcile(self.record.desired, self._promote)
                except Fault as fault:
                    self._record_failure(fault)
            cause, _, output = self.record.failure.partition("\n")
            summary = (
                f"{self.record.name} did not roll out: {cause.rstrip('.')}. {self._fall_back()}. "
                "This spec is not tried again until you change it, or apply it with --retry."
            )
            raise KubetrialError(f"{summary}\nLast output:\n{output}" if output else summary)

    def restore(self) -> None:
        """Put back what served before an experiment."""
        assert self.record.serving, "only a deployment that serves is tuned"
        with self._in_phase(HostingPhase.RECONCILING):
            self.reconcile(self.record.serving, self._in_service)

    def destroy(self) -> None:
        desired = desired_state(self.record, self.record.desired, deleting=True)
        with self._in_phase(HostingPhase.DELETING), self.reconciler(desired) as reconciler:
            reconciler.preview()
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

    def _remember(self, location: HostingLocation) -> None:
        if location not in self.record.traces:
            self.change(traces=(*self.record.traces, location))

    def _record_failure(self, fault: Fault) -> None:
        """Record that the desired spec has failed, or raise if the next pass should try again."""
        if self.record.desired == self.record.serving:
            log.debug("%s while repairing a spec that has served", fault.reason)
            raise fault
        if fault.reason in _SHORTAGES:
            message = (
                f"{fault.message.rstrip('.')}. {self._fall_back()}. This is no fault of the spec, "
                "so the next run tries again."
            )
            raise InfrastructureFault(fault.reason, message) from fault
        if isinstance(fault, InfrastructureFault) and not fault.reason.startswith(
            _WRONG_REFERENCES
        ):
            log.debug("%s is not caused by the spec", fault.reason)
            raise fault
        self.change(failure=_explained(fault))

    def _fall_back(self) -> str:
        """Repair the spec that served, and say how that went."""
        if not self.record.serving:
            return "Nothing has served from this file yet"
        try:
            self.reconcile(self.record.serving)
        except Fault as fault:
            return f"The last good version is in trouble too: {fault}"
        return "The last good version is serving"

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
    """Hold the deployment's lock. Waits up to `timeout` for another pass, never for an experiment.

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

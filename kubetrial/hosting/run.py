"""One run of the reconciler on a stored deployment, with or without a new desired spec."""

from dataclasses import dataclass, field, replace
from typing import Self, get_args

from kubetrial.errors import InputError
from kubetrial.files.hosting import HostingFile
from kubetrial.hosting.controller import (
    HostingController,
    Reporter,
    api_of,
    connect,
    desired_state,
    locked,
)
from kubetrial.hosting.desired import digest
from kubetrial.hosting.reconciler import Reconciler, RollOut, reconciling
from kubetrial.hosting.targets.interface import TargetName
from kubetrial.hosting.targets.support import check_support
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError
from kubetrial.spec.objects import Ref
from kubetrial.store import Busy, Database, HostingPhase, HostingRecord, Hostings, Identity, RunLock
from kubetrial.trials.backend import Plan
from kubetrial.waiting import Stop

_LOCK_TIMEOUT = 30  # enough for a scheduled pass that finds nothing to do


@dataclass
class HostingRun:
    """An apply, a rollback or a scheduled pass, that has been checked and can be started.

    Creating one changes nothing. `replaces` is set if it brings a new desired spec. Otherwise it
    enforces the stored one, as a schedule does.
    """

    database: Database
    record: HostingRecord
    replaces: bool = False
    retry: bool = False
    delete_unused: bool = True
    adopt: bool = False
    delete_old_endpoints: bool = False
    changes: Plan | None = None
    stop: Stop = field(default_factory=Stop)
    listeners: list[Reporter] = field(default_factory=list)

    @classmethod
    def of_file(
        cls,
        file: HostingFile,
        *,
        target: TargetName | None = None,
        retry: bool = False,
        delete_unused: bool = True,
        adopt: bool = False,
        delete_old_endpoints: bool = False,
        namespace: str | None = None,
        context: str | None = None,
    ) -> Self:
        """Check the file against its target and against what is there, and plan its rollout."""
        deployment, database = file.deployment, Database()
        declared = deployment.metadata.namespace
        if namespace and declared and namespace != declared:
            raise InputError(
                f"the file puts {deployment.name} in namespace {declared}, not {namespace}; "
                "drop -n, or metadata.namespace"
            )
        config = Kubeconfig.load(context)
        identity = Identity(
            config.server, namespace or declared or config.namespace, deployment.name
        )
        stored = Hostings(database).get(identity)
        target = _target(deployment.name, target, stored)
        warnings = file.judge(check_support(deployment, target))
        api = connect(config)
        record = HostingRecord(
            **identity._asdict(),
            uid=_uid(api, identity),
            target=target,
            context=None if config.in_cluster else config.context,
            desired=deployment.to_object(),
        )
        run = cls(database, record, True, retry, delete_unused, adopt, delete_old_endpoints)
        run.record = run._replacing(stored)
        run.changes = run._planned(api, warnings)
        return run

    @classmethod
    def to_roll_back(cls, database: Database, record: HostingRecord) -> Self:
        """Back to the spec that serves if another has failed, and otherwise to the one before."""
        earlier = record.previous if record.desired == record.serving else record.serving
        if earlier is None:
            raise InputError(f"{record.name} has no earlier spec to go back to; apply a file")
        run = cls(database, record.but(desired=earlier, failure=""), replaces=True)
        run.changes = run._planned(api_of(record), ())
        return run

    def go(self, roll_out: RollOut = Reconciler.roll_out) -> dict[str, str]:
        """Returns each model's backing name, or nothing if the deployment is busy or paused."""
        try:
            timeout = _LOCK_TIMEOUT if self.replaces else 0
            with locked(self.database, self.record, self.stop, timeout) as lock:
                return self._enforce(lock, roll_out)
        except Busy as why:
            if self.replaces:
                raise
            self._report(f"skipped: {why}")
            return {}

    def _enforce(self, lock: RunLock, roll_out: RollOut) -> dict[str, str]:
        hostings = Hostings(self.database)
        record = hostings.get(self.record.identity)  # again, now that nobody else can change it
        if self.replaces:
            hostings.put(lock, record := self._replacing(record))
        if (
            record is None
            or record.wanted in ("pause", "free")
            or record.phase == HostingPhase.DESTROYED
        ):
            self._report(f"skipped: {self.record.name} is paused, freed or destroyed")
            return {}
        api = api_of(record).but(stop=self.stop)
        controller = HostingController(
            lock, record, api, self._report, roll_out, self.delete_unused, self.adopt
        )
        controller.delete_old_endpoints = self.delete_old_endpoints
        controller.change(experiment="", failure="" if self.retry else record.failure)
        if record.wanted == "destroy":
            controller.delete_unused = True
            controller.destroy()
            return {}
        names = controller.enforce()
        self.record = controller.record
        return names

    def _replacing(self, stored: HostingRecord | None) -> HostingRecord:
        new = self.record
        if stored is None or stored.phase == HostingPhase.DESTROYED:
            return new
        _target(new.name, new.target, stored)
        failure = stored.failure if stored.desired == new.desired and not self.retry else ""
        return stored.but(desired=new.desired, context=new.context, failure=failure, wanted="run")

    def _planned(self, api: Api, warnings: tuple[str, ...]) -> Plan:
        record = self.record
        where = f"{record.target}, from {api.transport.kubeconfig}"
        if record.failure:
            cause = record.failure.partition("\n")[0]
            warnings += (f"this spec has failed, and only --retry tries it again: {cause}",)
        if not (document := record.serving if record.failure else record.desired):
            return Plan(where, (), warnings)
        desired = desired_state(record, document)
        if not record.failure:
            desired = replace(
                desired, adopt=self.adopt, delete_old_endpoints=self.delete_old_endpoints
            )
        with reconciling(
            api, desired, record.target, delete_unused=self.delete_unused
        ) as reconciler:
            actions = tuple(reconciler.preview())
            if account := reconciler.target.location.account:
                where = f"{record.target} in account {account}, from {api.transport.kubeconfig}"
            return Plan(where, actions, (*warnings, *reconciler.warnings()))

    def _report(self, what: str) -> None:
        for listener in self.listeners:
            listener(what)


def _target(name: str, asked: TargetName | None, stored: HostingRecord | None) -> TargetName:
    if asked is not None and asked not in get_args(TargetName):
        raise InputError(f"the target must be kubernetes or sagemaker, not {asked!r}")
    if stored and asked not in (None, stored.target) and stored.phase != HostingPhase.DESTROYED:
        raise InputError(
            f"{name} is on {stored.target}; run `kubetrial destroy {name}` first, or rename it"
        )
    if not (target := asked or (stored.target if stored else None)):
        raise InputError(f"{name} is new; choose --target kubernetes or --target sagemaker")
    return target


def _uid(api: Api, identity: Identity) -> str:
    """The owner label's value: the same from any store, but unique to the namespace and name."""
    try:
        namespace = api.get(Ref("v1", "Namespace", "", identity.namespace))
    except ApiError as error:
        if not error.denied:
            raise
        return digest(identity, 12)
    if namespace is None:
        raise InputError(f"there is no namespace {identity.namespace}; create it, or use -n")
    return digest([namespace["metadata"]["uid"], identity.name], 12)

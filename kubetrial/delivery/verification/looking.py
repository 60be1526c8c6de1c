"""Reads what the cluster shows of a promoted change, and stores what that means."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kubetrial.delivery.promotion import connected_to
from kubetrial.delivery.repository.source import ObjectKey
from kubetrial.delivery.tracking import figures_of
from kubetrial.delivery.verification.judging import Arrival, Look, judge
from kubetrial.delivery.verification.result import Verification
from kubetrial.errors import InputError
from kubetrial.experiments.request import cluster_of, find
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.fields import ORDER, at, differences, equal
from kubetrial.store import Database
from kubetrial.store.deliveries import Deliveries, DeliveryRecord
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.observation import observe
from kubetrial.workloads.scan.options import HistoryOptions

_MOST_HOURS = 24 * 90
_OLD_PODS_LINGER = timedelta(minutes=15)
"""How long after a change Prometheus may still have figures of the pods that it replaced."""


@dataclass(frozen=True)
class VerifyRequest:
    """Which promoted changes to look at, and how."""

    name: str | None
    namespace: str | None
    context: str | None
    history: HistoryOptions
    hours: float
    """How long a change must run well to count as held."""

    def __post_init__(self) -> None:
        if not 0 <= self.hours <= _MOST_HOURS:
            raise InputError(f"--hours must be from 0 to {_MOST_HOURS}, not {self.hours}")

    def deliveries(self) -> list[DeliveryRecord]:
        """The named experiment's or, with no name, every one that can be followed."""
        database, name = Database(), self.name
        if name is None:
            cluster = cluster_of(self.context, local=False)
            records = Deliveries(database).matching(namespace=self.namespace, cluster=cluster)
            return [record for record in records if record.pairs]
        experiment = find(database, name, namespace=self.namespace, context=self.context)
        record = Deliveries(database).get(experiment.identity)
        if record is None:
            raise InputError(
                f"{name} has not been promoted; run `kubetrial promote {name} --write DIR` first"
            )
        if not record.pairs:
            raise InputError(f"{name} changed only Helm values or Secrets, which are not followed")
        return [record]


def verify(record: DeliveryRecord, request: VerifyRequest) -> Verification:
    with connected_to(record.name, record.cluster, request.context or record.context) as api:
        look = look_at(api, record, request.history)
    standing = judge(record, look, request.hours)
    return Verification(Deliveries(Database()).report(record, standing), record.standing.state)


def look_at(api: Api, record: DeliveryRecord, history: HistoryOptions) -> Look:
    moment, objects = api.clock(), live_objects(api, record)
    has_arrived = Arrival.of(record, objects).arrived > 0
    since: datetime | None = None
    if has_arrived:
        since = (record.standing.arrived_at or moment) + _OLD_PODS_LINGER

    new_pods, usage, sources = [], [], set()
    for followed in record.workloads:
        if (workload := objects.get(followed.ref)) is None:
            continue
        own_pods = _pods_of(api, workload)
        changed_pods = [pod for pod in own_pods if _has_new_settings(record, followed.ref, pod)]
        new_pods += changed_pods
        if has_arrived and changed_pods != own_pods:  # The figures would mix old pods with new.
            continue
        production = observe(api, workload, history, since=since)
        usage += figures_of(followed.ref, production)
        sources.add(production.source)
    return Look(moment, objects, new_pods, usage, is_history=sources == {"prometheus"})


def live_objects(api: Api, record: DeliveryRecord) -> dict[Ref, Object]:
    """Kustomize gives a changed ConfigMap a new name, so it is sought among the pods' own."""
    objects: dict[Ref, Object] = {}
    config_maps: dict[ObjectKey, Ref] = {}
    for followed in record.workloads:
        if workload := api.get(followed.ref):
            objects[followed.ref] = workload
            for name in workloads.used_by(Workload(workload).template["spec"], "ConfigMap"):
                ref = Ref("v1", "ConfigMap", followed.ref.namespace, name)
                metadata = {"name": name, "namespace": ref.namespace}
                config_maps[ObjectKey.of({"kind": ref.kind, "metadata": metadata})] = ref
    for _, after in record.pairs:
        ref = Ref.of(after)
        if ref not in objects and (live := api.get(config_maps.get(ObjectKey.of(after), ref))):
            objects[ref] = live
    return objects


def _pods_of(api: Api, workload: Object) -> list[Object]:
    namespace = Ref.of(workload).namespace
    all_pods, owners = api.find(workloads.pods_in(namespace)), [workload]
    if workload["kind"] == "CronJob":
        jobs = api.find(Ref("batch/v1", "Job", namespace))
        owners = [job for job in jobs if workloads.is_child(job, workload)]
    return [pod for owner in owners for pod in workloads.pods_of(owner, all_pods)]


def _has_new_settings(record: DeliveryRecord, ref: Ref, pod: Object) -> bool:
    """A field that the change removes is not compared, as admission may give a pod a default."""
    for before, after in record.pairs:
        if Ref.of(after) != ref:
            continue
        specs = [Workload(version).template["spec"] for version in (before, after)]
        for path, (_, now) in differences(*specs).items():
            if (
                path[-1] != ORDER
                and now is not None
                and not equal(path, at(pod["spec"], path), now)
            ):
                return False
    return True

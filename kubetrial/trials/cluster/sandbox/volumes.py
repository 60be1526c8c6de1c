"""Says where the files of each volume that a copy may not share are to come from."""

from collections.abc import Callable
from dataclasses import dataclass

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.spec.objects import Object, Ref, annotations_of, dig
from kubetrial.spec.sandbox import Sandbox
from kubetrial.trials.cluster.changes.targets import serves
from kubetrial.trials.cluster.copies import Member, Role, pods
from kubetrial.trials.cluster.sandbox.cloners import cloner_for

SNAPSHOTS = Ref("snapshot.storage.k8s.io/v1", "VolumeSnapshot")
SNAPSHOT_CLASSES = Ref("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass")
STORAGE_CLASSES = Ref("storage.k8s.io/v1", "StorageClass")
_BROKER_PORTS = {1883, 4150, 4222, 5672, 6650, 9092, 11300, 61616}
"""MQTT, NSQ, NATS, AMQP, Pulsar, Kafka, Beanstalk and ActiveMQ."""
_DEFAULT_SNAPSHOT_CLASS = "snapshot.storage.kubernetes.io/is-default-class"


@dataclass(frozen=True)
class VolumeSource:
    """What one volume of a copy's pods starts with."""

    name: str
    """The volume's name in the pod."""
    claims: tuple[Object, ...] = ()
    """The original's claim, or one for each pod of a StatefulSet. With none, it starts empty."""
    snapshot_class: str = ""
    """If the storage can take snapshots, their class. Otherwise the files are copied."""
    why_empty: str = ""


def seed_file(claim: Object) -> str:
    return f"{Ref.of(claim).namespace}_{Ref.of(claim).name}.tar"


def volume_sources(
    api: Api, get: Callable[[Ref], Object | None], member: Member, sandbox: Sandbox
) -> list[VolumeSource]:
    pod_spec = member.original["spec"]["template"]["spec"]
    sources = []
    for name in pods.emptied_volumes(pod_spec, member.claim_templates):
        if name in sandbox.empty_volumes:
            sources.append(VolumeSource(name))
            continue
        existing = filter(None, map(get, _claim_refs(member, name)))
        claims = tuple(claim for claim in existing if dig(claim, "status", "phase") == "Bound")
        if not claims:
            sources.append(VolumeSource(name, why_empty="it is no bound claim"))
        elif sandbox.allow and member.role is Role.DEPENDENCY and _is_a_broker(pod_spec):
            sources.append(VolumeSource(name, why_empty="its messages would have real effects"))
        elif len(claims) == 1 and (snapshot_class := _snapshot_class(api, claims[0])):
            sources.append(VolumeSource(name, claims, snapshot_class))
        elif any(map(cloner_for, mounting(pod_spec, name, serving=True))):
            why = "a running database's files can be copied only by a snapshot"
            sources.append(VolumeSource(name, why_empty=why))
        elif any("ReadWriteOncePod" in claim["spec"]["accessModes"] for claim in claims):
            raise InputError(
                f"only one pod may mount {Ref.of(claims[0])}, and its storage takes no snapshots, "
                f"so it cannot be copied; pass --empty-volume {name} to start without its files"
            )
        else:
            sources.append(VolumeSource(name, claims))
    return sources


def mounting(pod_spec: Object, volume: str, *, serving: bool = False) -> list[Object]:
    """The containers that mount a volume, with the init containers last or, if `serving`, not."""
    candidates = list(pod_spec["containers"])
    if not serving:
        candidates += pod_spec.get("initContainers") or ()
    return [
        container
        for container in candidates
        if any(mount["name"] == volume for mount in container.get("volumeMounts") or ())
    ]


def snapshot(name: str, source: VolumeSource) -> Object:
    claim = Ref.of(source.claims[0])
    return {
        "apiVersion": SNAPSHOTS.api_version,
        "kind": SNAPSHOTS.kind,
        "metadata": {"name": name, "namespace": claim.namespace},
        "spec": {
            "volumeSnapshotClassName": source.snapshot_class,
            "source": {"persistentVolumeClaimName": claim.name},
        },
    }


def restored_volume(snapshot_name: str, source: VolumeSource) -> Object:
    """A volume that is made from the snapshot for each pod, and is deleted with that pod."""
    (claim,) = source.claims
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "storageClassName": claim["spec"]["storageClassName"],
        "resources": {"requests": {"storage": claim["status"]["capacity"]["storage"]}},
        "dataSource": {
            "apiGroup": SNAPSHOTS.api_version.partition("/")[0],
            "kind": SNAPSHOTS.kind,
            "name": snapshot_name,
        },
    }
    return {"name": source.name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}


def _is_a_broker(pod_spec: Object) -> bool:
    ports = (port for container in pod_spec["containers"] for port in container.get("ports", ()))
    return any(port["containerPort"] in _BROKER_PORTS for port in ports)


def _claim_refs(member: Member, volume_name: str) -> list[Ref]:
    original, spec = Ref.of(member.original), member.original["spec"]
    names = []
    if any(template["metadata"]["name"] == volume_name for template in member.claim_templates):
        names = [f"{volume_name}-{original.name}-{n}" for n in range(spec.get("replicas", 1))]
    else:
        for volume in spec["template"]["spec"]["volumes"]:
            if volume["name"] == volume_name and "persistentVolumeClaim" in volume:
                names = [volume["persistentVolumeClaim"]["claimName"]]
    return [Ref("v1", "PersistentVolumeClaim", original.namespace, name) for name in names]


def _snapshot_class(api: Api, claim: Object) -> str:
    """Classes that retain what is deleted are passed over, as real data would outlive the run."""
    if not serves(api, SNAPSHOT_CLASSES):
        return ""
    driver = None
    for storage_class in api.find_if_allowed(STORAGE_CLASSES) or ():
        is_its_class = storage_class["metadata"]["name"] == claim["spec"].get("storageClassName")
        if is_its_class and storage_class.get("reclaimPolicy") == "Delete":
            driver = storage_class["provisioner"]
    usable = [
        snapshot_class
        for snapshot_class in api.find_if_allowed(SNAPSHOT_CLASSES) or ()
        if (snapshot_class["driver"], snapshot_class["deletionPolicy"]) == (driver, "Delete")
    ]
    usable.sort(key=lambda obj: annotations_of(obj).get(_DEFAULT_SNAPSHOT_CLASS) != "true")
    return str(usable[0]["metadata"]["name"]) if usable else ""

"""Adds a canary's two pods to the cluster, lets traffic in and out, and removes them.

Each pod is that of a Job which never retries, so a pod that has crashed does not come back. A
readiness gate keeps it out of the Services until the guard is watching. Closing that gate takes it
out again at once, while it keeps its whole grace period for the work in hand.

Everything hangs on one anchor, which is all that the journal needs. If we stop extending it,
Kubernetes deletes the lot.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Literal

from kubetrial.delivery.canary import membership
from kubetrial.delivery.canary.membership import ENDPOINT_SLICE, NETWORK_POLICY, Membership
from kubetrial.delivery.canary.proposal import changed_config_maps
from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.checking.change import ProposedChange
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.permissions import Permissions
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.store import Journal, JournalEntry
from kubetrial.trials.cluster.copies.pods import reading_copies, seeing_metadata_of
from kubetrial.trials.cluster.namespaces.anchor import Anchor, anchor_ref
from kubetrial.waiting import backoff

Side = Literal["control", "candidate"]
SIDES: tuple[Side, ...] = ("control", "candidate")

CANARY = "kubetrial.dev/canary"
"""A label on all that a canary adds, with the UID of its workload."""
SIDE = "kubetrial.dev/canary-side"
GATE = "kubetrial.dev/serving"
LIFETIME = 45
"""Seconds for which the pods serve on with no guard, should kubetrial die or lose the cluster."""
_KEEP_FAILED_SECONDS = 10
"""Time for the guard to read why a pod failed. Its EndpointSlices then go with its Job."""
_JOB = Ref("batch/v1", "Job")
_GATE_TIMEOUT = 10


@dataclass(frozen=True)
class Manifests:
    """The objects of one canary, but for the EndpointSlices, which need the pods' addresses."""

    change: ProposedChange
    membership: Membership
    token: str = field(default_factory=lambda: secrets.token_hex(4))

    @property
    def namespace(self) -> str:
        return self.change.found.ref.namespace

    @property
    def owner(self) -> str:
        return f"canary-{self.token}"

    @property
    def marks(self) -> dict[str, str]:
        return {OWNER: self.owner, CANARY: self.change.found.workload["metadata"]["uid"]}

    def job(self, side: Side) -> Object:
        spec = {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _KEEP_FAILED_SECONDS,
            "template": self.pod_template(side),
        }
        return self.named(_JOB, side) | {"spec": spec}

    def pod_template(self, side: Side) -> Object:
        original = (self.change.after if side == "candidate" else self.change.found).template
        template = deepcopy(original)
        template["metadata"]["labels"] = self.membership.labels | self.marks | {SIDE: side}
        if self.membership.labels != labels_of(original):
            template = seeing_metadata_of(original, template)
        spec = template["spec"]
        if side == "candidate":
            renames = {("ConfigMap", name): copy for name, copy in self._copied_names().items()}
            spec = reading_copies(spec, renames)
        gates = [*spec.get("readinessGates", ()), {"conditionType": GATE}]
        return template | {"spec": spec | {"restartPolicy": "Never", "readinessGates": gates}}

    def supporting(self) -> Iterator[Object]:
        """The ConfigMaps and NetworkPolicies that must be there for as long as either pod is."""
        for config_map in changed_config_maps(self.change):
            name = self._copied_names()[config_map["metadata"]["name"]]
            copy = self.named(Ref("v1", "ConfigMap"), "")
            copy["metadata"]["name"] = name
            yield copy | {
                key: config_map[key] for key in ("data", "binaryData") if key in config_map
            }
        original, ours = labels_of(self.change.found.template), {"matchLabels": self.marks}
        specs: list[Object] = []
        for policy in self.membership.network_policies:
            specs += membership.twin_specs(policy, original, ours)
        for number, spec in enumerate(specs, 1):
            yield self.named(NETWORK_POLICY, str(number)) | {"spec": spec}

    def named(self, kind: Ref, suffix: str) -> Object:
        """The start of an object. Its name is unlike that of the workload's own pods."""
        name = f"{self.change.found.ref.name[:30].rstrip('-.')}-canary-{self.token}-{suffix}"
        metadata = {"name": name, "namespace": self.namespace, "labels": self.marks}
        return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}

    def _copied_names(self) -> dict[str, str]:
        names = [config_map["metadata"]["name"] for config_map in changed_config_maps(self.change)]
        return {name: f"{name[:200]}-canary-{self.token}" for name in names}


def check_against(api: Api, manifests: Manifests) -> None:
    """Raises `InputError` unless we may do all that it takes, and the cluster would admit the pods.

    A right that turned out to be missing later could leave a pod in the Services.
    """
    ref, namespace = manifests.change.found.ref, manifests.namespace
    permissions = Permissions(api)
    permissions.add(_JOB._replace(namespace=namespace), "create patch delete")
    permissions.add(pods_in(namespace), "get list create patch")
    permissions.add(pods_in(namespace), "patch", "status")
    permissions.add(pods_in(namespace), "get", "exec")
    if manifests.membership.sliced_services:
        permissions.add(ENDPOINT_SLICE._replace(namespace=namespace), "create delete")
    for obj in manifests.supporting():
        permissions.add(Ref.of(obj), "create patch")
    permissions.check(advice="docs/canary.md has the Role to ask for")

    others = api.find(pods_in(namespace), f"{CANARY}={manifests.marks[CANARY]}")
    if serving := [pod for pod in others if not (pods.is_leaving(pod) or pods.is_over(pod))]:
        raise InputError(
            f"{ref} has a canary already, with pod {serving[0]['metadata']['name']}; wait for it "
            f"to end. If its run has died, it goes within {LIFETIME} s"
        )
    for side in SIDES:
        pod, template = manifests.named(pods_in(namespace), side), manifests.pod_template(side)
        pod["metadata"] = template["metadata"] | pod["metadata"] | {"labels": labels_of(template)}
        try:
            api.create(pod | {"spec": template["spec"]}, dry_run=True)
        except ApiError as error:
            if not (error.rejected or error.denied):
                raise
            raise InputError(f"the cluster would refuse the {side}'s pod: {error}") from None


class CanaryPods:
    """The live objects of one canary."""

    def __init__(self, api: Api, manifests: Manifests, journal: Journal) -> None:
        self._api, self._manifests, self._journal = api, manifests, journal
        self._entry = JournalEntry(
            kind="object",
            ref=anchor_ref(manifests.namespace, manifests.owner),
            owner=manifests.owner,
        )
        self._anchor: Anchor | None = None
        self._jobs: dict[Side, Object] = {}
        self._supporting: list[Object] = []
        self._slices: dict[Side, list[Object]] = {side: [] for side in SIDES}
        self._serving: set[Side] = set()

    def create(self) -> None:
        manifests = self._manifests
        self._journal.record(self._entry)
        self._anchor = Anchor(self._api, manifests.namespace, manifests.owner, lifetime=LIFETIME)
        for obj in manifests.supporting():
            self._supporting.append(self._create(obj, self._anchor.owner_reference))
        for side in SIDES:
            self._jobs[side] = self._create(manifests.job(side), self._anchor.owner_reference)

    def keep_alive(self) -> None:
        """If the cluster cannot be reached, the pods are meant to expire."""
        if anchor := self._anchor:
            with suppress(KubetrialError):
                anchor.extend(self._api)

    def read(self) -> dict[Side, Object]:
        """The pods that exist. It also hands the supporting objects over to them, once both do.

        With the anchor those would go at once, while a pod may need them through its grace period.
        """
        listed = self._api.find(
            pods_in(self._manifests.namespace), f"{OWNER}={self._manifests.owner}"
        )
        by_side = {
            side: pod for side in SIDES for pod in listed if labels_of(pod).get(SIDE) == side
        }
        while self._supporting and len(by_side) == len(SIDES):
            owners = [_reference_to(pod) for pod in by_side.values()]
            self._api.merge(Ref.of(self._supporting[-1]), {"metadata": {"ownerReferences": owners}})
            self._supporting.pop()
        return by_side

    def admit(self, side: Side, pod: Object) -> None:
        """Let the Services send requests to the pod."""
        self._serving.add(side)
        self._set_gate(pod, is_open=True)
        for number, service in enumerate(self._manifests.membership.sliced_services, 1):
            manifest = membership.endpoint_slice(service, pod)
            metadata = self._manifests.named(ENDPOINT_SLICE, f"{side}-{number}")["metadata"]
            manifest["metadata"] = metadata | {"labels": labels_of(manifest) | metadata["labels"]}
            self._slices[side].append(self._create(manifest, _reference_to(self._jobs[side])))

    def withdraw(self, side: Side, pod: Object | None) -> bool:
        """Take the pod out of the Services, but let it run. Returns whether it was in any."""
        while self._slices[side]:
            self._api.delete(self._slices[side][-1])
            self._slices[side].pop()
        was_serving = side in self._serving
        if pod and was_serving:
            self._set_gate(pod, is_open=False)
            for service in self._manifests.membership.selecting_services:
                if service["spec"].get("publishNotReadyAddresses"):  # it heeds only the labels
                    label = min(service["spec"]["selector"])
                    _unless_gone(
                        self._api.merge, Ref.of(pod), {"metadata": {"labels": {label: None}}}
                    )
        self._serving.discard(side)
        return was_serving and bool(self._manifests.membership.services)

    def stop(self, side: Side) -> None:
        """Have the pod finish its work and end, within its own grace period."""
        if job := self._jobs.get(side):
            self._api.delete(job)
            del self._jobs[side]

    def release(self) -> None:
        """Delete the anchor, and with it whatever is left."""
        anchor, self._anchor = self._anchor, None
        if anchor:
            anchor.delete(self._api)
        self._journal.close(self._entry)

    def _create(self, obj: Object, owner_reference: Object) -> Object:
        """A request that is sent again after an outage may find that the first got through."""
        obj = obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner_reference]}}
        try:
            return self._api.create(obj)
        except ApiError as error:
            if error.status != 409 or (existing := self._api.get(Ref.of(obj))) is None:
                raise
            return existing

    def _set_gate(self, pod: Object, *, is_open: bool) -> None:
        """Closing it also marks the pod as not ready, so that it waits for no kubelet."""
        ref, status = Ref.of(pod), "True" if is_open else "False"
        names = (GATE,) if is_open else (GATE, "Ready")
        for _ in backoff(self._api.stop, _GATE_TIMEOUT, first=0.02):
            live = self._api.get(ref)
            if live is None:
                return
            conditions = dig(live, "status", "conditions", default=())
            conditions = [condition for condition in conditions if condition["type"] not in names]
            conditions += [{"type": name, "status": status} for name in names]
            patch = {
                "metadata": {"resourceVersion": live["metadata"]["resourceVersion"]},
                "status": {"conditions": conditions},
            }
            try:
                self._api.call("PATCH", f"{self._api.path(ref)}/status", body=patch)
                return
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        raise KubetrialError(f"cannot set the readiness gate of {ref}, which keeps changing")


def _unless_gone(change: Callable[[Ref, Object], Object], ref: Ref, patch: Object) -> None:
    try:
        change(ref, patch)
    except ApiError as error:
        if error.status != 404:
            raise


def _reference_to(obj: Object) -> Object:
    identity = {key: obj["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity}

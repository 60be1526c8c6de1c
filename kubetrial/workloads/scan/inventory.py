"""Reads the workloads, with their pods, in one list for each kind.

Each object is cut down to a `ListedWorkload` as its page arrives, so memory holds one page of whole
objects at most. Pods that no built-in workload owns are grouped under the owner that they name.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER, UNDO
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of
from kubetrial.workloads.discovery import BATCH_KINDS
from kubetrial.workloads.scan import batch
from kubetrial.workloads.scan.model import ListedWorkload

log = logging.getLogger(__name__)

EVERYWHERE = ""


class Lister:
    """Lists objects in some namespaces or in all, and remembers where that was forbidden."""

    def __init__(self, api: Api, namespaces: Sequence[str]) -> None:
        self._api = api
        self._namespaces = tuple(dict.fromkeys(namespaces)) or (EVERYWHERE,)
        self.allowed: set[str] = set()
        """The kinds that could be listed somewhere."""
        self.forbidden: dict[str, set[str]] = defaultdict(set)
        """By kind, the namespaces in which it could not."""
        self.cluster_wide = not namespaces
        """Whether every list so far could be made for the whole cluster at once."""
        self.notes: list[str] = []

    def each(self, api_version: str, kind: str, selector: str = "") -> Iterator[Object]:
        for namespace in self._namespaces:
            yield from self._each_in(Ref(api_version, kind, namespace), selector)

    def _each_in(self, ref: Ref, selector: str) -> Iterator[Object]:
        try:
            for page in self._api.pages(ref, {"labelSelector": selector}):
                self.allowed.add(ref.kind)
                yield from page["items"]
        except ApiError as error:
            if error.status == 400 and selector:
                raise InputError(f"-l {selector!r} is not a label selector: {error}") from error
            if not error.denied:
                raise
            log.debug("may not list %s", ref)
            if ref.namespace != EVERYWHERE:
                self.forbidden[ref.kind].add(ref.namespace)
                return
            self.cluster_wide = False
            for namespace in self._known_namespaces:
                yield from self._each_in(ref._replace(namespace=namespace), selector)

    @cached_property
    def _known_namespaces(self) -> list[str]:
        if (listed := self._api.find_if_allowed(Ref("v1", "Namespace"))) is not None:
            return [namespace["metadata"]["name"] for namespace in listed]
        own = self._api.transport.kubeconfig.namespace
        self.notes.append(
            f"you may not list namespaces, so only {own} was scanned; name yours with -n A -n B"
        )
        return [own]


KINDS = (*workloads.KINDS, *BATCH_KINDS)
_REPLICA_SET_OWNERS = {
    "pod-template-hash": ("apps/v1", "Deployment"),
    "rollouts-pod-template-hash": ("argoproj.io/v1alpha1", "Rollout"),
}


def list_workloads(lister: Lister, selector: str, now: datetime) -> list[ListedWorkload]:
    found = {each.ref: each for each in _servers(lister, selector)}
    jobs = batch.JobRuns(lister.each("batch/v1", "Job"), now)
    for kind in BATCH_KINDS:
        for obj in lister.each("batch/v1", kind, selector):
            if OWNER not in labels_of(obj) and not batch.cron_job_of(obj):
                template = dig(obj["spec"], "jobTemplate", default=obj)["spec"]["template"]
                found[Ref.of(obj)] = ListedWorkload(
                    Ref.of(obj), _resources(template["spec"]), jobs.pods(obj), _obstacle(obj)
                )
    others: dict[Ref, ListedWorkload] = {}
    newest: dict[Ref, datetime] = {}
    for pod in lister.each("v1", "Pod"):
        owner = jobs.workload_of(_owner_of(pod))
        if workload := found.get(owner):
            _observe(workload, pod, newest)
        elif not selector:
            _add_other(others, owner, pod, newest)
    # Other kinds of owner are known only by their pods, so it is those that the selector picks.
    for pod in lister.each("v1", "Pod", selector) if selector else ():
        _add_other(others, _owner_of(pod), pod, newest)
    return [*found.values(), *others.values()]


def _servers(lister: Lister, selector: str) -> Iterable[ListedWorkload]:
    for kind in workloads.KINDS:
        for obj in lister.each("apps/v1", kind, selector):
            if OWNER in labels_of(obj):
                continue
            ref, template, count = Ref.of(obj), obj["spec"]["template"], workloads.desired_pods(obj)
            obstacle = _obstacle(obj)
            if not obstacle and not count:
                obstacle = "it has no pods, and so no baseline"
            elif not obstacle and template["spec"].get("hostNetwork"):
                obstacle = "it uses the node's network, which a copy would share"
            yield ListedWorkload(ref, _resources(template["spec"]), count, obstacle)


def _obstacle(obj: Object) -> str | None:
    if pods.is_leaving(obj):
        return "it is being deleted"
    if UNDO in annotations_of(obj):
        return "it has a trial's settings now; wait for that run, or run `kubetrial sweep`"
    if owner := _controller_of(obj):
        return f"its settings come from {owner['kind']} {owner['name']}, which would undo a change"
    return None


def _add_other(
    others: dict[Ref, ListedWorkload], owner: Ref, pod: Object, newest: dict[Ref, datetime]
) -> None:
    built_in = owner.kind in KINDS and owner.api_version in ("apps/v1", "batch/v1")
    if built_in or OWNER in labels_of(pod) or pods.is_over(pod):
        return
    obstacle = None if workloads.is_workload(owner) else f"`tune` does not take a {owner.kind}"
    workload = others.setdefault(owner, ListedWorkload(owner, _resources(pod["spec"]), 0, obstacle))
    workload.pods += 1
    _observe(workload, pod, newest)


def _observe(workload: ListedWorkload, pod: Object, newest: dict[Ref, datetime]) -> None:
    for status in pods.statuses(pod):
        endings = (dig(status, state, "terminated", "reason") for state in ("state", "lastState"))
        if "OOMKilled" in endings:
            workload.oom_killed.add(status["name"])
    if pods.is_over(pod) or pods.is_leaving(pod):
        return
    if dig(pod, "status", "phase") == "Running":
        workload.running.append(pod["metadata"]["name"])
    if (created := pods.created(pod)) >= newest.setdefault(workload.ref, created):
        newest[workload.ref], workload.pod_spec = created, _resources(pod["spec"])


def _owner_of(pod: Object) -> Ref:
    own, owner = Ref.of(pod), _controller_of(pod)
    if not owner or owner["kind"] == "Node":
        return own
    for label, (version, kind) in _REPLICA_SET_OWNERS.items():
        suffix = f"-{labels_of(pod).get(label)}"
        if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
            return Ref(version, kind, own.namespace, owner["name"].removesuffix(suffix))
    return Ref(owner["apiVersion"], owner["kind"], own.namespace, owner["name"])


def _controller_of(obj: Object) -> Object | None:
    owners = dig(obj, "metadata", "ownerReferences", default=())
    return next((owner for owner in owners if owner.get("controller")), None)


def _resources(pod_spec: Object) -> Object:
    def only(obj: Object, *fields: str) -> Object:
        return {field: obj[field] for field in fields if field in obj}

    return only(pod_spec, "resources", "overhead") | {
        group: [only(each, "name", "resources", "restartPolicy") for each in containers]
        for group, containers in only(pod_spec, "containers", "initContainers").items()
    }

"""Builds the objects that stand in for a trial's patch targets, their dependencies and its Job."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.labels import COPY, OWNER, SANDBOX
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of
from kubetrial.spec.sandbox import Sandbox
from kubetrial.trials.cluster.changes.targets import Lister, PatchTarget, scale_target
from kubetrial.trials.cluster.copies import labels, network, pods

SERVICES = Ref("v1", "Service")
POLICIES = Ref("networking.k8s.io/v1", "NetworkPolicy")
POD_MONITORS = Ref("monitoring.coreos.com/v1", "PodMonitor")
_BUDGETS = Ref("policy/v1", "PodDisruptionBudget")
_AUTOSCALERS = Ref("autoscaling/v2", "HorizontalPodAutoscaler")
NEIGHBOURS = (SERVICES, _BUDGETS, POLICIES, _AUTOSCALERS)
"""The kinds that must be listed to build a copy."""

_COPIED_WITH_WORKLOAD = ("ConfigMap", "Secret", "HorizontalPodAutoscaler")


class Role(Enum):
    """Why a set of pods is in the sandbox. They are started in this order."""

    DATA_STORE = "a clone with its data"
    DEPENDENCY = "a clone"
    UNDER_TEST = "a copy"
    LOAD = "the load"


@dataclass(frozen=True)
class Member:
    """One workload or Job of a sandbox."""

    role: Role
    original: Object
    """What it stands in for, with the trial's patches applied."""
    copy: Object
    """What is created, once it has been sealed."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.copy)

    @property
    def claim_templates(self) -> list[Object]:
        return list(dig(self.original, "spec", "volumeClaimTemplates", default=()))


@dataclass
class Copies:
    """The objects of one trial's copies, and what each stands in for."""

    members: list[Member] = field(default_factory=list)
    others: list[Object] = field(default_factory=list)
    """Their Services, HPAs, ConfigMaps and Secrets."""
    names: dict[Ref, Ref] = field(default_factory=dict)
    """For each Service, or `POD.SERVICE`, the sandbox's Service that its names lead to."""

    def having(self, role: Role) -> list[Member]:
        return [member for member in self.members if member.role is role]


def patched_targets(
    targets: Mapping[Ref, PatchTarget], original: Callable[[Ref], Object | None], token: str | None
) -> dict[Ref, Object]:
    """What is to be copied, as the trial would have it. `token` stamps the pod templates."""
    patched = {}
    for ref in _to_copy(targets):
        if (obj := original(ref)) is None:
            raise InputError(
                f"there is no {ref} to copy; deploy it, or choose its namespace with -n"
            )
        if problem := workloads.missing_template(obj):
            raise InputError(f"{ref} {problem}")
        patched[ref] = targets[ref].edit(obj, token)
    return patched


def _to_copy(targets: Mapping[Ref, PatchTarget]) -> list[Ref]:
    """A workload that only reads a patched ConfigMap is left out, if another is patched itself."""
    named = {ref for ref, target in targets.items() if target.patches or not target.reads_patched}
    chosen = [*targets]
    if any(workloads.is_workload(ref) or ref.kind == "CronJob" for ref in named):
        chosen = [ref for ref in chosen if ref in named]
    chosen = [ref for ref in chosen if ref.kind != "CronJob"]  # the trial's Job is its copy
    for ref in chosen:
        if not (workloads.is_workload(ref) or ref.kind in _COPIED_WITH_WORKLOAD):
            raise InputError(
                f"{ref} cannot be copied, as only workloads, HPAs, ConfigMaps and Secrets can; "
                "patch one of those, or set `runOn: live`"
            )
    return chosen


class CopyBuilder:
    """Adds the copies of one trial's objects to a `Copies`, one by one."""

    def __init__(self, trial: RenderedTrial, sandbox: Sandbox, listed: Lister, owner: str) -> None:
        self._trial, self._sandbox, self._listed, self._owner = trial, sandbox, listed, owner
        self._patched: Mapping[Ref, Object] = {}
        self._renames: dict[tuple[str, str], str] = {}
        self.copies = Copies()

    def add_targets(self, patched: Mapping[Ref, Object]) -> None:
        self._patched = patched
        for ref, obj in patched.items():
            if ref.kind in ("ConfigMap", "Secret"):
                self.add_configuration(obj)
        for ref, obj in patched.items():
            if workloads.is_workload(ref):
                self.add_workload(obj, Role.UNDER_TEST)

    def add_configuration(self, obj: Object) -> None:
        fields = ("data", "binaryData", "stringData", "type")
        content = {key: obj[key] for key in fields if key in obj}
        ref = Ref.of(obj)
        self._renames[ref.kind, ref.name] = self._add(ref, **content).name

    def add_workload(self, obj: Object, role: Role) -> Member:
        ref = Ref.of(obj)
        name = self.name_for(ref)
        selector = {"matchLabels": {COPY: name}}
        ours = self._trial.labels["trialResource"] | {COPY: name}
        template = self._pod_template(obj, role, ours)
        before = labels_of(obj["spec"]["template"])
        template["spec"] = pods.spreading_among_copies(template["spec"], before, selector)
        replicas = obj["spec"].get("replicas", 1)
        spec = {"replicas": replicas, "selector": selector, "template": template}

        # One pod shows what all of a DaemonSet's need, and a copy needs none of a Rollout's steps.
        kind = "Deployment"
        if ref.kind == "StatefulSet":
            kind = "StatefulSet"
            spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
        services = list(labels.selecting(before, self._neighbours(SERVICES, ref.namespace)))
        self._add_services(services, selector, template["spec"])
        self._add_pod_names(obj, services)
        if role is Role.UNDER_TEST:
            spec |= self._add_autoscaler(ref, Ref("apps/v1", kind, ref.namespace, name))
        copy = self.object_for(ref, labels.untracked(labels_of(obj)))
        copy |= {"apiVersion": "apps/v1", "kind": kind, "spec": spec}
        self.copies.members.append(Member(role, obj, copy))
        return self.copies.members[-1]

    def add_service_for(self, service: Object, ports: list[Object]) -> None:
        """Lead a Service's names to its real pods, but on these ports only."""
        narrowed = service | {"spec": service["spec"] | {"ports": ports}}
        spec = network.service_spec(narrowed, service["spec"]["selector"], {"containers": []})
        self.copies.names[Ref.of(service)] = self._add(Ref.of(service), spec=spec)

    def add_load(self, job: Object) -> None:
        template = self._pod_template(job, Role.LOAD, self._trial.labels["trialRun"])
        copy = job | {"spec": job["spec"] | {"template": template}}
        self.copies.members.append(Member(Role.LOAD, job, copy))

    def name_for(self, ref: Ref) -> str:
        """It starts with ours, so that queries for the original's pods by prefix leave it out."""
        digest = hashlib.sha256(f"{self._owner} {ref}".encode()).hexdigest()[:5]
        stem = re.sub(r"[^a-z0-9]+", "-", ref.name)[:28].strip("-")
        return f"kubetrial-{stem}-{digest}-{self._trial.name.rpartition('-')[2]}"

    def object_for(self, original: Ref, own_labels: dict[str, str] | None = None) -> Object:
        """The kind and the metadata of this trial's copy of an object."""
        name = self.name_for(original)
        marks = (own_labels or {}) | self._trial.labels["trialResource"] | {COPY: name}
        metadata = {"name": name, "namespace": original.namespace, "labels": marks}
        return {"apiVersion": original.api_version, "kind": original.kind, "metadata": metadata}

    def _pod_template(self, obj: Object, role: Role, ours: dict[str, str]) -> Object:
        original = obj["spec"]["template"]
        sealed, reaches_out = self._sandbox.is_sealed, bool(self._sandbox.allow)
        claim_templates = dig(obj, "spec", "volumeClaimTemplates", default=[])
        drains = reaches_out and role is not Role.DATA_STORE
        spec = pods.harmless(original["spec"], claim_templates, drains=drains)
        if role in (Role.UNDER_TEST, Role.LOAD):
            spec = pods.reading_copies(spec, self._renames)

        pod_labels = self._unselected(obj) | ours
        pod_labels = labels.unregistered(pod_labels, sealed=sealed, keeps_identity=reaches_out)
        pod_labels |= {OWNER: self._owner, SANDBOX: self._trial.name}
        annotations = labels.unregistered(
            annotations_of(original), sealed=sealed, keeps_identity=reaches_out
        )
        # A mesh's proxy routes by the Host header, and so would send the load to the original.
        if sealed or role is Role.LOAD:
            pod_labels |= labels.OUT_OF_MESH_LABELS
            annotations |= labels.OUT_OF_MESH_ANNOTATIONS
        metadata = {"labels": pod_labels, "annotations": annotations}
        return pods.seeing_metadata_of(original, {"metadata": metadata, "spec": spec})

    def _unselected(self, obj: Object) -> dict[str, str]:
        """The labels of its pods, less those by which the original's neighbours select them."""
        namespace, before = Ref.of(obj).namespace, labels_of(obj["spec"]["template"])
        counting = self._neighbours(SERVICES, namespace)
        if obj["kind"] != "Job":  # a budget does not hold a drain up for a pod that is about to end
            counting += [obj, *self._neighbours(_BUDGETS, namespace)]
        after = labels.unselected(before, {}, counting)
        selectors = [
            dig(monitor, "spec", "selector", default={})
            for monitor in self._neighbours(POD_MONITORS, namespace)
        ]
        if self._sandbox.is_sealed:  # a policy that went on selecting it would open the seal
            policies = self._neighbours(POLICIES, namespace)
            selectors += [policy["spec"]["podSelector"] for policy in policies]
        kept = labels.without_keys_of(selectors, before)
        return {key: value for key, value in after.items() if key in kept}

    def _add_services(self, services: list[Object], selector: Object, pod_spec: Object) -> None:
        for service in services:
            spec = network.service_spec(service, selector["matchLabels"], pod_spec)
            if spec["ports"] and (ref := Ref.of(service)) not in self.copies.names:
                self.copies.names[ref] = self._add(ref, spec=spec)

    def _add_pod_names(self, obj: Object, services: list[Object]) -> None:
        """Each pod of a StatefulSet answers to the original pod's name, and to its own."""
        ref, subdomain = Ref.of(obj), obj["spec"].get("serviceName")
        if not subdomain:
            return
        for ordinal in range(obj["spec"].get("replicas", 1)):
            pod = Ref("v1", "Pod", ref.namespace, f"{ref.name}-{ordinal}")
            copy_name = f"{self.name_for(ref)}-{ordinal}"
            spec = network.pod_service_spec(copy_name, services, obj["spec"]["template"]["spec"])
            if spec["ports"]:
                service = self._add(pod, kind="Service", spec=spec)
                for name in (pod.name, copy_name):
                    self.copies.names[service.named(f"{name}.{subdomain}")] = service

    def _add_autoscaler(self, ref: Ref, copy: Ref) -> Object:
        """Returns what it changes in the copy's spec: a tuned HPA starts from its fewest pods."""
        autoscalers = self._neighbours(_AUTOSCALERS, ref.namespace)
        live = next((hpa for hpa in autoscalers if scale_target(hpa) == ref), None)
        if live is None:
            return {}
        same = (obj for other, obj in self._patched.items() if other[1:] == Ref.of(live)[1:])
        tuned = next(same, None)  # whichever API version the patch is for
        target = {"apiVersion": copy.api_version, "kind": copy.kind, "name": copy.name}
        spec = (tuned or live)["spec"] | {"scaleTargetRef": target}
        if metrics := spec.get("metrics"):
            # The other kinds, such as KEDA's, would scale the copy by production's queue.
            spec["metrics"] = [m for m in metrics if m["type"] not in ("External", "Object")]
            if not spec["metrics"]:
                return {}
        self._add(Ref.of(tuned or live), spec=spec)
        return {"replicas": spec.get("minReplicas", 1)} if tuned else {}

    def _neighbours(self, kind: Ref, namespace: str) -> list[Object]:
        """Those in the namespace, but not the ones that belong to other copies."""
        listed = self._listed(kind._replace(namespace=namespace))
        return [obj for obj in listed if COPY not in labels_of(obj)]

    def _add(self, original: Ref, **fields: object) -> Ref:
        obj = self.object_for(original) | fields
        self.copies.others.append(obj)
        return Ref.of(obj)

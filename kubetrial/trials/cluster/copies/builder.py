"""Builds the objects that stand in for a trial's patch targets, with the patches applied."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.labels import OWNER, with_metadata
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.trials.cluster.changes.targets import Lister, PatchTarget, scale_target
from kubetrial.trials.cluster.copies import labels, network, pods

_SERVICES = Ref("v1", "Service")
_BUDGETS = Ref("policy/v1", "PodDisruptionBudget")
_POLICIES = Ref("networking.k8s.io/v1", "NetworkPolicy")
_AUTOSCALERS = Ref("autoscaling/v2", "HorizontalPodAutoscaler")
NEIGHBOURS = (_SERVICES, _BUDGETS, _POLICIES, _AUTOSCALERS)
"""The kinds that are listed to build a copy."""

_COPIED_WITH_WORKLOAD = ("ConfigMap", "Secret", "HorizontalPodAutoscaler")


@dataclass
class Copies:
    """The objects of one trial's copies, and what each stands in for."""

    objects: list[Object] = field(default_factory=list)
    workloads: dict[Ref, Ref] = field(default_factory=dict)
    """Each workload's copy."""
    services: dict[Ref, Ref] = field(default_factory=dict)
    """Each Service's copy."""
    subdomains: dict[Ref, str] = field(default_factory=dict)
    """The Service under which each StatefulSet's pods have names of their own."""
    renames: dict[tuple[str, str], str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user should know before the first trial."""

    def redirected(self, job: Object, addresses: Mapping[Ref, str]) -> Object:
        """The Job with these addresses for the usual names of these Services, or `POD.SERVICE`."""
        job = deepcopy(job)
        template = job["spec"]["template"]
        spec = pods.reading_copies(template["spec"], self.renames)
        if addresses:
            aliases = [
                {"ip": address, "hostnames": network.host_names(ref.name, ref.namespace)}
                for ref, address in addresses.items()
            ]
            spec["hostAliases"] = [*spec.get("hostAliases", ()), *aliases]
            spec["enableServiceLinks"] = False  # those variables have the originals' addresses
            # Istio's proxy routes by the Host header, and so would send the load to the original.
            template = with_metadata(template, "labels", {"sidecar.istio.io/inject": "false"})
        job["spec"]["template"] = template | {"spec": spec}
        return job


def build_copies(
    trial: RenderedTrial,
    targets: Mapping[Ref, PatchTarget],
    original: Callable[[Ref], Object | None],
    listed: Lister,
    *,
    owner: str,
    token: str | None = None,
) -> Copies:
    """`original` reads an object, `listed` those of a kind, and `token` stamps the copies' pods."""
    patched = {}
    for ref in _to_copy(targets):
        if (obj := original(ref)) is None:
            raise InputError(
                f"there is no {ref} to copy; deploy it, or choose its namespace with -n"
            )
        if problem := workloads.missing_template(obj):
            raise InputError(f"{ref} {problem}")
        patched[ref] = targets[ref].edit(obj, token)
    builder = _Builder(trial, patched, listed, owner)
    for ref, obj in patched.items():
        if ref.kind in ("ConfigMap", "Secret"):
            builder.add_configuration(obj)
    for ref in filter(workloads.is_workload, patched):
        builder.add_workload(ref)
    return builder.copies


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


class _Builder:
    """Adds the copies of one trial's objects to a `Copies`, one by one."""

    def __init__(
        self, trial: RenderedTrial, patched: Mapping[Ref, Object], listed: Lister, owner: str
    ) -> None:
        self._trial, self._patched, self._listed, self._owner = trial, patched, listed, owner
        self.copies = Copies()

    def add_configuration(self, obj: Object) -> None:
        content = {key: obj[key] for key in ("data", "binaryData", "type") if key in obj}
        ref = Ref.of(obj)
        self.copies.renames[ref.kind, ref.name] = self._add(ref, **content).name

    def add_workload(self, ref: Ref) -> None:
        obj, name = self._patched[ref], self._name(ref)
        template, selector = obj["spec"]["template"], {"matchLabels": {labels.COPY: name}}
        if template["spec"].get("hostNetwork"):
            raise InputError(f"a copy of {ref} would take its ports on the node; tune it live")
        services = self._neighbours(_SERVICES, ref)
        ours = self._trial.labels["trialResource"] | {OWNER: self._owner, labels.COPY: name}
        before = labels_of(template)
        after = labels.unselected(before, ours, [obj, *services, *self._neighbours(_BUDGETS, ref)])

        claims = obj["spec"].get("volumeClaimTemplates", [])
        spec = pods.relabelled(pods.harmless(template["spec"], claims), before, selector)
        spec = pods.reading_copies(spec, self.copies.renames)
        annotations = labels.untracked(dig(template, "metadata", "annotations", default={}))
        copy_spec = {
            "replicas": obj["spec"].get("replicas", 1),
            "selector": selector,
            "template": {"metadata": {"labels": after, "annotations": annotations}, "spec": spec},
        }
        if ref.kind == "StatefulSet":
            copy_spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
            if subdomain := obj["spec"].get("serviceName"):
                self.copies.subdomains[ref] = subdomain
        # One pod shows what all of a DaemonSet's need, and a copy needs none of a Rollout's steps.
        kind = "StatefulSet" if ref.kind == "StatefulSet" else "Deployment"
        copy = self.copies.workloads[ref] = Ref("apps/v1", kind, ref.namespace, name)

        self._add_services(labels.selecting(before, services), selector, spec)
        self._add_policies(
            ref, network.Policies(self._neighbours(_POLICIES, ref), before, after, selector)
        )
        copy_spec |= self._add_autoscaler(ref, copy)
        own_labels = labels.untracked(labels_of(obj))
        self._add(ref, own_labels, apiVersion=copy.api_version, kind=kind, spec=copy_spec)
        self._explain(ref, pods.emptied_volumes(template["spec"], claims))

    def _add_services(self, services: Iterable[Object], selector: Object, pod_spec: Object) -> None:
        for service in services:
            spec = network.service_spec(service, selector["matchLabels"], pod_spec)
            if spec["ports"] and (ref := Ref.of(service)) not in self.copies.services:
                self.copies.services[ref] = self._add(ref, spec=spec)

    def _add_policies(self, ref: Ref, policies: network.Policies) -> None:
        load = labels_of(self._trial.job["spec"]["template"]) | {OWNER: self._owner}
        selector = {"matchLabels": self._trial.labels["trialRun"]}
        for index, spec in enumerate(policies.specs(load, selector)):
            self._add(
                _POLICIES._replace(namespace=ref.namespace, name=f"{ref.name}-{index}"), spec=spec
            )

    def _add_autoscaler(self, ref: Ref, copy: Ref) -> Object:
        """Returns what it changes in the copy's spec: a tuned HPA starts from its fewest pods."""
        for live in self._neighbours(_AUTOSCALERS, ref):
            if scale_target(live) == ref:
                same = (o for r, o in self._patched.items() if r[1:] == Ref.of(live)[1:])
                tuned = next(same, None)  # whichever API version the patch is for
                target = {"apiVersion": copy.api_version, "kind": copy.kind, "name": copy.name}
                spec = (tuned or live)["spec"] | {"scaleTargetRef": target}
                self._add(Ref.of(tuned or live), spec=spec)
                return {"replicas": spec.get("minReplicas", 1)} if tuned else {}
        return {}

    def _explain(self, ref: Ref, emptied: list[str]) -> None:
        peers = ", and may find the original's pods as peers" if ref.kind == "StatefulSet" else ""
        self.copies.notes.append(
            f"the copy of {ref} has its settings and identity, so it talks to the same databases "
            f"and queues{peers}"
        )
        if emptied:
            self.copies.notes.append(
                f"the copy of {ref} gets an emptyDir in place of volume {', '.join(emptied)}; "
                "if its data or its disk's speed matter, have the load fill it, or tune it live"
            )

    def _neighbours(self, kind: Ref, ref: Ref) -> list[Object]:
        """Those in the workload's namespace, but not the ones that belong to other copies."""
        found = self._listed(kind._replace(namespace=ref.namespace))
        return [obj for obj in found if labels.COPY not in labels_of(obj)]

    def _add(
        self, original: Ref, metadata_labels: dict[str, str] | None = None, **fields: object
    ) -> Ref:
        name = self._name(original)
        marks = (metadata_labels or {}) | self._trial.labels["trialResource"] | {labels.COPY: name}
        metadata = {"name": name, "namespace": original.namespace, "labels": marks}
        obj = {"apiVersion": original.api_version, "kind": original.kind, "metadata": metadata}
        self.copies.objects.append(obj | fields)
        return Ref.of(obj | fields)

    def _name(self, ref: Ref) -> str:
        """It starts with ours, so that queries for the original's pods by prefix leave it out."""
        digest = hashlib.sha256(f"{self._owner} {ref}".encode()).hexdigest()[:5]
        stem = re.sub(r"[^a-z0-9]+", "-", ref.name)[:28].strip("-")
        return f"kubetrial-{stem}-{digest}-{self._trial.name.rpartition('-')[2]}"

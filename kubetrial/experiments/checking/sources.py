"""Reads the change that `--from` names: KRR's JSON, a VPA's recommendation, or a manifest."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from kubetrial.errors import InputError
from kubetrial.experiments.checking.change import ProposedChange, Resizer, as_admitted, pod_spec_in
from kubetrial.files import Documents, read_documents
from kubetrial.files.sources import GENERATED
from kubetrial.files.syntax import Node, conform, kind_shape
from kubetrial.kube.client.api import Api
from kubetrial.kube.status.workloads import used_by
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, parse_quantity
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import RESOURCES

_VPA = "VerticalPodAutoscaler"
_UNKNOWN = "?"
"""What KRR recommends when it has too little history."""


def change_from(api: Api, found: Workload, source: str) -> ProposedChange:
    """`source` is a file or its text, `-` for standard input, or `vpa/NAME`."""
    kind, _, name = source.partition("/")
    if name and kind.lower() in ("vpa", _VPA.lower()) and not Path(source).exists():
        return from_vpa(found, _live_vpa(api, found, name), source)
    documents = _read(source)
    source, nodes = documents.problems.source, documents.nodes
    if scans := [scan for node in nodes for scan in node.get("scans").items]:
        return from_krr(found, scans, source)
    own = [node for node in nodes if _is_about(found, node, node.get("metadata", "name"))]
    if len(own) > 1:
        raise InputError(f"{source}:{own[1].line}: {found.ref} is here twice; keep one")
    vpas = [
        node
        for node in nodes
        if node.get("kind").text == _VPA
        and _is_about(found, target := node.get("spec", "targetRef"), target.get("name"), node)
    ]
    if vpas and not own:
        return from_vpa(found, vpas[0].plain(), source)
    near = [n for n in nodes if n.get("metadata", "namespace").text in ("", found.ref.namespace)]
    wanted = ("ConfigMap", "Secret", "HorizontalPodAutoscaler")
    used = [*own, *(node for node in near if node.get("kind").text in wanted)]
    for node in used:
        shape = kind_shape(node.get("apiVersion").text, node.get("kind").text)
        documents.problems.extend(conform(node, shape))
    notes = documents.problems.conclude()
    change = from_manifests(api, found, [node.plain() for node in used], source)
    return replace(change, warnings=[*notes, *change.warnings])


def _read(source: str) -> Documents:
    is_file = source != "-" and "\n" not in source
    try:
        return read_documents(Path(source) if is_file else source, limits=GENERATED)
    except InputError as error:
        if not (is_file and source.endswith(".json") and Path(source).is_file()):
            raise
        raise InputError(
            f"{error}\nKRR prints a banner before its result. To write the result alone, run "
            f"`krr simple --formatter json --fileoutput {Path(source).name}`."
        ) from None


def from_krr(found: Workload, scans: Sequence[Node], source: str) -> ProposedChange:
    """KRR gives each container's requests and limits in cores and bytes, with null for "unset"."""
    ref, resizer, warnings = found.ref, Resizer(found), []
    own: dict[str, Node] = {}
    for scan in scans:
        about = {key: node.text for key, node in scan.get("object").fields.items()}
        if [about.get(key) for key in ("kind", "namespace", "name")] != [*ref[1:]]:
            continue
        container = about.get("container", "")
        if own.setdefault(container, scan) is not scan:
            raise InputError(
                f"{source}:{scan.line}: {ref} is here twice; run KRR on one cluster, with --context"
            )
        if container not in resizer.holders or not container:
            warnings.append(f"KRR's container {container} is not in {ref}, so it is left out")
            continue
        for resource in RESOURCES:
            for side in ("requests", "limits"):
                if resource not in (given := scan.get("recommended", side).fields):
                    continue
                node = given[resource].fields.get("value", given[resource])
                if node.value == _UNKNOWN:
                    warnings.append(f"KRR has no {resource} for container {container}, so it stays")
                    continue
                place = f"{source}:{node.line}"
                value = None if node.value is None else _positive(node.value, place)
                resizer.put(container, side, resource, value)
    if not own:
        raise InputError(f"{source}: KRR has not scanned {ref}; check -n, or run it again")
    return ProposedChange(found, resizer.workload, warnings=list(dict.fromkeys(warnings)))


def from_vpa(found: Workload, vpa: Object, source: str) -> ProposedChange:
    """What the VPA would give a new pod: its `target`, within its `resourcePolicy`."""
    resizer, warnings = Resizer(found), []
    advice = _mappings(dig(vpa, "status", "recommendation", "containerRecommendations"))
    if not advice:
        raise InputError(
            f"{source}: the VPA has no recommendation in its status; wait for one, or pass "
            "--from vpa/NAME to read it from the cluster"
        )
    listed = _mappings(dig(vpa, "spec", "resourcePolicy", "containerPolicies"))
    policies = {str(each.get("containerName")): each for each in listed}
    for each in advice:
        container = str(each.get("containerName"))
        policy = policies.get(container) or policies.get("*", {})
        if container not in resizer.holders or not container:
            warnings.append(f"the VPA's container {container} is not in {found.ref}")
        elif policy.get("mode") not in ("Off", False):
            for resource in RESOURCES:
                target = dig(each, "target", resource)
                if target and resource in (policy.get("controlledResources") or RESOURCES):
                    both = policy.get("controlledValues") != "RequestsOnly"
                    resizer.request(container, resource, _positive(target, source), with_limit=both)
    return ProposedChange(found, resizer.workload, warnings=warnings)


def from_manifests(
    api: Api, found: Workload, objects: Sequence[Object], source: str
) -> ProposedChange:
    """Takes the workload's pods and replicas, its HPA, and the ConfigMaps that the pods read."""
    ref = found.ref
    given = {
        (obj["kind"], str(name)): obj | {"metadata": obj["metadata"] | {"namespace": ref.namespace}}
        for obj in objects
        if (name := dig(obj, "metadata", "name"))
    }
    workload, others, created = found.workload, [], []
    if own := given.pop((ref.kind, ref.name), None):
        if not isinstance(own.get("spec"), dict):
            raise InputError(f"{source}: {ref} has no `spec`; give the whole manifest")
        whole = own | {"apiVersion": ref.api_version}
        workload = _carried(found, as_admitted(api, whole, source), "replicas" in own["spec"])
    pod = pod_spec_in(workload)
    for name in used_by(pod, "ConfigMap"):
        if proposed := given.get(("ConfigMap", name)):
            content = {key: proposed[key] for key in ("data", "binaryData") if proposed.get(key)}
            if live := api.get(Ref("v1", "ConfigMap", ref.namespace, name)):
                kept = {key: live[key] for key in ("apiVersion", "kind", "metadata")}
                others.append((live, kept | content))
            else:
                created.append(proposed)
    hpa = found.autoscaler
    if hpa and (proposed := given.get((hpa["kind"], hpa["metadata"]["name"]))):
        if proposed.get("apiVersion") != hpa["apiVersion"]:
            raise InputError(f"{source}: write {Ref.of(hpa)} as {hpa['apiVersion']}")
        others.append((hpa, hpa | {"spec": as_admitted(api, proposed, source)["spec"]}))
    if not (own or others):
        raise InputError(
            f"{source} has no {ref}, and is neither KRR's JSON nor a VPA for it; check the name "
            "and -n. For an overlay or a chart, pipe in what it renders, with --from -"
        )
    warnings = [
        f"Secret {name} is used as the cluster has it, and not as {source} does"
        for name in used_by(pod, "Secret")
        if ("Secret", name) in given
    ]
    return ProposedChange(found, workload, others, created, warnings)


def _carried(found: Workload, proposed: Object, has_replicas: bool) -> Object:
    """The live workload with the proposed pods. Annotations that tools have added stay."""
    workload = deepcopy(found.workload)
    ours, theirs = (
        dig(each, "spec", "jobTemplate", "spec", default=each["spec"])
        for each in (workload, proposed)
    )
    ours["template"]["spec"] = theirs["template"]["spec"]
    if notes := annotations_of(theirs["template"]):
        ours["template"].setdefault("metadata", {}).setdefault("annotations", {}).update(notes)
    if has_replicas and not found.autoscaler:
        ours["replicas"] = theirs["replicas"]
    return workload


def _live_vpa(api: Api, found: Workload, name: str) -> Object:
    ref = Ref("autoscaling.k8s.io/v1", _VPA, found.ref.namespace, name)
    if (vpa := api.get(ref)) is None:
        raise InputError(f"there is no {ref}; `kubectl get vpa` lists them")
    kind, target = (dig(vpa, "spec", "targetRef", key) for key in ("kind", "name"))
    if (kind, target) != (found.ref.kind, found.ref.name):
        raise InputError(f"{ref} is for {kind} {target}, not {found.ref}; name another")
    return vpa


def _is_about(found: Workload, node: Node, name: Node, holder: Node | None = None) -> bool:
    namespace = (holder or node).get("metadata", "namespace").text or found.ref.namespace
    return (node.get("kind").text, namespace, name.text) == found.ref[1:]


def _mappings(value: Any) -> list[Object]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _positive(value: Any, place: str) -> Decimal:
    try:
        if 0 < (number := parse_quantity(value)) < 2**60:
            return number
    except (ValueError, TypeError):
        pass
    raise InputError(f"{place}: {value!r:.60} is no amount of CPU or memory; correct it")

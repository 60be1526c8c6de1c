"""The labels and annotations of a copy's pods.

They are the original's, less those by which anything would select, register or scrape the copy. The
rest stay, as admission policies and cost reports go by them.
"""

import re
from collections.abc import Iterable, Iterator

from kubetrial.errors import InputError
from kubetrial.kube.status.workloads import ROLLOUT_HASH
from kubetrial.spec.objects import Object, Ref, dig, matches

_SET_BY_CONTROLLERS = re.compile(
    r"(batch\.kubernetes\.io/)?(controller-uid|job-name)|(rollouts-)?pod-template-hash"
    r"|controller-revision-hash|statefulset\.kubernetes\.io/pod-name|apps\.kubernetes\.io/pod-index"
)
_REGISTERS_OR_SCRAPES = re.compile(
    r"(.*\.)?(dapr\.io|consul\.hashicorp\.com|prometheus\.io|(ad|tags)\.datadoghq\.com"
    r"|k8s\.grafana\.com|co\.elastic\.metrics|newrelic\.io|metrics\.dynatrace\.com)/.*"
)
_LEAVES_THE_SEAL = re.compile(r"(.*\.)?(k8s\.v1\.cni\.cncf\.io|istio\.io|linkerd\.io|kuma\.io)/.*")
"""A second network, and a mesh's proxy, both find other pods without the pod's name server."""
_GRANTS_IDENTITY = re.compile(
    r"(azure\.workload\.identity|iam\.amazonaws\.com|vault\.hashicorp\.com|spiffe\.io)/.*"
    r"|aadpodidbinding"
)
OUT_OF_MESH_LABELS = {
    "sidecar.istio.io/inject": "false",
    "istio.io/dataplane-mode": "none",
    "kuma.io/sidecar-injection": "disabled",
}
OUT_OF_MESH_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
}
_GITOPS = re.compile(
    r"(.*\.)?(argoproj|fluxcd|k14s|cattle|helm)\.(io|sh)/.*|app\.kubernetes\.io/(instance|managed-by)"
    r"|applyset\.kubernetes\.io/.*|release|heritage"
)


def selector_of(obj: Object) -> Object | None:
    """How a Service, a budget, a PodMonitor or a workload selects pods, or None if it does not."""
    selector: Object | None = dig(obj, "spec", "selector")
    if obj["kind"] == "Service":
        # A pod template lacks the hash by which Argo points a Service at one of its ReplicaSets.
        lasting = {key: value for key, value in (selector or {}).items() if key != ROLLOUT_HASH}
        return {"matchLabels": lasting} if lasting else None
    return selector


def selecting(labels: dict[str, str], objects: Iterable[Object]) -> Iterator[Object]:
    """Those of the objects that select a pod with these labels."""
    return (o for o in objects if (s := selector_of(o)) is not None and matches(s, labels))


def untracked(marks: dict[str, str]) -> dict[str, str]:
    """Labels or annotations without those by which Helm and GitOps tools claim an object."""
    return {key: value for key, value in marks.items() if not _GITOPS.fullmatch(key)}


def without_controllers_labels(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if not _SET_BY_CONTROLLERS.fullmatch(key)}


def unregistered(marks: dict[str, str], *, sealed: bool, keeps_identity: bool) -> dict[str, str]:
    """A pod's labels or annotations, without those that would make it known outside its sandbox."""
    unwanted = [_GITOPS, _SET_BY_CONTROLLERS, _REGISTERS_OR_SCRAPES]
    if sealed:
        unwanted.append(_LEAVES_THE_SEAL)
    if not keeps_identity:
        unwanted.append(_GRANTS_IDENTITY)
    kept = {}
    for key, value in marks.items():
        if not any(pattern.fullmatch(key) for pattern in unwanted):
            kept[key] = value
    return kept


def without_keys_of(selectors: Iterable[Object], labels: dict[str, str]) -> dict[str, str]:
    """The labels without those that any selector which matches them asks for."""
    kept = dict(labels)
    for selector in selectors:
        if matches(selector, labels):
            for key in selector.get("matchLabels") or ():
                kept.pop(key, None)
            for term in selector.get("matchExpressions") or ():
                if term["operator"] in ("In", "Exists"):
                    kept.pop(term["key"], None)
    return kept


def unselected(
    labels: dict[str, str], ours: dict[str, str], selectors: list[Object]
) -> dict[str, str]:
    """A pod's labels with ours added, and as few removed as keeps it from all those objects."""
    kept = untracked(without_keys_of(filter(None, map(selector_of, selectors)), labels))
    if greedy := next(selecting(kept | ours, selectors), None):
        raise InputError(
            f"{Ref.of(greedy)} would select a copy's pods whatever their labels; "
            "make its selector name a label that the real pods have"
        )
    return kept | ours

"""The labels of a copy's pods: the original's, less those by which anything would select them.

The rest stay, as identity webhooks, admission policies and other namespaces' NetworkPolicies go by
them.
"""

import re
from collections.abc import Iterable, Iterator

from kubetrial.errors import InputError
from kubetrial.kube.status.workloads import ROLLOUT_HASH
from kubetrial.spec.objects import Object, Ref, dig, matches

COPY = "kubetrial.dev/copy"
"""A label on a copy's pods, with the copy's name. It is all that the copy's selectors use."""

_GITOPS = re.compile(
    r"(.*\.)?(argoproj|fluxcd|k14s|cattle|helm)\.(io|sh)/.*|app\.kubernetes\.io/(instance|managed-by)"
    r"|applyset\.kubernetes\.io/.*|release|heritage"
)


def selector_of(obj: Object) -> Object | None:
    """How a Service, a PodDisruptionBudget or a workload selects pods, or None if it does not."""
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


def unselected(
    labels: dict[str, str], ours: dict[str, str], selectors: list[Object]
) -> dict[str, str]:
    """A pod's labels with ours added, and as few removed as keeps it from all those objects."""
    kept = untracked(labels)
    for obj in selecting(labels, selectors):
        selector = selector_of(obj) or {}
        terms = selector.get("matchExpressions") or ()
        wanted = (term["key"] for term in terms if term["operator"] in ("In", "Exists"))
        for key in (*selector.get("matchLabels", ()), *wanted):
            kept.pop(key, None)
    if greedy := next(selecting(kept | ours, selectors), None):
        raise InputError(
            f"{Ref.of(greedy)} would select a copy's pods whatever their labels; "
            "make its selector name a label that the real pods have"
        )
    return kept | ours

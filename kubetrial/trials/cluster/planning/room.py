"""Whether a trial's sandbox fits on the nodes and within the quotas, and how many do at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_quantity

_MILLI, _MEBI = Decimal("0.001"), Decimal(2**20)
_UNITS = {
    "requests.cpu": (_MILLI, "m of CPU"),
    "requests.memory": (_MEBI, "Mi of memory"),
    "limits.cpu": (_MILLI, "m of CPU limits"),
    "limits.memory": (_MEBI, "Mi of memory limits"),
    "pods": (Decimal(1), " pods"),
}
_MOST_NODES = 50
"""A larger cluster is taken to have room, as listing all its pods would take long."""
_USABLE = Decimal("0.9")
"""Further sandboxes take only this share of the room, so that production can still start pods."""

Amounts = dict[str, Decimal]
"""By the names that a ResourceQuota gives them."""


@dataclass(frozen=True)
class Room:
    """How many sandboxes fit at once, if anything is known to limit that."""

    sandboxes: int | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Space:
    """What is free in one quota, or on all nodes. Other trials' pods count as free."""

    name: str
    namespace: str | None
    free: Amounts
    way_forward: str
    can_grow: bool = False


def room_for(api: Api, members: list[Object], shared: list[Object], at_once: int) -> Room:
    """`members` are one sandbox's workloads and Job, and `shared` is what all sandboxes share."""
    namespaces = dict.fromkeys(Ref.of(obj).namespace for obj in members)
    spaces = [space for namespace in namespaces for space in _quotas(api, namespace)]
    fitting: list[tuple[int, str]] = []
    warnings = []
    for space in (*spaces, *_nodes(api)):
        each, once = _needed(members, space.namespace), _needed(shared, space.namespace)
        for resource, free in space.free.items():
            if not each[resource]:
                continue
            left = f"{space.name} has {_shown(resource, free)} left"
            if (needed := each[resource] + once[resource]) > free:
                problem = f"a trial's sandbox needs {_shown(resource, needed)}, and {left}"
                if not space.can_grow:
                    raise InputError(f"{problem}; {space.way_forward}")
                warnings.append(f"{problem}; {space.way_forward}")
            fitting.append((max(int((_USABLE * free - once[resource]) / each[resource]), 1), left))
    if not fitting:
        return Room()
    count, left = min(fitting)
    if count < at_once and not warnings:
        warnings.append(f"only {count} of {at_once} sandboxes fit at once, as {left}")
    return Room(count, tuple(warnings))


def _quotas(api: Api, namespace: str) -> Iterator[_Space]:
    for quota in api.find_if_allowed(Ref("v1", "ResourceQuota", namespace)) or ():
        if dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector"):
            continue  # it limits only some pods
        passing = _total(filter(_is_a_trials, api.find(workloads.pods_in(namespace))))
        free = {}
        for key, hard in dig(quota, "spec", "hard", default={}).items():
            resource = f"requests.{key}" if key in ("cpu", "memory") else key
            if resource in _UNITS:
                used = parse_quantity(dig(quota, "status", "used", key, default=0))
                free[resource] = parse_quantity(hard) - used + passing[resource]
        yield _Space(str(Ref.of(quota)), namespace, free, "raise the quota for the run")


def _nodes(api: Api) -> Iterator[_Space]:
    """A cluster on a cloud may add nodes, so only one without a provider is refused."""
    nodes = api.find_if_allowed(Ref("v1", "Node")) or []
    usable = {Ref.of(node).name: node for node in nodes if not node["spec"].get("unschedulable")}
    if not 0 < len(usable) <= _MOST_NODES:
        return
    running = api.find_if_allowed(workloads.pods_in(""))
    if running is None:
        return
    placed = [pod for pod in running if pod["spec"].get("nodeName") in usable]
    taken = _total(pod for pod in placed if not _is_a_trials(pod))
    free = {}
    for name in ("cpu", "memory"):
        amounts = (dig(node, "status", "allocatable", name, default=0) for node in usable.values())
        free[f"requests.{name}"] = sum(map(parse_quantity, amounts), -taken[f"requests.{name}"])
    can_grow = any(node["spec"].get("providerID") for node in nodes)
    way_forward = "it will wait for a new node" if can_grow else "make room, or add a node"
    yield _Space("the cluster", None, free, way_forward, can_grow)


def _is_a_trials(pod: Object) -> bool:
    return OWNER in labels_of(pod)


def _needed(objects: list[Object], namespace: str | None) -> Amounts:
    templates = []
    for obj in objects:
        template = dig(obj, "spec", "template")
        if template and namespace in (None, Ref.of(obj).namespace):
            templates += [template] * obj["spec"].get("replicas", obj["spec"].get("parallelism", 1))
    return _total(templates)


def _total(pods_or_templates: Iterable[Object]) -> Amounts:
    total: Amounts = defaultdict(Decimal)
    for pod in pods_or_templates:
        if pods.is_over(pod):
            continue
        total["pods"] += 1
        for name, amount in pods.requests(pod).items():
            total[f"requests.{name}"] += amount
        for container in pod["spec"]["containers"]:
            for name, limit in dig(container, "resources", "limits", default={}).items():
                total[f"limits.{name}"] += parse_quantity(limit)
                if dig(container, "resources", "requests", name) is None:  # as in a template
                    total[f"requests.{name}"] += parse_quantity(limit)
    return total


def _shown(resource: str, amount: Decimal) -> str:
    unit, words = _UNITS[resource]
    return f"{max(amount, Decimal(0)) / unit:.0f}{words}"

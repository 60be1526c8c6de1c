"""A trial's sandbox as the plan shows it: its objects, what it reads, and whether it has room."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from kubetrial.errors import InputError
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_quantity
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.copies import Role
from kubetrial.trials.cluster.namespaces import anchor
from kubetrial.trials.cluster.sandbox import data, hub
from kubetrial.trials.cluster.sandbox.plan import SandboxPlan
from kubetrial.trials.cluster.sandbox.seal import HubAddresses, Seal
from kubetrial.trials.conventions import slots_of

_ANY_ADDRESS = "192.0.2.1"
"""It is reserved for examples, and stands in dry runs for addresses that are yet to be assigned."""
_UNITS = {"cpu": (Decimal("0.001"), "m of CPU"), "memory": (Decimal(2**20), "Mi of memory")}

_MOST_NODES = 50
"""A larger cluster is taken to have room, as listing all its pods would take long."""

Amounts = dict[str, Decimal]


class SandboxPreview:
    """The objects that a trial's sandbox would be made of, for dry runs and for `rbac`."""

    def __init__(self, plan: SandboxPlan) -> None:
        self.plan, self.job = plan, plan.trial.job
        self.objects: list[tuple[Object, str]] = []
        """Each but the trial's Job, with what the plan says of it."""
        if not plan.copies.members:
            return
        name = hub.hub_name(plan.owner)
        self._shared = [*hub.hub_objects(plan, name), *data.snapshots(plan)]
        for namespace in plan.namespaces:
            job = anchor.manifest(anchor.anchor_ref(namespace, plan.owner), plan.owner)
            self.objects.append((job, "runs no pod, and removes the sandboxes if the run dies"))
        self.objects += [(obj, "for the sandboxes, until the run ends") for obj in self._shared]
        for member, volume, claim in data.claims_to_read(plan):
            reader = data.reader_job(plan, member, volume, claim)
            self.objects.append((reader, f"mounts {Ref.of(claim)} read-only, and copies its files"))
        addresses = {opening.target: [_ANY_ADDRESS] for opening in plan.openings}
        for obj in (*plan.network_policies(name, addresses), *plan.copies.others):
            self.objects.append((obj, "in each trial's sandbox"))
        seal = Seal(plan.sandbox, HubAddresses(name, _ANY_ADDRESS, name, _ANY_ADDRESS), {})
        for member in plan.copies.members:
            if member.role is Role.LOAD:
                self.job = plan.sealed(member, seal)
            else:
                note = f"{Ref.of(member.original)} as {member.role.value} for each trial"
                self.objects.append((plan.sealed(member, seal), note))

    def readings(self) -> Iterator[Action]:
        """What is done in production's own pods, which an audit log will show."""
        for source in self.plan.servers.values():
            yield Action("noop", Ref.of(source.pod), "its data is read once, by exec")

    def check_room(self) -> list[str]:
        """Raise if one sandbox cannot fit, and otherwise return what may keep it waiting."""
        if not self.plan.copies.members:
            return []
        return [*self._check_quotas(), *self._check_nodes()]

    def _needed(self, trials: int, namespace: str | None = None) -> Amounts:
        copies = [member.copy for member in self.plan.copies.members] * trials
        needed_pods = []
        for obj in (*copies, *self._shared):
            template = dig(obj, "spec", "template")
            if template and namespace in (None, Ref.of(obj).namespace):
                count = obj["spec"].get("replicas", obj["spec"].get("parallelism", 1))
                needed_pods += [template] * count
        return _requests(needed_pods)

    def _check_quotas(self) -> Iterator[str]:
        api = self.plan.surroundings.api
        for namespace in self.plan.namespaces:
            quotas = api.find_if_allowed(Ref("v1", "ResourceQuota", namespace)) or ()
            for quota in quotas:
                if dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector"):
                    continue  # it limits only some pods
                passing = _requests(filter(_is_a_trials, api.find(workloads.pods_in(namespace))))
                room = {}
                for key, hard in dig(quota, "spec", "hard", default={}).items():
                    if (resource := key.removeprefix("requests.")) in _UNITS:
                        used = parse_quantity(dig(quota, "status", "used", key, default=0))
                        room[resource] = parse_quantity(hard) - used + passing[resource]
                yield from self._judge(
                    room, namespace, str(Ref.of(quota)), "raise it for the run", fixed=True
                )

    def _check_nodes(self) -> Iterator[str]:
        """A cluster on a cloud may add nodes, so only one without a provider is refused."""
        api = self.plan.surroundings.api
        nodes = api.find_if_allowed(Ref("v1", "Node")) or []
        running = (
            api.find_if_allowed(workloads.pods_in("")) if 0 < len(nodes) <= _MOST_NODES else None
        )
        if running is None:
            return
        usable = {
            node["metadata"]["name"]: node
            for node in nodes
            if not node["spec"].get("unschedulable")
        }
        taken = _requests(
            pod
            for pod in running
            if pod["spec"].get("nodeName") in usable and not _is_a_trials(pod)
        )
        room = {}
        for resource in _UNITS:
            amounts = (
                dig(node, "status", "allocatable", resource, default=0) for node in usable.values()
            )
            room[resource] = sum(map(parse_quantity, amounts), -taken[resource])
        can_grow = any(node["spec"].get("providerID") for node in nodes)
        way_forward = "it will wait for a new node" if can_grow else "make room, or add a node"
        yield from self._judge(room, None, "the cluster", way_forward, fixed=not can_grow)

    def _judge(
        self, room: Amounts, namespace: str | None, where: str, way_forward: str, *, fixed: bool
    ) -> Iterator[str]:
        at_once = slots_of(self.plan.surroundings.experiment)
        one, together = self._needed(1, namespace), self._needed(at_once, namespace)
        for resource, free in room.items():
            unit, words = _UNITS[resource]
            left = f"{where} has {max(free, Decimal(0)) / unit:.0f}{words} left"
            if one[resource] > free:
                problem = f"a trial's sandbox needs {one[resource] / unit:.0f}{words}, and {left}"
                if fixed:
                    raise InputError(f"{problem}; {way_forward}")
                yield f"{problem}; {way_forward}"
            elif together[resource] > free:
                yield (
                    f"{at_once} sandboxes at once need {together[resource] / unit:.0f}{words}, and "
                    f"{left}, so some will wait"
                )


def _is_a_trials(pod: Object) -> bool:
    """Such a pod is soon gone, and makes room."""
    return OWNER in labels_of(pod)


def _requests(pods_or_templates: Iterable[Object]) -> Amounts:
    total = dict.fromkeys(_UNITS, Decimal(0))
    for pod in pods_or_templates:
        if not pods.is_over(pod):
            requested = pods.requests(pod)
            for resource in _UNITS:
                total[resource] += requested.get(resource, Decimal(0))
    return total

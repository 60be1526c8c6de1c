"""Works out how added pods can serve like a workload's own, and yet not be counted as its own.

Kubernetes' controllers go by labels:

- A ReplicaSet selects by a hash that the added pods lack, and adopts no pod with a controller.
- A PodDisruptionBudget counts every ready pod that it selects as healthy. With two more, it would
  let two more of the real pods be evicted.
- An HPA averages over every pod that the workload's selector matches, whoever owns it.

So the pods keep every label unless there is a budget or an HPA, and otherwise lose as few as hides
them from those. A Service that then misses them gets an EndpointSlice of ours, and a NetworkPolicy
gets a twin. Any other policy that would miss them is a reason to refuse, as real requests would
reach a pod that it does not protect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.status.workloads import ROLLOUT_HASH
from kubetrial.spec.objects import Object, Ref, dig, labels_of, mappings_in, matches
from kubetrial.trials.cluster.changes.targets import serves
from kubetrial.trials.cluster.copies.network import target_port
from kubetrial.workloads.discovery import Workload

Labels = dict[str, str]

NETWORK_POLICY = Ref("networking.k8s.io/v1", "NetworkPolicy")
ENDPOINT_SLICE = Ref("discovery.k8s.io/v1", "EndpointSlice")
_OTHER_POLICIES = {
    "security.istio.io/v1beta1": "AuthorizationPolicy PeerAuthentication RequestAuthentication",
    "networking.istio.io/v1alpha3": "DestinationRule EnvoyFilter Sidecar",
    "policy.linkerd.io/v1beta1": "Server",
    "cilium.io/v2": "CiliumNetworkPolicy CiliumClusterwideNetworkPolicy",
    "crd.projectcalico.org/v1": "NetworkPolicy GlobalNetworkPolicy",
    "policy.networking.k8s.io/v1alpha1": "AdminNetworkPolicy BaselineAdminNetworkPolicy",
    "vpcresources.k8s.aws/v1beta1": "SecurityGroupPolicy",
}
_MOST_LABELS_DROPPED = 3


@dataclass(frozen=True)
class Membership:
    """What the added pods need in order to be served, and protected, like the real ones."""

    labels: Labels
    """Those of the workload's pod template that they keep."""
    sliced_services: Sequence[Object] = ()
    """The Services that do not select them, and so get EndpointSlices."""
    selecting_services: Sequence[Object] = ()
    network_policies: Sequence[Object] = ()
    """The namespace's own NetworkPolicies that miss them, and so get twins."""

    @property
    def services(self) -> list[Object]:
        return [*self.selecting_services, *self.sliced_services]


def policies_around(api: Api, namespace: str) -> list[Object]:
    """Whatever may treat a pod of the namespace by its labels, as far as we may list it."""
    kinds = [NETWORK_POLICY]
    for api_version, names in _OTHER_POLICIES.items():
        kinds += [Ref(api_version, name) for name in names.split()]
    policies = []
    for kind in kinds:
        if serves(api, kind):
            everywhere = api.find_if_allowed(kind)
            if everywhere is None:
                everywhere = api.find(api.resolve(kind._replace(namespace=namespace)))
            policies += everywhere
    return policies


def counting_objects(workload: Workload) -> list[tuple[Object, Object]]:
    """Each object that would count an added pod as the workload's, with the selector it uses."""
    counting = [(budget, budget["spec"]["selector"]) for budget in workload.disruption_budgets]
    if workload.autoscaler:
        counting.append((workload.autoscaler, workload.workload["spec"]["selector"]))
    return counting


def membership_of(workload: Workload, policies: Sequence[Object]) -> Membership:
    """The way in that loses the fewest Services and policies. Raises `InputError` if none does."""
    original, namespace = labels_of(workload.template), workload.ref.namespace
    possible, refusal = [], ""
    for labels in _hidden_labels(workload):
        missing = [
            policy for policy in policies if _would_miss(policy, namespace, original, labels)
        ]
        if unfit := [policy for policy in missing if not _can_have_twin(policy, namespace)]:
            dropped = ", ".join(sorted(original.keys() - labels.keys()))
            counting = Ref.of(counting_objects(workload)[0][0])
            refusal = refusal or (
                f"{counting} would count a canary's pods unless they lack the label {dropped}, and "
                f"without that, {Ref.of(unfit[0])} would not apply to them; have one of the two "
                "select by another label, or use `kubetrial check`"
            )
            continue
        selecting, sliced = [], []
        for service in workload.services:
            if matches({"matchLabels": service["spec"]["selector"]}, labels):
                selecting.append(service)
            elif _leads_to_live_pods(service, workload):
                sliced.append(service)
        possible.append(Membership(labels, sliced, selecting, missing))
    if not possible:
        raise InputError(refusal)
    return min(possible, key=lambda way: (len(way.network_policies), len(way.sliced_services)))


def _hidden_labels(workload: Workload) -> list[Labels]:
    """Each set of labels that no HPA or budget would count, those that drop the fewest first."""
    original, counting = labels_of(workload.template), counting_objects(workload)
    hidden = []
    for count in range(_MOST_LABELS_DROPPED + 1):
        for dropped in combinations(sorted(original), count):
            labels = {key: value for key, value in original.items() if key not in dropped}
            if not any(matches(selector, labels) for _, selector in counting):
                hidden.append(labels)
        if hidden:
            return hidden
    greedy = next((obj for obj, selector in counting if matches(selector, {})), counting[0][0])
    raise InputError(
        f"{Ref.of(greedy)} would count a canary's pods whatever their labels; "
        "make its selector name a label that the real pods have"
    )


def _leads_to_live_pods(service: Object, workload: Workload) -> bool:
    """Argo points each of a Rollout's Services at one version, which may be a retired one."""
    wanted = service["spec"]["selector"].get(ROLLOUT_HASH)
    return wanted in (None, dig(workload.workload, "status", "currentPodHash"))


def _can_have_twin(policy: Object, namespace: str) -> bool:
    return Ref.of(policy).named("") == NETWORK_POLICY._replace(namespace=namespace)


def _would_miss(policy: Object, namespace: str, original: Labels, labels: Labels) -> bool:
    """Whether any selector in the policy tells a pod with these labels from a real one."""
    spec = policy.get("spec") or policy.get("specs")
    ref, dropped = Ref.of(policy), original.keys() - labels.keys()
    if ref[:2] == NETWORK_POLICY[:2] and ref.namespace != namespace:
        spec = [peer for peer in mappings_in(spec) if "namespaceSelector" in peer]
    for mapping in mappings_in(spec):
        for selector in _selectors_in(mapping):
            if matches(selector, original) != matches(selector, labels):
                return True
        expression = mapping.get("selector")  # Calico's are text, as in `app == 'web'`
        if isinstance(expression, str) and any(key in expression for key in dropped):
            return True
    return False


def _selectors_in(mapping: Object) -> Iterator[Object]:
    """As Kubernetes writes them, as Istio does, and with the prefixes that Cilium allows."""
    wanted = mapping.get("matchLabels") or mapping.get("labels") or {}
    if isinstance(wanted, dict) and (wanted or mapping.get("matchExpressions")):
        plain = {}
        for key, value in wanted.items():
            name = key.rpartition(":")[2]
            if not name.startswith(("io.kubernetes.pod.", "io.cilium.")):
                plain[name] = value
        yield {"matchLabels": plain, "matchExpressions": mapping.get("matchExpressions")}


def twin_specs(policy: Object, original: Labels, ours: Object) -> Iterator[Object]:
    """Specs that allow the pods which `ours` selects all that the policy allows the real ones.

    Each is for our pods, or for pods that the policy isolates already. So none takes anything away.
    """
    spec = policy["spec"]
    as_peers: Object = {}
    for direction, side in (("ingress", "from"), ("egress", "to")):
        rules = []
        for rule in spec.get(direction) or ():
            peers = []
            for peer in rule.get(side) or ():
                if peer.get("podSelector") and matches(peer["podSelector"], original):
                    peers.append(peer | {"podSelector": ours})
            if peers:
                rules.append(rule | {side: peers})
        if rules and direction.title() in spec["policyTypes"]:
            as_peers[direction] = rules
    if as_peers:
        directions = [direction.title() for direction in as_peers]
        yield {"podSelector": spec["podSelector"], "policyTypes": directions, **as_peers}
    if matches(spec["podSelector"], original):
        both = {direction: [*spec[direction], *rules] for direction, rules in as_peers.items()}
        yield spec | both | {"podSelector": ours}


def endpoint_slice(service: Object, pod: Object) -> Object:
    """Lists one pod as an endpoint of the Service, beside the slices that Kubernetes manages."""
    family = dig(service, "spec", "ipFamilies", default=["IPv4"])[0]
    addresses = [entry["ip"] for entry in pod["status"]["podIPs"]]
    ports = []
    for port in dig(service, "spec", "ports", default=()):
        kept = {key: port[key] for key in ("name", "protocol", "appProtocol") if key in port}
        ports.append(kept | {"port": target_port(port, pod["spec"])})
    labels = {
        "kubernetes.io/service-name": service["metadata"]["name"],
        "endpointslice.kubernetes.io/managed-by": "kubetrial.dev",
    }
    if dig(service, "spec", "clusterIP") == "None":
        labels["service.kubernetes.io/headless"] = ""
    identity = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    endpoint = {
        "addresses": [ip for ip in addresses if (":" in ip) == (family == "IPv6")],
        "conditions": {"ready": True, "serving": True, "terminating": False},
        "nodeName": pod["spec"]["nodeName"],
        "targetRef": {"kind": "Pod", **identity},
    }
    return {
        "apiVersion": ENDPOINT_SLICE.api_version,
        "kind": ENDPOINT_SLICE.kind,
        "metadata": {"labels": labels},
        "addressType": family,
        "ports": ports,
        "endpoints": [endpoint],
    }

"""The NetworkPolicies of a sandbox.

They are one layer of the seal. Many clusters enforce none, and policies only ever add to what is
allowed, so the gate tries them from inside before it relies on them.
"""

from collections.abc import Iterator

from kubetrial.kube.labels import COPY, OWNER, SANDBOX
from kubetrial.spec.objects import Object, labels_of, matches

RESOLVER_PORT, CANARY_PORT, STORE_PORT = 1053, 1054, 8080
"""The hub's ports. No policy lets a sandbox reach the canary's, so it shows if policies hold."""
_DNS = [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]


def of_the_run(owner: str, hub: str) -> Object:
    """Isolates every sandbox of a run. It outlasts them, and so holds while their pods stop."""
    return _spec(_every_sandbox(owner), ingress=[], egress=[_to_hub(owner, hub)])


def of_the_hub(owner: str, hub: str) -> Object:
    """Lets the sandboxes in on every port, so that only their seal keeps them off the canary."""
    ingress = [{"from": [_anywhere(_every_sandbox(owner))]}]
    return _spec({"matchLabels": {COPY: hub}}, ingress=ingress, egress=[{"ports": _DNS}])


def of_a_trial(owner: str, trial: str, openings: list[Object]) -> Object:
    """Lets the pods of one sandbox reach each other, and what the egress rules `openings` allow."""
    members = one_sandbox(owner, trial)
    peers = [_anywhere(members)]
    return _spec(members, ingress=[{"from": peers}], egress=[{"to": peers}, *openings])


def of_an_open_trial(
    owner: str, trial: str, hub: str, existing: list[Object], original: dict[str, str], own: Object
) -> Object:
    """For a copy with no seal, whose pods `own` selects: it may send what its original may."""
    peers = [_anywhere(one_sandbox(owner, trial))]
    restricting = list(_egress_specs(existing, original))
    if not restricting:
        return _spec(own, ingress=[{"from": peers}])
    egress = [{"to": peers}, _to_hub(owner, hub), {"ports": _DNS}]
    for spec in restricting:
        egress += spec.get("egress") or ()
    return _spec(own, ingress=[{"from": peers}], egress=egress)


def admitting(existing: list[Object], original: dict[str, str], own: Object) -> Iterator[Object]:
    """The rules by which other pods let the original in, rewritten for the copy.

    Each is for pods that are isolated already, so no existing pod loses a connection.
    """
    for policy in existing:
        spec, rules = policy["spec"], []
        for rule in spec.get("ingress") or ():
            peers = []
            for peer in rule.get("from") or ():
                if peer.get("podSelector") and matches(peer["podSelector"], original):
                    peers.append(peer | {"podSelector": own})
            if peers:
                rules.append(rule | {"from": peers})
        if rules and "Ingress" in spec["policyTypes"]:
            yield _spec(spec["podSelector"], ingress=rules)


def let_in(
    existing: list[Object], server: Object, client: Object, client_namespace: Object
) -> bool:
    """Whether the policies of a pod's namespace may let another pod connect to it, on any port."""
    is_neighbour = server["metadata"]["namespace"] == client_namespace["metadata"]["name"]
    is_isolated = False
    for policy in existing:
        spec = policy["spec"]
        if "Ingress" not in spec["policyTypes"] or not matches(
            spec["podSelector"], labels_of(server)
        ):
            continue
        is_isolated = True
        for rule in spec.get("ingress") or ():
            for peer in rule.get("from") or [{"namespaceSelector": {}}]:
                is_in_scope = is_neighbour or "ipBlock" in peer
                if "namespaceSelector" in peer:
                    is_in_scope = matches(peer["namespaceSelector"], labels_of(client_namespace))
                if is_in_scope and matches(peer.get("podSelector"), labels_of(client)):
                    return True
    return not is_isolated


def are_opened(existing: list[Object], pod_labels: dict[str, str]) -> bool:
    """Whether a policy of the namespace lets a pod with these labels reach more than DNS."""
    for spec in _egress_specs(existing, pod_labels):
        for rule in spec.get("egress") or ():
            ports = {port.get("port") for port in rule.get("ports") or ()}
            if not ports or not ports <= {53, 5353, "dns", "dns-tcp"}:
                return True
    return False


def one_sandbox(owner: str, trial: str) -> Object:
    return {"matchLabels": {OWNER: owner, SANDBOX: trial}}


def _every_sandbox(owner: str) -> Object:
    is_member = {"key": SANDBOX, "operator": "Exists"}
    return {"matchLabels": {OWNER: owner}, "matchExpressions": [is_member]}


def _to_hub(owner: str, hub: str) -> Object:
    ports = [
        {"port": RESOLVER_PORT, "protocol": "UDP"},
        {"port": RESOLVER_PORT, "protocol": "TCP"},
        {"port": STORE_PORT, "protocol": "TCP"},
    ]
    return {"to": [_anywhere({"matchLabels": {OWNER: owner, COPY: hub}})], "ports": ports}


def _anywhere(pod_selector: Object) -> Object:
    """A sandbox has pods in each namespace that has one of its dependencies."""
    return {"namespaceSelector": {}, "podSelector": pod_selector}


def _egress_specs(existing: list[Object], pod_labels: dict[str, str]) -> Iterator[Object]:
    for policy in existing:
        spec = policy["spec"]
        if "Egress" in spec["policyTypes"] and matches(spec["podSelector"], pod_labels):
            yield spec


def _spec(selector: Object, **rules: list[Object]) -> Object:
    return {"podSelector": selector, "policyTypes": [key.title() for key in rules], **rules}

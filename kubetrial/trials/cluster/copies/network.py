"""How the load reaches a copy, and how the copy reaches all that the original does."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubetrial.spec.objects import Object, dig, matches

_DNS = [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]


def service_spec(service: Object, selector: dict[str, str], pod_spec: Object) -> Object:
    """That of a plain ClusterIP Service which answers on the ports that `service`'s clients use."""
    declared = (port for container in pod_spec["containers"] for port in container.get("ports", ()))
    numbers = {port.get("name"): port["containerPort"] for port in declared}
    ports = []
    for given in dig(service, "spec", "ports", default=()):
        port = {key: value for key, value in given.items() if key != "nodePort"}
        if dig(service, "spec", "clusterIP") == "None":  # whose clients use the pods' own ports
            target = port.get("targetPort", port["port"])
            port["port"] = target if isinstance(target, int) else numbers.get(target, port["port"])
        ports.append(port)
    return {"selector": selector, "ports": ports}


def host_names(name: str, namespace: str) -> list[str]:
    """Every name by which a pod in the cluster knows a Service, or `POD.SERVICE`."""
    parts = [name, namespace, "svc", "cluster.local"]
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


@dataclass(frozen=True)
class Policies:
    """Works out the NetworkPolicies that treat a copy as the namespace treats its original.

    Policies only add to what is allowed, and one is made only for pods that are isolated already or
    whose original is. So no existing pod loses a connection.
    """

    existing: list[Object]
    original: dict[str, str]
    """The labels of the original's pods."""
    copy: dict[str, str]
    """The labels of the copy's pods."""
    selector: Object
    """What selects the copy's pods, and no others."""

    def specs(self, load: dict[str, str], load_selector: Object) -> Iterator[Object]:
        """`load` is the labels of the Job's pods, which `load_selector` selects."""
        specs = [policy["spec"] for policy in self.existing]
        for spec in specs:
            if self._misses_copy(spec["podSelector"]):
                yield spec | {"podSelector": self.selector}
            if "Ingress" in spec["policyTypes"] and (rules := list(self._admitting_copy(spec))):
                yield _only("Ingress", spec["podSelector"], rules)
        if _isolate(specs, self.original, "Ingress") or _isolate(specs, self.copy, "Ingress"):
            yield _only("Ingress", self.selector, [{"from": [{"podSelector": load_selector}]}])
        if _isolate(specs, load, "Egress"):
            rules = [{"to": [{"podSelector": self.selector}]}, {"ports": _DNS}]
            yield _only("Egress", load_selector, rules)

    def _misses_copy(self, selector: Object) -> bool:
        return matches(selector, self.original) and not matches(selector, self.copy)

    def _admitting_copy(self, spec: Object) -> Iterator[Object]:
        """The rules by which a database, say, lets the original in, rewritten for the copy."""
        for rule in spec.get("ingress", ()):
            peers = [
                peer | {"podSelector": self.selector}
                for peer in rule.get("from", ())
                if "podSelector" in peer and self._misses_copy(peer["podSelector"])
            ]
            if peers:
                yield rule | {"from": peers}


def _isolate(specs: list[Object], labels: dict[str, str], direction: str) -> bool:
    return any(direction in s["policyTypes"] and matches(s["podSelector"], labels) for s in specs)


def _only(direction: str, selector: Object, rules: list[Object]) -> Object:
    return {"podSelector": selector, "policyTypes": [direction], direction.lower(): rules}

"""The Services of a copy, and the names by which pods know them."""

from kubetrial.spec.objects import Object, dig


def service_spec(service: Object, selector: dict[str, str], pod_spec: Object) -> Object:
    """That of a plain ClusterIP Service which answers on the ports that `service`'s clients use."""
    ports = []
    for original in dig(service, "spec", "ports", default=()):
        port = {key: value for key, value in original.items() if key != "nodePort"}
        if dig(service, "spec", "clusterIP") == "None":  # whose clients use the pods' own ports
            port["port"] = target_port(original, pod_spec)
        ports.append(port)
    spec: Object = {"selector": selector, "ports": ports}
    if dig(service, "spec", "publishNotReadyAddresses"):
        spec["publishNotReadyAddresses"] = True
    return spec


def pod_service_spec(pod_name: str, services: list[Object], pod_spec: Object) -> Object:
    """That of a Service which stands for one pod of a StatefulSet, on every port that it has.

    Unlike the pod's own address, the Service's is known before any pod starts.
    """
    ports = set()
    for container in pod_spec["containers"]:
        for port in container.get("ports", ()):
            ports.add((port.get("protocol", "TCP"), port["containerPort"]))
    for service in services:
        for port in dig(service, "spec", "ports", default=()):
            ports.add((port.get("protocol", "TCP"), target_port(port, pod_spec)))
    return {
        "selector": {"statefulset.kubernetes.io/pod-name": pod_name},
        "publishNotReadyAddresses": True,  # peers must find each other before they can be ready
        "ports": [
            {"name": f"{protocol.lower()}-{number}", "protocol": protocol, "port": number}
            for protocol, number in sorted(ports)
        ],
    }


def target_port(service_port: Object, pod_spec: Object) -> int:
    """The number of the pod's port that a Service's port leads to."""
    target = service_port.get("targetPort", service_port["port"])
    if isinstance(target, int):
        return target
    for container in pod_spec["containers"]:
        for port in container.get("ports", ()):
            if port.get("name") == target:
                return int(port["containerPort"])
    return int(service_port["port"])


def host_names(name: str, namespace: str) -> list[str]:
    """Every name by which a pod in the cluster knows a Service, or `POD.SERVICE`."""
    parts = [name, namespace, "svc", "cluster.local"]
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]

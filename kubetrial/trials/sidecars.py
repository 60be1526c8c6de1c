"""Tells the containers that do a Job's work from its sidecars.

A Job's sidecars never end. Kubernetes waits for every container, and so for ever if one is a proxy.
Stopping at the first to end would cut the load short if that one only prepares it. Where the file
does not say which is which, a container is waited for unless it looks like a sidecar: a wait that
is too long shows, and one that is too short gives a wrong value.
"""

import logging
import re

from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, annotations_of

log = logging.getLogger(__name__)

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_SIDECAR = re.compile(
    r"sidecar|proxy|envoy|istio|linkerd|tunnel|exporter|collector|fluent|filebeat|promtail|agent"
)
_LOAD_TOOL = re.compile(
    r"(?<![a-z])load|bench|test|perf|k6|locust|jmeter|gatling|fortio|vegeta|wrk"
)
_SERVER_IMAGES = ("httpd", "mariadb", "memcached", "mongo", "mysql", "nginx", "postgres", "redis")


def awaited_containers(experiment: Experiment, job: Object) -> set[str]:
    """The containers that must end for a pod of the Job to be done. If none, any one will do."""
    template = job["spec"]["template"]
    containers = {container["name"]: container for container in template["spec"]["containers"]}
    read = {metric.container for metric in experiment.spec.metrics if metric.type == "log"}
    if (default := annotations_of(template).get(_DEFAULT_CONTAINER, "")) in containers:
        working = {default}
    elif read and read <= containers.keys():
        working = read
    else:
        working = {name for name, each in containers.items() if not _looks_like_sidecar(each)}
    awaited = containers.keys() & (working | read) if len(containers) > 1 else set(containers)
    log.debug("of the containers %s, waiting for %s", list(containers), sorted(awaited) or "any")
    return awaited


def _looks_like_sidecar(container: Object) -> bool:
    name = container["name"]
    image = re.split("[:@]", container.get("image", "").rpartition("/")[2])[0]
    if _SIDECAR.search(name):
        return True
    if _LOAD_TOOL.search(f"{name} {image}"):  # which may well have a port for its own metrics
        return False
    serves = any(container.get(field) for field in ("ports", "readinessProbe", "livenessProbe"))
    stock = image in _SERVER_IMAGES and not (container.get("command") or container.get("args"))
    return serves or stock or bool(_SIDECAR.search(image))

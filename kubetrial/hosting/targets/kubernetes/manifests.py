"""A goal as Kubernetes objects. Everything here is pure.

Each variant is a Deployment behind a Service, both named for the pod's content, so that a new
version comes up beside the old. A router in front holds the weights, which a Service cannot.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kubetrial.hosting.desired import Capacity, DesiredState, slug
from kubetrial.hosting.targets.kubernetes import nginx
from kubetrial.hosting.targets.kubernetes.instance import pod, pod_spec
from kubetrial.objects import Object, Ref, annotations_of, dig, parse_quantity
from kubetrial.reader.hosting import KubernetesOptions, Variant, options_of

VARIANT = "kubetrial.dev/variant"
"""A label on a variant's objects and pods, with its name."""

_WORKLOAD = "kubetrial.dev/workload"
_ROUTES = "kubetrial.dev/routes"
_ROUTERS = 2


@dataclass(frozen=True)
class Manifests:
    desired: DesiredState
    live: Mapping[Ref, Object]

    @cached_property
    def options(self) -> KubernetesOptions:
        return options_of(self.desired.deployment)

    @property
    def endpoint_name(self) -> str:
        return slug(self.desired.deployment.spec.endpoint_name or self.desired.deployment.name)

    @property
    def router_ref(self) -> Ref:
        return self.deployment_ref(slug(self.desired.deployment.name, self.desired.uid, "router"))

    @property
    def routes(self) -> dict[str, Object]:
        """By variant, the `workload` to which the live router sends traffic, and its `weight`."""
        try:
            return dict(json.loads(annotations_of(self.live.get(self.router_ref))[_ROUTES]))
        except (KeyError, TypeError, ValueError):
            return {}

    def deployment_ref(self, name: str) -> Ref:
        return Ref("apps/v1", "Deployment", self.desired.namespace, name)

    def variants(self) -> list[Object]:
        objects = []
        for variant in self.desired.variants:
            (name, spec), labels = self._workload(variant), {VARIANT: variant.variant_name}
            replicas = self._capacity(variant).instances
            objects += [self._service(name, name), self._deployment(name, spec, replicas, labels)]
        return objects

    def front(self) -> list[Object]:
        """The router and the endpoint's Service.

        Variants are reached by address, so a Service that is made again brings a new router too.
        """
        if not self.desired.variants:
            return []
        routes, notes = [], {}
        for variant in self.desired.variants:
            name, weight = self._workload(variant)[0], self._capacity(variant).weight
            service = self.live.get(Ref("v1", "Service", self.desired.namespace, name))
            host = dig(service, "spec", "clusterIP", default=name)
            routes.append(nginx.Route(variant.variant_name, host, weight))
            notes[variant.variant_name] = {"workload": name, "weight": weight}
        spec = pod([nginx.router(self.options.images.proxy, routes)])
        router = self._deployment(self.router_ref.name, spec, _ROUTERS, {})
        router["metadata"]["annotations"] = {_ROUTES: json.dumps(notes, sort_keys=True)}
        return [router, self._service(self.endpoint_name, self.router_ref.name)]

    def _workload(self, variant: Variant) -> tuple[str, Object]:
        spec = pod_spec(
            self.desired.models[variant.model_name], variant.instance_type, self.options
        )
        return self.desired.name_for(
            f"{self.desired.deployment.name}-{variant.variant_name}", spec
        ), spec

    def _capacity(self, variant: Variant) -> Capacity:
        live = None
        if route := self.routes.get(variant.variant_name):
            serving = self.live.get(self.deployment_ref(route["workload"]))
            count = dig(serving, "spec", "replicas", default=variant.initial_instance_count)
            live = Capacity(count, route["weight"])
        return self.desired.capacity(variant, live)

    def _deployment(self, name: str, spec: Object, replicas: int, more: dict[str, str]) -> Object:
        labels = self.desired.labels | more | {_WORKLOAD: name}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": self.desired.namespace, "labels": labels},
            "spec": {
                "replicas": replicas,
                "paused": False,
                "revisionHistoryLimit": 0,
                "selector": {"matchLabels": {_WORKLOAD: name}},
                "strategy": {
                    "type": "RollingUpdate",
                    "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0},
                },
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        }

    def _service(self, name: str, workload: str) -> Object:
        ref = Ref("v1", "Service", self.desired.namespace, name)
        strays = dict.fromkeys(dig(self.live.get(ref), "spec", "selector", default={}))
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "namespace": ref.namespace, "labels": self.desired.labels},
            "spec": {
                "selector": strays | {_WORKLOAD: workload},
                "ports": [{"name": "http", "port": nginx.PORT, "targetPort": nginx.PORT}],
            },
        }


def satisfies(live: Any, desired: Any, *, amounts: bool = False) -> bool:
    """Whether a live object has all that is desired. What the server has added is not drift."""
    if isinstance(desired, dict):
        live = live if isinstance(live, dict) else {}
        return all(
            satisfies(live.get(key), inner, amounts=amounts or key == "resources")
            for key, inner in desired.items()
        )
    if isinstance(desired, list):
        return len(live or ()) == len(desired) and all(map(satisfies, live or (), desired))
    if live is None:  # the server leaves out what is empty
        return not desired
    return bool(parse_quantity(live) == parse_quantity(desired) if amounts else live == desired)

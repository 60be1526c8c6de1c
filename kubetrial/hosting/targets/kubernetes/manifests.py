"""The desired state as Kubernetes objects. Everything here is pure.

Each variant is a Deployment behind a Service, both named for the pod's content, so that a new
version comes up beside the old. A router in front holds the weights, which a Service cannot.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kubetrial.files.hosting import KubernetesOptions, Variant, options_of
from kubetrial.hosting.desired import Capacity, DesiredState, slug
from kubetrial.hosting.targets.kubernetes import nginx
from kubetrial.hosting.targets.kubernetes.autoscaling import autoscaler_spec
from kubetrial.hosting.targets.kubernetes.instance import pod, pod_spec
from kubetrial.hosting.targets.kubernetes.security import SecurityContexts, security_contexts
from kubetrial.spec.objects import Object, Ref, annotations_of, dig

VARIANT = "kubetrial.dev/variant"
"""A label on a variant's objects and pods, with its name."""

AUTOSCALER = Ref("autoscaling/v2", "HorizontalPodAutoscaler")

_WORKLOAD = "kubetrial.dev/workload"
_ROUTES = "kubetrial.dev/routes"
_ROUTERS = 2


@dataclass(frozen=True)
class Manifests:
    """Makes the objects of a deployment, given what is in its namespace."""

    desired: DesiredState
    live: Mapping[Ref, Object]
    namespace: Object | None = None
    other_autoscalers: Sequence[Object] = ()
    """The namespace's HorizontalPodAutoscalers that are not ours."""

    @cached_property
    def options(self) -> KubernetesOptions:
        return options_of(self.desired.deployment)

    @property
    def endpoint_name(self) -> str:
        return slug(self.desired.deployment.spec.endpoint_name or self.desired.deployment.name)

    @property
    def endpoint_ref(self) -> Ref:
        return Ref("v1", "Service", self.desired.namespace, self.endpoint_name)

    @property
    def kept_endpoint_refs(self) -> list[Ref]:
        """A location has SageMaker's default name, in which the uid follows the deployment's."""
        name = self.desired.deployment.name
        default = slug(name, self.desired.uid)
        return [
            self.endpoint_ref._replace(name=slug(name if old.endpoint == default else old.endpoint))
            for old in self.desired.kept_endpoints
        ]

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

    def is_autoscaled(self, variant: Variant) -> bool:
        declared = self.desired.deployment.spec.policies_of(variant.variant_name)
        return bool(declared or self.others_scaling(variant))

    def others_scaling(self, variant: Variant) -> list[Object]:
        """The autoscalers of others that name this variant's Deployment, in any version."""
        stem = self.workload_name(variant).rpartition("-")[0]
        return [
            autoscaler
            for autoscaler in self.other_autoscalers
            if scaled_by(autoscaler).rpartition("-")[0] == stem
        ]

    def workload_name(self, variant: Variant) -> str:
        readable = f"{self.desired.deployment.name}-{variant.variant_name}"
        return self.desired.name_for(readable, self._pod_spec(variant))

    def variants(self) -> list[Object]:
        objects = []
        for variant in self.desired.variants:
            name, labels = self.workload_name(variant), {VARIANT: variant.variant_name}
            replicas = max(self._capacity(variant).instances, 1)
            deployment = self._deployment(name, self._pod_spec(variant), replicas, labels)
            if self.is_autoscaled(variant) and Ref.of(deployment) in self.live:
                del deployment["spec"]["replicas"]
            objects += [self._service(name, name, nginx.PORT), deployment]
        return objects

    def autoscalers(self) -> list[Object]:
        objects = []
        for variant in self.desired.variants:
            if policies := self.desired.deployment.spec.policies_of(variant.variant_name):
                name = self.workload_name(variant)
                kind = {"apiVersion": AUTOSCALER.api_version, "kind": AUTOSCALER.kind}
                spec = autoscaler_spec(name, policies)
                objects.append(kind | {"metadata": self._metadata(name), "spec": spec})
        return objects

    def front(self) -> list[Object]:
        """The router and the endpoint's Service.

        Variants are reached by address, so a Service that is made again brings a new router too.
        """
        if not self.desired.variants:
            return []
        routes, notes = [], {}
        for variant in self.desired.variants:
            name, weight = self.workload_name(variant), self._capacity(variant).weight
            service = self.live.get(Ref("v1", "Service", self.desired.namespace, name))
            host = dig(service, "spec", "clusterIP", default=name)
            routes.append(nginx.VariantRoute(variant.variant_name, host, weight))
            notes[variant.variant_name] = {"workload": name, "weight": weight}
        spec = pod(
            [
                nginx.router(self.options.images.proxy, routes)
                | {"securityContext": self._security.ours}
            ]
        )
        router = self._deployment(self.router_ref.name, spec, _ROUTERS, {})
        router["metadata"]["annotations"] = {_ROUTES: json.dumps(notes, sort_keys=True)}
        return [
            router,
            self._service(self.endpoint_name, self.router_ref.name, self.options.service_port),
        ]

    @cached_property
    def _security(self) -> SecurityContexts:
        return security_contexts(self.namespace, self.options)

    def _pod_spec(self, variant: Variant) -> Object:
        model = self.desired.definitions[self.desired.backing_name(variant.model_name)]
        return pod_spec(model, variant, self.options, self._security)

    def _metadata(self, name: str) -> Object:
        return {"name": name, "namespace": self.desired.namespace, "labels": self.desired.labels}

    def _capacity(self, variant: Variant) -> Capacity:
        live = None
        if route := self.routes.get(variant.variant_name):
            serving = self.live.get(self.deployment_ref(route["workload"]))
            count = dig(serving, "spec", "replicas", default=variant.initial_instance_count)
            live = Capacity(count, route["weight"])
        return self.desired.capacity(variant, live, autoscaled=self.is_autoscaled(variant))

    def _deployment(self, name: str, spec: Object, replicas: int, more: dict[str, str]) -> Object:
        labels = self.desired.labels | more | {_WORKLOAD: name}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self._metadata(name) | {"labels": labels},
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

    def _service(self, name: str, workload: str, port: int) -> Object:
        """A port keeps its name, by which an Ingress may know the Service that was adopted."""
        live = dig(self.live.get(Ref("v1", "Service", self.desired.namespace, name)), "spec") or {}
        strays = dict.fromkeys(live.get("selector", {}))
        names = [each.get("name", "") for each in live.get("ports", ()) if each["port"] == port]
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self._metadata(name),
            "spec": {
                "selector": strays | {_WORKLOAD: workload},
                "ports": [{"name": [*names, "http"][0], "port": port, "targetPort": nginx.PORT}],
            },
        }


def scaled_by(autoscaler: Object) -> str:
    """The name of the workload that a HorizontalPodAutoscaler scales."""
    return str(autoscaler["spec"]["scaleTargetRef"]["name"])

"""What should exist for a deployment, and under which names. Everything here is pure.

Names end in a digest of the content. An edit therefore replaces only what it changes, the old and
the new can serve side by side, and an interrupted run finds its own work again.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from kubetrial.kube.labels import OWNER
from kubetrial.objects import Object
from kubetrial.reader.hosting import API_VERSION, Container, HostedModel, HostingDeployment, Variant
from kubetrial.store import HostingLocation

_LONGEST_NAME = 63


class Capacity(NamedTuple):
    instances: int
    weight: float


@dataclass(frozen=True)
class DesiredState:
    deployment: HostingDeployment
    namespace: str
    uid: str
    """Marks what belongs to this deployment."""
    traces: tuple[HostingLocation, ...] = ()
    """Where earlier specs may have left something."""
    deleting: bool = False
    """A deployment that is being deleted desires nothing."""

    @property
    def labels(self) -> dict[str, str]:
        return {
            OWNER: self.uid,
            "owner_HostingDeployment_name": self.deployment.name[:_LONGEST_NAME].rstrip("-."),
            "owner_HostingDeployment_namespace": self.namespace,
        }

    @property
    def selector(self) -> str:
        return f"{OWNER}={self.uid}"

    @property
    def tags(self) -> dict[str, str]:
        return {tag.key: tag.value for tag in self.deployment.spec.tags}

    @property
    def trace(self) -> HostingLocation:
        spec = self.deployment.spec
        return HostingLocation(
            region=spec.region,
            api_url=spec.sage_maker_endpoint,
            endpoint=spec.endpoint_name or slug(self.deployment.name, self.uid),
            tag_keys=tuple(sorted(self.tags)),
        )

    @property
    def variants(self) -> tuple[Variant, ...]:
        return () if self.deleting else self.deployment.spec.production_variants

    @cached_property
    def models(self) -> dict[str, Object]:
        """The Model resources, by their names in the spec."""
        models = () if self.deleting else self.deployment.spec.models
        return {model.name: self._resource(model) for model in models}

    def backing_name(self, model: str) -> str:
        return str(self.models[model]["metadata"]["name"])

    def name_for(self, readable: str, content: Any) -> str:
        return slug(readable, self.uid, digest([readable, content]))

    def capacity(self, variant: Variant, live: Capacity | None) -> Capacity:
        """What a variant should have, given what the live one of its name has."""
        spec = self.deployment.spec
        declared = Capacity(variant.initial_instance_count, variant.initial_variant_weight)
        live = live or declared
        return Capacity(
            (live if spec.retains("DesiredInstanceCount") else declared).instances,
            (live if spec.retains("DesiredWeight") else declared).weight,
        )

    def _resource(self, model: HostedModel) -> Object:
        inherited = self.deployment.spec
        spec = {k: v for k, v in model.to_object().items() if k not in ("name", "primaryContainer")}
        spec["containers"] = [_container(container) for container in model.containers]
        if len(model.containers) == 1:
            (spec["primaryContainer"],) = spec.pop("containers")
        spec["region"] = inherited.region
        if inherited.sage_maker_endpoint:
            spec["sageMakerEndpoint"] = inherited.sage_maker_endpoint
        name = self.name_for(model.name, spec)
        if self.tags:  # which can be changed in place, and so are no part of the name
            spec["tags"] = [{"key": k, "value": v} for k, v in sorted(self.tags.items())]
        metadata = {"name": name, "namespace": self.namespace, "labels": self.labels}
        return {"apiVersion": API_VERSION, "kind": "Model", "metadata": metadata, "spec": spec}


def digest(content: Any, length: int = 10) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:length]


def slug(text: str, *suffixes: str) -> str:
    """A name that Kubernetes takes for any kind and SageMaker too, with the suffixes kept whole."""
    words = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    words = words if words[:1].isalpha() else f"x{words}"
    tail = "".join(f"-{suffix}" for suffix in suffixes)
    return words[: _LONGEST_NAME - len(tail)].rstrip("-") + tail


def containers_of(model: Object) -> list[Object]:
    """A Model resource's containers, in the order in which a request passes through them."""
    return list(model["spec"].get("containers") or [model["spec"]["primaryContainer"]])


def _container(container: Container) -> Object:
    ordered = tuple(sorted(container.environment, key=lambda variable: variable.name))
    return container.model_copy(update={"environment": ordered}).to_object()

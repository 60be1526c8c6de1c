"""What should exist for a deployment, and under which names. Everything here is pure.

Names end in a digest of the content. An edit therefore replaces only what it changes, the old and
the new can serve side by side, and an interrupted run finds its own work again.
"""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from kubetrial.files.hosting import (
    API_VERSION,
    HostedModel,
    HostingDeployment,
    ModelContainer,
    Variant,
)
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object
from kubetrial.store import HostingLocation

_LONGEST_NAME = 63


class Capacity(NamedTuple):
    """How many instances a variant has, and its weight in the traffic."""

    instances: int
    weight: float


@dataclass(frozen=True)
class DesiredState:
    """One spec of a deployment, with the names and sizes that follow from it."""

    deployment: HostingDeployment
    namespace: str
    uid: str
    """Marks what belongs to this deployment."""
    earlier_locations: tuple[HostingLocation, ...] = ()
    """Where earlier specs may have left something."""
    deleting: bool = False
    """If set, no model or variant should exist."""
    serving: HostingDeployment | None = None
    """The spec that last served, to compare with to see what was edited."""
    adopt: bool = False
    """Whether to take over an endpoint that is not ours."""
    delete_old_endpoints: bool = False
    """Whether the user has said that nobody calls the endpoints of earlier specs any more."""

    @property
    def kept_endpoints(self) -> list[HostingLocation]:
        """The endpoints that served under another name or in another region, and have to stay."""
        if self.deleting or self.delete_old_endpoints:
            return []
        served = [location for location in self.earlier_locations if location.served]
        if self.serving:
            served.append(replace(self, deployment=self.serving).location.but(served=True))
        by_endpoint = {location.endpoint_key: location for location in served}
        by_endpoint.pop(self.location.endpoint_key, None)
        return list(by_endpoint.values())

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
    def location(self) -> HostingLocation:
        spec = self.deployment.spec
        return HostingLocation(
            region=spec.region,
            api_url=spec.sage_maker_endpoint,
            endpoint=spec.endpoint_name or slug(self.deployment.name, self.uid),
            tag_keys=tuple(sorted(self.tags)),
            policies=tuple(
                (scaled.variant_name, policy.policy_name)
                for policy in spec.autoscaling_policies
                for scaled in policy.resource_id
            ),
        )

    @property
    def variants(self) -> tuple[Variant, ...]:
        return () if self.deleting else self.deployment.spec.production_variants

    @cached_property
    def models(self) -> dict[str, Object]:
        """The Model resources, by their names in the spec."""
        models = () if self.deleting else self.deployment.spec.models
        return {model.name: self._resource(model) for model in models}

    @cached_property
    def definitions(self) -> dict[str, Object]:
        """By backing name, all that defines each model, which is more than a Model can hold."""
        models = () if self.deleting else self.deployment.spec.models
        return {self.backing_name(model.name): self._definition(model) for model in models}

    def backing_name(self, model: str) -> str:
        return str(self.models[model]["metadata"]["name"])

    def name_for(self, readable: str, content: Any) -> str:
        return slug(readable, self.uid, digest([readable, content]))

    def capacity(self, variant: Variant, live: Capacity | None, *, autoscaled: bool) -> Capacity:
        """What a variant should have, given what the live one of its name has.

        An autoscaler's count always stays. A retained value stays until the file's is edited.
        """
        spec, count = self.deployment.spec, variant.initial_instance_count
        if live is None:
            for policy in spec.policies_of(variant.variant_name):
                count = min(max(count, policy.min_capacity), policy.max_capacity)
            return Capacity(count, variant.initial_variant_weight)
        keeps_count = autoscaled or (
            spec.retains("DesiredInstanceCount")
            and not self.has_edited(variant, "initial_instance_count")
        )
        keeps_weight = spec.retains("DesiredWeight") and not self.has_edited(
            variant, "initial_variant_weight"
        )
        return Capacity(
            live.instances if keeps_count else count,
            live.weight if keeps_weight else variant.initial_variant_weight,
        )

    def has_edited(self, variant: Variant, field: str) -> bool:
        """Whether the field differs from that of the variant's namesake in the spec that served."""
        return any(
            earlier.variant_name == variant.variant_name
            and getattr(earlier, field) != getattr(variant, field)
            for earlier in (self.serving.spec.production_variants if self.serving else ())
        )

    def _definition(self, model: HostedModel) -> Object:
        inherited = self.deployment.spec
        spec = {k: v for k, v in model.to_object().items() if k not in ("name", "primaryContainer")}
        spec["containers"] = [_container(container) for container in model.containers]
        if len(model.containers) == 1:
            (spec["primaryContainer"],) = spec.pop("containers")
        spec["region"] = inherited.region
        if inherited.sage_maker_endpoint:
            spec["sageMakerEndpoint"] = inherited.sage_maker_endpoint
        return spec

    def _resource(self, model: HostedModel) -> Object:
        """The newer fields count in the name, but an installed definition of Model lacks them."""
        spec = self._definition(model)
        name = self.name_for(model.name, spec)
        for owner, fields in zip(
            (spec, *containers_of(spec)), (model, *model.containers), strict=True
        ):
            for field in fields.api_fields:
                del owner[field]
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


def containers_of(definition: Object) -> list[Object]:
    """A model's containers, in the order in which a request passes through them."""
    return list(definition.get("containers") or [definition["primaryContainer"]])


def _container(container: ModelContainer) -> Object:
    ordered = tuple(sorted(container.environment, key=lambda variable: variable.name))
    return container.model_copy(update={"environment": ordered}).to_object()

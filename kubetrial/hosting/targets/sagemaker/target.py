"""The desired state as SageMaker models, an endpoint config, an endpoint and its autoscaling.

The names of models and configs hold the deployment's uid, so a paged listing finds them all.
Anyone could use such a name, though, so none is used or deleted without our tag.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from kubetrial.errors import InputError
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.interface import HostedResource
from kubetrial.hosting.targets.sagemaker import requests
from kubetrial.hosting.targets.sagemaker.autoscaling import Autoscaling
from kubetrial.hosting.targets.sagemaker.client import SageMakerClient, SageMakerKind, as_tags
from kubetrial.hosting.targets.sagemaker.endpoint import SageMakerEndpoint
from kubetrial.hosting.targets.sagemaker.leftovers import IMMUTABLE, Leftovers
from kubetrial.hosting.targets.sagemaker.ownership import namesakes, refuse_other_account
from kubetrial.hosting.targets.sagemaker.service import RequestRejected
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.store import HostingLocation
from kubetrial.trials.backend import Action
from kubetrial.waiting import Stop

_VARIANT_FACTS = ("CurrentInstanceCount", "DesiredInstanceCount", "CurrentWeight", "DesiredWeight")


class SageMakerTarget:
    """Serves a deployment from a SageMaker endpoint. `HostingTarget` describes its methods."""

    def __init__(self, desired: DesiredState, stop: Stop, report: Callable[[str], None]) -> None:
        self._desired, here = desired, desired.location
        places = dict.fromkeys((t.region, t.api_url) for t in (here, *desired.earlier_locations))
        self._clients = {place: SageMakerClient(*place, stop) for place in places}
        self._client = self._clients[here.region, here.api_url]
        self._endpoint = SageMakerEndpoint(self._client, here.endpoint, desired.uid, report)
        self._scaling = Autoscaling(self._client, desired, report)
        self._config_name: str = requests.config_request(desired)["EndpointConfigName"]
        self._leftovers = Leftovers(desired, self._clients, self._config_name, report)
        self._tags = desired.tags | {OWNER: desired.uid}
        self._dropped_tags = {k for t in desired.earlier_locations for k in t.tag_keys} - set(
            desired.tags
        )
        self._arns: dict[SageMakerKind, dict[str, str]] = {}
        self._live: Object | None = None
        self.autoscaled: set[str] = set()

    @property
    def address(self) -> str:
        region, name = self._client.region, self._endpoint.name
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        queued = "asyncInferenceConfig" in self._desired.deployment.spec.api_fields
        path = "async-invocations" if queued else "invocations"
        return f"https://runtime.sagemaker.{region}.{domain}/endpoints/{name}/{path}"

    @property
    def location(self) -> HostingLocation:
        return self._desired.location.but(account=self._client.account)

    def observe(self, records: list[Object]) -> None:
        refuse_other_account(self._desired, self._clients, records)
        self._arns = {kind: self._client.arns(kind, self._desired.uid) for kind in IMMUTABLE}
        if self._desired.deleting:
            return
        self._live = self._endpoint.look() if self._desired.adopt else self._endpoint.ours()
        if self._desired.adopt and self._live is None:
            hint = namesakes(self._desired, self._client)
            raise InputError(
                f"there is no endpoint {self._endpoint.name} in {self._client.region} to adopt; "
                f"{hint or 'set `endpointName`, or drop --adopt'}"
            )
        self._scaling.observe(self._live)
        self.autoscaled = self._scaling.owned_counts()

    def plan(self) -> list[Action]:
        if self._desired.deleting:
            return []
        return [self._config_action(), self._endpoint_action(), *self._scaling.plan()]

    def unused(self) -> list[Ref]:
        return [*dict.fromkeys(each.ref for each in self._leftovers.find(self._arns, self._live))]

    def old_endpoints(self) -> list[str]:
        return [
            endpoint["EndpointName"] if place[0] == self._client.region else endpoint["EndpointArn"]
            for place in self._clients
            for endpoint in self._leftovers.kept_in(place, self._live)
        ]

    def warnings(self) -> list[str]:
        found, live = list(self._scaling.warnings), self._live
        if live and not self._endpoint.is_ours(live):
            found.append(
                f"the endpoint's present config {live['EndpointConfigName']} and its models are "
                "not ours, and stay; delete them when nothing else uses them"
            )
        if live is None and not self._desired.deployment.spec.endpoint_name:
            found += filter(None, [namesakes(self._desired, self._client)])
        return found

    def has_model(self, name: str) -> bool:
        return name in self._arns["Model"]

    def provide(self, name: str) -> Object:
        request = requests.model_request(name, self._desired.definitions[name])
        return {"modelArn": self._ensure("Model", request)}

    def switch(self) -> None:
        live = self._rolled_out()
        self._client.retag(live["EndpointArn"], self._tags, self._dropped_tags)
        self._scaling.make(self._scaling.removals())
        for due in requests.adjustments(self._desired, live, self.autoscaled):
            operation = "UpdateEndpointWeightsAndCapacities"
            live = self._serving(self._endpoint.change(operation, DesiredWeightsAndCapacities=due))
            if due in requests.adjustments(self._desired, live, self.autoscaled):
                raise self._endpoint.failure(live, "went back to its old counts and weights")
        self._scaling.make(self._scaling.additions())
        self._live = live

    def prune(self) -> None:
        self._leftovers.delete(self._leftovers.find(self._arns, self._live))

    def parts(self) -> list[HostedResource]:
        if self._live is None:
            return [HostedResource("Endpoint", self._endpoint.name, "Missing")]
        live, state = self._live, self._live["EndpointStatus"]
        facts = {"address": self.address, "account": self._client.account}
        facts |= _facts(live, "EndpointArn", "EndpointConfigName", "FailureReason")
        variants = [
            HostedResource(
                "Variant",
                name := each["VariantName"],
                state,
                _facts(each, *_VARIANT_FACTS) | {"autoscaled": name in self.autoscaled},
            )
            for each in live.get("ProductionVariants", ())
        ]
        return [HostedResource("Endpoint", self._endpoint.name, state, facts), *variants]

    def verify(self, since: datetime) -> None:
        """SageMaker tells nothing of single instances, so this goes by the endpoint's status."""
        self._serving(self._client.describe("Endpoint", self._endpoint.name))

    def _config_action(self) -> Action:
        ref = self._client.ref("EndpointConfig", self._config_name)
        if (arn := self._arns["EndpointConfig"].get(self._config_name)) is None:
            return Action("create", ref)
        retag = self._needs_tags(self._client.tags(arn))
        return Action("update", ref, "tags") if retag else Action("noop", ref)

    def _endpoint_action(self) -> Action:
        ref, live = self._client.ref("Endpoint", self._endpoint.name), self._live
        if live is None or live["EndpointStatus"] == "Deleting":
            return Action("create", ref)
        if live["EndpointStatus"] == "Failed":
            return Action("update", ref, "it has failed, so it is deleted and created again")
        if live["EndpointConfigName"] != self._config_name:
            config = requests.config_request(self._desired, live, self.autoscaled)
            paused = self._scaling.obstacles(live["EndpointConfigName"], config)
            notes = [
                "new instances" if self._endpoint.is_ours(live) else "adopted, with new instances",
                *requests.resized(live, config),
                *(f"{variant} is not autoscaled meanwhile" for variant in paused),
            ]
            return Action("update", ref, ", ".join(notes))
        if requests.adjustments(self._desired, live, self.autoscaled):
            return Action("update", ref, "counts and weights")
        retag = self._needs_tags(live["Tags"])
        return Action("update", ref, "tags") if retag else Action("noop", ref)

    def _needs_tags(self, live: dict[str, str]) -> bool:
        return not self._tags.items() <= live.items() or bool(self._dropped_tags & live.keys())

    def _rolled_out(self) -> Object:
        """The endpoint, in service on the desired config."""
        under_way = dig(self._live, "PendingDeploymentSummary", "EndpointConfigName")
        live = self._endpoint.settled()
        if under_way == self._config_name:  # a run that died began it, so it is not tried twice
            self._serving(live)
        if live and live["EndpointStatus"] == "Failed":
            self._endpoint.delete()
            live = None
        config = requests.config_request(self._desired, live, self.autoscaled)
        in_use = dig(live, "EndpointConfigName") == self._config_name
        self._ensure_config(config, in_use=in_use)
        change = partial(self._endpoint.change, EndpointConfigName=self._config_name)
        if live is None:
            self._scaling.observe(None)
            return self._serving(change("CreateEndpoint", Tags=as_tags(self._tags)))
        if in_use:
            return self._serving(live)
        with self._scaling.set_aside(self._scaling.obstacles(live["EndpointConfigName"], config)):
            return self._serving(change("UpdateEndpoint", **requests.update_options(self._desired)))

    def _serving(self, live: Object | None) -> Object:
        if live is None or live["EndpointStatus"] != "InService":
            raise self._endpoint.failure(live, f"is {dig(live, 'EndpointStatus', default='gone')}")
        if live["EndpointConfigName"] != self._config_name:
            raise self._endpoint.failure(live, "was rolled back")
        return live

    def _ensure_config(self, config: Object, *, in_use: bool) -> None:
        """One left by an earlier attempt may have the wrong initial counts, and is replaced."""
        known = self._arns["EndpointConfig"]
        if self._config_name in known and not in_use:
            self._refuse_if_foreign("EndpointConfig", self._config_name)
            existing = self._client.describe("EndpointConfig", self._config_name)
            if existing is None or not requests.starts_alike(existing, config):
                self._client.delete("EndpointConfig", self._config_name)
                del known[self._config_name]
        self._ensure("EndpointConfig", config)

    def _ensure(self, kind: SageMakerKind, request: Object) -> str:
        """Create a model or a config, or bring the tags of ours up to date. Returns its ARN."""
        name, known = request[f"{kind}Name"], self._arns[kind]
        if name not in known:
            try:
                reply = self._client.call(f"Create{kind}", **request, Tags=as_tags(self._tags))
            except RequestRejected as refusal:
                if not (refusal.duplicate and (found := self._client.describe(kind, name))):
                    raise
                known[name] = found[f"{kind}Arn"]
            else:
                return str(reply[f"{kind}Arn"])
        self._refuse_if_foreign(kind, name)
        self._client.retag(known[name], self._tags, self._dropped_tags)
        return known[name]

    def _refuse_if_foreign(self, kind: SageMakerKind, name: str) -> None:
        if self._client.tags(self._arns[kind][name]).get(OWNER) != self._desired.uid:
            raise InputError(f"{self._client.ref(kind, name)} exists and is not ours; delete it")


def _facts(description: Object, *fields: str) -> Object:
    return {f[0].lower() + f[1:]: description[f] for f in fields if f in description}

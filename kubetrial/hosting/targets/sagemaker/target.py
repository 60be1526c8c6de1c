"""A goal as SageMaker models, an endpoint config and an endpoint.

The names of models and configs hold the deployment's uid, so a paged listing finds them all.
A name alone proves nothing, though: nothing is taken over or deleted without our tag.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from kubetrial.backends import Action
from kubetrial.errors import InputError
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.interface import AT_ONCE, HostedResource
from kubetrial.hosting.targets.sagemaker import requests
from kubetrial.hosting.targets.sagemaker.client import (
    Kind,
    SageMakerClient,
    SageMakerError,
    as_tags,
)
from kubetrial.hosting.targets.sagemaker.endpoint import SageMakerEndpoint
from kubetrial.kube.labels import OWNER
from kubetrial.objects import Object, Ref, dig
from kubetrial.threads import in_parallel
from kubetrial.waiting import Stop

_IMMUTABLE: tuple[Kind, ...] = ("EndpointConfig", "Model")
_VARIANT_FACTS = ("CurrentInstanceCount", "DesiredInstanceCount", "CurrentWeight", "DesiredWeight")


class _Leftover(NamedTuple):
    client: SageMakerClient
    kind: Kind
    name: str


class SageMakerTarget:
    def __init__(self, desired: DesiredState, stop: Stop, report: Callable[[str], None]) -> None:
        self._desired, self._report = desired, report
        self._traces = (desired.trace, *desired.traces)
        places = dict.fromkeys((trace.region, trace.api_url) for trace in self._traces)
        self._clients = {place: SageMakerClient(*place, stop) for place in places}
        self._client = self._clients[desired.trace.region, desired.trace.api_url]
        self._endpoint = SageMakerEndpoint(
            self._client, desired.trace.endpoint, desired.uid, report
        )
        self._config = requests.config_request(desired)
        self._config_name: str = self._config["EndpointConfigName"]
        self._tags = desired.tags | {OWNER: desired.uid}
        self._dropped_tags = {k for trace in desired.traces for k in trace.tag_keys} - set(
            desired.tags
        )
        self._arns: dict[Kind, dict[str, str]] = {}
        self._live: Object | None = None

    @property
    def address(self) -> str:
        region, name = self._client.region, self._endpoint.name
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        return f"https://runtime.sagemaker.{region}.{domain}/endpoints/{name}/invocations"

    def observe(self) -> list[Action]:
        self._arns = {kind: self._client.arns(kind, self._desired.uid) for kind in _IMMUTABLE}
        actions = []
        if not self._desired.deleting:
            self._live = self._endpoint.ours()
            actions = [self._config_action(), self._endpoint_action()]
        doomed = dict.fromkeys(_ref(*leftover) for leftover in self._leftovers())
        return actions + [Action("delete", ref) for ref in doomed]

    def has_model(self, name: str) -> bool:
        return name in self._arns["Model"]

    def provide(self, model: Object) -> Object:
        return {"modelArn": self._ensure("Model", requests.model_request(model))}

    def switch(self) -> None:
        live = self._rolled_out()
        if due := requests.adjustments(self._desired, live):
            operation = "UpdateEndpointWeightsAndCapacities"
            live = self._serving(self._endpoint.change(operation, DesiredWeightsAndCapacities=due))
            if requests.adjustments(self._desired, live):
                raise self._endpoint.failure(live, "went back to its old counts and weights")
        self._client.retag(live["EndpointArn"], self._tags, self._dropped_tags)
        self._live = live

    def prune(self) -> None:
        leftovers = list(self._leftovers())
        for kind in ("Endpoint", *_IMMUTABLE):
            in_parallel(self._delete, [each for each in leftovers if each.kind == kind], AT_ONCE)

    def parts(self) -> list[HostedResource]:
        if self._live is None:
            return [HostedResource("Endpoint", self._endpoint.name, "Missing")]
        live, state = self._live, self._live["EndpointStatus"]
        facts = {"address": self.address}
        facts |= _facts(live, "EndpointArn", "EndpointConfigName", "FailureReason")
        variants = [
            HostedResource("Variant", each["VariantName"], state, _facts(each, *_VARIANT_FACTS))
            for each in live.get("ProductionVariants", ())
        ]
        return [HostedResource("Endpoint", self._endpoint.name, state, facts), *variants]

    def verify(self, since: datetime) -> None:
        """SageMaker tells nothing of single instances, so this goes by the endpoint's status."""
        self._serving(self._client.describe("Endpoint", self._endpoint.name))

    def _config_action(self) -> Action:
        ref = _ref(self._client, "EndpointConfig", self._config_name)
        if (arn := self._arns["EndpointConfig"].get(self._config_name)) is None:
            return Action("create", ref)
        retag = self._needs_tags(self._client.tags(arn))
        return Action("update", ref, "tags") if retag else Action("noop", ref)

    def _endpoint_action(self) -> Action:
        ref, live = _ref(self._client, "Endpoint", self._endpoint.name), self._live
        if live is None or live["EndpointStatus"] == "Deleting":
            return Action("create", ref)
        if live["EndpointStatus"] == "Failed":
            return Action("update", ref, "it has failed, so it is deleted and created again")
        if live["EndpointConfigName"] != self._config_name:
            return Action("update", ref, "a new fleet")
        if requests.adjustments(self._desired, live):
            return Action("update", ref, "counts and weights")
        return (
            Action("update", ref, "tags") if self._needs_tags(live["Tags"]) else Action("noop", ref)
        )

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
        in_use = dig(live, "EndpointConfigName") == self._config_name
        self._ensure_config(in_use=in_use)
        change = partial(self._endpoint.change, EndpointConfigName=self._config_name)
        if live is None:
            live = change("CreateEndpoint", Tags=as_tags(self._tags))
        elif not in_use:
            live = change("UpdateEndpoint", **requests.retention(self._desired))
        return self._serving(live)

    def _serving(self, live: Object | None) -> Object:
        if live is None or live["EndpointStatus"] != "InService":
            raise self._endpoint.failure(live, f"is {dig(live, 'EndpointStatus', default='gone')}")
        if live["EndpointConfigName"] != self._config_name:
            raise self._endpoint.failure(live, "was rolled back")
        return live

    def _ensure_config(self, *, in_use: bool) -> None:
        """One left by an earlier attempt may start a fleet of the wrong size, and is replaced."""
        known = self._arns["EndpointConfig"]
        if self._config_name in known and not in_use:
            self._refuse_if_foreign("EndpointConfig", self._config_name)
            existing = self._client.describe("EndpointConfig", self._config_name)
            if existing is None or not requests.starts_alike(existing, self._config):
                self._client.delete("EndpointConfig", self._config_name)
                del known[self._config_name]
        self._ensure("EndpointConfig", self._config)

    def _ensure(self, kind: Kind, request: Object) -> str:
        """Create a model or a config, or bring the tags of ours up to date. Returns its ARN."""
        name, known = request[f"{kind}Name"], self._arns[kind]
        if name not in known:
            try:
                reply = self._client.call(f"Create{kind}", **request, Tags=as_tags(self._tags))
            except SageMakerError as refusal:
                if not (refusal.duplicate and (found := self._client.describe(kind, name))):
                    raise
                known[name] = found[f"{kind}Arn"]
            else:
                return str(reply[f"{kind}Arn"])
        self._refuse_if_foreign(kind, name)
        self._client.retag(known[name], self._tags, self._dropped_tags)
        return known[name]

    def _refuse_if_foreign(self, kind: Kind, name: str) -> None:
        if self._client.tags(self._arns[kind][name]).get(OWNER) != self._desired.uid:
            raise InputError(f"{_ref(self._client, kind, name)} exists and is not ours; delete it")

    def _leftovers(self) -> Iterator[_Leftover]:
        """What is ours and not desired, wherever an earlier spec has put it."""
        desired = self._desired
        wanted = {
            *map(desired.backing_name, desired.models),
            *([self._config_name] * bool(desired.variants)),
        }
        for place, client in self._clients.items():
            here = client is self._client
            names = {t.endpoint for t in self._traces if (t.region, t.api_url) == place}
            for name in sorted(
                names - {self._endpoint.name} if here and desired.variants else names
            ):
                endpoint = SageMakerEndpoint(client, name, desired.uid, self._report)
                if (live := endpoint.look()) and endpoint.is_ours(live) and not self._serves(live):
                    yield _Leftover(client, "Endpoint", name)
            for kind in _IMMUTABLE:
                arns = self._arns[kind] if here else client.arns(kind, desired.uid)
                for name, arn in arns.items():
                    if name not in wanted and client.tags(arn).get(OWNER) == desired.uid:
                        yield _Leftover(client, kind, name)

    def _serves(self, endpoint: Object) -> bool:
        """Two API URLs may lead to one account, and so an earlier one to the desired endpoint."""
        return all(endpoint[f] == dig(self._live, f) for f in ("EndpointArn", "CreationTime"))

    def _delete(self, leftover: _Leftover) -> None:
        client, kind, name = leftover
        if kind == "Endpoint":
            SageMakerEndpoint(client, name, self._desired.uid, self._report).delete()
        else:
            self._report(f"delete {_ref(*leftover)}")
            client.delete(kind, name)


def _ref(client: SageMakerClient, kind: Kind, name: str) -> Ref:
    """A region stands in for the namespace. `Model` alone is the resource in Kubernetes."""
    return Ref("", "SageMakerModel" if kind == "Model" else kind, client.region, name)


def _facts(description: Object, *fields: str) -> Object:
    return {f[0].lower() + f[1:]: description[f] for f in fields if f in description}

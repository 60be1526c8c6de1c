"""A goal as SageMaker models, an endpoint config and an endpoint.

The names of models and configs hold the deployment's uid, so a paged listing finds them all.
A name alone proves nothing, though: nothing is taken over or deleted without our tag.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from kubetrial.cluster.marks import OWNER
from kubetrial.errors import InputError
from kubetrial.hosting.goal import Goal
from kubetrial.hosting.sagemaker import requests
from kubetrial.hosting.sagemaker.client import Client, Kind, Refused, as_tags
from kubetrial.hosting.sagemaker.endpoint import Endpoint
from kubetrial.hosting.target import Part, in_parallel
from kubetrial.objects import Object, Ref, dig
from kubetrial.site import Action
from kubetrial.waiting import Stop

_IMMUTABLE: tuple[Kind, ...] = ("EndpointConfig", "Model")
_VARIANT_FACTS = ("CurrentInstanceCount", "DesiredInstanceCount", "CurrentWeight", "DesiredWeight")


class _Leftover(NamedTuple):
    client: Client
    kind: Kind
    name: str


class SageMakerTarget:
    def __init__(self, goal: Goal, stop: Stop, report: Callable[[str], None]) -> None:
        self._goal, self._report = goal, report
        self._traces = (goal.trace, *goal.traces)
        places = dict.fromkeys((trace.region, trace.api_url) for trace in self._traces)
        self._clients = {place: Client(*place, stop) for place in places}
        self._client = self._clients[goal.trace.region, goal.trace.api_url]
        self._endpoint = Endpoint(self._client, goal.trace.endpoint, goal.uid, report)
        self._config = requests.config_request(goal)
        self._config_name: str = self._config["EndpointConfigName"]
        self._tags = goal.tags | {OWNER: goal.uid}
        self._dropped_tags = {k for trace in goal.traces for k in trace.tag_keys} - set(goal.tags)
        self._arns: dict[Kind, dict[str, str]] = {}
        self._live: Object | None = None

    @property
    def address(self) -> str:
        region, name = self._client.region, self._endpoint.name
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        return f"https://runtime.sagemaker.{region}.{domain}/endpoints/{name}/invocations"

    def observe(self) -> list[Action]:
        self._arns = {kind: self._client.arns(kind, self._goal.uid) for kind in _IMMUTABLE}
        actions = []
        if not self._goal.deleting:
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
        if due := requests.adjustments(self._goal, live):
            operation = "UpdateEndpointWeightsAndCapacities"
            live = self._serving(self._endpoint.change(operation, DesiredWeightsAndCapacities=due))
            if requests.adjustments(self._goal, live):
                raise self._endpoint.failure(live, "went back to its old counts and weights")
        self._client.retag(live["EndpointArn"], self._tags, self._dropped_tags)
        self._live = live

    def prune(self) -> None:
        leftovers = list(self._leftovers())
        for kind in ("Endpoint", *_IMMUTABLE):
            in_parallel(self._delete, [each for each in leftovers if each.kind == kind])

    def parts(self) -> list[Part]:
        if self._live is None:
            return [Part("Endpoint", self._endpoint.name, "Missing")]
        live, state = self._live, self._live["EndpointStatus"]
        facts = {"address": self.address}
        facts |= _facts(live, "EndpointArn", "EndpointConfigName", "FailureReason")
        variants = [
            Part("Variant", each["VariantName"], state, _facts(each, *_VARIANT_FACTS))
            for each in live.get("ProductionVariants", ())
        ]
        return [Part("Endpoint", self._endpoint.name, state, facts), *variants]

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
        if requests.adjustments(self._goal, live):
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
            live = change("UpdateEndpoint", **requests.retention(self._goal))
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
            except Refused as refusal:
                if not (refusal.duplicate and (found := self._client.describe(kind, name))):
                    raise
                known[name] = found[f"{kind}Arn"]
            else:
                return str(reply[f"{kind}Arn"])
        self._refuse_if_foreign(kind, name)
        self._client.retag(known[name], self._tags, self._dropped_tags)
        return known[name]

    def _refuse_if_foreign(self, kind: Kind, name: str) -> None:
        if self._client.tags(self._arns[kind][name]).get(OWNER) != self._goal.uid:
            raise InputError(f"{_ref(self._client, kind, name)} exists and is not ours; delete it")

    def _leftovers(self) -> Iterator[_Leftover]:
        """What is ours and not desired, wherever an earlier spec has put it."""
        goal = self._goal
        desired = {
            *map(goal.backing_name, goal.models),
            *([self._config_name] * bool(goal.variants)),
        }
        for place, client in self._clients.items():
            here = client is self._client
            names = {t.endpoint for t in self._traces if (t.region, t.api_url) == place}
            for name in sorted(names - {self._endpoint.name} if here and goal.variants else names):
                endpoint = Endpoint(client, name, goal.uid, self._report)
                if (live := endpoint.look()) and endpoint.is_ours(live) and not self._serves(live):
                    yield _Leftover(client, "Endpoint", name)
            for kind in _IMMUTABLE:
                arns = self._arns[kind] if here else client.arns(kind, goal.uid)
                for name, arn in arns.items():
                    if name not in desired and client.tags(arn).get(OWNER) == goal.uid:
                        yield _Leftover(client, kind, name)

    def _serves(self, endpoint: Object) -> bool:
        """Two API URLs may lead to one account, and so an earlier one to the desired endpoint."""
        return all(endpoint[f] == dig(self._live, f) for f in ("EndpointArn", "CreationTime"))

    def _delete(self, leftover: _Leftover) -> None:
        client, kind, name = leftover
        if kind == "Endpoint":
            Endpoint(client, name, self._goal.uid, self._report).delete()
        else:
            self._report(f"delete {_ref(*leftover)}")
            client.delete(kind, name)


def _ref(client: Client, kind: Kind, name: str) -> Ref:
    """A region stands in for the namespace. `Model` alone is the resource in Kubernetes."""
    return Ref("", "SageMakerModel" if kind == "Model" else kind, client.region, name)


def _facts(description: Object, *fields: str) -> Object:
    return {f[0].lower() + f[1:]: description[f] for f in fields if f in description}

"""A stand-in for SageMaker where moto falls short: updates, transitions, rollbacks and paging.

A model whose ANSWER is `broken` fails its health check, and an operation takes a few looks to end.
The rules are those of AWS's API reference and developer guide. `aws.py` serves it.
"""

import json
import time
from functools import partial

from botocore import xform_name

KINDS = {"Model": "model", "EndpointConfig": "endpoint configuration", "Endpoint": "endpoint"}
UNHEALTHY = "The primary container did not pass the ping health check"
NO_CAPACITY = (
    "Unable to provision requested ML compute capacity due to InsufficientInstanceCapacity error."
)


class Refusal(Exception):
    """An error that the service answers with."""

    def __init__(self, message, code="ValidationException"):
        self.body = {"__type": code, "message": message}


class Region:
    """SageMaker in one region of one account. Each operation is a method."""

    def __init__(self, name, account):
        self.name, self.account = name, account
        self.objects = {kind: {} for kind in KINDS}
        self.tags = {}
        self.pending = {}
        self.scaling = Scaling(self)
        self.quota = self.capacity = 100
        """The most instances of a variant that the account may ask for, and that AWS has."""
        self.alarms = set()
        """The CloudWatch alarms that go off during an update."""
        self.looks = 1
        """How many looks at an endpoint find an operation still under way."""

    def __getattr__(self, operation):
        verb, _, rest = operation.partition("_")
        kind = "".join(map(str.title, rest.removesuffix("s").split("_")))
        return partial(object.__getattribute__(self, f"_{verb}"), kind)

    def create_endpoint_config(self, **request):
        for variant in request["ProductionVariants"]:
            self._get("Model", variant["ModelName"])
            sized = "InstanceType" in variant, "InitialInstanceCount" in variant
            if sized != ("ServerlessConfig" not in variant,) * 2:
                raise Refusal("A variant needs either a serverless config, or instances")
        return self._create("EndpointConfig", **request)

    def create_endpoint(self, **request):
        config = self._get("EndpointConfig", request["EndpointConfigName"])
        fleet = _fleet(config)
        problem = self._problem(fleet, config)
        reply = self._create("Endpoint", **request, LastModifiedTime=time.time())
        failed = problem and problem | {"EndpointStatus": "Failed"}
        self._begin(request["EndpointName"], "Creating", failed or {"ProductionVariants": fleet})
        return reply

    def update_endpoint(self, EndpointName, EndpointConfigName, DeploymentConfig=None, **retention):
        endpoint, config = self._idle(EndpointName), self._get("EndpointConfig", EndpointConfigName)
        before = _types(self._get("EndpointConfig", endpoint["EndpointConfigName"]))
        if endpoint["EndpointConfigName"] == EndpointConfigName:
            raise Refusal("Cannot update endpoint with the currently in use endpoint configuration")
        for name, kind in before.items():
            registered = f"endpoint/{EndpointName}/variant/{name}" in self.scaling.targets
            if registered and _types(config).get(name) != kind:
                raise Refusal(f"The variant {name} must be deregistered as a scalable target")
        fleet, old = _fleet(config), {v["VariantName"]: v for v in endpoint["ProductionVariants"]}
        excluded = retention.get("ExcludeRetainedVariantProperties", ())
        kept = {"DesiredInstanceCount", "DesiredWeight"} - {
            e["VariantPropertyType"] for e in excluded
        }
        for variant in fleet if retention.get("RetainAllVariantProperties") else ():
            namesake = old.get(variant["VariantName"], {})
            _resize(variant, {field: namesake[field] for field in kept & namesake.keys()})
        problem = self._problem(fleet, config)
        done = {"EndpointConfigName": EndpointConfigName, "ProductionVariants": fleet}
        if DeploymentConfig:
            endpoint["LastDeploymentConfig"] = DeploymentConfig
            watched = DeploymentConfig.get("AutoRollbackConfiguration", {}).get("Alarms", ())
            if self.alarms & {alarm["AlarmName"] for alarm in watched}:
                problem = {"FailureReason": "One or more configured alarms went off"}
        endpoint["PendingDeploymentSummary"] = {"EndpointConfigName": EndpointConfigName}
        self._begin(EndpointName, "Updating", problem or done)
        return {"EndpointArn": endpoint["EndpointArn"]}

    def update_endpoint_weights_and_capacities(self, EndpointName, DesiredWeightsAndCapacities):
        endpoint = self._idle(EndpointName)
        if sum("DesiredInstanceCount" in each for each in DesiredWeightsAndCapacities) > 1:
            raise Refusal("The capacity of only one variant can be updated at a time")
        fleet = {each["VariantName"]: dict(each) for each in endpoint["ProductionVariants"]}
        for wanted in DesiredWeightsAndCapacities:
            _resize(fleet[wanted["VariantName"]], wanted)
        done = {"ProductionVariants": [*fleet.values()]}
        self._begin(EndpointName, "Updating", self._problem(fleet.values()) or done)
        return {"EndpointArn": endpoint["EndpointArn"]}

    def delete_endpoint(self, EndpointName):
        self._idle(EndpointName, "Failed")
        self._begin(EndpointName, "Deleting", None)
        return {}

    def describe_endpoint(self, EndpointName):
        if EndpointName in self.pending:
            self.pending[EndpointName][0] -= 1
            if self.pending[EndpointName][0] < 0:
                self.finish(EndpointName)
        return self._get("Endpoint", EndpointName)

    def finish(self, name):
        _, outcome = self.pending.pop(name)
        endpoint = self.objects["Endpoint"].pop(name)
        endpoint.pop("PendingDeploymentSummary", None)
        if outcome is not None:
            self.objects["Endpoint"][name] = endpoint | {"EndpointStatus": "InService"} | outcome

    def list_tags(self, ResourceArn, MaxResults=50):
        return {"Tags": [{"Key": k, "Value": v} for k, v in self.tags[ResourceArn].items()]}

    def add_tags(self, ResourceArn, Tags):
        self.tags[ResourceArn] |= {tag["Key"]: tag["Value"] for tag in Tags}
        return {}

    def delete_tags(self, ResourceArn, TagKeys):
        for key in TagKeys:
            del self.tags[ResourceArn][key]
        return {}

    def _create(self, kind, Tags=(), **request):
        name = request[f"{kind}Name"]
        if name in self.objects[kind]:
            raise Refusal(f'Cannot create already existing {KINDS[kind]} "{name}".')
        arn = f"arn:aws:sagemaker:{self.name}:{self.account}:{xform_name(kind, '-')}/{name.lower()}"
        self.objects[kind][name] = request | {f"{kind}Arn": arn, "CreationTime": time.time()}
        self.tags[arn] = {}
        self.add_tags(arn, Tags)
        return {f"{kind}Arn": arn}

    def _describe(self, kind, **request):
        return self._get(kind, request[f"{kind}Name"])

    def _delete(self, kind, **request):
        name = request[f"{kind}Name"]
        self._get(kind, name)
        for config in self.objects["EndpointConfig"].values() if kind == "Model" else ():
            assert all(v["ModelName"] != name for v in config["ProductionVariants"]), "in use"
        for endpoint in self.objects["Endpoint"].values() if kind == "EndpointConfig" else ():
            assert endpoint["EndpointConfigName"] != name, "in use"
        del self.objects[kind][name]
        return {}

    def _list(self, kind, NameContains="", MaxResults=10, NextToken="0"):
        found = [obj for name, obj in sorted(self.objects[kind].items()) if NameContains in name]
        start, fields = int(NextToken), (f"{kind}Name", f"{kind}Arn", "CreationTime")
        fields += ("LastModifiedTime", "EndpointStatus") if kind == "Endpoint" else ()
        page = [{f: obj[f] for f in fields} for obj in found[start : start + MaxResults]]
        more = {"NextToken": str(start + MaxResults)} if start + MaxResults < len(found) else {}
        return {f"{kind}s": page} | more

    def _get(self, kind, name):
        if name not in self.objects[kind]:
            raise Refusal(f'Could not find {KINDS[kind]} "{name}".')
        return self.objects[kind][name]

    def _idle(self, name, *also):
        if (endpoint := self._get("Endpoint", name))["EndpointStatus"] not in ("InService", *also):
            raise Refusal(f'Cannot update in-progress endpoint "{name}".')
        return endpoint

    def _begin(self, name, status, outcome):
        self.objects["Endpoint"][name]["EndpointStatus"] = status
        self.pending[name] = [self.looks, outcome]

    def _problem(self, fleet, config=None):
        """A quota refuses the request at once. Anything else shows when the operation has ended."""
        most = max(each.get("DesiredInstanceCount", 0) for each in fleet)
        if most > self.quota:
            limit = f"The account-level service limit for endpoint usage is {self.quota} Instances"
            raise Refusal(limit, "ResourceLimitExceeded")
        if most > self.capacity:
            return {"FailureReason": NO_CAPACITY}
        variants = config["ProductionVariants"] if config else ()
        models = [self._get("Model", each["ModelName"]) for each in variants]
        return {"FailureReason": UNHEALTHY} if '"ANSWER": "broken"' in json.dumps(models) else None


class Scaling:
    """Application Auto Scaling for a region's variants. It keeps the records, and never scales."""

    def __init__(self, region):
        self._region = region
        self.targets, self.policies, self.scheduled = {}, {}, []

    def register_scalable_target(self, **request):
        _, name, _, variant = request["ResourceId"].split("/")
        variants = self._region._idle(name)["ProductionVariants"]
        if variant not in [each["VariantName"] for each in variants]:
            raise Refusal(f"Variant {variant} does not exist")
        suspensions = ("DynamicScalingIn", "DynamicScalingOut", "ScheduledScaling")
        new = {"RoleARN": "role", "CreationTime": time.time()}
        new["SuspendedState"] = {f"{each}Suspended": False for each in suspensions}
        target = self.targets.setdefault(request["ResourceId"], new)
        target["SuspendedState"] |= request.pop("SuspendedState", {})
        target |= request
        return {}

    def deregister_scalable_target(self, ResourceId, **_):
        self._registered(ResourceId)
        del self.targets[ResourceId]
        self.policies = {key: each for key, each in self.policies.items() if key[0] != ResourceId}
        self.scheduled = [each for each in self.scheduled if each["ResourceId"] != ResourceId]
        return {}

    def put_scaling_policy(self, **request):
        self._registered(request["ResourceId"])
        added = {"PolicyARN": "policy", "CreationTime": time.time()}
        self.policies[request["ResourceId"], request["PolicyName"]] = request | added
        return {"PolicyARN": "policy"}

    def delete_scaling_policy(self, ResourceId, PolicyName, **_):
        if self.policies.pop((ResourceId, PolicyName), None) is None:
            raise Refusal("No scaling policy found", "ObjectNotFoundException")
        return {}

    def put_scheduled_action(self, **request):
        self.scheduled.append(request | {"ScheduledActionARN": "action", "CreationTime": 0})
        return {}

    def describe_scalable_targets(self, ResourceIds, NextToken="0", **_):
        found = [target for name, target in self.targets.items() if name in ResourceIds]
        return _page("ScalableTargets", found, int(NextToken))

    def describe_scaling_policies(self, ResourceId, NextToken="0", **_):
        found = [policy for key, policy in self.policies.items() if key[0] == ResourceId]
        return _page("ScalingPolicies", found, int(NextToken))

    def describe_scheduled_actions(self, ResourceId, NextToken="0", **_):
        found = [each for each in self.scheduled if each["ResourceId"] == ResourceId]
        return _page("ScheduledActions", found, int(NextToken))

    def _registered(self, resource):
        if resource not in self.targets:
            raise Refusal("No scalable target registered", "ObjectNotFoundException")


def _page(field, found, start):
    """One item a page, which the service is free to do."""
    more = {"NextToken": str(start + 1)} if start + 1 < len(found) else {}
    return {field: found[start : start + 1]} | more


def _types(config):
    return {each["VariantName"]: each.get("InstanceType") for each in config["ProductionVariants"]}


def _fleet(config):
    fleet = [{"VariantName": each["VariantName"]} for each in config["ProductionVariants"]]
    for variant, each in zip(fleet, config["ProductionVariants"], strict=True):
        _resize(variant, {"DesiredWeight": each.get("InitialVariantWeight", 1.0)})
        if "ServerlessConfig" in each:
            variant["CurrentServerlessConfig"] = each["ServerlessConfig"]
        else:
            _resize(variant, {"DesiredInstanceCount": each["InitialInstanceCount"]})
    return fleet


def _resize(variant, desired):
    variant |= desired | {key.replace("Desired", "Current"): v for key, v in desired.items()}

"""A stand-in for what moto lacks: updates, transitions, rollbacks, paging and throttling.

botocore's own service model validates every request that it gets and every reply that it gives.
A model whose ANSWER is `broken` fails its health check, and an operation takes a few looks to end.
"""

import json
import re
import threading
import time
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import botocore.session
from botocore import xform_name
from botocore.validate import validate_parameters

KINDS = {"Model": "model", "EndpointConfig": "endpoint configuration", "Endpoint": "endpoint"}
UNHEALTHY = "The primary container did not pass the ping health check"


class Refusal(Exception):
    def __init__(self, message, code="ValidationException"):
        self.body = {"__type": code, "message": message}


@cache
def service():
    return botocore.session.get_session().get_service_model("sagemaker")


def validate(value, shape):
    """botocore leaves patterns, enums and maxima to the service, so they are checked here."""
    if shape is None:
        assert not value
        return
    validate_parameters(value, shape)
    _check_limits(value, shape)


def _check_limits(value, shape):
    limits = shape.metadata
    if shape.type_name == "structure":
        for key, inner in value.items():
            _check_limits(inner, shape.members[key])
    elif shape.type_name in ("list", "string"):
        assert len(value) <= limits.get("max", len(value)), (shape.name, value)
        for item in value if shape.type_name == "list" else ():
            _check_limits(item, shape.member)
    if shape.type_name == "string":
        assert value in limits.get("enum", [value]), (shape.name, value)
        pattern = limits.get("pattern", r"\p")
        assert r"\p" in pattern or re.fullmatch(pattern, value), (shape.name, value)


class Region:
    def __init__(self, name):
        self.name = name
        self.objects = {kind: {} for kind in KINDS}
        self.tags = {}
        self.pending = {}

    def __getattr__(self, operation):
        verb, _, rest = operation.partition("_")
        kind = "".join(map(str.title, rest.removesuffix("s").split("_")))
        return partial(object.__getattribute__(self, f"_{verb}"), kind)

    def create_endpoint_config(self, **request):
        for variant in request["ProductionVariants"]:
            self._get("Model", variant["ModelName"])
            if variant["InitialInstanceCount"] > 100:
                raise Refusal("The service limit is 100 instances", "ResourceLimitExceeded")
        return self._create("EndpointConfig", **request)

    def create_endpoint(self, **request):
        config = self._get("EndpointConfig", request["EndpointConfigName"])
        reply = self._create("Endpoint", **request, LastModifiedTime=time.time())
        healthy = {"ProductionVariants": _fleet(config)}
        failed = {"EndpointStatus": "Failed", "FailureReason": UNHEALTHY}
        self._begin(request["EndpointName"], "Creating", healthy if self._works(config) else failed)
        return reply

    def update_endpoint(self, EndpointName, EndpointConfigName, **retention):
        endpoint, config = self._idle(EndpointName), self._get("EndpointConfig", EndpointConfigName)
        self._get("EndpointConfig", endpoint["EndpointConfigName"])
        if endpoint["EndpointConfigName"] == EndpointConfigName:
            raise Refusal("Cannot update endpoint with the currently in use endpoint configuration")
        fleet, old = _fleet(config), {v["VariantName"]: v for v in endpoint["ProductionVariants"]}
        excluded = retention.get("ExcludeRetainedVariantProperties", ())
        kept = {"DesiredInstanceCount", "DesiredWeight"} - {
            e["VariantPropertyType"] for e in excluded
        }
        for variant in fleet if retention.get("RetainAllVariantProperties") else ():
            _resize(variant, {field: old[variant["VariantName"]][field] for field in kept})
        done = {"EndpointConfigName": EndpointConfigName, "ProductionVariants": fleet}
        endpoint["PendingDeploymentSummary"] = {"EndpointConfigName": EndpointConfigName}
        self._begin(
            EndpointName, "Updating", done if self._works(config) else {"FailureReason": UNHEALTHY}
        )
        return {"EndpointArn": endpoint["EndpointArn"]}

    def update_endpoint_weights_and_capacities(self, EndpointName, DesiredWeightsAndCapacities):
        endpoint = self._idle(EndpointName)
        fleet = {each["VariantName"]: dict(each) for each in endpoint["ProductionVariants"]}
        for wanted in DesiredWeightsAndCapacities:
            _resize(fleet[wanted.pop("VariantName")], wanted)
        fits = all(each["DesiredInstanceCount"] <= 100 for each in fleet.values())
        done = (
            {"ProductionVariants": [*fleet.values()]} if fits else {"FailureReason": "No capacity"}
        )
        self._begin(EndpointName, "Updating", done)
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
        arn = f"arn:aws:sagemaker:{self.name}:123456789012:{xform_name(kind, '-')}/{name.lower()}"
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
        self.pending[name] = [1, outcome]

    def _works(self, config):
        models = [self._get("Model", each["ModelName"]) for each in config["ProductionVariants"]]
        return '"ANSWER": "broken"' not in json.dumps(models)


def _fleet(config):
    fleet = [{"VariantName": each["VariantName"]} for each in config["ProductionVariants"]]
    for variant, each in zip(fleet, config["ProductionVariants"], strict=True):
        count, weight = each["InitialInstanceCount"], each.get("InitialVariantWeight", 1.0)
        _resize(variant, {"DesiredInstanceCount": count, "DesiredWeight": weight})
    return fleet


def _resize(variant, desired):
    variant |= desired | {key.replace("Desired", "Current"): v for key, v in desired.items()}


class StandIn(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.regions = {name: Region(name) for name in ("us-east-1", "eu-west-1")}
        self.calls, self.violations = [], []
        self.interfere = lambda operation: None
        """Called before each request is served, and may raise a `Refusal`."""
        self._lock = threading.Lock()

    def answer(self, region, operation, request):
        model = service().operation_model(operation)
        with self._lock:
            self.calls.append(operation)
            try:
                validate(request, model.input_shape)
                self.interfere(operation)
                reply = getattr(self.regions[region], xform_name(operation))(**request)
                validate(reply, model.output_shape)
            except Refusal as refusal:
                return 400, json.dumps(refusal.body)
            except Exception as error:
                self.violations.append(f"{operation}: {error!r}")
                return 400, json.dumps({"__type": "Violation", "message": repr(error)})
            return 200, json.dumps(reply)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        region = self.headers["Authorization"].split("/")[2]
        status, body = self.server.answer(
            region, self.headers["X-Amz-Target"].split(".")[1], request
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
    assert not server.violations

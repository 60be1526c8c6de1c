"""A loopback server that stands in for SageMaker, Application Auto Scaling, STS and IAM's checks.

botocore's own service model validates every JSON request that it gets and every reply it gives.
"""

import copy
import json
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import botocore.session
from botocore import xform_name
from botocore.validate import validate_parameters

from tests.hosting.sagemaker import Refusal, Region

ACCOUNT, OTHER_ACCOUNT = "123456789012", "210987654321"
"""The key `testing` belongs to the first. Any other key is the number of its account."""

_ALSO_NEEDED = {
    "CreateModel": {"iam:PassRole"},
    "RegisterScalableTarget": {"iam:CreateServiceLinkedRole"},
    "PutScalingPolicy": {"cloudwatch:PutMetricAlarm", "cloudwatch:DescribeAlarms"},
    "DeleteScalingPolicy": {"cloudwatch:DeleteAlarms"},
}


@cache
def service_model(name):
    return botocore.session.get_session().get_service_model(name)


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
    elif "max" in limits:
        size = value if isinstance(value, int | float) else len(value)
        assert size <= limits["max"], (shape.name, value)
    for item in value if shape.type_name == "list" else ():
        _check_limits(item, shape.member)
    if shape.type_name == "string":
        assert value in limits.get("enum", [value]), (shape.name, value)
        # The patterns are Java's, which has \p classes and writes a range as surrogate pairs.
        pattern = limits.get("pattern", r"\p").replace(r"\uD800\uDC00-\uDBFF\uDFFF", "")
        assert r"\p" in pattern or re.fullmatch(pattern, value), (shape.name, value)


class StandIn(ThreadingHTTPServer):
    """The server. It tells the account, region and service from a request's signature."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.accounts = {
            account: {name: Region(name, account) for name in ("us-east-1", "eu-west-1")}
            for account in (ACCOUNT, OTHER_ACCOUNT)
        }
        self.regions = self.accounts[ACCOUNT]
        self.requests, self.violations = [], []
        self.needed = set()
        """The IAM actions that the requests so far have needed."""
        self.interfere = lambda operation: None
        """Called before each request is served, and may raise a `Refusal`."""
        self._lock = threading.Lock()

    @property
    def calls(self):
        return [operation for operation, _ in self.requests]

    def answer(self, account, region, service, operation, request):
        model = service_model(service).operation_model(operation)
        region = self.accounts[account][region]
        with self._lock:
            self.requests.append((operation, copy.deepcopy(request)))
            self.needed |= _needs(region, service, operation, request)
            try:
                validate(request, model.input_shape)
                self.interfere(operation)
                server = region if service == "sagemaker" else region.scaling
                reply = getattr(server, xform_name(operation))(**request)
                validate(reply, model.output_shape)
            except Refusal as refusal:
                return 400, json.dumps(refusal.body)
            except Exception as error:
                self.violations.append(f"{operation}: {error!r}")
                return 400, json.dumps({"__type": "Violation", "message": repr(error)})
            return 200, json.dumps(reply)

    def answer_for_sts(self, account, request):
        """STS speaks forms and XML. A role's credentials are always about to expire."""
        operation = request["Action"]
        self.requests.append((operation, request))
        result = f"<Account>{account}</Account>"
        if operation == "AssumeRole":
            if request["RoleArn"].endswith("/forbidden"):
                error = "<Code>AccessDenied</Code><Message>not authorized</Message>"
                return 403, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>"
            fields = {
                "AccessKeyId": request["RoleArn"].split(":")[4],
                "SecretAccessKey": "testing",
                "SessionToken": "testing",
                "Expiration": (datetime.now(UTC) + timedelta(minutes=5)).isoformat(),
            }
            inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
            result = f"<Credentials>{inner}</Credentials>"
        result = f"<{operation}Result>{result}</{operation}Result>"
        return 200, f"<{operation}Response>{result}</{operation}Response>"


def _needs(region, service, operation, request):
    """The operation's own action, and those that AWS's permission references add to it."""
    needs = {f"{service}:{operation}", *_ALSO_NEEDED.get(operation, ())}
    config = region.objects["EndpointConfig"].get(request.get("EndpointConfigName"), {})
    if operation in ("CreateEndpoint", "UpdateEndpoint") and "KmsKeyId" in config:
        needs |= {"kms:CreateGrant", "kms:DescribeKey"}
    return needs | ({"sagemaker:AddTags"} if request.get("Tags") else set())


class _Handler(BaseHTTPRequestHandler):
    """Passes each request to the server."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        scope = re.search(r"Credential=([^,]+)", self.headers["Authorization"])[1]
        key, _, region, service, _ = scope.split("/")
        account = ACCOUNT if key == "testing" else key
        if service == "sts":
            status, reply = self.server.answer_for_sts(account, dict(parse_qsl(body)))
        else:
            operation = self.headers["X-Amz-Target"].split(".")[1]
            status, reply = self.server.answer(
                account, region, service, operation, json.loads(body)
            )
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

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

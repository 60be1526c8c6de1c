"""Calls one of AWS's APIs in one region, and tells a bad request from a temporary error.

botocore's own retries are off: their sleeps would not notice that the run has been stopped.
"""

import json
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from botocore import credentials, exceptions, loaders, xform_name
from botocore.config import Config
from botocore.session import Session

from kubetrial.environment import override
from kubetrial.errors import InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.spec.objects import Object
from kubetrial.spec.reasons import Reason
from kubetrial.waiting import Stop, backoff

_THROTTLING_TIMEOUT = 300
_CONNECT_TIMEOUT = 10
_TEMPORARY = (
    "ConcurrentUpdateException",
    "RequestExpired",
    "ServiceUnavailable",
    "Throttling",
    "ThrottlingException",
)
_CONFIG = Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=30)
_service_models = cache(loaders.create_loader)  # which take longer to load than a pass takes


class RequestRejected(TrialFailure):
    """AWS will not take the request as it is. Even "not found" comes in this form."""

    @property
    def missing(self) -> bool:
        return self.message.startswith("Could not find")

    @property
    def duplicate(self) -> bool:
        return self.message.startswith("Cannot create already existing")

    @property
    def busy(self) -> bool:
        return "in-progress" in self.message


class AccessDenied(KubetrialError):
    """The credentials lack an IAM permission."""


class AwsService:
    """Calls one API, and retries while it is throttled or down."""

    def __init__(self, session: Session, name: str, region: str, url: str, stop: Stop) -> None:
        self.region, self.stop, self._name = region, stop, name
        try:
            self._client = session.create_client(
                name, region, endpoint_url=url or None, config=_CONFIG
            )
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InputError(f"cannot set up a client for AWS's {name}: {error}") from error

    def call(self, operation: str, **request: Any) -> Object:
        began, problem = time.monotonic(), ""
        for _ in backoff(self.stop, _THROTTLING_TIMEOUT, longest=20):
            self.stop.check()
            try:
                return dict(getattr(self._client, xform_name(operation))(**request))
            except exceptions.ClientError as error:
                problem = _temporary(error.operation_name, error.response)
            except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
                problem = str(error)
                if time.monotonic() - began > _CONNECT_TIMEOUT:
                    break
            except exceptions.ParamValidationError as error:
                raise RequestRejected(Reason.REJECTED, " ".join(str(error).split())) from error
            except exceptions.BotoCoreError as error:
                fix = "set up AWS credentials as for the aws command"
                raise InputError(f"cannot call AWS's {self._name}: {error}; {fix}") from error
        where = f"AWS's {self._name} in {self.region}"
        raise InfrastructureFault(Reason.API_UNAVAILABLE, f"{where}: {problem}")

    def pages(self, operation: str, field: str, **request: Any) -> Iterator[Object]:
        """The items under `field` on every page."""
        while True:
            page = self.call(operation, **request)
            yield from page.get(field, ())
            if not page.get("NextToken"):
                return
            request["NextToken"] = page["NextToken"]


class _AssumedRole:
    """Gives botocore a role's credentials, and renews them, as a rollout can outlast them."""

    METHOD = "assume-role"

    def __init__(self, source: Session, request: Object, region: str, url: str) -> None:
        self._source, self._request = source, request
        self._place = {"region_name": region, "endpoint_url": url or None, "config": _CONFIG}

    def load(self) -> Any:
        if (keys := self._source.get_credentials()) is None:
            raise exceptions.NoCredentialsError
        fetcher = credentials.AssumeRoleCredentialFetcher(
            lambda name, **given: self._source.create_client(name, **self._place, **given),
            keys,
            self._request["RoleArn"],
            {name: value for name, value in self._request.items() if name != "RoleArn"},
        )
        return credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, self.METHOD)


def open_session(region: str, sts_url: str) -> Session:
    """With the credentials of the run's block, or else those that the aws command would find."""
    source = _session(override("AWS_PROFILE"))
    key, secret = override("AWS_ACCESS_KEY_ID"), override("AWS_SECRET_ACCESS_KEY")
    if bool(key) != bool(secret):
        raise InputError("the AWS block has only one of a key's ID and its secret; give both")
    if key:
        source.set_credentials(key, secret, override("AWS_SESSION_TOKEN"))
    if not (request := override("KUBETRIAL_AWS_ASSUME_ROLE")):
        return source
    session = _session(override("AWS_PROFILE"))
    provider = _AssumedRole(source, json.loads(request), region, sts_url)
    session.register_component("credential_provider", credentials.CredentialResolver([provider]))
    return session


def _session(profile: str | None) -> Session:
    session = Session(profile=profile)
    session.register_component("data_loader", _service_models())
    return session


def _temporary(operation: str, response: Object) -> str:
    """Describe a temporary error, and raise for any other."""
    code, message = (response["Error"].get(field, "") for field in ("Code", "Message"))
    status = response["ResponseMetadata"].get("HTTPStatusCode", 0)
    if code in _TEMPORARY or status == 429 or status >= 500:
        return f"{operation} answers {code}: {message}"
    if code in ("ResourceLimitExceeded", "LimitExceededException"):
        raise InfrastructureFault(Reason.QUOTA_EXCEEDED, message)
    if code.startswith("Validation") and operation != "AssumeRole":
        raise RequestRejected(Reason.REJECTED, message)
    kind = AccessDenied if code.startswith("AccessDenied") else KubetrialError
    raise kind(f"AWS refuses {operation}: {code}: {message}")

"""SageMaker's API in one region, with its refusals sorted by whose fault they are.

botocore's own retries are off: their sleeps would not notice that the run has been stopped.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

import boto3
from botocore import exceptions, xform_name
from botocore.config import Config

from kubetrial.environment import override
from kubetrial.errors import InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.objects import Object
from kubetrial.reasons import Reason
from kubetrial.waiting import Stop, backoff

Kind = Literal["Model", "EndpointConfig", "Endpoint"]

_THROTTLING_TIMEOUT = 300
_CONNECT_TIMEOUT = 10
_PASSING = ("ThrottlingException", "ServiceUnavailable", "RequestExpired")
_CONFIG = Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=30)


class SageMakerError(TrialFailure):
    """SageMaker will not take the request as it is. Even "not found" comes in this form."""

    @property
    def missing(self) -> bool:
        return self.message.startswith("Could not find")

    @property
    def duplicate(self) -> bool:
        return self.message.startswith("Cannot create already existing")

    @property
    def busy(self) -> bool:
        return "in-progress" in self.message


class SageMakerClient:
    def __init__(self, region: str, api_url: str, stop: Stop) -> None:
        self.region, self.stop = region, stop
        try:
            session = boto3.Session(
                aws_access_key_id=override("AWS_ACCESS_KEY_ID"),
                aws_secret_access_key=override("AWS_SECRET_ACCESS_KEY"),
                aws_session_token=override("AWS_SESSION_TOKEN"),
                profile_name=override("AWS_PROFILE"),
            )
            url = api_url or override("AWS_ENDPOINT_URL")
            self._client = session.client("sagemaker", region, endpoint_url=url, config=_CONFIG)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InputError(f"cannot set up a SageMaker client: {error}") from error

    def call(self, operation: str, **request: Any) -> Object:
        """Make a request, riding out throttling and outages."""
        began, problem = time.monotonic(), ""
        for _ in backoff(self.stop, _THROTTLING_TIMEOUT, longest=20):
            self.stop.check()
            try:
                return dict(getattr(self._client, xform_name(operation))(**request))
            except exceptions.ClientError as error:
                problem = _passing(operation, error.response)
            except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
                problem = str(error)
                if time.monotonic() - began > _CONNECT_TIMEOUT:
                    break
            except exceptions.ParamValidationError as error:
                raise SageMakerError("Rejected", " ".join(str(error).split())) from error
            except exceptions.BotoCoreError as error:
                fix = "set up AWS credentials as for the aws command"
                raise InputError(f"cannot call SageMaker: {error}; {fix}") from error
        raise InfrastructureFault(Reason.API_UNAVAILABLE, f"SageMaker in {self.region}: {problem}")

    def describe(self, kind: Kind, name: str) -> Object | None:
        try:
            return self.call(f"Describe{kind}", **{f"{kind}Name": name})
        except SageMakerError as refusal:
            if refusal.missing:
                return None
            raise

    def delete(self, kind: Kind, name: str) -> None:
        try:
            self.call(f"Delete{kind}", **{f"{kind}Name": name})
        except SageMakerError as refusal:
            if not refusal.missing:
                raise

    def arns(self, kind: Kind, containing: str) -> dict[str, str]:
        """By name, the ARN of everything of the kind with that text in its name."""
        listed = self._pages(f"List{kind}s", f"{kind}s", NameContains=containing)
        found = {item[f"{kind}Name"]: item[f"{kind}Arn"] for item in listed}
        return {name: arn for name, arn in found.items() if containing in name}

    def tags(self, arn: str) -> dict[str, str]:
        return {
            tag["Key"]: tag["Value"] for tag in self._pages("ListTags", "Tags", ResourceArn=arn)
        }

    def retag(self, arn: str, wanted: Mapping[str, str], unwanted: Collection[str]) -> None:
        """Tags that are neither wanted nor unwanted are someone else's, and stay."""
        live = self.tags(arn)
        if stale := [key for key in live if key in unwanted]:
            self.call("DeleteTags", ResourceArn=arn, TagKeys=stale)
        if fresh := {key: value for key, value in wanted.items() if live.get(key) != value}:
            self.call("AddTags", ResourceArn=arn, Tags=as_tags(fresh))

    def _pages(self, operation: str, field: str, **request: Any) -> Iterator[Object]:
        while True:
            page = self.call(operation, MaxResults=100, **request)
            yield from page.get(field, ())
            if not page.get("NextToken"):
                return
            request["NextToken"] = page["NextToken"]


def as_tags(tags: Mapping[str, str]) -> list[Object]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _passing(operation: str, response: Object) -> str:
    """Describe an error that will pass, and raise for any other."""
    code, message = (response["Error"].get(field, "") for field in ("Code", "Message"))
    status = response["ResponseMetadata"].get("HTTPStatusCode", 0)
    if code in _PASSING or status == 429 or status >= 500:
        return f"{operation} answers {code}: {message}"
    if code.startswith("Validation") or code == "ResourceLimitExceeded":
        raise SageMakerError("Rejected", message)
    raise KubetrialError(f"SageMaker refuses {operation}: {code}: {message}")

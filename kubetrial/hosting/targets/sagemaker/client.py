"""SageMaker in one region, with the two services that go with it: STS and autoscaling."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from kubetrial.environment import override
from kubetrial.hosting.targets.sagemaker.service import AwsService, RequestRejected, open_session
from kubetrial.spec.objects import Object, Ref
from kubetrial.waiting import Stop

SageMakerKind = Literal["Model", "EndpointConfig", "Endpoint"]

_AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")
_PAGE = 100


class SageMakerClient:
    """Describes, lists, tags and deletes SageMaker's objects, and knows whose account it is in."""

    def __init__(self, region: str, api_url: str, stop: Stop) -> None:
        self.region, self.stop = region, stop
        url = api_url or override("AWS_ENDPOINT_URL") or ""
        # A URL of AWS's own leads to one service. Any other is an emulator's, and serves them all.
        self._shared_url = "" if (urlsplit(url).hostname or "").endswith(_AWS_DOMAINS) else url
        self._session = open_session(region, self._shared_url)
        self._sagemaker = AwsService(self._session, "sagemaker", region, url, stop)
        self.call = self._sagemaker.call

    @cached_property
    def account(self) -> str:
        """That of the credentials. Asking needs no permission."""
        return str(self._service("sts").call("GetCallerIdentity")["Account"])

    @cached_property
    def autoscaling(self) -> AwsService:
        return self._service("application-autoscaling")

    def ref(self, kind: str, name: str) -> Ref:
        """A region stands in for the namespace. `Model` alone is the resource in Kubernetes."""
        return Ref("", "SageMakerModel" if kind == "Model" else kind, self.region, name)

    def describe(self, kind: SageMakerKind, name: str) -> Object | None:
        try:
            return self.call(f"Describe{kind}", **{f"{kind}Name": name})
        except RequestRejected as refusal:
            if refusal.missing:
                return None
            raise

    def delete(self, kind: SageMakerKind, name: str) -> None:
        try:
            self.call(f"Delete{kind}", **{f"{kind}Name": name})
        except RequestRejected as refusal:
            if not refusal.missing:
                raise

    def arns(self, kind: SageMakerKind, containing: str) -> dict[str, str]:
        """By name, the ARN of everything of the kind with that text in its name."""
        listed = self._sagemaker.pages(
            f"List{kind}s", f"{kind}s", NameContains=containing, MaxResults=_PAGE
        )
        found = {item[f"{kind}Name"]: item[f"{kind}Arn"] for item in listed}
        return {name: arn for name, arn in found.items() if containing in name}

    def tags(self, arn: str) -> dict[str, str]:
        listed = self._sagemaker.pages("ListTags", "Tags", ResourceArn=arn, MaxResults=_PAGE)
        return {tag["Key"]: tag["Value"] for tag in listed}

    def retag(self, arn: str, wanted: Mapping[str, str], unwanted: Collection[str]) -> None:
        """Tags that are neither wanted nor unwanted are someone else's, and stay."""
        live = self.tags(arn)
        if stale := [key for key in live if key in unwanted]:
            self.call("DeleteTags", ResourceArn=arn, TagKeys=stale)
        if fresh := {key: value for key, value in wanted.items() if live.get(key) != value}:
            self.call("AddTags", ResourceArn=arn, Tags=as_tags(fresh))

    def _service(self, name: str) -> AwsService:
        return AwsService(self._session, name, self.region, self._shared_url, self.stop)


def as_tags(tags: Mapping[str, str]) -> list[Object]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]

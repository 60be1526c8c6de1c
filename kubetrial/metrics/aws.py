"""Amazon Managed Service for Prometheus, which takes only requests that are signed with SigV4."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from kubetrial.environment import override
from kubetrial.metrics.model import Misconfigured, Outage, excerpt
from kubetrial.redaction import remember
from kubetrial.spec import Metric

_HOST = re.compile(
    r"(?:[\w-]+\.)?aps-workspaces(?:-fips)?\.(?P<region>[a-z0-9-]+)"
    r"\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)"
)
_SETTINGS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")


def check(metric: Metric) -> None:
    """Raise `Misconfigured` if the metric is Amazon's and we have no credentials for it."""
    given = metric.bearer_token or any(h.name.lower() == "authorization" for h in metric.headers)
    if not given and _HOST.fullmatch(metric.url.partition("//")[2].partition("/")[0]):
        _credentials(*map(override, _SETTINGS))


def signed_if_needed(url: httpx.URL, headers: dict[str, str]) -> tuple[httpx.URL, dict[str, str]]:
    """A GET's address and headers, signed if it goes to Amazon with no other credentials."""
    if not (host := _HOST.fullmatch(url.host)) or "Authorization" in headers:
        return url, headers
    renewing = _credentials(*map(override, _SETTINGS))
    from botocore import auth, awsrequest, exceptions

    try:
        credentials = renewing.get_frozen_credentials()
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise Outage(f"AWS gave no credentials: {excerpt(str(error))}", "Log in again") from None
    remember(credentials.token or "")
    # What is signed must be spelled as AWS spells it, with a space as %20.
    query = urlencode(url.params.multi_items(), quote_via=quote)
    url = url.copy_with(query=query.encode() or None)
    request = awsrequest.AWSRequest("GET", str(url), headers)
    auth.SigV4Auth(credentials, "aps", host["region"]).add_auth(request)
    return url, dict(request.headers)


@cache
def _credentials(
    key: str | None, secret: str | None, token: str | None, profile: str | None
) -> Any:
    """Found as the `aws` command finds them. Those that expire renew themselves."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError
    except ImportError:
        raise Misconfigured(
            "Amazon's Prometheus needs boto3", "Install kubetrial's `aws` extra"
        ) from None
    try:
        found = boto3.Session(key, secret, token, profile_name=profile).get_credentials()
    except BotoCoreError as error:
        raise Misconfigured(excerpt(str(error)), "Check it with the aws command") from None
    if found is None:
        raise Misconfigured("there are no AWS credentials", "Set them up as for the aws command")
    return found

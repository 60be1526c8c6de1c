"""The headers that a metric sends, with every secret among them registered for redaction."""

import base64
import re
from collections.abc import Mapping, Sequence

import httpx

from kubetrial.environment import setting
from kubetrial.metrics.problems import Misconfigured
from kubetrial.metrics.query import MetricQuery
from kubetrial.redaction import remember
from kubetrial.spec import Metric

Keys = Mapping[str, Sequence[str]]
"""The headers that a service requires, each with the environment variables that can supply it."""

_SENSITIVE_NAME = re.compile("auth|cookie|key|password|secret|token", re.IGNORECASE)


def headers_for(metric_query: MetricQuery, url: httpx.URL, keys: Keys) -> dict[str, str]:
    """The headers for a request to `url`, including any user and password in it."""
    metric, credential = metric_query.metric, metric_query.environment.credential
    headers = keys_from_environment(metric, keys)
    if url.userinfo:
        pair = f"{url.username}:{remember(url.password)}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    if metric.bearer_token:
        headers["Authorization"] = f"Bearer {credential(metric.bearer_token).strip()}"
    for header in metric.headers:
        name = "Authorization" if header.name.lower() == "authorization" else header.name
        headers[name] = credential(header.value_from) if header.value_from else header.value
    return {name: _vetted(name, value.strip()) for name, value in headers.items()}


def keys_from_environment(metric: Metric, keys: Keys) -> dict[str, str]:
    """The required headers that the metric does not give itself."""
    given = {header.name.lower() for header in metric.headers if header.value or header.value_from}
    found = {name: from_environment(*keys[name]) for name in keys if name.lower() not in given}
    if missing := [name for name, value in found.items() if not value]:
        variables = " and ".join(keys[name][0] for name in missing)
        raise Misconfigured(
            "an API key is missing",
            f"Set {variables}, or give {' and '.join(missing)} in `headers`",
        )
    return found


def from_environment(*variables: str) -> str:
    """The first of the variables that is set."""
    return next(filter(None, (setting(name).strip() for name in variables)), "")


def _vetted(name: str, value: str) -> str:
    if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
        raise Misconfigured(
            f"the header {name!r} cannot be sent",
            "Give it a name without spaces, and a value of one line in ASCII",
        )
    if _SENSITIVE_NAME.search(name):
        remember(value.rpartition(" ")[2])  # servers echo a token without its scheme
    return value
